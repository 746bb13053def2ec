"""Detection in a frame's regions of interest gives what a whole-frame pass does."""

from unittest.mock import patch

import cv2
import numpy as np
import pytest

import abos
from abos.index.processing import NOBODY
from abos.index.roi import _cores, _window, detect_in_rois
from abos_models.boxes import area, intersection, iou
from abos_models.datasets.records import read_rgb
from conftest import EXAMPLES


@pytest.fixture(scope="module")
def encoder():
    return abos.Model.load(device="cpu").encoder


def frame(number, enlarged=1):
    return cv2.resize(read_rgb(EXAMPLES / f"gallery/frame-{number}.jpg"), None, fx=enlarged, fy=enlarged)


def sure(found):
    return found[0][found[1] > 0.7]


def test_roi_cores_lie_apart_and_hold_every_change_and_cut_nobody():
    rng = np.random.default_rng(0)

    def boxes(count, size):
        low = rng.uniform(0, size - 10, (count, 2))
        return np.hstack([low, np.minimum(low + rng.uniform(8, (60, 150), (count, 2)), size)]).astype(np.float32)

    for _ in range(200):
        size = rng.uniform(50, 1000, 2).astype(np.float32)
        changes, earlier = boxes(rng.integers(1, 12), size), boxes(rng.integers(8), size)
        cores = _cores(changes, earlier, size)
        assert (intersection(cores[:, None], cores) > 0).sum() == len(cores)
        assert (intersection(changes[:, None], cores).max(1) == area(changes)).all()
        shared = intersection(earlier[:, None], cores).max(1)
        assert (shared * (area(earlier) - shared) == 0).all()
        windows = _window(cores, size)
        assert (intersection(windows, cores) == area(cores)).all()
        assert (windows >= 0).all() and (windows[:, 2:] <= size).all()


@pytest.mark.parametrize("enlarged", [1, 1.7])
def test_rois_give_the_people_of_the_whole_frame_once_each(encoder, enlarged):
    for before, now in (424, 488), (616, 680):
        pixels = frame(now, enlarged)
        earlier, whole = (detect_in_rois(encoder, each, None, NOBODY) for each in (frame(before, enlarged), pixels))
        with (
            patch("abos.index.roi.MOST_OF_FRAME", 2),  # so many changes would otherwise get one whole pass
            patch.object(encoder.runtime, "scene", wraps=encoder.runtime.scene) as scene,
        ):
            parts = detect_in_rois(encoder, pixels, np.vstack([earlier[0], whole[0]]), earlier)
        assert max(call.args[0].size for call in scene.call_args_list) < pixels.size / 2 / min(enlarged, 1.3)
        assert len(sure(whole)) >= 3 and ((iou(sure(whole)[:, None], parts[0]) > 0.6).sum(1) == 1).all()
        assert (iou(sure(parts)[:, None], whole[0]).max(1) > 0.6).all()


def test_people_elsewhere_keep_their_boxes_and_one_who_has_left_is_gone(encoder):
    boxes, confidences, embeddings = detect_in_rois(encoder, pixels := frame(424), None, NOBODY)
    gone = np.array([[100, 430, 135, 520]], np.float32)  # on the lawn
    earlier = np.vstack([gone, boxes]), np.append(np.float32(0.9), confidences), embeddings[[0, *range(len(boxes))]]
    assert np.array_equal(detect_in_rois(encoder, pixels, gone, earlier)[0], boxes)


def test_a_newcomer_of_whom_only_some_differs_is_found_whole(encoder):
    for box in sure(detect_in_rois(encoder, pixels := frame(488), None, NOBODY)):
        x1, y1, x2, y2 = box
        for part in (x1, y1, x2, (y1 + y2) / 2), (x1, (y1 + y2) / 2, x2, y2):
            found, *_ = detect_in_rois(encoder, pixels, np.array([part], np.float32), NOBODY)
            assert iou(box, found).max(initial=0) > 0.6
