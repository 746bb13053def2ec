"""Showing and correcting sightings, people, clocks, and the gaps in a route."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import toys
from abos import AbosError, Case
from conftest import abos, empty_store, film, refused

LOOKS = np.eye(16)


def partition():
    groups = {}
    for found in Case().iter_detections():
        groups.setdefault(found.sighting_id, []).append(found.id)
    return groups


def test_show_gives_every_view_by_any_id(two_cameras):
    row = two_cameras[1]
    views = abos("show", f"s{row['sighting_id']}", "--json").rows
    assert views == [view for view in abos("list", "--json").rows if view["sighting_id"] == row["sighting_id"]]
    shown = abos("show", views[-1]["id"], "--sheet", "s.png")
    assert len(shown.out.splitlines()) == len(views) + 1 and f"S{row['sighting_id']} is a sighting of" in shown.err
    assert Case().log()[-1]["ids"] == [view["id"] for view in views] and Path("s.png").exists()


def test_a_split_says_what_became_of_the_mark_is_disclosed_and_outlasts_indexing_and_an_upgrade(two_cameras, other_toy):
    abos("mark", "her", "--accept", "S1")
    said = abos("correct", "split", 4, "--reason", "another coat").err
    assert "Now: S1, S4." in said and "S4 is undecided, and no longer accepted for her" in said
    abos("index", "drive", "--fps", 5)
    abos("upgrade", *other_toy)
    (row,) = abos("route", "her", "--json").rows
    assert row["sighting"]["ended"] == "split" and row["sighting"]["last_seconds"] < Case().show(4)[0].seconds
    assert Case().show(4)[0].id == 4
    for command in (
        ["route", "her"],
        ["list", "--sightings"],
        ["show", "S4"],
        ["search", "--id", 1],
        ["list", "--people"],
    ):
        assert "A reviewer split a sighting in two at 2026-03-14 14:00:01+01:00, on" in abos(*command).err
    assert "another coat" in abos("log").out and "now accepted for her too" in abos("correct", "undo").err


@pytest.mark.parametrize("seed", range(6))
def test_any_corrections_are_undone_exactly_and_outlast_tracking_anew(toy, seed):
    rng, states = np.random.default_rng(seed), []
    with empty_store(toy) as store:
        for n in range(3):
            frames = [[(20 + 6 * x, 20, LOOKS[x // 10]), (300 - x, 90, LOOKS[5])] for x in range(8 * n, 8 * n + 8)]
            film(store, f"{n}.mp4", frames, 4 * n)
    Case().index("nothing")
    while len(states) < 6:
        before, (one, other) = partition(), rng.integers(1, 49, 2).tolist()
        try:
            done = Case().split(one) if rng.random() < 0.6 else Case().join(one, other)
        except AbosError:
            assert partition() == before
            continue
        assert len(partition()) - len(before) == {"split": 1, "join": -1}[done.kind]
        assert done.kind == "join" or Case().show(one)[0].id == one
        states.append(before)
    now = partition()
    Case().upgrade(toy[1])
    assert partition() == now
    for before in reversed(states):
        Case().undo()
        assert partition() == before
    assert "no correction" in refused("correct", "undo")


def test_corrections_that_would_make_the_record_false_are_refused(two_cameras):
    first, beside, again, *_, yard = (f"S{row['sighting_id']}" for row in two_cameras)
    abos("mark", "her", "--accept", first, "--reject", again)
    before, still = partition(), "drive/gate_20260314_140000.mp4"
    for arguments, cause in {
        "split 1": "first view",
        "split S1": "whole sighting",
        "split 9999": "no detection",
        "join S1 2": "one sighting already",
        f"join {first} {yard}": "different cameras",
        f"join {first} {again}": "clear one of those marks",
        f"add {still} --box 1,1,20,50": "give --at",
        f"add {still} --box 1,1,2000,50 --at 1": "outside",
        "add q.png --box 1,1,9,9": "not in the store",
        "clock hall --shows 14:00 --was 14:01": "no camera hall",
        "clock gate --shows 23:59 --was 00:01": "different days",
        "clock gate --shows soon --was 14:01": "--shows",
    }.items():
        assert cause in refused("correct", *arguments.split())
    assert partition() == before and not Case().corrections() and beside


def test_someone_who_was_missed_is_added_found_kept_and_taken_back(two_cameras):
    before, video = partition(), "drive/gate_20260314_140000.mp4"
    (done,) = abos("correct", "add", video, "--box", "150,60,174,116", "--at", 2.2, "--json").rows
    assert "already" in refused("correct", "add", video, "--box", "150,61,174,116", "--at", 2.2)
    (view,) = Case().show(number := done["ids"][0])
    assert view.box == (150, 60, 174, 116) and "drew the box" in view.sighting.corrections[0]
    assert Case().search(ids=[number], camera="gate")[0].id == number
    Case().mark("her", accept=[number])
    assert not Case().export([number], "out", whole_scenes=True).unchecked
    assert "clear that mark" in refused("correct", "undo")
    Case().mark("her", clear=[number])
    Case().undo()
    assert partition() == before
    (number,) = Case().add(video, (150, 60, 174, 116), 2.2).ids
    abos("index", "drive", "--fps", 10)
    assert any(view.id == number and view.sighting.corrections for view in Case().show(number))


def test_a_corrected_clock_is_the_cases_clock_everywhere(two_cameras):
    for _ in range(2):  # it sets the clock, and does not add up
        abos("correct", "clock", "YARD", "--shows", "14:01", "--was", "2026-03-14 15:01:30", "--reason", "a phone call")
    late = abos("list", "--sightings", "--json", "--after", "15:00")
    assert [row["sighting"]["first_time"] for row in late.rows][:1] == ["2026-03-14T15:01:30+01:00"]
    assert {row["camera"] for row in late.rows} == {"yard"} and "+3630 s" in late.err and "a phone call" in late.err
    assert Case().coverage().spans[-1].start.hour == 15 and "+3630 s" in abos("status").err
    toys.write_video(Path("drive/yard_20260314_140200.mp4"), toys.passers_by(5))
    assert "Outside that time" not in abos("index", "drive", "--after", "15:00").err
    assert Case().sightings()[-1].time.hour == 15
    Case().undo(), Case().undo()
    assert abos("list", "--sightings", "--json").rows[: len(two_cameras)] == two_cameras


def crowd(toy, delays):
    """Six people pass the gate, and the yard after these delays."""
    with empty_store(toy) as store:
        for person, delay in enumerate(delays):
            frames = [[(40 + 9 * n, 20, LOOKS[person])] for n in range(8)]
            film(store, f"gate{person}.mp4", frames, 100 * person, "gate")
            film(store, f"yard{person}.mp4", frames, 100 * person + delay, "yard")
    Case().index("nothing")


def test_a_clock_that_is_out_is_suggested_with_a_command_that_mends_it(toy):
    crowd(toy, [3620, 3580] * 3)  # they take 20 s, one way or the other
    hint = abos("status").err.splitlines()[-1]
    assert "yard sees the same 6 people about 1 h later than gate" in hint and Case().corrections() == []
    abos(*shlex.split(hint.partition("To apply that: abos ")[2]))
    assert Case().sightings(camera="yard")[0].file.clock_offset == -3600 and not Case().clock_hints()


def test_people_are_a_row_each_and_twins_side_by_side_are_two(toy):
    crowd(toy, [20, -20] * 3)
    with Case()._writing() as store:
        film(store, "twins.mp4", [[(40 + 9 * n, y, LOOKS[9]) for y in (20, 120)] for n in range(8)], 900)
    rows = abos("list", "--people", "--json").rows
    assert [len(row["sighting_ids"]) for row in rows] == [2] * 6 + [1, 1] and not Case().clock_hints()
    assert rows[0].keys() == {*abos("list", "--sightings", "--json").rows[0], "sighting_ids"}
    assert [len(row.sighting_ids) for row in Case().people(camera="yard")] == [1] * 6


@pytest.mark.parametrize("at_once", [1, 7, 2000])
def test_people_are_the_same_however_many_sightings_are_clustered_at_once(toy, monkeypatch, at_once):
    monkeypatch.setattr("abos.casework.people.AT_ONCE", at_once)
    monkeypatch.setattr("abos.casework.people.MOST_PRODUCTS", 16)
    rng = np.random.default_rng(0)
    scenes = [*(rng.choice(5, 2, replace=False) for _ in range(12)), [9, 9]]
    with empty_store(toy) as store:
        for number, scene in enumerate(scenes):
            frames = [[(40 + 9 * n, 20 + 100 * y, LOOKS[who]) for y, who in enumerate(scene)] for n in range(8)]
            film(store, f"{number}.mp4", frames, 100 * number, "gate")
    who = dict(zip((row.sighting_id for row in Case().sightings()), np.concatenate(scenes).tolist(), strict=True))
    groups = [[who[number] for number in row.sighting_ids] for row in Case().people()]
    assert sorted(groups) == [*([n] * list(who.values()).count(n) for n in range(5)), [9], [9]]


def test_a_route_shows_its_gaps_with_the_cameras_and_the_candidates(two_cameras):
    first, _, again, yard, *_ = (row["sighting_id"] for row in two_cameras)
    Case().mark("her", accept=[first, yard])
    before, after = abos("route", "her", "--json").rows
    gap = after["gap_before"]
    assert before["gap_before"] is None and gap["start"] == before["sighting"]["last_time"]
    assert list(gap["cameras"]) == ["gate"] and gap["candidates"][0]["sighting_id"] == again
    assert "Recording: gate (for 1" in (table := abos("route", "her").out) and f"S{again}" in table


def test_every_table_fits_100_columns_with_its_times_and_ids_whole(two_cameras):
    Case().mark("her", accept=["S1", two_cameras[-1]["id"]])
    for command in (
        "list",
        "list --sightings",
        "list --people",
        "show 1",
        "route her",
        "search q.png",
        "status --coverage",
    ):
        table = abos(*command.split()).out
        assert max(map(len, table.splitlines())) <= 100 and "2026-03-14 14:00:0" in table, table
        assert "S1" in table or "status" in command


def test_a_subject_is_renamed_and_an_option_given_twice_is_refused(two_cameras):
    abos("mark", "her", "--accept", 1), abos("mark", "him", "--reject", 1)
    assert "already" in refused("mark", "her", "--rename", "HIM")
    (row,) = abos("mark", "her", "--rename", "red coat", "--json").rows
    assert (row["name"], row["accepted"]) == ("red coat", [1]) and Case().subjects() == ["red coat", "him"]
    assert "--subject is given 2 times" in refused("search", "--subject", "him", "--subject", "red coat")
    assert "--store is given 2 times" in refused("correct", "undo", "--store", "a", "--store=b")
