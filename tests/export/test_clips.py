"""Clips: what they show, and what they do not."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from msgspec import structs
from PIL import Image

import toys
from abos import Model
from abos.export.bystanders import BystanderFinder, carried
from abos.export.interpolation import Appearance
from abos.export.redaction import MOSTLY_HIDDEN, FramePeople, as_boxes, redacted
from abos_models.encoder import Encoder
from conftest import EXAMPLES, abos, states

SHOWN = 250  # pixels of a shirt's 616, of which the body shape keeps about 380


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
    assert sum(area_of(frames[tenth / 10], 0) > SHOWN for tenth in range(41)) > 15 and not area_of(frames[5], 0)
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
    assert area_of(frames[1.5], 0) > SHOWN and area_of(frames[3], 0) > SHOWN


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


def test_a_view_has_to_be_more_like_the_subject_than_like_anyone_beside_them():
    own, rival, stranger = np.eye(3, dtype=np.float32)
    appearance = Appearance(own, own, rival[None], 0.55)
    assert appearance.fits(0.8 * own + 0.6 * rival) and appearance.fits(0.6 * own + 0.8 * stranger)
    assert not appearance.fits(0.6 * own + 0.8 * rival) and not appearance.fits(0.5 * own + 0.87 * stranger)


@pytest.mark.parametrize(
    ("box", "confidence", "hidden"),
    [
        ([50, 15, 70, 75], 0.42, True),  # too faint to be indexed
        ([45, 20, 65, 80], 0.8, True),  # an IoU of 0.6, which indexing suppresses
        ([40, 8, 60, 68], 0.42, True),  # a head above the subject's
        ([42, 50, 58, 80], 0.42, True),  # a child in front
        ([40, 20, 60, 58], 0.42, False),  # the subject again
        ([50, 15, 70, 75], 0.3, False),
    ],
)
def test_which_boxes_are_taken_for_bystanders(toy, box, confidence, hidden):
    own = np.array([40, 20, 60, 80], np.float32)
    info = Model.load(toy[1]).encoder.info
    runtime = SimpleNamespace(
        info=structs.replace(info, inference=structs.replace(info.inference, voting_iou=1)),
        scene=lambda _: (np.array([0.9, confidence], np.float32), as_boxes([own, box])),
        crops=lambda _: np.eye(info.network.dimensions, dtype=np.float32)[:1],
    )
    (embedding,) = runtime.crops(None)
    seen = BystanderFinder(Encoder(runtime)).find(
        toys.scene({}), own, Appearance(embedding, embedding, embedding[None][:0], 0.55)
    )
    assert seen.subject.tolist() == own.tolist() and seen.bystanders.tolist() == [box] * hidden


def test_a_bystander_who_is_missed_stays_hidden_along_their_way():
    left, right, neighbour = [0, 0, 20, 60], [60, 0, 80, 60], [6, 0, 26, 60]
    found = [as_boxes({4: [left], 6: [right]}.get(number, [])) for number in range(10)]
    missed = [boxes.tolist() for boxes in carried([number / 10 for number in range(10)], found)]
    assert missed[:4] == [[], [], [left], [left]] and missed[7:] == [[right], [right], []]
    assert missed[5] == [left, right, [0, 0, 80, 60]]
    slow = carried([0, 1], [as_boxes([left, neighbour]), as_boxes([neighbour])])
    assert [boxes.tolist() for boxes in slow] == [[], [left]]


NOISE = np.random.default_rng(0).integers(0, 256, (2, 240, 320, 3), np.uint8)
SUBJECT = np.array([100, 50, 140, 150], np.float32)


@pytest.mark.parametrize(
    ("other", "sharp_up_to"),
    [
        ([125, 60, 165, 160], 122),  # in front: the box, grown by 3
        ([125, 140, 165, 240], 122),
        ([120, 45, 160, 145], 130),  # behind: but for a quarter of its width
        ([108, 45, 148, 145], 118),
    ],
)
def test_what_is_left_of_the_subject_beside_a_bystander(other, sharp_up_to):
    sharp = (redacted(NOISE[0], FramePeople(SUBJECT, as_boxes([other]), 100))[0] == NOISE[0]).all(2)
    x1, y1, x2, _ = other
    assert np.flatnonzero(sharp[140:143].all(0)).max() + 1 == sharp_up_to
    assert not sharp[y1 - 3 : y1 + 20, x1 - 3 : x2 + 3].any()
    assert not sharp[50:60, 100:110].any() and not sharp[:, 140:].any()


def test_nothing_of_a_bystander_reaches_the_result():
    box, second = as_boxes([[95, 55, 145, 160]]), NOISE[0].copy()
    second[55:160, 95:145] = NOISE[1, 55:160, 95:145]
    for seen in FramePeople(SUBJECT, box, 100), FramePeople(SUBJECT, as_boxes(), 100, missed=box):
        (one, doubt), (other, _) = redacted(NOISE[0], seen), redacted(second, seen)
        assert (one == other).all() and doubt == MOSTLY_HIDDEN


def test_without_its_source_there_is_no_clip_and_it_says_so(two_cameras):
    Path(two_cameras[0]["path"]).unlink()
    done = abos("export", "--id", f"1,{two_cameras[3]['id']}", "--out", "out", code=3)
    assert "is missing, so there is no clip" in done.err and len(list(Path("out/clips").iterdir())) == 1
    assert [bool(row["clip"]) for row in table("out/route.csv")] == [False, True] and abos("verify", "out")


def test_real_people_whom_the_detector_missed_cannot_be_found_or_recognised_but_the_place_can():
    model, scene = Model.load(), np.asarray(Image.open(EXAMPLES / "gallery/frame-488.jpg"))
    own, *others = boxes = model.detect(scene).boxes
    hidden, _ = redacted(scene, FramePeople(own, as_boxes(), own[3] - own[1]))
    alike = (model.embed(scene, boxes) * model.embed(hidden, boxes)).sum(1)
    assert others and alike[0] > 0.7 and alike[1:].max() < 0.45
    assert np.corrcoef(scene.mean(2).ravel(), hidden.mean(2).ravel())[0, 1] > 0.8
