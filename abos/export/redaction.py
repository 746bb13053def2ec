"""Redaction: a frame in which one person can be recognised, and everyone else is hidden.

A detector misses people, so everything outside the person's silhouette is blurred. Detected bystanders are painted over
first, whether they are in front of the person or behind.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from abos_models.pictures import Floats, Pixels, cut, resize

# The blur's scale is the larger of these shares of the frame's long side and of the tallest person.
OF_FRAME, OF_PERSON = 1 / 48, 1 / 10
COLOUR = 0.3  # the share of the saturation that is kept, since clothes are recognised by colour
PAINT = 128
GROWN = np.array([-1, -1, 1, 1], np.float32) * 0.03  # of a bystander's height, at each side of their box
LEVEL = 0.02  # of the person's height, by which the feet of someone beside them may be lower
FLANK, HEAD = 0.25, 0.2  # of a bystander's box: its width at each side, and its height
HIDDEN = 0.5  # a frame is listed for checking if this share of the person is hidden
# Where a standing person is within their box, as shares of its width and height.
_LEFT = np.array([(0.32, 0), (0.3, 0.15), (0.12, 0.22), (0.12, 0.55), (0.2, 1)])
SHAPE = np.vstack([_LEFT, (1, 0) + _LEFT[::-1] * (-1, 1)])
OUTLINE = (255, 212, 0)

MOSTLY_HIDDEN = "someone else may overlap most of the person, and both are hidden there"


def as_boxes(boxes: Iterable[Sequence[float] | Floats] = ()) -> Floats:
    return np.array(list(boxes), np.float32).reshape(-1, 4)


@dataclass(frozen=True)
class FramePeople:
    """Who is in a frame."""

    subject: Floats | None  # None unless they were found and recognised in this very frame
    bystanders: Floats  # [M, 4]
    tallest: float  # of everyone, in pixels
    missed: Floats = field(default_factory=as_boxes)  # [N, 4] where someone may be, by the frames around it


def _coarse(pixels: Pixels, patch: float) -> Pixels:
    """Blur by downscaling, which cannot be undone."""
    height, width = pixels.shape[:2]
    small = resize(pixels, *(max(1, round(side / patch)) for side in (height, width)))
    small = np.asarray(cv2.GaussianBlur(small, (0, 0), 0.9), np.uint8)
    grey = small.mean(2, keepdims=True)
    small = (grey + COLOUR * (small - grey)).astype(np.uint8)
    return np.asarray(cv2.resize(small, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)


def _within(box: Floats, pixels: Pixels) -> bool:
    return bool((box[2:] > 0).all() and (box[:2] < pixels.shape[1::-1]).all())


def _grown(box: Floats) -> Floats:
    return box + GROWN * (box[3] - box[1])


def _claimed(other: Floats, box: Floats, height: int) -> list[Floats]:
    """The parts of a bystander's grown box that are hidden even within the person's shape.

    That is all of it, unless their feet show that they are not in front. Then the flank that is turned to the person is
    left out, below the head and no further than halfway between the two.
    """
    whole = _grown(other)
    if other[3] > box[3] + LEVEL * (box[3] - box[1]) or whole[3] >= height:
        return [whole]
    head, body, flank = whole.copy(), whole.copy(), FLANK * (other[2] - other[0])
    head[3], halfway = other[1] + HEAD * (other[3] - other[1]), (other[::2].mean() + box[::2].mean()) / 2
    if other[0] > box[0] and other[2] > box[2]:
        body[0] = max(whole[0], min(other[0] + flank, halfway))
    elif other[0] < box[0] and other[2] < box[2]:
        body[2] = min(whole[2], max(other[2] - flank, halfway))
    return [head, body]


def redacted(pixels: Pixels, seen: FramePeople) -> tuple[Pixels, str | None]:
    """The redacted frame, and a warning if little of the person is left."""
    (height, width), box = pixels.shape[:2], seen.subject
    painted, shape = pixels.copy(), np.zeros((height, width), np.uint8)
    for other in map(_grown, [*seen.bystanders, *seen.missed]):
        if _within(other, pixels):
            cut(painted, other)[:] = PAINT
    result = _coarse(painted, max(OF_FRAME * max(height, width), OF_PERSON * min(seen.tallest, height), 2))
    if box is None:
        return result, None
    cv2.fillPoly(shape, [(box[:2] + SHAPE * (box[2:] - box[:2] - 1)).round().astype(np.int32)], [1])
    kept, claims = shape.copy(), (part for other in seen.bystanders for part in _claimed(other, box, height))
    for part in [*claims, *map(_grown, seen.missed)]:
        if _within(part, pixels):
            cut(kept, part)[:] = 0
    np.copyto(result, pixels, where=kept[..., None] > 0)
    return result, MOSTLY_HIDDEN if kept.sum() < (1 - HIDDEN) * shape.sum() else None


def outlined(pixels: Pixels, box: Floats) -> Pixels:
    """A copy with a line drawn just outside the box."""
    line, drawn = max(2, round(max(pixels.shape) / 400)), pixels.copy()
    for width, colour in (line + 1, (0, 0, 0)), (line, OUTLINE):
        cut(drawn, box + np.array([-width, -width, width, width], np.float32))[:] = colour
    cut(drawn, box)[:] = cut(pixels, box)
    return drawn
