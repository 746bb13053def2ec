"""Video: true frame numbers and times, sightings, and frames as queries."""

import io
from pathlib import Path

import numpy as np
import pytest

import toys
from abos.media.frames import NotMediaError
from abos.media.probing import open_media
from conftest import abos, refused, states

# 2 frames a second, then 20, then 2 again, as a motion-triggered recorder writes them.
UNEVEN = [n / 2 for n in range(6)] + [3 + n / 20 for n in range(40)] + [5 + n / 2 for n in range(6)]
FORMS = [
    ("v.mp4", "libx264"),
    ("v.MOV", "libx264"),
    ("v.mkv", "libx265"),
    ("v.ts", "libx264"),
    ("v.avi", "mpeg4"),
    ("b-frames.avi", "libx264"),
    ("b-frames.asf", "libx264"),
    ("v.h264", "libx264"),
    ("v.hevc", "libx265"),
    ("v.mjpeg", "mjpeg"),
]


def numbered(times):
    """Each frame shows its number, as eight bars."""
    for number, seconds in enumerate(times):
        bits = np.unpackbits(np.uint8(number)) * np.uint8(200)
        yield seconds, np.broadcast_to(bits.repeat(16)[:, None], (64, 128, 3))


def number_of(frame):
    return np.packbits(frame.pixels[32, 8::16, 0] > 100).item()


@pytest.mark.parametrize(("name", "codec"), FORMS)
def test_numbers_and_times_are_true_at_a_variable_rate(name, codec):
    times = UNEVEN if not name.startswith("b-frames") else [n / 20 for n in range(len(UNEVEN))]
    path = toys.write_video(Path(name), numbered(times), codec, rate=20)
    with path.open("rb") as file:
        video = open_media(file, path)
        frames = list(video.frames())
        assert video.gap is None
        assert [frame.number for frame in frames] == list(map(number_of, frames)) == list(range(len(times)))
        raw = path.suffix in (".h264", ".hevc", ".mjpeg")
        assert [frame.seconds for frame in frames] == ([None] * len(times) if raw else pytest.approx(times, abs=1e-3))
        marks = {frame.number: frame.ref for frame in frames[3::7]}
        assert [(frame.number, number_of(frame)) for frame in video.find(marks)] == [(n, n) for n in marks]


def test_text_is_no_video_and_a_tag_need_not_be_utf_8():
    with pytest.raises(NotMediaError, match="text"):
        open_media(io.BytesIO(b"seen at noon"), Path("notes"))
    content = toys.write_video(Path("v.avi"), numbered(UNEVEN[:3]), "mpeg4").read_bytes()
    assert b"Lavf" in content  # the tag that names its writer
    video = open_media(io.BytesIO(content.replace(b"Lavf", "Café".encode("latin-1"))), Path("v.avi"))
    assert list(map(number_of, video.frames())) == [0, 1, 2]


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_a_rotated_video_is_read_upright(toy, rotation):
    stored = np.rot90(toys.scene({0: (30, 20)}), -rotation // 90)
    abos("index", toys.write_video(Path("v.mp4"), [(0, stored), (0.1, stored)], rotation=rotation), *toy)
    (row,) = abos("list", "--json").rows
    assert row["box"] == pytest.approx(toys.box_at(30, 20), abs=6)


def test_sampling_is_by_time_and_a_higher_rate_adds_frames(toy):
    still = toys.scene({0: (30, 20)})
    toys.write_video(Path("d/v.mkv"), [(100 + seconds, still) for seconds in UNEVEN], rate=20).rename("d/clip.dat")
    toys.write_video(Path("d/v.h264"), [(seconds, still) for seconds in UNEVEN], rate=20)
    abos("index", "d", *toy)
    before = abos("list", "--json").rows
    assert [row["seconds"] for row in before] == [n / 2 for n in range(16)] + [None] * 5
    assert [row["frame"] for row in before[16:]] == [0, 13, 25, 38, 50]  # at the assumed 25 frames a second
    abos("index", "d", "--fps", 4)
    after = abos("list", "--json").rows
    assert after[:21] == before
    assert [row["seconds"] for row in after[21:25]] == [3.25, 3.75, 4.25, 4.75]
    assert [row["sighting"]["detections"] for row in abos("search", "--id", 1, "--json", "--path", "*.dat").rows] == [
        20
    ]
    assert "Read 0 new" in abos("index", "d").err


@pytest.fixture
def clip(toy):
    abos("index", toys.write_video(Path("clip.mp4"), toys.passers_by()), *toy)
    toys.save_crop(Path("q.png"), 0)


def test_one_track_is_one_row(clip):
    rows = abos("search", "q.png", "--json").rows
    walks = [(row["sighting"]["first_seconds"], row["sighting"]["last_seconds"]) for row in rows]
    assert sorted(walks[:2]) == [(0, 4), (10, 14)] and walks[2:] == [(2, 8)]
    every = abos("search", "q.png", "--json", "--every-detection", "--top", 100).rows
    assert len(every) == len(abos("list", "--json").rows) == 9 + 9 + 13
    assert every[0]["id"] == rows[0]["id"]
    assert [row["id"] for row in abos("search", "q.png", "--json", "--top", 2).rows] == [row["id"] for row in rows[:2]]
    assert "0:10.0 to 0:14.0" in abos("search", "q.png").out


def test_a_video_frame_is_a_query(clip):
    for where in ("--at", 6), ("--frame", 60):
        first = abos("search", "clip.mp4", *where, "--json").rows[0]
        assert (first["frame"], first["is_query"], first["sighting"]["first_seconds"]) == (60, True, 2)
    assert "--at SECONDS" in refused("search", "clip.mp4")
    assert "ends before" in refused("search", "clip.mp4", "--at", 99)
    assert "2 people" in refused("search", "clip.mp4", "--at", 2)


@pytest.mark.parametrize(("name", "codec"), [("v.mp4", "libx264"), ("v.mkv", "libx264"), ("v.avi", "mpeg4")])
def test_a_video_that_is_cut_short_is_partial(toy, name, codec):
    options = {"movflags": "faststart"} if name == "v.mp4" else None
    content = toys.write_video(Path(name), toys.passers_by(), codec, options=options).read_bytes()
    Path(name).write_bytes(content[: len(content) * 2 // 3])
    abos("index", name, *toy, code=3)
    assert states()[name]["state"] == "partial" and "cut short" in states()[name]["reason"]
    assert states()[name]["detections"] > 9


def test_random_damage_never_stops_a_run(toy):
    rng, folder = np.random.default_rng(0), Path("damaged")
    folder.mkdir()
    for name, codec in FORMS:
        content = np.fromfile(toys.write_video(Path(name), numbered(UNEVEN[:14]), codec, rate=20), np.uint8)
        for number in range(8):
            damaged = content[: rng.integers(1, len(content))] if number % 4 == 0 else content.copy()
            damaged[rng.integers(len(damaged), size=12)] = rng.integers(256, size=12)
            damaged.tofile(folder / f"{number}{name}")
    abos("index", folder, *toy, code=3)
    assert len(states()) == 8 * len(FORMS)
    assert not any("yet" in (row["reason"] or "") or row["state"] == "skipped" for row in states().values())
