"""Boxes as x1, y1, x2, y2, and the step from a detector's many guesses to one box a person."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from abos_models.errors import AbosError
from abos_models.pictures import Floats
from abos_models.settings import STRIDE, InferenceSettings

INSIDE = 0.85  # the share of a box that has to lie in another for it to be taken for a part of that person
FEWEST_WITNESSES, VOTING = 7, 1.5  # the second for each row of points that a small box spans
DOUBT = 0.3  # the power of its share of the usual votes by which such a box is less confident


def checked_boxes(given: ArrayLike) -> Floats:
    """[M, 4], from a caller's list or array."""
    try:
        boxes = np.asarray(given, np.float32)
    except (TypeError, ValueError):
        boxes = np.zeros(1, np.float32)
    if boxes.size and (boxes.shape[1:] != (4,) or not np.isfinite(boxes).all()):
        raise AbosError("give the boxes as rows of four numbers: x1, y1, x2, y2")
    return boxes.reshape(-1, 4)


def check_inside(boxes: Floats, size: Sequence[float]) -> None:
    """`size` is the picture's width and height."""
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


def least_vote(settings: InferenceSettings) -> float:
    """The confidence below which a guess plays no part. One too weak to be a box may still bear witness to another."""
    return settings.min_confidence * (1 if settings.witnesses == 1 else 0.6)


def witnesses_for(boxes: Floats, settings: InferenceSettings, finest: bool) -> NDArray[np.intp]:
    """How many votes each needs. At the `finest` scale, a small person covers too few points to have many."""
    rows = (boxes[:, 2:] - boxes[:, :2]).max(1) / STRIDE if finest else np.full(len(boxes), np.inf)
    return np.minimum(settings.witnesses, np.maximum(FEWEST_WITNESSES, VOTING * rows).round()).astype(np.intp)


def suppress(
    boxes: Floats, scores: Floats, needed: NDArray[np.intp], settings: InferenceSettings
) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Greedy suppression, hard and soft (Bodla et al. 2017), with box voting (Gidaris and Komodakis 2015).

    Returns the rows kept, best first; each one's box, averaged with the close guesses that it suppressed; and its
    confidence. A person draws many guesses and a chance pattern few, so it is the mean of the best that are `needed`.
    """
    left, standing = np.flatnonzero(scores >= least_vote(settings)), scores.copy()
    kept, voted, confidences = [], [], []
    while len(left):
        best = left[standing[left].argmax()]
        overlap = iou(boxes[best], boxes[left])
        voters = left[(overlap > settings.voting_iou) | (left == best)]
        confidence = np.sort(standing[voters])[-needed[best] :].sum() / needed[best]
        confidence *= (needed[best] / settings.witnesses) ** DOUBT
        if confidence >= settings.min_confidence:
            kept.append(best)
            voted.append(np.average(boxes[voters], axis=0, weights=scores[voters] ** 2))
            confidences.append(confidence)
            parts = intersection(boxes[best], boxes[left]) >= INSIDE * area(boxes[left])
            standing[left[parts]] *= 1 - settings.part_penalty
        if settings.softness:
            standing[left] *= np.exp(-(overlap**2) / settings.softness)
        left = left[(overlap <= settings.nms_iou) & (left != best) & (standing[left] >= least_vote(settings))]
    order = np.argsort(-np.array(confidences), kind="stable")
    return (
        np.array(kept, np.intp)[order],
        np.array(voted, np.float32).reshape(-1, 4)[order],
        np.array(confidences, np.float32)[order],
    )
