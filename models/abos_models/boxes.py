"""Boxes as x1, y1, x2, y2, and the step from a detector's many guesses to one box a person."""

import numpy as np
from numpy.typing import NDArray

from abos_models.pictures import Floats


def iou(a: Floats, b: Floats) -> Floats:
    """Intersection over union along the last axis. The other axes broadcast."""
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(min=0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return shared / np.maximum(areas - shared, 1e-9)


def suppress(boxes: Floats, scores: Floats, nms_iou: float, voting_iou: float) -> tuple[NDArray[np.intp], Floats]:
    """Greedy non-maximum suppression with box voting (Gidaris and Komodakis 2015).

    Returns the rows kept, best first, and each one's box averaged with the close guesses that it suppressed.
    """
    left = np.argsort(-scores, kind="stable")
    kept, voted = [], []
    while len(left):
        overlap = iou(boxes[left[0]], boxes[left])
        voters = np.union1d(left[:1], left[overlap > voting_iou])
        kept.append(left[0])
        voted.append(np.average(boxes[voters], axis=0, weights=scores[voters] ** 2))
        left = left[1:][overlap[1:] <= nms_iou]
    return np.array(kept, np.intp), np.array(voted, np.float32).reshape(-1, 4)
