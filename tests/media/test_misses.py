"""Nobody is passed over for being brief, in the dark, or in an unusual kind of file."""

from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

import footage
import toys
from abos.media.decoding import Decoded
from abos.media.display import DisplayTransform, is_grey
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
