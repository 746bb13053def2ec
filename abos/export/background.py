"""A background model: which pixels of a video are known to be the place, and may stay sharp.

The background is the median of frames from the minutes around, with detected people left out. It is kept in cells of a
few pixels. A cell of a frame is the place only if the background is stable there, the frame agrees with it, and no
person, vehicle or screen was ever detected in that part of the background.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from abos.export.redaction import Mask, as_boxes, boxes_mask, dilated, grown
from abos_models.boxes import iou
from abos_models.outlines.segmenter import window_of
from abos_models.pictures import Floats, Pixels, resize

ACROSS = 384  # the most cells along the longer side. A cell is at least two pixels wide
CONTRAST = 14  # levels of 255 by which a cell differs from the background
FEWEST, AGREEING = 3, 0.75  # a stable cell was seen clear in this many samples, and this share of those agree
MARGIN = 3  # cells around a change, for the parts of someone that have the background's colour
PART_OF_IT = 0.7  # a box is in the background if this share of its middle agrees with it
PARKED = 0.7  # the IoU of an object's boxes in two samples, if it has not moved
EDGE, FIXED = 24, 0.6  # a camera is fixed if this share of the cells with so much local contrast agree


@dataclass(frozen=True)
class Sample:
    """A frame for the background. The boxes are in the frame's pixels."""

    shape: tuple[int, ...]  # of the frame
    cells: Pixels
    people: Floats
    objects: Floats  # vehicles and screens
    faint: Floats = field(default_factory=as_boxes)  # doubtful ones of any kind, which count only if they keep still


def cells_of(pixels: Pixels) -> Pixels:
    side = max(2, max(pixels.shape) / ACROSS)
    return resize(pixels, max(1, round(len(pixels) / side)), max(1, round(pixels.shape[1] / side)))


def _masked_median(stack: NDArray[np.uint8], clear: Mask) -> Pixels:
    """The median over the samples [N, H, W, 3] in which each cell is `clear` [N, H, W]."""
    # A binary search for the level, a bit at a time, is several times as fast as sorting each cell's samples.
    levels, median = stack | (~clear[..., None] * np.uint8(255)), np.zeros(stack.shape[1:], np.uint8)
    rank = (clear.sum(0, dtype=np.uint8) // 2)[..., None]
    for bit in np.uint8(128) >> np.arange(8, dtype=np.uint8):
        median |= bit * ((levels < (median | bit)).sum(0, dtype=np.uint8) <= rank)
    return median


def _exposed_like(cells: Pixels, reference: Pixels) -> Pixels:
    """Undo a change in the camera's exposure."""
    ratios = (reference[::6, ::6].astype(np.float32) + 8) / (cells[::6, ::6].astype(np.float32) + 8)
    gains = np.median(ratios.reshape(-1, 3), 0).clip(2 / 3, 3 / 2)
    return np.asarray(cv2.transform(cells, np.diag(gains)), np.uint8)


def _differs(cells: Pixels, reference: Pixels) -> Mask:
    return cv2.inRange(cv2.absdiff(cells, reference), np.zeros(3), np.full(3, float(CONTRAST))) == 0


class Background:
    def __init__(self, samples: Sequence[Sample]) -> None:
        """There is at least one sample. Those of another size than the first are left out."""
        self.shape = samples[0].shape
        samples = [sample for sample in samples if sample.shape == self.shape]
        self.size = samples[0].cells.shape[:2]
        self.scale = np.tile(np.divide(self.size, self.shape[:2])[::-1], 2).astype(np.float32)
        clear = np.stack([~boxes_mask(grown(sample.people) * self.scale, self.size) for sample in samples])
        rough = _masked_median(np.stack([sample.cells for sample in samples]), clear)
        stack = np.stack([_exposed_like(sample.cells, rough) for sample in samples])
        self.median = _masked_median(stack, clear)
        agreeing = (clear & ~np.stack([_differs(cells, self.median) for cells in stack])).sum(0)
        self.stable: Mask = (agreeing >= FEWEST) & (agreeing >= AGREEING * clear.sum(0))
        self.occupied = np.zeros(self.size, bool)
        objects = np.vstack([sample.objects for sample in samples])
        self.occupy(objects[(iou(objects[:, None], objects) >= PARKED).sum(1) > 1])
        for sample, cells in zip(samples, stack, strict=True):
            boxes = np.vstack([sample.people, sample.objects, sample.faint])
            self.occupy(self._unchanged(_differs(cells, self.median), boxes))
        self.unsettled = dilated(self._large(~self.stable), MARGIN)

    def _changed(self, cells: Pixels) -> Mask:
        return _differs(_exposed_like(cells, self.median), self.median)

    def occupy(self, boxes: Floats) -> None:
        """Hide these parts of the place in every frame."""
        self.occupied |= boxes_mask(grown(boxes) * self.scale, self.size)

    def _unchanged(self, changed: Mask, boxes: Floats) -> Floats:
        inset = (boxes[:, 2:] - boxes[:, :2]) * (0.25, 0.05)
        middles = (changed[window_of(box, self.size)] for box in (boxes + np.hstack([inset, -inset])) * self.scale)
        return boxes[np.array([middle.sum() <= (1 - PART_OF_IT) * middle.size for middle in middles], bool)]

    def part_of_it(self, pixels: Pixels, boxes: Floats) -> Floats:
        """Those of a frame's detections that are in the background too, and so have to `occupy` it."""
        if pixels.shape != self.shape or not len(boxes):
            return boxes[:0]
        return self._unchanged(self._changed(cells_of(pixels)), boxes)

    def place_and_motion(self, pixels: Pixels, people: Floats) -> tuple[Mask, Mask] | None:
        """The pixels of a frame that are the place, and those where something has come. None if the camera moved."""
        if pixels.shape != self.shape:
            return None
        changed, around = self._changed(cells := cells_of(pixels)), np.ones((3, 3), np.uint8)
        contrast = cv2.morphologyEx(cv2.cvtColor(cells, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, around)
        edges = (contrast > EDGE) & ~boxes_mask(grown(people) * self.scale, self.size)
        still = self.stable & ~changed
        if edges.sum() > sum(self.size) and still[edges].mean() < FIXED:
            return None
        # A lone cell is noise, and is hidden without a margin.
        crowded = cv2.boxFilter((changed & self.stable).view(np.uint8), -1, (3, 3), normalize=False) >= 3
        motion = dilated(crowded, MARGIN)
        place = still & ~motion & ~self.unsettled & ~self.occupied
        return self._in_pixels(place), self._in_pixels(motion)

    @staticmethod
    def _large(cells: Mask) -> Mask:
        return cv2.morphologyEx(cells.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0

    def _in_pixels(self, cells: Mask) -> Mask:
        return cv2.resize(cells.view(np.uint8), self.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
