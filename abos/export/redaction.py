"""Redaction of one frame. Everything is hidden, but for the subject's outline and what is known to be the place.

People and whatever moves are painted over. The rest is then averaged into coarse patches, so neither can be undone.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from abos.export.heads import Heads
from abos_models.outlines.segmenter import Window, window_of
from abos_models.pictures import Floats, Pixels, cut, resize

Mask = NDArray[np.bool_]

# The patches' size is the larger of these shares of the frame's long side and of the tallest person.
OF_FRAME, OF_PERSON = 1 / 48, 1 / 10
COLOUR = 0.3  # the share of the saturation that is kept, since clothes are recognised by colour
PAINT = 128
GROWN = np.array([-1, -1, 1, 1], np.float32) * 0.05  # of a box's height, at each side
# The least probability that a pixel is the subject's; and the same where a bystander may be, undetected.
OWN, SURELY_OWN = 0.6, 0.75
SWAY = 0.015  # of the subject's height, by which their outline may differ from that in a nearby frame
HEAD_BAND = 0.15  # of the subject's height
OUTLINE = (255, 212, 0)


def as_boxes(boxes: Iterable[Sequence[float] | Floats] = ()) -> Floats:
    return np.array(list(boxes), np.float32).reshape(-1, 4)


NOBODY = as_boxes()


def grown(boxes: Floats) -> Floats:
    return boxes + GROWN * (boxes[:, 3:] - boxes[:, 1:2])


def boxes_mask(boxes: Floats, shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape[:2], bool)
    for box in boxes:
        mask[window_of(np.concatenate([np.floor(box[:2]), np.ceil(box[2:])]), shape)] = True
    return mask


def dilated(mask: Mask, radius: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)) > 0


class PackedLevels:
    """A one-channel picture, compressed, since a long clip has thousands."""

    def __init__(self, levels: Pixels) -> None:
        self._shape, self._packed = levels.shape, zlib.compress(levels.tobytes(), 1)

    def levels(self) -> Pixels:
        return np.frombuffer(zlib.decompress(self._packed), np.uint8).reshape(self._shape)


class PackedMask:
    """The same for a mask, at an eighth of the work."""

    def __init__(self, mask: Mask) -> None:
        self._width, self._bits = mask.shape[1], PackedLevels(np.packbits(mask, axis=1))

    def mask(self) -> Mask:
        return np.unpackbits(self._bits.levels(), axis=1, count=self._width).view(bool)


class Figure:
    """The subject in one frame: their box, and for each pixel around it, the probability that it is theirs.

    Their `extent` is the box together with all of their outline.
    """

    def __init__(self, box: Floats, window: Window, own: Floats, heads: Heads | None = None) -> None:
        self.box, self.window, self.heads = box, window, heads
        x, y, width, height = cv2.boundingRect((own >= OWN).view(np.uint8))
        corner = np.array([window[1].start + x, window[0].start + y], np.float32)
        self.extent = np.concatenate(
            [np.minimum(box[:2], corner), np.maximum(box[2:], np.add(corner, (width, height), dtype=np.float32))]
        )
        self._certainty = PackedLevels((own >= OWN).astype(np.uint8) + (own >= SURELY_OWN))

    @property
    def head_band(self) -> Floats:
        """The top of their extent, as a box."""
        x1, y1, x2, _ = self.extent
        return np.array([x1, y1, x2, self.box[1] + HEAD_BAND * (self.box[3] - self.box[1])], np.float32)

    @property
    def head_size(self) -> float:
        """The area of their outline within that band, as a share of their height squared."""
        rows = max(0, round(float(self.head_band[3])) - self.window[0].start)
        return int(np.count_nonzero(self._certainty.levels()[:rows])) / float(self.box[3] - self.box[1]) ** 2

    def _upper_body(self, outline: Mask) -> NDArray[np.intp]:
        rows, columns = np.nonzero(outline[: len(outline) // 2])
        return np.array([np.median(columns), np.median(rows)] if len(rows) else (0, 0)).round().astype(np.intp)

    def keep_shape_of(self, other: "Figure") -> None:
        """Be less sure of whatever juts out from the outline that they have in another frame."""
        certainty, theirs = self._certainty.levels(), other._certainty.levels() > 0
        shift = np.column_stack([np.eye(2), self._upper_body(certainty > 0) - self._upper_body(theirs)])
        moved = cv2.warpAffine(theirs.view(np.uint8), shift, certainty.shape[::-1], flags=cv2.INTER_NEAREST) > 0
        near = dilated(moved, max(1, round(SWAY * (self.box[3] - self.box[1]))))
        self._certainty = PackedLevels(np.minimum(certainty, near.view(np.uint8) + 1))

    def mask(self, shape: tuple[int, ...], suspect: Floats, other_heads: Floats = NOBODY) -> Mask:
        """Their pixels in a frame. Within the `suspect` boxes, only the surest.

        At the top, and where `other_heads` may be, only one head shows. If none is clear, nothing shows in the latter.
        """
        mask = np.zeros(shape[:2], bool)
        mask[self.window] = self._certainty.levels() > boxes_mask(suspect, shape)[self.window]
        if self.heads and self.heads.own is not None:
            beside = boxes_mask(np.vstack([other_heads, self.head_band]), shape)[self.window]
            mask[self.window] &= ~beside | self.heads.single(self.window)
        else:
            mask &= ~boxes_mask(other_heads, shape)
        return mask


@dataclass(frozen=True)
class FramePeople:
    """Who is in a frame."""

    subject: Figure | None  # None unless they were found and recognised in this very frame
    bystanders: Floats = field(default_factory=as_boxes)  # [M, 4] detected in this frame
    tallest: float = 0  # of everyone, in pixels
    missed: Floats = field(default_factory=as_boxes)  # [N, 4] where someone may be, by other frames or by the store
    hidden: Floats = field(default_factory=as_boxes)  # [K, 4] where nothing may show, not even the subject
    heads: Floats = field(default_factory=as_boxes)  # [J, 4] where the head of someone without a box may be
    doubt: str | None = None

    @property
    def everyone(self) -> Floats:
        return np.vstack([self.bystanders, self.missed, as_boxes([self.subject.extent] if self.subject else [])])


def _coarse(pixels: Pixels, patch: float) -> Pixels:
    """Blur by downscaling, which cannot be undone."""
    height, width = pixels.shape[:2]
    # Averaging squares of a whole number of pixels first is several times as fast as one step to any size.
    side = int(min(4, patch / 4, height, width)) or 1
    small = resize(pixels[: height - height % side, : width - width % side], height // side, width // side)
    small = resize(small, *(max(1, round(length / patch)) for length in (height, width)))
    small = np.asarray(cv2.GaussianBlur(small, (0, 0), 0.9), np.uint8)
    grey = small.mean(2, keepdims=True)
    small = (grey + COLOUR * (small - grey)).astype(np.uint8)
    return np.asarray(cv2.resize(small, (width, height), interpolation=cv2.INTER_LINEAR), np.uint8)


def redacted(pixels: Pixels, seen: FramePeople, scene: tuple[Mask, Mask] | None = None) -> tuple[Pixels, Mask]:
    """The redacted frame, and which of its pixels are sharp. `scene` is the place and the motion, if they are known."""
    shape = pixels.shape
    people, forbidden = boxes_mask(grown(seen.everyone), shape), boxes_mask(seen.hidden, shape)
    place, motion = scene or (np.zeros(shape[:2], bool),) * 2
    painted = people | motion | forbidden
    sharp = place & ~painted
    if seen.subject:
        sharp |= seen.subject.mask(shape, seen.missed, seen.heads) & ~forbidden
    result = cv2.copyTo(np.full_like(pixels, PAINT), painted.view(np.uint8), pixels.copy())
    patch = max(OF_FRAME * max(shape), OF_PERSON * min(seen.tallest, shape[0]), 2)
    return np.asarray(cv2.copyTo(pixels, sharp.view(np.uint8), _coarse(np.asarray(result), patch))), sharp


def outlined(pixels: Pixels, box: Floats) -> Pixels:
    """A copy with a line drawn just outside the box."""
    line, drawn = max(2, round(max(pixels.shape) / 400)), pixels.copy()
    for width, colour in (line + 1, (0, 0, 0)), (line, OUTLINE):
        cut(drawn, box + np.array([-width, -width, width, width], np.float32))[:] = colour
    cut(drawn, box)[:] = cut(pixels, box)
    return drawn
