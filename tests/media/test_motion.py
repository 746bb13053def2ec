"""The motion gate finds the smallest person, and ignores noise."""

import av
import cv2
import numpy as np
import pytest

from abos.media.decoding import Decoded
from abos.media.display import DisplayTransform
from abos.media.motion import MotionGate
from abos_models.datasets.records import read_rgb
from abos_models.model_file import find_model, read_info
from conftest import EXAMPLES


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
        return Decoded(
            picture, (DisplayTransform(picture.width, picture.height),) * 2, number, number / 10, number / 10
        )

    gate = MotionGate(settings, 0)
    looks = [gate.changes(frame(number), afresh=False) for number in (0, 1, 2, 300)]
    assert [None if look is None else len(look) for look in looks] == [None, 0, 0, None]
    for number in range(301, 311):
        gate.changes(frame(number), afresh=False)
        y, x = place = rng.integers((576 - 28, 768 - 10))
        (change,) = gate.changes(frame(number, place), afresh=False) / enlarged
        assert change == pytest.approx([x, y, x + 10, y + 28], abs=14)
    assert gate.changes(frame(350), afresh=True) is None


def test_a_coarse_frame_is_the_displayed_one_downscaled():
    picture = av.VideoFrame.from_ndarray(read_rgb(EXAMPLES / "gallery/frame-040.jpg"), "rgb24").reformat(
        format="yuv420p"
    )
    decoded = Decoded(picture, (DisplayTransform(768, 576, mirrored=True),) * 2, 0)
    for turn, size in (0, (192, 144)), (1, (144, 192)):
        small = cv2.resize(decoded.shown(turn).pixels, size, interpolation=cv2.INTER_AREA)
        assert np.abs(decoded.coarse(4, turn).astype(int) - cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)).mean() < 2
