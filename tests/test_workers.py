"""However the work is shared out, the store is the same; and frames in which nothing changes lose nobody."""

from pathlib import Path
from unittest.mock import patch

import av
import cv2
import numpy as np
import pytest

import toys
from abos.indexing.motion import MotionGate
from abos.indexing.workers import Workers
from abos.media.decoding import Decoded
from abos.media.showing import Layout
from abos.media.spans import MisfitError, SpanReader, split
from abos.media.video import Video
from abos_models.datasets.records import read_rgb
from abos_models.encoder import Encoder
from abos_models.model_file import find_model, read_info
from conftest import EXAMPLES, abos, count, everything

FORMS = [("v.mp4", "libx264"), ("v.mkv", "libx265"), ("v.ts", "libx264"), ("v.avi", "mpeg4"), ("b.avi", "libx264")]


@pytest.mark.parametrize(("name", "codec"), FORMS)
def test_spans_give_the_frames_of_one_pass(name, codec):
    uneven = (pair for number, pair in enumerate(toys.passers_by(9)) if number % 7 != 3 or name == "b.avi")
    with toys.write_video(Path(name), uneven, codec).open("rb") as file:
        video = Video(file)
        whole = [(f.number, f.seconds, f.pts, f.checksum) for f in video.frames()]
        readers = [SpanReader(video, span) for span in split(video, fps=2, seconds=2)]
        frames = [f.shown(0) for each in readers for f in each.decoded() if f.number != each.span.beyond]
    parts = [(f.number, f.seconds, f.pts, f.checksum) for f in frames]
    assert len(readers) == 5 and parts == whole
    assert [each.ends[1] for each in readers[:-1]] == [each.ends[0] for each in readers[1:]]


def test_a_video_without_a_sound_clock_is_not_split():
    raw, stream = (toys.write_video(Path(name), toys.passers_by(5)) for name in ("v.h264", "v.ts"))
    stream.write_bytes(stream.read_bytes() * 2)  # two recordings, joined
    for path in raw, stream:
        with path.open("rb") as file:
            assert split(Video(file), fps=2, seconds=2) == []


@pytest.mark.parametrize("trouble", [None, "misfit", "other pixels", "damage"])
def test_one_core_many_cores_and_spans_make_the_same_store(toy, trouble, monkeypatch):
    path = toys.write_video(Path("d/long.mp4"), toys.passers_by(35))
    toys.save_scene(Path("d/z.png"), toys.crowd(1))
    if trouble == "damage":
        with av.open(str(path)) as container:
            place = [packet.pos for packet in container.demux()][230]
        content = np.fromfile(path, np.uint8)
        content[place : place + 4] = 255  # which only decoding shows
        content.tofile(path)
    examine, spans, code = Workers.examine, [], 3 * (trouble == "damage")

    def troubled(workers, job, span):
        spans.append(span)
        piece = examine(workers, job, span)
        if span and span.number == 200 and trouble == "misfit":
            raise MisfitError
        if span and span.number == 200 and trouble == "other pixels":
            piece.events.clear()
            piece.ends[0] += 1
        return piece

    monkeypatch.setattr("abos.indexing.motion.LONGEST_REST", 10)
    with patch("abos.binding.cores", lambda: 1):
        abos("index", "d", *toy, "--store", "one", code=code)
    with (
        patch("abos.binding.cores", lambda: 5),
        patch.multiple("abos.indexing.workers", SPAN=10, SPANS_EACH=0.5),
        patch.object(Workers, "examine", troubled),
    ):
        abos("index", "d", *toy, code=code)
        assert sum(map(bool, spans)) >= 3 and everything(".abos") == everything("one")
        abos("index", "d", "--fps", 3, code=code)
    abos("index", "d", "--fps", 3, "--store", "one", code=code)
    assert everything(".abos") == everything("one")


def test_one_thread_salvaging_a_picture_hides_no_damage_from_another(toy):
    whole = (EXAMPLES / "gallery/frame-040.jpg").read_bytes()
    Path("d").mkdir()
    for number in range(40):
        Path(f"d/{number}.jpg").write_bytes(whole[: -1000 - number])
    with patch("abos.binding.cores", lambda: 6):
        assert "40 files: 40 partial" in abos("index", "d", *toy, code=3).err


