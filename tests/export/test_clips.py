"""Clips: what they show, and what they do not."""

import base64
import csv
import io
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import pytest
from PIL import Image

import footage
import toys
from abos.export.bystanders import RecallDetector
from abos.export.redactor import STILL_FOUND, Redactor
from abos.media.stills import thumbnail
from conftest import abos, states

SHOWN = 450  # pixels of a shirt's 616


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
    assert all(area_of(frames[tenth / 10], 0) > SHOWN for tenth in range(41)) and not area_of(frames[5], 0)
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
    assert max(area_of(pixels, 1) for pixels in frames.values()) < 30 and area_of(frames[1], 0) > SHOWN


def test_a_clip_never_shows_another_person_even_from_a_sighting_that_mixes_two(toy):
    scenes = ((n / 10, toys.scene({int(n >= 30): (8 + 2 * n, 30)})) for n in range(60))
    abos("index", toys.write_video(Path("v.mp4"), scenes), *toy)
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:  # as 0.2.0 may have left it
        db.executescript("UPDATE detections SET sighting = 1; UPDATE sightings SET vector = NULL, clearest = 12")
    abos("mark", "her", "--accept", 2)
    abos("export", "--subject", "her", "--out", "out")
    frames = clip("out/clips/2.mp4")
    assert area_of(frames[1], 0) > SHOWN and not any(area_of(pixels, 1) for pixels in frames.values())
    assert "nobody is shown" in table("out/frames-to-check.csv")[-1]["doubt"]


def export_red(people, count, toy):
    """The clip and the still of the one in the red shirt."""
    abos("index", toys.write_video(Path("v.mp4"), ((n / 10, toys.scene(people(n))) for n in range(count))), *toy)
    number = abos("list", "--sightings", "--json", "--upper", "red").rows[0]["id"]
    abos("export", "--id", number, "--out", "out")
    return clip(f"out/clips/{number}.mp4"), np.asarray(Image.open(f"out/stills/{number}.png")).astype(int)


def test_someone_who_runs_past_between_two_samples_is_hidden(toy):
    frames, _ = export_red(lambda n: {0: (80, 30)} | ({1: (55 + 17 * (n - 21), 34)} if 21 <= n <= 24 else {}), 40, toy)
    assert not any(area_of(pixels, 1) for pixels in frames.values())
    # The runner's box begins and ends at the subject, so for two seconds around it the level of the head is in doubt.
    assert area_of(frames[0], 0) > SHOWN and min(area_of(frames[now], 0) for now in (1.5, 3)) > SHOWN / 2


def test_a_companion_at_the_shoulder_is_hidden_in_the_clip_and_the_still(toy):
    frames, still = export_red(lambda n: {1: (40 + n + max(17, 50 - 2 * n), 24), 0: (40 + n, 30)}, 40, toy)
    assert not any(area_of(pixels, 1) for pixels in [*frames.values(), still])
    assert any(area_of(pixels, 0) > SHOWN for pixels in frames.values())


def test_someone_who_takes_the_subjects_place_between_two_samples_is_not_shown(toy):
    frames, _ = export_red(lambda n: {int(21 <= n <= 24): (80, 30)}, 40, toy)
    assert not any(area_of(pixels, 1) for pixels in frames.values()) and area_of(frames[1.5], 0) > SHOWN
    listed = [row for row in table("out/frames-to-check.csv") if "nobody is shown" in row["doubt"]]
    assert [(row["first_frame"], row["last_frame"]) for row in listed] == [("21", "24")]


def test_a_view_that_borrowed_the_subjects_embedding_shows_nobody(toy):
    scenes = ((n / 10, toys.scene({int(n >= 30): (8 + 2 * n, 30)})) for n in range(60))
    abos("index", toys.write_video(Path("v.mp4"), scenes), *toy)
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.executescript("""
            UPDATE detections SET sighting = 1, stand_in = iif(id = 1, NULL, 1); DELETE FROM sightings WHERE id > 1;
            DELETE FROM embeddings WHERE detection > 1; DELETE FROM thumbnails WHERE detection > 1
        """)
    abos("export", "--id", 9, "--out", "out")
    frames, still = clip("out/clips/9.mp4"), np.asarray(Image.open("out/stills/9.png")).astype(int)
    assert area_of(frames[1], 0) > SHOWN and not any(area_of(pixels, 1) for pixels in [*frames.values(), still])
    assert table("out/frames-to-check.csv")[0]["file"] == "stills/9.png"


