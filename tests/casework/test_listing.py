"""Starting from nothing: lists, colours, coverage, names that give a time, and indexing a period."""

import csv
import io
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

import toys
from abos import AbosError
from abos.media.patterns import compile_pattern, read_name
from abos_models.colours import NAMES, colours_of
from conftest import EXAMPLES, abos, count, refused, states


def entries(*options, code=0):
    rows = abos("list", "--sightings", "--json", *options, code=code).rows
    return [f"{row['camera']} {row['sighting']['first_time'][14:19]}" for row in rows]


def test_sightings_are_listed_by_the_clock_and_filtered_by_camera_time_region_and_confidence(two_cameras):
    assert entries() == ["gate 00:00", "gate 00:02", "gate 00:10", "yard 01:00", "yard 01:02", "yard 01:10"]
    assert two_cameras[1]["sighting"]["last_time"] == "2026-03-14T14:00:08+01:00"
    assert two_cameras[0].keys() == {*abos("list", "--json").rows[0], "sighting", "copies"}
    assert entries("--camera", "YARD", "--top", 2) == ["yard 01:00", "yard 01:02"]
    assert entries("--after", "14:00:05", "--before", "2:01 pm") == ["gate 00:02", "gate 00:10", "yard 01:00"]
    assert entries("--region", "0,70,192,128") == ["gate 00:02", "yard 01:02"]
    assert entries("--min-confidence", 1, code=1) == []
    corner = "--region", "0,0,60,64", "--camera", "gate"
    for command in ["list"], ["search", "q.png", "--every-detection"]:
        assert sorted(row["seconds"] for row in abos(*command, *corner, "--json").rows) == [0, 0.5, 1, 10, 10.5, 11]
    assert "--region 60,0,20,64" in refused("list", "--region", "60,0,20,64")
    assert "between 0 and 1" in refused("list", "--min-confidence", 80)


def test_a_time_of_day_alone_needs_one_day(two_cameras):
    toys.write_video(Path("drive/yard_20260315_090000.mp4"), toys.passers_by(3))
    abos("index", "drive")
    assert "several days, such as 2026-03-14 and 2026-03-15" in refused("list", "--after", "14:00")
    assert len(entries("--after", "14:00", "--camera", "gate")) == 3
    assert "not a time" in refused("list", "--after", "25:00", "--camera", "gate")


def test_colour_orders_the_rows_and_hides_none(two_cameras):
    assert sorted(entries("--upper", "Green")[:2]) == ["gate 00:02", "yard 01:02"]
    rows = abos("list", "--sightings", "--json", "--upper", "red", "--lower", "navy", "--sheet", "s.png").rows
    assert [(row["upper"], row["lower"]) for row in rows] == [("red", "blue")] * 4 + [("green", "yellow")] * 2
    assert np.abs(np.asarray(Image.open("s.png"))[50, 66].astype(int) - toys.COLOURS[0]).max() < 40
    assert "give one of black" in refused("list", "--upper", "plaid")


def test_the_red_jacket_comes_first_in_real_footage(example_store):
    rows = abos("list", "--sightings", "--json", "--upper", "red", "--top", 4).rows
    assert {row["id"] for row in rows} <= {
        r["id"] for r in abos("search", EXAMPLES / "query.jpg", "--json", "--top", 6).rows
    }


@pytest.mark.parametrize("name", NAMES)
def test_each_colour_is_known_by_its_plain_example(name):
    examples = {"green": "#1e8c3c", "brown": "#6e4623", "purple": "#6e2896", "orange": "#f07814", "pink": "#f596be"}
    crop = np.asarray(Image.new("RGB", (20, 50), examples.get(name, name)))
    assert NAMES[colours_of(crop, "upper").argmax()] == name


def test_lists_come_as_csv_in_which_text_stays_text(two_cameras):
    Path("s.csv").write_text('path,camera\ngate_20260314_140000.mp4,"=1+1, ""east"""\n')
    abos("index", "drive", "--sources", "s.csv")
    abos("mark", "her", "--accept", 1)
    for command in ["list"], ["list", "--sightings"], ["route", "her"], ["search", "--id", 1], ["status", "--coverage"]:
        rows = list(csv.DictReader(io.StringIO(abos(*command, "--csv").out)))
        assert len(rows) == len(abos(*command, "--json").rows) and rows[0]["camera"] == '\'=1+1, "east"'
    assert "not both" in refused("list", "--csv", "--json")


def spans(*options):
    rows = abos("status", "--coverage", "--json", *options).rows
    return [(row["camera"], row["start"][14:19], row["end"][14:19], row["examined"]) for row in rows]


