"""Clips: what they show, and what they do not."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import toys
from abos import Model
from abos.handover.masking import masked
from conftest import EXAMPLES, abos, states


def clip(path):
    with av.open(str(path)) as container:
        return {
            round(frame.time, 1): frame.to_ndarray(format="rgb24").astype(int) for frame in container.decode(video=0)
        }


def area_of(pixels, who):
    """How many pixels have the colour of that person's shirt."""
    return (np.abs(pixels - toys.COLOURS[who]).max(2) < 50).sum()


def table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_subjects_folder_has_a_clip_of_each_sighting_with_the_route_and_the_reason(two_cameras):
    abos("mark", "her", "--accept", f"{two_cameras[3]['id']},{two_cameras[2]['id']}")
    abos("export", "--subject", "her", "--out", "drive/out", "--reason", "case 12")
    route, described = table("drive/out/route.csv"), json.loads(Path("drive/out/export.json").read_text())
    assert [(row["camera"], row["entry"][11:19], row["exit"][11:19]) for row in route] == [
        ("gate", "14:00:10", "14:00:14"),
        ("yard", "14:01:00", "14:01:04"),
    ]
    sha256, readme = states()["gate_20260314_140000.mp4"]["sha256"], Path("drive/out/README.txt").read_text()
    assert all(text in readme for text in ("case 12", "DERIVED", sha256)) and described["reason"] == "case 12"
    assert [(row["clip_first_frame"], row["clip_last_frame"]) for row in described["candidates"]] == [
        (80, 159),
        (0, 60),
    ]
    path = Path("drive/out", route[1]["clip"])
    with av.open(str(path)) as container:
        assert (container.streams.video[0].codec_context.name, container.streams.video[0].codec_context.pix_fmt) == (
            "h264",
            "yuv420p",
        )
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat") and path.stat().st_mode & 0o077 == 0
    frames = clip(path)
    assert all(area_of(frames[tenth / 10], 0) > 450 for tenth in range(41)) and not area_of(frames[5], 0)
    assert not any(area_of(pixels, 1) for pixels in frames.values())
    assert frames[0][128:].max() > 200 and np.abs(frames[0][128:] - frames[3][128:]).max() > 100  # the clock runs
    abos("index", "drive")
    assert states()[path.name]["reason"] == "made by abos"
    path.write_bytes(path.read_bytes()[:-1])
    assert f"changed: {route[1]['clip']}" in abos("verify", "drive/out", code=3).out


@pytest.mark.parametrize(
    ("name", "codec"), [("v.ts", "libx264"), ("v.h264", "libx264"), ("v.avi", "mpeg4"), ("v.mjpeg", "mjpeg")]
)
def test_whole_scenes_are_the_sources_own_frames_in_any_container(toy, name, codec):
    source = [pixels[:127, :191] if codec == "mjpeg" else pixels for _, pixels in toys.passers_by()]
    abos("index", toys.write_video(Path(name), ((n / 10, x) for n, x in enumerate(source)), codec), *toy)
    abos("export", "--id", abos("list", "--json").rows[-1]["id"], "--out", "out", "--whole-scenes")
    (row,) = table("out/candidates.csv")
    with av.open(f"out/{row['clip']}") as container:
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in container.decode(video=0)]
    first, last = int(row["clip_first_frame"]), int(row["clip_last_frame"])
    assert len(frames) == last - first + 1 and first < 100 and last > 140
    assert np.argmin([np.abs(frames[120 - first][:127, :191] - x[:127, :191]).mean() for x in source[100:]]) == 20


def test_a_bystander_who_crosses_in_front_is_blurred_and_those_frames_are_listed(toy):
    scenes = ((n / 10, toys.scene({0: (60 + n // 2, 30), 1: (4 + 2 * n, 44)})) for n in range(80))
    abos("index", toys.write_video(Path("v.mp4"), scenes), *toy)
    done = abos("export", "--id", abos("list", "--sightings", "--json", "--upper", "red").rows[0]["id"], "--out", "out")
    frames = clip(next(Path("out/clips").iterdir()))
    doubts = [
        (float(row["from_seconds"]), float(row["to_seconds"]))
        for row in table("out/frames-to-check.csv")
        if row["from_seconds"]
    ]
    assert "frames-to-check.csv" in done.err and any(start <= 3.7 <= end for start, end in doubts)
    assert max(area_of(pixels, 1) for pixels in frames.values()) < 30 and area_of(frames[1], 0) > 450


def test_a_clip_never_shows_another_person_even_from_a_sighting_that_mixes_two(toy):
    scenes = ((n / 10, toys.scene({int(n >= 30): (8 + 2 * n, 30)})) for n in range(60))
    abos("index", toys.write_video(Path("v.mp4"), scenes), *toy)
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:  # as 0.2.0 may have left it
        db.executescript("UPDATE detections SET sighting = 1; UPDATE sightings SET vector = NULL, clearest = 12")
    abos("mark", "her", "--accept", 2)
    abos("export", "--subject", "her", "--out", "out")
    frames = clip("out/clips/2.mp4")
    assert area_of(frames[1], 0) > 450 and not any(area_of(pixels, 1) for pixels in frames.values())
    assert "nobody is shown" in table("out/frames-to-check.csv")[-1]["doubt"]


def test_without_its_source_there_is_no_clip_and_it_says_so(two_cameras):
    Path(two_cameras[0]["path"]).unlink()
    done = abos("export", "--id", f"1,{two_cameras[3]['id']}", "--out", "out", code=3)
    assert "is missing, so there is no clip" in done.err and len(list(Path("out/clips").iterdir())) == 1
    assert [bool(row["clip"]) for row in table("out/route.csv")] == [False, True] and abos("verify", "out")


def test_real_people_whom_the_detector_missed_cannot_be_found_or_recognised_but_the_place_can():
    model, scene = Model.load(), np.asarray(Image.open(EXAMPLES / "gallery/frame-488.jpg"))
    own, *others = boxes = model.detect(scene).boxes
    hidden, _ = masked(scene, own, [], own[3] - own[1])
    alike = (model.embed(scene, boxes) * model.embed(hidden, boxes)).sum(1)
    assert others and alike[0] > 0.99 and alike[1:].max() < 0.45
    assert np.corrcoef(scene.mean(2).ravel(), hidden.mean(2).ravel())[0, 1] > 0.8