def test_without_its_source_there_is_no_clip_and_it_says_so(two_cameras):
    Path(two_cameras[0]["path"]).unlink()
    done = abos("export", "--id", f"1,{two_cameras[3]['id']}", "--out", "out", code=3)
    assert "is missing, so there is no clip" in done.err and len(list(Path("out/clips").iterdir())) == 1
    assert [bool(row["clip"]) for row in table("out/route.csv")] == [False, True] and abos("verify", "out")


def test_the_check_hides_someone_who_is_found_only_in_the_result(toy, monkeypatch):
    detect, check = RecallDetector.detect, Redactor.failing
    scenes = ((n / 10, toys.scene({0: (8 + 2 * n, 6), 1: (140, 68)})) for n in range(30))
    abos("index", toys.write_video(Path("v.mp4"), scenes), *toy)
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute("DELETE FROM detections WHERE y1 > 40")

    def blind(self, pixels):
        return detect(self, np.where(np.arange(128)[:, None, None] > 64, np.uint8(125), pixels))

    def seeing(self, *arguments):
        with patch.object(RecallDetector, "detect", detect):
            return check(self, *arguments)

    monkeypatch.setattr(RecallDetector, "detect", blind)
    monkeypatch.setattr(RecallDetector, "faint", lambda self, pixels, mirrored: blind(self, pixels).boxes)
    number = abos("list", "--json").rows[0]["id"]
    for folder, checker, leaks in ("unchecked", lambda *_: set(), True), ("out", seeing, False):
        monkeypatch.setattr(Redactor, "failing", checker)
        abos("export", "--id", number, "--out", folder)
        still = np.asarray(Image.open(f"{folder}/stills/{number}.png")).astype(int)
        assert {area_of(x, 1) > 0 for x in (*clip(f"{folder}/clips/{number}.mp4").values(), still)} == {leaks}
    monkeypatch.setattr(Redactor, "failing", lambda _, results: {key for key, _ in results})
    abos("export", "--id", number, "--out", "listed")
    assert [row["doubt"] for row in table("listed/frames-to-check.csv")] == [STILL_FOUND] * 2


def test_a_sheet_and_a_report_show_each_rows_own_person(toy):
    toys.save_scene(Path("d/a.png"), {0: (20, 20), 1: (120, 40)})
    abos("index", "d", *toy)
    (number,) = (row["id"] for row in abos("list", "--json").rows if row["box"][0] < 60)
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:  # a real person, with green beside their head
        crop = footage.cut_out("navy and red jacket", 616)[0].copy()
        crop[:10, :8] = toys.COLOURS[1]
        db.execute("UPDATE thumbnails SET jpeg = ?", (thumbnail(crop.repeat(2, 0).repeat(2, 1)),))
    abos("mark", "her", "--accept", number)
    abos("mark", "someone-else", "--reject", number)
    for options, shown in ([], False), (["--whole-scenes"], True):
        abos("route", "her", "--sheet", "s.png", "--report", "r.html", *options)
        page = Path("r.html").read_text()
        embedded = [io.BytesIO(base64.b64decode(x)) for x in re.findall(r'base64,([^"]+)', page)]
        pictures = [np.asarray(Image.open(file)).astype(int) for file in ("s.png", *embedded)]
        assert [area_of(pixels, 1) > 60 for pixels in pictures] == [shown] * 3 and "someone-else" not in page
        assert all(area_of(pixels, 4) > 2000 for pixels in pictures[:2]) and area_of(pictures[2], 0) > SHOWN  # navy