def test_coverage_shows_each_cameras_hours_and_a_search_of_a_gap_says_so(two_cameras):
    for start in "0016", "0200":
        toys.write_video(
            Path(f"drive/gate_20260314_14{start}.mp4"), ((n / 10, toys.scene({}, seed=int(start))) for n in range(40))
        )
    toys.save_scene(Path("drive/undated.png"), {})
    abos("index", "drive")
    gate = [("gate", "00:00", "00:20", True), ("gate", "00:20", "02:00", False), ("gate", "02:00", "02:04", True)]
    assert spans() == [*gate, ("yard", "01:00", "01:16", True)]
    done = abos("status", "--coverage")
    assert "GAP" in done.out and "1 file whose time is not known" in done.err
    assert (
        "is a gap"
        in abos("search", "q.png", "--camera", "gate", "--after", "14:01", "--before", "14:01:30", code=1).err
    )
    assert (
        "covers 20 s of 1 min"
        in abos("search", "q.png", "--camera", "gate", "--after", "14:00", "--before", "14:01").err
    )


@pytest.mark.parametrize(
    ("pattern", "name", "camera", "start"),
    [
        ("{camera}_{start}.mp4", "d/Main_Gate_20260314150926.MP4", "Main_Gate", "2026-03-14T15:09:26"),
        ("{camera}\\{date}\\{time}*", "d/yard/2026-03-14/15.09.26-15.30.00[R].dav", "yard", "2026-03-14T15:09:26"),
        ("NVR_{camera}_main_{start}_*", "NVR_ch2_main_20260314150000_20260314160000.dav", "ch2", "2026-03-14T15:00:00"),
        ("{day}.{month}.{year} {time}", "04.03.2026 15-09.avi", None, "2026-03-04T15:09:00"),
        ("{camera}-{unix}", "door-1773500966.mp4", "door", "2026-03-14T15:09:26+00:00"),
        ("cameras/{camera}", "cameras/east/2026/x.mp4", "east", None),
        ("{camera}_{start}", "gate_20261399_150000.mp4", None, None),
    ],
)
def test_a_pattern_reads_a_camera_and_a_start_from_a_name(pattern, name, camera, start):
    cells = reading.cells if (reading := read_name(pattern, Path("/drive", name))) else {}
    assert (cells.get("camera"), cells.get("start")) == (camera, start)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("{cam}_{start}", "not a field"), ("{time}.mp4", "a part of a start"), ("{start}-{start}", "twice")],
)
def test_a_pattern_that_cannot_work_is_refused(pattern, cause):
    with pytest.raises(AbosError, match=cause):
        compile_pattern(pattern)


def test_a_files_own_row_beats_a_pattern(two_cameras):
    Path("s.csv").write_text(
        "path,camera,offset\n{camera}_{start}.mp4,,-5\nyard_20260314_140100.mp4,back,\n*.avi,old,\n"
    )
    assert "*.avi fits none" in abos("index", "drive", "--sources", "s.csv").err
    assert [(row["camera"], row["time"][11:19]) for row in states().values()] == [
        ("gate", "13:59:55"),
        ("back", "14:00:55"),
    ]


@pytest.mark.parametrize(("suffix", "span"), [("mp4", 2), ("mp4", 30), ("ts", 30)])
def test_index_examines_a_period_and_later_the_rest(toy, suffix, span):
    for start, seconds in ("140000", 16), ("135900", 3), ("150000", 4):
        toys.write_video(Path(f"d/gate_20260314_{start}.{suffix}"), toys.passers_by(seconds))
    Path("s.csv").write_text("path,zone\n{camera}_{start},UTC\n")
    period = "--after", "14:00:05", "--before", "14:00:11"
    with patch("abos.index.workers.SPAN", span):
        assert "Outside that time" in abos("index", "d", *toy, "--sources", "s.csv", *period).err
        assert {row["seconds"] for row in abos("list", "--json").rows} == {n / 2 for n in (*range(10, 17), 20, 21, 22)}
        assert [each for each in spans() if each[1] != each[2] and each[3]] == [("gate", "00:05", "00:11", True)]
        assert {row["state"] for row in states().values()} == {"partial"}
        assert "is a gap" in abos("list", "--after", "14:00:12", "--before", "14:00:15", code=1).err
        frames = count("frames")
        assert "frames/s" not in abos("index", "d", *period).err and count("frames") == frames == 13
        abos("index", "d")
    abos("index", "d", *toy, "--sources", "s.csv", "--store", "whole")
    assert entries() == entries("--store", "whole") and spans() == spans("--store", "whole")
    assert "not a time" in refused("index", "d", "--after", "14:61", "--store", "new") and not Path("new").exists()
