"""`abos index --skim`, and the plain run that fills it in."""

import hashlib
import io
import shutil
from pathlib import Path

import numpy as np
import pytest

import abos as library
import toys
from abos.index import indexer
from conftest import abos, count, refused, states

TABLE = "path\n{camera}_{start}.mp4\n"


@pytest.fixture
def gate():
    """Its keyframes are 1.2 s apart, so most lie between the frames of a plain run."""
    Path("s.csv").write_text(TABLE)
    return toys.write_video(Path("d/gate_20260314_140000.mp4"), toys.passers_by())


def views(*store):
    return sorted((row["frame"], row["box"], row["confidence"]) for row in abos("list", "--json", *store).rows)


def sightings(*store):
    rows = abos("list", "--sightings", "--json", *store).rows
    return sorted([row["sighting"][key] for key in ("first_frame", "last_frame", "detections")] for row in rows)


def coverage():
    rows = abos("status", "--coverage", "--json").rows
    return [(row["start"][-2:], row["end"][-2:], row["examined"], row["skimmed"]) for row in rows]


def test_a_skim_examines_keyframes_and_says_so(toy, gate):
    assert "Only skimmed: 1 video" in abos("index", "d", *toy, "--skim", "--sources", "s.csv").err
    assert {frame for frame, *_ in views()} == {0, 12, 24, 36, 48, 60, 72, 108, 120, 132}
    row = states()[gate.name]
    assert (row["state"], row["sha256"]) == ("partial", hashlib.sha256(gate.read_bytes()).hexdigest())
    assert "up to 1.2 s apart" in row["reason"] and coverage() == [("00", "16", True, 1.2)]
    assert len(sightings()) == 3
    assert "Read 0 new" in abos("index", "d", "--skim").err
    abos("export", "--id", 3, "--out", "out")
    assert "opposite" in refused("index", "d", "--skim", "--examine-unchanged")


@pytest.mark.parametrize("period", [[], ["--after", "14:00:02", "--before", "14:00:07"]])
def test_filling_in_keeps_ids_and_marks_and_ends_as_a_plain_run_does(toy, gate, period):
    abos("index", "d", *toy, "--skim", "--sources", "s.csv")
    skimmed = {row["id"]: row for row in abos("list", "--json").rows}
    marked = next(number for number, row in skimmed.items() if row["frame"] == 36 and row["box"][1] < 30)
    abos("mark", "her", "--accept", marked)
    if period:
        abos("index", "d", *period)
        assert coverage() == [("00", "02", True, 1.2), ("02", "07", True, None), ("07", "16", True, 1.2)]
        assert {frame for frame, *_ in views() if 20 <= frame <= 70} == set(range(20, 71, 5))
        assert states()[gate.name]["state"] == "partial"
    abos("index", "d")
    abos("index", "d", *toy, "--store", "plain")
    assert states()[gate.name]["state"] == "indexed" and coverage() == [("00", "16", True, None)]
    assert sightings() == sightings("--store", "plain") and count("frames") == 32
    if not period:  # a period's first frame gets a whole-frame pass, which moves boxes a little
        assert views() == views("--store", "plain")
    now = {row["id"]: row for row in abos("list", "--json").rows}
    assert all(abs(now[n]["frame"] - row["frame"]) <= 2 for n, row in skimmed.items())
    assert all(abs(now[n]["box"][1] - row["box"][1]) < 8 for n, row in skimmed.items())
    (stop,) = abos("route", "her", "--json").rows
    assert (stop["sighting"]["first_frame"], stop["sighting"]["last_frame"]) == (0, 40)
    assert "Read 0 new" in abos("index", "d", "--skim").err


def test_a_skim_of_a_period_claims_only_that(toy, gate):
    abos("index", "d", *toy, "--skim", "--sources", "s.csv", "--after", "14:00:09")
    assert coverage() == [("00", "09", False, None), ("09", "16", True, 1.2)]
    abos("index", "d", "--skim")
    assert coverage() == [("00", "16", True, 1.2)] and len(sightings()) == 3


def test_cameras_advance_side_by_side_and_can_be_searched_meanwhile(toy):
    names = [f"{camera}_20260314_14{minute:02}00.mp4" for camera in ("gate", "yard") for minute in range(3)]
    for seed, name in enumerate(names):
        toys.write_video(Path("d", name), ((n / 10, toys.scene({0: (20 + n, 20)}, seed=seed)) for n in range(15)))
    seen = {}

    def look(_):
        if count("sightings"):
            seen.update(dict.fromkeys(row.path.name for row in library.Case().search(ids=[1])))

    library.Case(create=True).index("d", model=toy[1], skim=True, progress=look)
    # Within a minute, the cameras' order goes by the files' sizes, which the encoder does not repeat exactly.
    assert [set(list(seen)[n : n + 2]) for n in (0, 2, 4)] == [set(names[n::3]) for n in range(3)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_file_is_read_once(toy, name, monkeypatch):
    rng, read = np.random.default_rng(0), []
    noisy = ((now, x // 2 + rng.integers(60, size=x.shape, dtype=np.uint8)) for now, x in toys.passers_by(16))
    path = toys.write_video(Path("d", name), noisy, "mpeg4", qmin=1, qmax=1)

    class Counting(io.FileIO):
        def readinto(self, buffer):
            read.append(super().readinto(buffer))
            return read[-1]

    real = Path.open
    monkeypatch.setattr(
        Path, "open", lambda x, *y, **z: io.BufferedReader(Counting(x)) if x.name == name else real(x, *y, **z)
    )
    abos("index", "d", *toy, "--skim")
    assert 1 <= sum(read) / path.stat().st_size < 1.3


def test_copies_forgotten_files_stills_and_odd_videos(toy, gate):
    toys.save_scene(Path("d/still.png"), {0: (20, 20)})
    toys.write_video(Path("d/reordered.h264"), toys.passers_by(4))
    Path("d/broken.mp4").write_bytes(gate.read_bytes()[:5000])
    shutil.copy(gate, "d/copy.mp4")
    abos("index", "d", *toy, "--skim", code=3)
    found = states()
    assert [found[name]["state"] for name in ("still.png", "broken.mp4")] == ["indexed", "failed"]
    assert "all of it was decoded" in found["reordered.h264"]["reason"]
    assert count("detections") == sum(row["detections"] for row in found.values()) - found["copy.mp4"]["detections"]
    abos("forget", "d", "--yes")
    Path("e").mkdir()
    shutil.copy(gate, "e/again.mp4")
    assert "Left out 1 file" in abos("index", "e", "--skim").err and not count("detections")


def test_a_camera_on_its_side_is_skimmed_upright():
    import footage

    toys.write_video(Path("d/v.mp4"), ((now, np.rot90(x[::2, ::2])) for now, x in footage.film() if now < 9), rate=6)
    abos("index", "d", "--skim")
    assert "turned 90 degrees" in states()["v.mp4"]["reason"] and count("detections") >= 6


def test_a_long_run_estimates_its_time_early_and_mentions_the_skim(toy, gate, monkeypatch):
    assert "At this pace" not in abos("index", "d", *toy, "--store", "short").err
    monkeypatch.setattr(indexer, "ESTIMATE_AFTER", 0)
    monkeypatch.setattr(indexer, "LONG_RUN", 0)
    said = abos("index", "d", *toy).err
    assert said.count("At this pace") == said.count("--skim") == 1
