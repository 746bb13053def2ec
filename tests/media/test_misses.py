"""Nobody is passed over for being brief, in the dark, or in an unusual kind of file."""

from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

import footage
import toys
from abos import Case
from abos.media.decoding import Decoded
from abos.media.display import DisplayTransform, is_grey, without_cast
from abos.media.motion import FrameSelector, MotionGate
from abos.media.video import Video
from abos_models.datasets.records import read_rgb
from abos_models.model_file import find_model, read_info
from conftest import abos, states


def listed():
    return abos("list", "--json").rows


def with_person(x, y=200):
    pixels, (crop, alpha) = footage.empty_scene().copy(), footage.cut_out("red jacket", 424)
    place = pixels[y : y + len(crop), x : x + crop.shape[1]]
    place[:] = alpha * crop + (1 - alpha) * place
    return pixels


def changes(*frames):
    gate = MotionGate(read_info(find_model("default")).inference, 0)
    for number, pixels in enumerate(frames):
        picture = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
        shown = (DisplayTransform(picture.width, picture.height),) * 2
        found = gate.changes(Decoded(picture, shown, number, number / 2, number / 2), afresh=False)
    return found


@pytest.mark.parametrize(("rate", "gain"), [(10, 1), (15, 1), (30, 1), (25, 0.2)])
def test_someone_in_view_for_a_third_of_a_second_is_in_a_selected_frame(rate, gain):
    visits = [start + np.array([0, 0.31]) for start in (0.55, 1.6, 2.68)]

    def film():
        for now in np.arange(0, 4, 1 / rate):
            there = any(enters <= now < leaves for enters, leaves in visits)
            pixels = with_person(round(350 + 90 * (now % 0.5))) if there else footage.empty_scene()
            yield now, (pixels[100:388, 200:584] * gain).astype(np.uint8)

    with toys.write_video(Path("v.mp4"), film(), rate=rate).open("rb") as file:
        seconds = [decoded.seconds for decoded, _ in FrameSelector(2, ()).of(Video(file).decoded())]
    assert [sum(enters <= now < leaves for now in seconds) for enters, leaves in visits] == [1, 1, 1]
    assert len(seconds) == 8 + 3 and seconds == sorted(seconds)


def selected(frames, first=0):
    """Of frames that come ten a second, the numbers of those that the default rate examines."""
    shown = (DisplayTransform(*frames[0].shape[1::-1]),) * 2
    pictures = enumerate((av.VideoFrame.from_ndarray(pixels, "rgb24") for pixels in frames), first)
    stream = (Decoded(picture, shown, number, number / 10, number / 10) for number, picture in pictures)
    return [decoded.number for decoded, _ in FrameSelector(2, ()).of(stream)]


def walk(length, *visits):
    def at(number):
        here = any(number in visit for visit in visits)
        return toys.scene({0: (20 + 4 * (number % 35), 30)} if here else {})

    return list(map(at, range(length)))


@pytest.mark.parametrize(("visit", "probes"), [(range(12, 17), [13]), (range(14, 20), [18]), (range(7, 34), [8, 33])])
def test_a_visit_gets_a_second_look_where_it_begins_and_ends(visit, probes):
    """The first two are in one sample only, where the visitor might be behind a post."""
    assert selected(walk(45, visit)) == sorted([*range(0, 45, 5), *probes])


@pytest.mark.parametrize("seed", range(8))
def test_a_span_selects_the_frames_of_one_pass(seed):
    start, length = np.random.default_rng(seed).integers((8, 4), (22, 12))
    frames = walk(40, range(start, start + length))
    assert selected(frames[:21], 280)[:-1] + selected(frames[20:], 300) == selected(frames, 280)


def test_someone_in_a_deep_shadow_of_a_bright_scene_is_a_change():
    def shaded(pixels):
        pixels = pixels.copy()
        pixels[150:350] = pixels[150:350] * 0.04 + 5
        return pixels

    (change,) = changes(shaded(footage.empty_scene()), shaded(with_person(400)))
    assert change == pytest.approx([400, 200, 449, 296], abs=20)


def test_a_frame_of_another_size_gets_a_whole_pass_even_if_it_looks_the_same():
    small, large = (np.asarray(Image.fromarray(with_person(400)).resize(size)) for size in ((960, 540), (1920, 1080)))
    assert changes(small, large) is None and not len(changes(large, large))


def test_a_scene_in_which_nobody_moves_is_not_turned():
    sideways = np.rot90(with_person(400)[100:420, 300:620])
    toys.write_video(Path("v.mp4"), [(n / 2, (sideways * (1 - n / 8)).astype(np.uint8)) for n in range(4)], rate=2)
    assert "turned" not in abos("index", "v.mp4").err


