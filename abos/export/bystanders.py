"""Finding everyone in every exported frame, with a detector pass that is tuned for recall."""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from abos_models.boxes import area, intersection, iou
from abos_models.encoder import Encoder, Runtime
from abos_models.outlines.segmenter import window_of, with_context
from abos_models.pictures import Floats, Pixels
from abos_models.tiling import first_scale

FLOOR = 0.7  # the confidence threshold, as a share of the one for indexing
FAINT, ENLARGED = 0.4, 1.8  # the same for the background, where a miss shows in every frame; and its second scale
# And for vehicles and screens within this share of the picture. A larger one that is so faint tends to be a shop front.
FAINT_OBJECT, SMALL_OBJECT = 0.25, 0.15
PART = 0.7  # the share of a faint box within the subject's, from which it may be of a part of them
CROP = 320  # pixels: the longer side at which the surroundings of the subject of a lone picture are searched
SUPPRESSED = 0.7  # the IoU above which two boxes are of one person
# The least IoU of a duplicate with the subject's box, and of a box with its match in a nearby frame.
REPEATED, CONTINUED = 0.5, 0.3
# A box around two people is this much wider or taller than either, and has this share inside theirs.
LARGER, COVERED = 1.1, 0.85
# Shares of the subject's width and height by which a duplicate box may jut out.
ECHO = np.array([0.15, 0.06], np.float32)
# Of a box around the subject and someone in front: how near its ends are to theirs, as a share of the subject's height;
# how far it rises above that bystander, as a share of their height; and the share of their last box that it holds.
LEVEL, STACKED, INSIDE = 0.12, 0.2, 0.6
CARRIED = 0.3  # seconds before and after a detection for which a missed bystander stays hidden
SPRINT = 5  # the top speed of a person, in body heights a second


@dataclass(frozen=True)
class Detected:
    boxes: Floats  # [M, 4]
    confidences: Floats  # [M]
    sure: NDArray[np.bool_]  # [M]: confident enough to be indexed

    def others_than(self, own: Floats) -> "Detected":
        """Without the boxes that, by their geometry, are of the person in `own`."""
        others = iou(own, self.boxes) <= SUPPRESSED
        others &= ~_around_both(self.boxes, own, self.boxes[others & self.sure])
        others &= self.sure | ~_echoes(self.boxes, own)
        return Detected(self.boxes[others], self.confidences[others], self.sure[others])

    def split(self, own: Floats, earlier: Floats) -> "Detected":
        """After `split_stacked`."""
        boxes, sources = split_stacked(self.boxes, own, earlier)
        return Detected(boxes, self.confidences[sources], self.sure[sources])


def _heights(boxes: Floats) -> Floats:
    return boxes[:, 3] - boxes[:, 1]


def not_among(boxes: Floats, others: Floats) -> Floats:
    """The boxes that match none of the `others`. Matching is one to one, so a neighbour cannot cover for a miss."""
    overlap, left = iou(boxes[:, None], others), np.ones(len(boxes), bool)
    while overlap.max(initial=0) >= CONTINUED:
        row, column = divmod(int(overlap.argmax()), len(others))
        left[row], overlap[row], overlap[:, column] = False, 0, 0
    return boxes[left]


def split_stacked(boxes: Floats, own: Floats, earlier: Floats, both: bool = True) -> tuple[Floats, list[int]]:
    """Split each box that is around the subject, who was lately in `own`, and an `earlier` bystander in front of them.

    Such a box has the subject's top and the bystander's bottom. It gives way to a box for the bystander, and with
    `both` one for the subject, unless those have a box already. Returns the boxes, and the index that each came from.
    """
    parts, level = dict[int, Floats](), LEVEL * (own[3] - own[1])
    for index, box in enumerate(boxes):
        lower = (np.abs(earlier[:, 3] - box[3]) < level) & (earlier[:, 1] - box[1] > STACKED * _heights(earlier))
        lower &= intersection(box, earlier) > INSIDE * area(earlier)
        if lower.any() and abs(box[1] - own[1]) < level < box[3] - own[3] and intersection(box, own) > 0:
            pair = np.array([earlier[(lower * area(earlier)).argmax()], own])
            pair[:, 1::2] += [[box[3] - pair[0, 3]], [box[1] - own[1]]]
            parts[index] = pair[: 1 + both]
    sources = [index for index in range(len(boxes)) if index not in parts]
    result = boxes[sources]
    for index, pair in parts.items():
        new = pair[iou(pair[:, None], result).max(1, initial=0) < REPEATED]
        result, sources = np.vstack([result, new]), sources + [index] * len(new)
    return result, sources


def _echoes(boxes: Floats, own: Floats) -> NDArray[np.bool_]:
    """Which boxes are duplicates of the subject's: a large overlap, and no room for another head."""
    room = (own[2:] - own[:2]) * ECHO
    within = (boxes[:, :2] >= own[:2] - room).all(1) & (boxes[:, 2] <= own[2] + room[0])
    return within & (iou(own, boxes) >= REPEATED)


def _around_both(boxes: Floats, own: Floats, sure: Floats) -> NDArray[np.bool_]:
    """Which boxes are no third person, but the subject and a `sure` bystander detected as one."""
    each = boxes[:, None]
    shared = np.concatenate([np.maximum(own, sure)[:, :2], np.minimum(own, sure)[:, 2:]], 1)
    covered = intersection(each, own) + intersection(each, sure) - intersection(each, shared) >= COVERED * area(each)
    larger = each[..., 2:] - each[..., :2] > LARGER * np.maximum(own[2:] - own[:2], sure[:, 2:] - sure[:, :2])
    return np.any(covered & larger.any(2), axis=1)


