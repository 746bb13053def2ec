"""Association, tracklet merging, static objects, and what a search makes of them."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import toys
from abos import Case
from conftest import abos, count, empty_store, film


def grouping():
    """Each sighting's places, which `film` makes a person's own by the y of their box."""
    walks = {}
    for found in Case().iter_detections():
        walks.setdefault(found.sighting_id, []).append(found)
    return list(walks.values())


def looks(rng, people):
    return np.linalg.qr(rng.normal(size=(16, 16)))[0][:people]


@pytest.mark.parametrize("seed", range(5))
def test_people_who_cross_and_hide_each_other_keep_one_sighting_each(toy, seed):
    rng = np.random.default_rng(seed)
    who, speeds, frames = looks(rng, 5), rng.uniform(3, 9, 5) * [1, -1, 1, -1, 1], []
    for number in range(60):
        xs = 200 + speeds * (number - 30)
        seen = [n for n in range(5) if not (np.abs(xs[n + 1 :] - xs[n]) < 12).any() and rng.random() > 0.1]
        frames.append([(xs[n], n, who[n] + 0.08 * rng.normal(size=16)) for n in seen])
    with empty_store(toy) as store:
        film(store, "v.mp4", frames)
    assert all(len({found.box[1] for found in walk}) == 1 for walk in grouping()) and len(grouping()) <= 7


def test_a_stranger_who_takes_someones_place_is_another_sighting_and_so_is_a_return(toy):
    one, other = looks(np.random.default_rng(0), 2)
    frames = (
        [[(5 * n, 0, one if n < 10 else other)] for n in range(20)] + [[]] * 30 + [[(95, 0, other)], [(99, 0, other)]]
    )
    with empty_store(toy) as store:
        film(store, "v.mp4", frames)
    assert [[walk[0].frame, walk[-1].frame] for walk in grouping()] == [[0, 9], [10, 19], [50, 51]]


def test_a_static_object_is_one_row_in_all_of_a_cameras_files_and_someone_who_sits_is_kept(toy):
    chair, sitter, walker = looks(np.random.default_rng(0), 3)
    frames = [[(10, 9, chair)] * (n % 40 < 3) + [(90, 1, sitter)] * (50 < n < 120) for n in range(163)]
    with empty_store(toy) as store:
        for name in "a.mp4", "b.mp4", "elsewhere/c.mp4":
            film(store, name, [[*frames[0], (300, 2, walker)], *frames[1:]])
    rows = abos("search", "--id", 2, "--json").rows
    by_place = {y: [row for row in rows if row["box"][1] == y] for y in (1, 9)}
    assert sorted(row["repeats"] for row in by_place[9]) == [0, 1]
    assert [row["sighting"]["detections"] for row in by_place[1]] == [69] * 3
    assert "never moves; also in 1 other file" in abos("search", "--id", 2).out
    assert len(abos("search", "--id", 2, "--json", "--every-detection", "--top", 999).rows) == count("detections")


def test_a_track_is_scored_as_a_whole_and_an_id_queries_with_its_whole_track(toy):
    her, stranger, odd = looks(np.random.default_rng(0), 3)
    fluke = [0.6 * her + stranger] * 3 + [her + 0.4 * stranger] + [0.6 * her + stranger] * 4
    with empty_store(toy) as store:
        for name, views in {"a": [her, her, her + 0.8 * odd], "b": [her + 0.5 * odd] * 8, "c": fluke}.items():
            film(store, f"{name}.mp4", [[(6 * n, 0, view)] for n, view in enumerate(views)])

    def order(*options):
        return [(Path(row["path"]).stem, row["similarity"]) for row in abos("search", *options, "--json").rows]

    assert [name for name, _ in order("--id", 1, "--no-rerank")] == ["a", "c", "b"]
    assert [name for name, _ in order("--id", 1)] == ["a", "b", "c"] and order("--id", 3) == order("--id", 1)
    for options in (), ("--every-detection",):
        first = abos("search", "--id", 3, "--json", *options).rows[0]
        assert (first["id"], first["is_query"], first["sighting_id"]) == (3, True, 1)


def test_a_twin_beside_the_query_is_said_to_be_someone_else_and_comes_last(toy):
    her, odd, stranger = looks(np.random.default_rng(0), 3)
    with empty_store(toy) as store:
        film(store, "a.mp4", [[(6 * n, 0, her), (40 + 6 * n, 1, her + 0.1 * odd)] for n in range(8)])  # in her steps
        film(store, "b.mp4", [[(6 * n, 0, her + 0.5 * odd), (200 + 6 * n, 2, stranger)] for n in range(8)])
    rows = abos("search", "--id", 1, "--json").rows
    assert [(row["box"][1], row["beside_query"]) for row in rows] == [(0, False), (0, False), (2, False), (1, True)]
    assert [row["similarity"] for row in rows] == sorted((row["similarity"] for row in rows), reverse=True)
    assert rows[-1]["cosine"] > 0.99 and "beside the query, so someone else" in abos("search", "--id", 1).out


def test_sightings_have_ids_and_times_everywhere_and_tracking_anew_changes_nothing(toy):
    shutil.copy(toys.write_video(Path("d/a.mp4"), toys.passers_by()), "d/copy.mp4")
    toys.save_scene(Path("d/still.png"), {0: (20, 20)})
    Path("s.csv").write_text("path,start\na.mp4,2026-03-14 15:00:00\n")
    abos("index", "d", *toy, "--sources", "s.csv")
    listed = abos("list", "--json").rows
    by_id = {row["id"]: row for row in listed}
    assert len({row["sighting_id"] for row in listed}) == 3 + 1 and listed[-1]["sighting_id"] is None
    assert all(by_id[row["sighting_id"]]["path"].endswith("a.mp4") for row in listed[:-1])
    (row,) = abos("search", "--id", 1, "--json", "--after", "2026-03-14 15:00:09").rows
    assert [row["sighting"][key] for key in ("first_time", "last_time")] == [
        "2026-03-14T15:00:10",
        "2026-03-14T15:00:14",
    ]
    abos("export", "--id", row["id"], "--out", "out")
    described = json.loads(Path("out/export.json").read_text())
    assert described["candidates"][0]["sighting_id"] == row["sighting_id"]
    assert [search["filters"] for search in described["searches"]] == [{"after": "2026-03-14 15:00:09"}]
    assert "anew" not in abos("upgrade", *toy).err and abos("list", "--json").rows == listed


def test_a_long_video_has_sightings_before_its_end_and_the_same_ones_in_the_end(toy):
    toys.write_video(Path("v.mp4"), toys.passers_by())
    abos("index", "v.mp4", *toy, "--store", "whole")
    with (
        patch("abos.index.file_writer.TRACK_EVERY", 6),
        patch("abos.index.file_writer.track_video", side_effect=KeyboardInterrupt),
    ):
        abos("index", "v.mp4", *toy, code=130)
    assert 3 < len(abos("search", "--id", 1, "--json").rows) < 10
    abos("index", "v.mp4")
    assert abos("list", "--json").rows == abos("list", "--json", "--store", "whole").rows and count("sightings") == 3
