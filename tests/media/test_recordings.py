"""Recordings as cameras and recorders leave them: nobody is passed over in silence, and a time is true or null."""

import io
import struct
from fractions import Fraction
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import pytest
from PIL import Image

import toys
from abos.media.display import DisplayTransform
from abos.media.motion import FrameSelector
from abos.media.probing import open_media
from abos_models.datasets.records import read_rgb
from conftest import EXAMPLES, abos, states

SCENE = toys.scene({0: (30, 20)})
STREET = [read_rgb(path) for path in sorted((EXAMPLES / "gallery").glob("*.jpg"))]


def listed():
    return abos("list", "--json").rows


def steady(pixels, count, start=0):
    return [(start + number / 10, pixels) for number in range(count)]


def read(path):
    with Path(path).open("rb") as file:
        video = open_media(file, Path(path))
        return list(video.frames()), video


def sampled(path):
    with path.open("rb") as file:
        sampling = FrameSelector(2, ())
        return [decoded.number for decoded, _ in sampling.of(open_media(file, path).decoded())], sampling


def remuxed(source, name, stamp=lambda pts: pts, form=None):
    with av.open(str(source)) as given, av.open(name, "w", form) as written:
        stream = written.add_stream_from_template(given.streams.video[0])
        for packet in filter(lambda packet: packet.size, given.demux()):
            packet.pts = packet.dts = stamp(packet.pts)
            packet.stream = stream
            written.mux(packet)
    return Path(name)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_display_matrix_is_obeyed_and_boxes_follow_it(rotation, mirror):
    (frame,), _ = read(toys.write_video(Path("v.mp4"), [(0, SCENE)], rotation=rotation, mirror=mirror))
    shown = np.rot90(SCENE, rotation // 90)[:, :: -1 if mirror else 1]
    assert np.abs(frame.pixels.astype(int) - shown).mean() < 3
    x1, y1, x2, y2 = (
        frame.transform_at(0).boxes_from(DisplayTransform(192, 128), np.array([toys.box_at(30, 20)]))[0].astype(int)
    )
    assert np.abs(frame.pixels[y1:y2, x1:x2].mean((0, 1)) - SCENE[20:76, 30:52].mean((0, 1))).max() < 8


def test_pixels_that_are_not_square_are_widened_in_boxes_and_exports(toy):
    toys.write_video(Path("v.mp4"), [(0, SCENE[:, ::2])], sample_aspect_ratio=Fraction(2))
    abos("index", "v.mp4", *toy)
    assert [row["box"] for row in listed()] == [pytest.approx(toys.box_at(30, 20), abs=6)]
    abos("export", "--id", 1, "--out", "out")
    assert Image.open("out/stills/1.png").size == (192, 128)


def in_bt2020(pixels, transfer):
    """By BT.2087 and BT.2100, with white at 203 cd/m2."""
    light = (pixels / 255) ** 2.4 @ np.array(
        [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    ).T
    if transfer == 16:
        power = (light * 0.0203) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if transfer == 18:
        scene = (light * 0.203) ** (1 / 1.2)
        return np.where(
            scene < 1 / 12, (3 * scene) ** 0.5, 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
        )
    return light ** (1 / 2.4)


@pytest.mark.parametrize("transfer", [1, 16, 18])
def test_a_wide_gamut_and_a_high_range_are_shown_as_on_an_ordinary_screen(transfer):
    stored = (255 * in_bt2020(STREET[0], transfer)).round().astype(np.uint8)
    (frame,), _ = read(toys.write_video(Path("v.mp4"), [(0, stored)], color_trc=transfer, color_primaries=9))
    assert np.abs(frame.pixels.astype(int) - STREET[0]).mean() < 6
    red = np.full((64, 64, 3), (200, 30, 30))
    stored = (255 * in_bt2020(red, transfer)).round().astype(np.uint8)
    (frame,), _ = read(toys.write_video(Path("v.mp4"), [(0, stored)], color_trc=transfer, color_primaries=9))
    assert np.abs(frame.pixels - red).mean() < 12 < np.abs(stored - red).mean()


def test_ycgco_video_gets_its_true_colours():
    red, green, blue = SCENE.transpose(2, 0, 1).astype(float)
    planes = [(red + blue) / 4 + green / 2, green / 2 - (red + blue) / 4 + 128, (red - blue) / 2 + 128]
    with av.open("v.mkv", "w") as container:
        stream = container.add_stream("libx264", options={"crf": "10"}, width=192, height=128, pix_fmt="yuv444p")
        stream.codec_context.colorspace, stream.codec_context.color_range = 8, 2
        frame = av.VideoFrame.from_ndarray(np.round(planes).astype(np.uint8), "yuv444p")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert np.abs(read("v.mkv")[0][0].pixels.astype(int) - SCENE).mean() < 2


@pytest.mark.parametrize("repeats", [1, 3])
def test_every_picture_of_a_time_lapse_is_examined_and_has_no_time(toy, repeats):
    frames = [pixels for pixels in STREET for _ in range(repeats)]
    numbers, sampling = sampled(toys.write_video(Path("v.mp4"), ((n / 30, x) for n, x in enumerate(frames)), rate=30))
    assert {number // repeats for number in numbers} == set(range(len(STREET))) and sampling.like_a_time_lapse()
    toys.write_video(
        Path("d/v.mp4"),
        [
            (n / 30, toys.scene({n: (10 + 150 * (n % 2), 5 + 30 * (n % 3))} if n % 3 else {n: (85, 30)}))
            for n in range(6)
        ]
        * 1,
        rate=30,
    )
    Path("s.csv").write_text("path,start\nv.mp4,2026-03-14 15:00")
    assert "time-lapse" in abos("index", "d", *toy, "--sources", "s.csv").err
    assert [row["frame"] for row in listed()] == list(range(6))
    assert all(row["time"] is None and "time-lapse" in row["time_reason"] for row in listed()[1:])


@pytest.mark.parametrize("dwell", [1, 4])
def test_each_camera_of_multiplexed_footage_is_examined(dwell):
    views = [STREET[0][top : top + 288, left : left + 384] for top in (0, 288) for left in (0, 384)]
    frames = ((n / 24, views[n // dwell % 4]) for n in range(48))
    numbers, sampling = sampled(toys.write_video(Path("v.mp4"), frames, rate=24))
    assert {number // dwell for number in numbers} == set(range(48 // dwell)) and not sampling.like_a_time_lapse()


def test_walking_and_panning_add_no_frames():
    panning = ((n / 10, STREET[0][n : n + 288, 9 * n : 9 * n + 384]) for n in range(40))
    for frames, count in (toys.passers_by(4), 40), (panning, 40):
        assert sampled(toys.write_video(Path("v.mp4"), frames))[0] == list(range(0, count, 5))


@pytest.mark.parametrize(("name", "start"), [("v.ts", 0), ("v.ts", 5000), ("v.mkv", 0), ("v.mpg", 0)])
def test_after_a_jump_of_the_timestamps_frames_are_examined_and_have_no_time(toy, name, start):
    parts = steady(SCENE, 20, 0 if name == "v.mkv" else 1000), steady(toys.scene({1: (120, 60)}), 20, start)
    Path(name).write_bytes(b"".join([toys.write_video(Path("part" + name), part).read_bytes() for part in parts]))
    Path("s.csv").write_text(f"path,start\n{name},2026-03-14 15:00")
    abos("index", name, *toy, "--sources", "s.csv", code=None)
    early, late = ([row for row in listed() if (row["box"][0] > 100) == second] for second in (False, True))
    assert len(late) >= 4 and [row["seconds"] for row in early[:4]] == [0, 0.5, 1, 1.5]
    assert all(row["time"] is None and "jump" in row["time_reason"] for row in late)
    assert "timestamps jump after" in states()[name]["reason"]


def test_frozen_timestamps_lose_nobody(toy):
    plain = toys.write_video(Path("plain.mkv"), steady(toys.scene({}), 20) + steady(SCENE, 20, 2), max_b_frames=0)
    abos("index", remuxed(plain, "v.mkv", lambda _: 0), *toy, code=None)
    assert len(listed()) >= 4 and all(row["seconds"] is None for row in listed())
    assert "stand still" in states()["v.mkv"]["reason"]


def test_a_program_stream_has_a_time_for_every_frame():
    frames, video = read(toys.write_video(Path("v.mpg"), steady(SCENE, 40), form="vob"))
    assert [frame.seconds for frame in frames] == pytest.approx([n / 10 for n in range(40)], abs=0.21)
    assert video.gap is None


@pytest.mark.parametrize("name", ["v.mp4", "v.avi", "v.asf", "v.flv"])
def test_two_files_joined_are_read_or_partial(toy, name):
    parts = steady(SCENE, 10), steady(toys.scene({1: (120, 60)}), 10)
    Path(name).write_bytes(b"".join([toys.write_video(Path("part" + name), part).read_bytes() for part in parts]))
    abos("index", name, *toy, code=None)
    assert any(row["box"][0] > 100 for row in listed()) or "another recording" in states()[name]["reason"]


def jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


@pytest.mark.parametrize("between", [b"", b"\0" * 9, b"--frame\r\nContent-Type: image/jpeg\r\n\r\n"])
def test_motion_jpeg_is_read_as_video_under_any_name(toy, between):
    Path("cam.jpg").write_bytes(between.join([jpeg(toys.scene({}))] * 13 + [jpeg(SCENE)] * 13))
    abos("index", "cam.jpg", *toy)
    assert [row["frame"] for row in listed()] == [13, 25]


def test_a_motion_photo_is_its_still_and_then_its_video(toy):
    inner = toys.write_video(Path("v.mp4"), steady(toys.scene({1: (120, 60)}), 8)).read_bytes()
    Path("a.jpg").write_bytes(jpeg(SCENE) + inner)
    Path("s.csv").write_text("path,start\na.jpg,2026-03-14 15:00")
    abos("index", "a.jpg", *toy, "--sources", "s.csv")
    found = [(row["frame"], row["box"][0] > 100, row["time"]) for row in listed()]
    assert found == [(0, False, "2026-03-14T15:00:00"), (1, True, None), (6, True, None)]
    assert abos("search", "a.jpg", "--json").rows[0]["frame"] == 0
    abos("export", "--id", 1, "--id", 2, "--out", "out")
    Path("b.jpg").write_bytes(jpeg(SCENE) + inner[:40] + b"moov")
    assert "not the video inside" in abos("index", "b.jpg", code=3).err


def test_a_dahua_recording_is_read_with_its_clock(toy):
    raw, content = toys.write_video(Path("v.h264"), steady(SCENE, 10), max_b_frames=0), b""
    with av.open(str(raw)) as container:
        for number, packet in enumerate(bytes(packet) for packet in container.demux() if packet.size):
            described = bytes([0x80, 0, 192 // 8, 128 // 8, 0x81, 0, 8, 10] * (not number))
            size, date = 32 + len(described + packet), (26 << 26) + (3 << 22) + (14 << 17) + (15 << 12) + (9 << 6)
            head = struct.pack(
                "<4sB3xIIIHBx", b"DHAV", 0xFC + (not number), number, size, date, 100 * number, len(described)
            )
            content += head + described + packet + struct.pack("<4sI", b"dhav", size)
    Path("cam.dav").write_bytes(content)
    abos("index", "cam.dav", *toy)
    assert [row["time"] for row in listed()] == ["2026-03-14T15:09:00", "2026-03-14T15:09:00.500"]


@pytest.mark.parametrize(("name", "codec"), [("v.dv", "dvvideo"), ("v.mxf", "mpeg2video")])
def test_dv_and_mxf_are_read_as_video(name, codec):
    frames, video = read(toys.write_video(Path(name), [(n / 25, STREET[0][:, :720]) for n in range(3)], codec, 25))
    assert [frame.seconds for frame in frames] == [0, 0.04, 0.08] and video.gap is None


@pytest.mark.parametrize("seed", range(8))
def test_a_hole_in_a_jpeg_shows_and_padding_is_none(seed):
    content, rng = (EXAMPLES / "gallery/frame-488.jpg").read_bytes(), np.random.default_rng(seed)
    start, size = rng.integers(2000, len(content) // 2), rng.integers(2000, len(content) // 3)
    holed = content[:start] + bytes(size * (seed % 2)) + content[start + size :]
    for given, damaged in (
        (holed, True),
        (content[:-2] + bytes(size) + content[-2:], False),
        (content + bytes(size), False),
    ):
        still = open_media(io.BytesIO(given), Path("a.jpg"))
        still.read()
        assert still.damaged == damaged


@pytest.mark.parametrize(("name", "codec"), [("v.hevc", "libx265"), ("v.h264", "libx264"), ("v.mjpeg", "mjpeg")])
def test_a_hole_that_changes_the_pictures_shows_and_costs_no_later_frame(name, codec):
    path = toys.write_video(Path(name), ((n / 10, x[:288, 200:584]) for n, x in enumerate(STREET)), codec)
    content, rng, seen = path.read_bytes(), np.random.default_rng(0), 0
    for start in rng.integers(len(content) // 8, len(content) // 2, 8):
        path.write_bytes(content[:start] + content[start + 1500 :])
        frames, video = read(path)
        with av.open(name) as container:
            assert len(frames) >= sum(len(packet.decode()) for packet in container.demux() if not packet.is_corrupt) - 1
        seen += "damaged" in (video.gap or "")
    assert seen >= (2 if codec == "libx265" else 5)  # some holes leave a stream that is valid


def test_a_video_that_is_overwritten_while_it_is_read_is_not_blamed(toy):
    path = toys.write_video(Path("d/v.mp4"), toys.passers_by(3))
    content = path.read_bytes()

    def overwrite(*_):
        path.write_bytes(bytes(len(content)))
        return []

    with patch("abos.index.workers.split_into_spans", overwrite):
        assert "changed while it was being read" in abos("index", "d", *toy, code=3).err
    Path("copy.mp4").write_bytes(content)
    abos("index", "copy.mp4")
    assert states()["copy.mp4"]["detections"] > 5


@pytest.mark.parametrize("turns", range(4))
def test_a_rotated_camera_is_detected(turns):
    toys.write_video(
        Path("v.mp4"), [(n / 2, np.rot90(x[100:420, 300:], turns)) for n, x in enumerate(STREET[5:8])], rate=2
    )
    assert (f"turned {90 * turns} degrees" in abos("index", "v.mp4").err) == bool(turns)
    best = abos("search", EXAMPLES / "query.jpg", "--json").rows[0]
    assert best["cosine"] > 0.6 and best["box"][3] - best["box"][1] > 2 * (best["box"][2] - best["box"][0])
    assert "Read 0 new" in abos("index", "v.mp4").err