def _ways(before: Floats, after: Floats, seconds: float) -> Floats:
    """The box around each pair that could be one person, who moved undetected from the first to the second."""
    first, second = before[:, None], after[None]
    low, high = np.minimum(first, second), np.maximum(first, second)
    heights = _heights(before)[:, None], _heights(after)[None]
    height, (across, down) = np.minimum(*heights), np.moveaxis((high - low).reshape(*low.shape[:2], 2, 2).mean(2), 2, 0)
    alike = (height > 0.75 * np.maximum(*heights)) & (down < height / 4) & (across < SPRINT * seconds * height)
    return np.concatenate([low[..., :2], high[..., 2:]], 2)[alike]


def carried(times: Sequence[float], found: Sequence[Floats]) -> list[Floats]:
    """For each frame, where a missed bystander may be: unmatched boxes of nearby frames, and the paths between them."""
    result = []
    for index, (now, own) in enumerate(zip(times, found, strict=True)):
        first = min(bisect_left(times, now - CARRIED + 1e-3), max(0, index - 1))
        end = max(bisect_right(times, now + CARRIED - 1e-3), min(len(times), index + 2))
        sides = []
        for indices in range(index - 1, first - 1, -1), range(index + 1, end):
            missed = own[:0]
            for other in indices:
                missed = np.vstack([missed, not_among(found[other], np.vstack([own, missed]))])
            sides.append(missed)
        result.append(np.vstack([*sides, _ways(sides[0], sides[1], CARRIED)]))
    return result


def _with(encoder: Encoder, **settings: object) -> Encoder:
    changed = Encoder(encoder.runtime)
    changed.info = structs.replace(encoder.info, inference=structs.replace(encoder.info.inference, **settings))
    return changed


class _CachedRuntime:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.info, self.outputs = runtime, runtime.info, dict[int, Sequence[Floats]]()

    def scene(self, picture: Pixels) -> Sequence[Floats]:
        if (key := zlib.crc32(picture.data)) not in self.outputs:
            self.outputs[key] = self.runtime.scene(picture)
        return self.outputs[key]

    def bodies(self, colours: Floats, p1: Floats, boxes: Floats) -> Floats:
        return self.runtime.bodies(colours, p1, boxes)

    def crops(self, crops: Pixels, quick: bool = False) -> Floats:
        return self.runtime.crops(crops, quick)


class RecallDetector:
    """The model's detector, with a low threshold and little suppression."""

    def __init__(self, encoder: Encoder) -> None:
        self.sure, nms_iou = encoder.info.inference.min_confidence, max(SUPPRESSED, encoder.info.inference.nms_iou)
        self.encoder = _with(encoder, min_confidence=FLOOR * self.sure, nms_iou=nms_iou, softness=0, part_penalty=0)

    def _scale(self, pixels: Pixels) -> float:
        return first_scale(len(pixels), pixels.shape[1], self.encoder.info.inference)

    def detect(self, pixels: Pixels) -> Detected:
        boxes, confidences = self.encoder.detect_at(pixels, self._scale(pixels))
        return Detected(boxes, confidences, confidences >= self.sure)

    def close_to(self, pixels: Pixels, box: Floats, known: Detected) -> Detected:
        """The `known` people, and those whom a faint search of the crop around a box adds to them.

        Those count as sure, so that their heads are hidden even where their outline is taken for the subject's. One
        that lies within the subject's box does not, since it may be a part of them.
        """
        rows, columns = window = window_of(with_context(box), pixels.shape)
        crop, encoder = np.ascontiguousarray(pixels[window]), _with(self.encoder, min_confidence=FAINT * self.sure)
        boxes, confidences = encoder.detect_at(crop, min(CROP / max(crop.shape[:2]), 2))
        boxes += np.array([columns.start, rows.start] * 2, np.float32)
        new = iou(boxes[:, None], np.vstack([known.boxes, box])).max(1) < CONTINUED
        within = intersection(box, boxes[new]) >= PART * area(boxes[new])
        confidences = np.concatenate([known.confidences, confidences[new]])
        return Detected(np.vstack([known.boxes, boxes[new]]), confidences, np.append(known.sure, ~within))

    def for_one_picture(self) -> "RecallDetector":
        """One that keeps the network's outputs, so that asking it several things costs one pass at each scale."""
        return RecallDetector(Encoder(_CachedRuntime(self.encoder.runtime)))

    def vehicles_and_screens(self, pixels: Pixels) -> Floats:
        return self.encoder.detect_objects(pixels)

    def faint_objects(self, pixels: Pixels, enlarged: float = 1) -> Floats:
        limits = (enlarged * self._scale(pixels),) * 2
        large, small = (
            _with(self.encoder, min_confidence=floor * self.sure, scale_limits=limits).detect_objects(pixels)
            for floor in (FAINT, FAINT_OBJECT)
        )
        return np.vstack([large, small[area(small) < SMALL_OBJECT * len(pixels) * pixels.shape[1]]])

    def faint(self, pixels: Pixels, mirrored: bool = False) -> Floats:
        """Whatever could be a person, a vehicle or a screen, also in an enlarged copy.

        The detector misses other things in a `mirrored` picture. The boxes are in the given one all the same.
        """
        found, shown = [], np.ascontiguousarray(pixels[:, ::-1]) if mirrored else pixels
        people = _with(self.encoder, min_confidence=FAINT * self.sure)
        for enlarged in 1, ENLARGED:
            found += [people.detect_at(shown, enlarged * self._scale(pixels))[0], self.faint_objects(shown, enlarged)]
        boxes = np.vstack(found)
        if mirrored:
            boxes[:, [0, 2]] = pixels.shape[1] - boxes[:, [2, 0]]
        return boxes
