"""A frame in which one person can be recognised, the place can be made out, and nobody else can.

A detector misses people, so all but the person's box is blurred. Those whom it did see are blurred further.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from abos_models.pictures import Floats, Pixels, cut, resize

OF_FRAME, OF_PERSON = 1 / 80, 1 / 36  # the blur's deviation: the larger, of the long side and of the tallest person
OF_BYSTANDER = 1 / 9
COLOUR = 0.3  # that is left, since clothes are known by it
GROWN = 0.05  # of a bystander's height, at each side of their box
BEHIND = 0.04  # of the person's height, by which a bystander's feet are higher if they are further away
MINGLED, HIDDEN = 0.12, 0.5  # shares of the person's shape
# Where a standing person is within their box, as shares of its width and height.
_LEFT = np.array([(0.32, 0), (0.3, 0.15), (0.12, 0.22), (0.12, 0.55), (0.2, 1)])
SHAPE = np.vstack([_LEFT, (1, 0) + _LEFT[::-1] * (-1, 1)])
OUTLINE = (255, 212, 0)

SHARED = "someone else is partly behind the person, and may show"
MOSTLY_HIDDEN = "someone else covers most of the person, and both are blurred there"


def _blurred(pixels: Pixels, deviation: float) -> Pixels:
    """By way of a small copy, which drops the detail for good."""
    height, width = pixels.shape[:2]
    small = resize(pixels, *(max(1, round(side / deviation)) for side in (height, width)))
    small = np.asarray(cv2.GaussianBlur(small, (0, 0), 0.9), np.uint8)
    grey = small.mean(2, keepdims=True)
    small = (grey + COLOUR * (small - grey)).astype(np.uint8)
    return np.asarray(cv2.resize(small, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)


def _within(box: Floats, pixels: Pixels) -> bool:
    return bool((box[2:] > 0).all() and (box[:2] < pixels.shape[1::-1]).all())


def masked(pixels: Pixels, box: Floats | None, others: Sequence[Floats], tallest: float) -> tuple[Pixels, str | None]:
    """With what is wrong, if the person and a bystander cannot be told apart."""
    height, width = pixels.shape[:2]
    grown = [each + GROWN * (each[3] - each[1]) * np.array([-1, -0.5, 1, 0.5], np.float32) for each in others]
    hidden = pixels.copy()
    for other in (each for each in grown if _within(each, pixels)):
        cut(hidden, other)[:] = _blurred(cut(hidden, other), max(1, OF_BYSTANDER * (other[3] - other[1])))
    result = _blurred(hidden, max(OF_FRAME * max(height, width), OF_PERSON * min(tallest, height), 2))
    if box is None:
        return result, None
    kept, shape, behind = (np.zeros((height, width), np.uint8) for _ in range(3))
    cut(kept, box)[:] = 1
    cv2.fillPoly(shape, [(box[:2] + SHAPE * (box[2:] - box[:2])).round().astype(np.int32)], [1])
    for other, wider in zip(others, grown, strict=True):
        if _within(wider, pixels) and other[3] < box[3] - BEHIND * (box[3] - box[1]):
            cut(kept, wider)[:] &= cut(shape, wider)
            cut(behind, other)[:] = 1
        elif _within(wider, pixels):
            cut(kept, wider)[:] = 0
    np.copyto(cut(result, box), cut(pixels, box), where=cut(kept, box)[..., None] > 0)
    own = cut(shape, box) > 0
    shown, shared = (float((cut(flags, box)[own] > 0).sum() / max(1, own.sum())) for flags in (kept, kept & behind))
    return result, MOSTLY_HIDDEN if shown < 1 - HIDDEN else SHARED if shared > MINGLED else None


def outlined(pixels: Pixels, box: Floats) -> Pixels:
    """Around the box, and not over it."""
    line, drawn = max(2, round(max(pixels.shape) / 400)), pixels.copy()
    for width, colour in (line + 1, (0, 0, 0)), (line, OUTLINE):
        cut(drawn, box + np.array([-width, -width, width, width], np.float32))[:] = colour
    cut(drawn, box)[:] = cut(pixels, box)
    return drawn