@pytest.mark.parametrize(
    "cast", [None, ((25, 0, 35), (250, 220, 255), (140, 100, 170)), ((0, 9, 0), "white", "#6a9a6a")]
)
@pytest.mark.parametrize("banner", [np.s_[:0], np.s_[:40], np.s_[-60:], np.s_[:, :70]])
def test_a_cast_or_a_banner_leaves_a_night_picture_grey(cast, banner):
    colour = read_rgb(footage.path_of(488)).copy()
    grey = Image.fromarray(colour).convert("L")
    (ImageOps.colorize(grey, *cast) if cast else grey).save("night.jpg", quality=90)
    night = read_rgb(Path("night.jpg")).copy()
    night[banner] = colour[banner] = 200, 40, 0
    assert is_grey(night) and not is_grey(colour) and not is_grey(colour // 4)
    assert np.ptp(without_cast(night), axis=2).any() == (cast is None and bool(night[banner].size))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("v.m3u8", {"hls_time": "2", "hls_segment_type": "fmp4", "hls_list_size": "0"}),
        ("v.mpd", {"seg_duration": "2"}),
    ],
)
def test_fragments_are_read_with_their_header_and_can_be_exported(toy, name, options):
    toys.write_video(Path("d", name).absolute(), toys.passers_by(5), options=options)
    abos("index", "d", *toy)
    pieces = [row for name, row in states().items() if name.endswith(".m4s") and "init" not in name]
    assert len(pieces) > 1 and all(row["state"] == "indexed" and row["detections"] for row in pieces)
    abos("export", "--id", listed()[-1]["id"], "--out", "out")
    Path(pieces[0]["path"]).rename("alone.m4s")
    assert "such as init.mp4" in abos("index", "alone.m4s", "--store", "other", *toy, code=3).err


def test_an_mp4_that_lost_power_says_what_can_rebuild_it(toy):
    content = toys.write_video(Path("v.mp4"), toys.passers_by(3)).read_bytes()
    Path("v.mp4").write_bytes(content[: content.rindex(b"moov") - 500])
    assert "without its index" in abos("index", "v.mp4", *toy, code=3).err and "untrunc" in states()["v.mp4"]["reason"]


def test_each_video_track_is_read_with_its_own_times_and_sightings(toy):
    with av.open("v.mkv", "w") as container:
        streams = [container.add_stream("libx264", rate=10, width=192, height=128) for _ in range(2)]
        for tenth in range(40):
            for stream, there in zip(streams, (tenth < 20, tenth >= 20), strict=True):
                pixels = toys.scene({0: (10 + 3 * tenth, 20)} if there else {}, seed=stream.index)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux([packet for stream in streams for packet in stream.encode(None)])
    abos("index", "v.mkv", *toy)
    rows = abos("list", "--sightings", "--json").rows
    stays = [[row["sighting"][key] for key in ("first_frame", "first_seconds", "last_seconds")] for row in rows]
    assert stays == [[0, 0, 1.8], [60, 2, 3.5]]
    abos("export", "--id", rows[1]["id"], "--out", "out", "--whole-scenes")
    shown = toys.scene({0: (10 + round(30 * rows[1]["seconds"]), 20)}, seed=1)
    assert np.abs(Image.open(f"out/stills/{rows[1]['id']}.png") - shown.astype(int)).mean() < 3


def test_asking_again_looks_more_closely_at_just_that_camera_and_period(toy):
    for seed, camera in enumerate(("hall", "lane")):
        frames = ((n / 10, toys.scene({0: (10 + n, 20)}, seed=seed)) for n in range(80))
        toys.write_video(Path(f"d/{camera}_20251102080000.mp4"), frames)
    Path("s.csv").write_text("path\n{camera}_{start}")
    abos("index", "d", *toy, "--sources", "s.csv", "--fps", 1)
    abos("mark", "her", "--accept", 1)
    before, covered = listed(), abos("status", "--coverage").out
    closer = "--camera", "hall", "--after", "08:00:02", "--before", "08:00:04"
    assert Case().index("d", fps=5, camera="hall", after="08:00:02", before="08:00:04").frames == 8
    added = listed()[len(before) :]
    assert listed()[: len(before)] == before and {row["camera"] for row in added} == {"hall"}
    assert [row["seconds"] for row in added] == [2.2, 2.4, 2.6, 2.8, 3.2, 3.4, 3.6, 3.8]
    assert abos("route", "her", "--json").rows[0]["sighting"]["detections"] == 16
    assert len(abos("list", "--json", "--camera", "hall").rows) == 16
    assert all("Read 0 new" in abos("index", "d", *options).err for options in (("--fps", 5, *closer), ("--fps", 1)))
    assert abos("status", "--coverage").out == covered and {x["state"] for x in states().values()} == {"indexed"}
    for frames in 11, 0:
        again = Case().index("d", fps=1, camera="hall", after="08:00:02", before="08:00:04", examine_unchanged=True)
        assert again.frames == frames


def test_without_the_gate_an_indexed_video_is_looked_at_again_and_once(toy):
    toys.write_video(Path("v.mp4"), ((n / 10, toys.scene({0: (30, 20)} if 10 <= n < 30 else {})) for n in range(40)))
    with patch.object(MotionGate, "changes", lambda gate, decoded, afresh: None if afresh else np.empty((0, 4))):
        abos("index", "v.mp4", *toy)
    assert not abos("list", "--json", code=None).rows
    assert [Case().index("v.mp4", examine_unchanged=True).frames for _ in range(2)] == [8, 0]
    assert [row["seconds"] for row in listed()] == [1, 1.5, 2, 2.5]


def test_someone_brief_is_not_accounted_for_by_a_walker_nearby():
    frames = (toys.scene({0: (20 + 2 * n, 30)} | ({1: (85, 30)} if 6 <= n < 10 else {})) for n in range(15))
    with toys.write_video(Path("v.mp4"), ((n / 10, pixels) for n, pixels in enumerate(frames))).open("rb") as file:
        assert [decoded.number for decoded, _ in FrameSelector(2, ()).of(Video(file).decoded())] == [0, 5, 8, 10]