def test_unchanged_frames_spare_the_detector_and_lose_no_sighting(toy):
    def footage():
        """Someone stands still for a while, and someone else shows in a single sampled frame."""
        for tenth in range(400):
            people = {0: (30, 20)} if 72 <= tenth < 190 else {1: (120, 60)} if 312 <= tenth < 317 else {}
            yield tenth / 10, toys.scene(people)

    toys.write_video(Path("v.mp4"), footage())
    looks = []
    for store, *options in (".abos",), ("all", "--examine-unchanged"):
        with patch.object(Encoder, "detect_at", autospec=True, side_effect=Encoder.detect_at) as find:
            abos("index", "v.mp4", *toy, "--store", store, *options)
        looks.append(find.call_count)
    assert looks[0] <= 20 and looks[1] >= 80
    quick, whole = (everything(store) for store in (".abos", "all"))
    assert [row["frame"] for row in quick[0]] == [row["frame"] for row in whole[0]] == [*range(75, 190, 5), 315]
    assert [row["sighting"] for row in quick[2]] == [row["sighting"] for row in whole[2]]


@pytest.mark.parametrize(
    ("gain", "enlarged", "form"), [(1, 1, "yuv420p"), (0.25, 1, "yuv420p"), (1, 2.5, "yuv420p"), (1, 1, "rgb24")]
)
def test_a_small_person_anywhere_is_a_change_and_noise_or_a_clock_is_none(gain, enlarged, form):
    scene, person = read_rgb(EXAMPLES / "gallery/frame-040.jpg"), read_rgb(EXAMPLES / "query.jpg")
    rng, settings = np.random.default_rng(0), read_info(find_model("default")).inference

    def frame(number, place=None):
        pixels = scene.copy()
        cv2.putText(pixels, f"15:09:{number * 7:02}", (10, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
        if place is not None:
            pixels[place[0] :, place[1] :][:28, :10] = cv2.resize(person, (10, 28), interpolation=cv2.INTER_AREA)
        pixels = cv2.resize(pixels, None, fx=enlarged, fy=enlarged) * np.float32(gain)
        noisy = (pixels + rng.integers(-2, 3, pixels.shape, np.int8)).clip(0, 255).astype(np.uint8)
        picture = av.VideoFrame.from_ndarray(noisy, "rgb24").reformat(format=form)
        return Decoded(picture, (Layout(picture.width, picture.height),) * 2, number, number / 10, number / 10)

    gate = MotionGate(settings, 0)
    looks = [gate.changes(frame(number), afresh=False) for number in (0, 1, 2, 300)]
    assert [None if look is None else len(look) for look in looks] == [None, 0, 0, None]
    for number in range(301, 311):
        gate.changes(frame(number), afresh=False)
        y, x = place = rng.integers((576 - 28, 768 - 10))
        (change,) = gate.changes(frame(number, place), afresh=False) / enlarged
        assert change == pytest.approx([x, y, x + 10, y + 28], abs=14)
    assert gate.changes(frame(350), afresh=True) is None


def test_a_coarse_frame_is_the_shown_one_in_small():
    picture = av.VideoFrame.from_ndarray(read_rgb(EXAMPLES / "gallery/frame-040.jpg"), "rgb24").reformat(
        format="yuv420p"
    )
    decoded = Decoded(picture, (Layout(768, 576, mirrored=True),) * 2, 0)
    for turn, size in (0, (192, 144)), (1, (144, 192)):
        small = cv2.resize(decoded.shown(turn).pixels, size, interpolation=cv2.INTER_AREA)
        assert np.abs(decoded.coarse(4, turn).astype(int) - cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)).mean() < 2


def test_few_views_of_a_walk_are_embedded_and_every_one_is_found_and_shown(toy):
    toys.write_video(Path("v.mp4"), toys.passers_by())
    abos("index", "v.mp4", *toy, "--examine-unchanged", "--store", "all")
    abos("index", "v.mp4", *toy)
    assert count("embeddings") == count("thumbnails") <= 14 and count("detections") == 31
    quick, whole = (
        abos("search", toys.save_crop(Path("q.png"), 0), "--every-detection", "--top", 99, "--json", *options).rows
        for options in (("--sheet", "s.png"), ("--store", "all"))
    )
    for ours, theirs in zip(
        *(sorted(rows, key=lambda r: (r["frame"], r["box"][1])) for rows in (quick, whole)), strict=True
    ):
        assert (ours["cosine"], ours["box"]) == (
            pytest.approx(theirs["cosine"], abs=0.1),
            pytest.approx(theirs["box"], abs=4),
        )


def test_someone_who_takes_anothers_place_from_one_frame_to_the_next_is_embedded_too(toy):
    with patch("abos.indexing.sharing.UNLIKE", 1000):  # as if their colours could not be told apart
        abos(
            "index",
            toys.write_video(Path("v.mp4"), ((n / 10, toys.scene({int(n > 17): (20 + n, 30)})) for n in range(50))),
            *toy,
        )
    rows = abos("search", toys.save_crop(Path("q.png"), 0), "--every-detection", "--json").rows
    assert sorted(row["frame"] for row in rows if row["cosine"] > 0.7) == [0, 5, 10, 15]
