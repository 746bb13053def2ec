"""A sighting is one visit: across files, up to the person's going, with an id that lasts."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import toys
from abos import Case
from conftest import abos, count, empty_store, film

LOOKS = np.eye(16)


def linked():
    """The sightings, once a run of `index` has tracked across the files that `film` made."""
    Case().index("nothing")
    return Case().sightings()


def stays(rows):
    return [(row.sighting.first_time.second, row.sighting.last_time.second, row.sighting.ended) for row in rows]


@pytest.mark.parametrize("seed", range(6))
def test_however_a_recording_is_cut_into_files_its_sightings_are_the_same(toy, seed):
    rng = np.random.default_rng(seed)
    enters, speeds = rng.integers(0, 50, 4), rng.uniform(6, 12, 4)
    frames = [
        [
            (x if n % 2 else 370 - x, 20 + 30 * n, LOOKS[n] + 0.05 * rng.normal(size=16))
            for n in range(4)
            if 0 <= (x := speeds[n] * (number - enters[n])) <= 370
        ]
        for number in range(100)
    ]
    cuts = [0, *sorted(2 * rng.choice(np.arange(1, 50), rng.integers(1, 12), replace=False)), 100]
    with empty_store(toy) as store:
        film(store, "whole.mp4", frames, 0, "whole")
    pieces = rng.permutation(len(cuts) - 1)
    for some in np.array_split(pieces, 2):  # in any order, and in two runs
        with Case()._writing() as store:
            for piece in some:
                film(store, f"{piece}.mp4", frames[cuts[piece] : cuts[piece + 1]], int(cuts[piece]) // 2, "cut")
        rows = linked()
    whole, cut = (
        sorted((row.box[1], *stays([row]), row.sighting.detections) for row in rows if row.camera == name)
        for name in ("whole", "cut")
    )
    assert whole == cut and len(whole) == 4
    for row in rows:
        views = Case().show(f"S{row.sighting_id}")
        assert [view.time for view in views] == sorted({view.time for view in views})
        assert len({view.path for view in views}) == row.sighting.files


def test_a_sighting_says_why_it_ended_and_a_return_is_another_visit(toy):
    walker, behind, stayer = LOOKS[:3]
    frames = [
        [(12 * abs(n - 17) - 96, 20, walker)] * (abs(n - 17) >= 8)
        + [(200 + 2 * n, 60, behind)] * (n < 12)
        + [(300 + n, 100, stayer)]
        for n in range(36)
    ]
    with empty_store(toy) as store:
        film(store, "a.mp4", frames, 0)
        film(store, "later.mp4", frames[-4:], 40)
    assert sorted(stays(linked())) == [
        (0, 4, "left"),
        (0, 5, "hidden"),
        (0, 17, "recording stopped"),
        (12, 17, "recording stopped"),
        (40, 41, "recording stopped"),
        (40, 41, "recording stopped"),
    ]


@pytest.mark.parametrize(("in_the_way", "visits"), [(True, 1), (False, 2)])
def test_a_long_gap_is_bridged_only_while_someone_stands_in_the_way(toy, in_the_way, visits):
    other = [(104 if in_the_way else 300, 24, LOOKS[1])]
    with empty_store(toy) as store:
        film(store, "a.mp4", [[(100 + n % 2, 20, LOOKS[0])] * (not 8 < n < 22) + other for n in range(30)])
    assert sum(row.box[1] == 20 for row in Case().sightings()) == visits


def test_someone_who_stands_at_one_place_on_two_visits_is_listed_twice(toy):
    with empty_store(toy) as store:
        for start in 0, 30:
            film(store, f"{start}.mp4", [[(100, 20, LOOKS[0])]] * 12, start)
    assert [first for first, *_ in stays(linked())] == [0, 30]


def test_a_view_that_shows_someone_else_is_set_apart_as_a_fragment(toy):
    frames = [[(40 + 5 * n, 20, LOOKS[0]), (50 + 5 * n, 24, LOOKS[1])] for n in range(20)]
    frames[9][0] = 85, 20, LOOKS[1] + 0.5 * LOOKS[0]
    with empty_store(toy) as store:
        film(store, "a.mp4", frames)
    assert [(row.sighting.detections, row.sighting.fragment) for row in Case().sightings()] == [
        (19, False),
        (20, False),
        (1, True),
    ]


def test_a_burst_of_stills_is_one_sighting_and_a_later_still_is_none(toy):
    for second in 0, 1, 2, 3, 30:
        toys.save_scene(Path(f"d/gate_20260314_1500{second:02}.png"), {0: (20 + 12 * (second % 30), 30)}, second)
    Path("s.csv").write_text("path\n{camera}_{start}.png\n")
    abos("index", "d", *toy, "--sources", "s.csv")
    burst, single = abos("list", "--sightings", "--json").rows
    assert [burst["sighting"][key] for key in ("files", "first_frame", "last_time")] == [4, None, "2026-03-14T15:00:03"]
    assert (single["sighting"], single["sighting_id"]) == (None, None)


def test_copies_of_a_file_are_one_row_that_names_both(toy):
    shutil.copy(toys.write_video(Path("d/a.mp4"), toys.passers_by()), "d/b.mp4")
    abos("index", "d", *toy)
    rows = abos("list", "--sightings", "--json").rows
    assert [(Path(row["path"]).name, *(Path(x).name for x in row["copies"])) for row in rows] == [
        ("a.mp4", "b.mp4")
    ] * 3


def walk(begin):
    return [[(20 + 6 * n, 20, LOOKS[0])] for n in range(begin, begin + 8)]


def test_a_marked_sighting_gains_the_next_file_aloud_but_not_a_sighting_that_was_there_to_be_reviewed(toy):
    with empty_store(toy) as store:
        film(store, "0.mp4", walk(0), 0)
        film(store, "2.mp4", walk(16), 8)
    Case().mark("her", accept=[linked()[0].id])
    with Case()._writing() as store:
        film(store, "1.mp4", walk(8), 4)
    assert "S1: a sighting that is marked for her has gained 8 new views" in abos("index", "nothing").err
    assert [row.sighting.detections for row in Case().route("her")] == [16] and len(Case().sightings()) == 2
    assert [entry["gained"] for entry in Case().log() if entry["action"] == "track"] == [8]


@pytest.mark.parametrize("gone", range(3))
def test_forgetting_a_file_leaves_the_rest_of_a_sighting_with_its_mark(toy, gone):
    with empty_store(toy) as store:
        for n in range(3):
            film(store, f"{n}.mp4", walk(8 * n), 4 * n)
    (row,) = linked()
    Case().mark("her", accept=[row.sighting_id])
    Case().forget(f"{gone}.mp4")
    expected = [[(4, 11)], [(0, 3), (8, 11)], [(0, 7)]][gone]
    assert stays(Case().route("her")) == [(*stay, "recording stopped") for stay in expected]
    assert count("sightings") == len(expected)


def test_a_mark_keeps_every_view_through_a_wrong_rotation_and_back(toy):
    toys.write_video(Path("d/a.mp4"), toys.passers_by())
    abos("index", "d", *toy)
    Case().mark("her", accept=["S1"])
    before = [(view.id, view.frame) for view in Case().show("S1")]
    for rotation in 90, 0:
        Path("s.csv").write_text(f"path,rotation\na.mp4,{rotation}\n")
        abos("index", "d", "--sources", "s.csv")
        (row,) = Case().route("her")
        assert row.sighting_id == 1 and set(before) <= {(view.id, view.frame) for view in Case().show(row.id)}
    assert [(view.id, view.frame) for view in Case().show("S1")] == before
