"""Box geometry and non-maximum suppression (NMS). Boxes are x1, y1, x2, y2."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from abos_models.errors import AbosError
from abos_models.pictures import Floats
from abos_models.settings import STRIDE, InferenceSettings

INSIDE = 0.85  # a box with this share of its area inside another is taken for a part of that person
MIN_VOTES = 7  # that even the smallest box needs
VOTES_PER_ROW = 1.5  # that a small box needs for each row of feature-map points that it spans
FEW_VOTES_EXPONENT = 0.3  # a box that needs fewer votes is scaled by (its votes / the usual votes) to this power


def checked_boxes(given: ArrayLike) -> Floats:
    """Validate a caller's list or array of boxes, and return it as [M, 4]."""
    try:
        boxes = np.asarray(given, np.float32)
    except (TypeError, ValueError):
        boxes = np.zeros(1, np.float32)
    if boxes.size and (boxes.shape[1:] != (4,) or not np.isfinite(boxes).all()):
        raise AbosError("give the boxes as rows of four numbers: x1, y1, x2, y2")
    return boxes.reshape(-1, 4)


def check_inside(boxes: Floats, size: Sequence[float]) -> None:
    """Refuse a box that lies outside a picture of this `size` (width, height)."""
    if (np.minimum(boxes[:, 2:], size) <= boxes[:, :2].clip(0)).any():
        raise AbosError("a box holds nothing of the picture; give x1, y1, x2, y2, and not a width and height")


def area(boxes: Floats) -> Floats:
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(-1)


def intersection(a: Floats, b: Floats) -> Floats:
    """The area that two boxes share, along the last axis. The other axes broadcast."""
    return (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(min=0).prod(-1)


def iou(a: Floats, b: Floats) -> Floats:
    shared = intersection(a, b)
    return np.divide(shared, np.maximum(area(a) + area(b) - shared, 1e-9))


def min_vote_score(settings: InferenceSettings) -> float:
    """The score below which a raw box is dropped. A box too weak to be kept may still vote for another."""
    return settings.min_confidence * (1 if settings.witnesses == 1 else 0.6)


def votes_needed(boxes: Floats, settings: InferenceSettings, finest: bool) -> NDArray[np.intp]:
    """How many votes each box needs. At the `finest` scale, a small person covers too few points to get many."""
    rows = (boxes[:, 2:] - boxes[:, :2]).max(1) / STRIDE if finest else np.full(len(boxes), np.inf)
    return np.minimum(settings.witnesses, np.maximum(MIN_VOTES, VOTES_PER_ROW * rows).round()).astype(np.intp)


def suppress(
    boxes: Floats, scores: Floats, needed: NDArray[np.intp], settings: InferenceSettings
) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Greedy suppression, hard and soft (Bodla et al. 2017), with box voting (Gidaris and Komodakis 2015).

    Returns the indices kept, best first; each one's box, averaged with the overlapping boxes that voted for it; and its
    confidence, which is the mean of its `needed` best votes. A real person gets many raw boxes, and a false positive
    few.
    """
    remaining, decayed = np.flatnonzero(scores >= min_vote_score(settings)), scores.copy()
    kept, voted, confidences = [], [], []
    while len(remaining):
        best = remaining[decayed[remaining].argmax()]
        overlap = iou(boxes[best], boxes[remaining])
        voters = remaining[(overlap > settings.voting_iou) | (remaining == best)]
        confidence = np.sort(decayed[voters])[-needed[best] :].sum() / needed[best]
        confidence *= (needed[best] / settings.witnesses) ** FEW_VOTES_EXPONENT
        if confidence >= settings.min_confidence:
            kept.append(best)
            voted.append(np.average(boxes[voters], axis=0, weights=scores[voters] ** 2))
            confidences.append(confidence)
            parts = intersection(boxes[best], boxes[remaining]) >= INSIDE * area(boxes[remaining])
            decayed[remaining[parts]] *= 1 - settings.part_penalty
        if settings.softness:
            decayed[remaining] *= np.exp(-(overlap**2) / settings.softness)
        remaining = remaining[
            (overlap <= settings.nms_iou) & (remaining != best) & (decayed[remaining] >= min_vote_score(settings))
        ]
    order = np.argsort(-np.array(confidences), kind="stable")
    return (
        np.array(kept, np.intp)[order],
        np.array(voted, np.float32).reshape(-1, 4)[order],
        np.array(confidences, np.float32)[order],
    )


def occlusion(boxes: Floats) -> Floats:
    """For each of a frame's boxes, the largest share of it that another box overlaps."""
    shared = intersection(boxes[:, None], boxes)
    np.fill_diagonal(shared, 0)
    return shared.max(1, initial=0) / area(boxes).clip(1)
