"""Finding the subject and the bystanders in every exported frame, with a detector pass that is tuned for recall."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from abos.export.interpolation import Appearance, TrackedFrame
from abos.export.redaction import FramePeople, as_boxes
from abos.media import sample_time
from abos_models.boxes import area, intersection, iou
from abos_models.encoder import Encoder
from abos_models.pictures import Floats, Pixels
from abos_models.tiling import first_scale

FLOOR = 0.7  # the confidence threshold, as a share of the one for indexing
SUPPRESSED = 0.7  # the IoU above which two boxes are of one person
# The least IoU of the subject with their expected box, and of a box with its match in a nearby frame.
EXPECTED, CONTINUED = 0.5, 0.3
WIDER, COVERED = 1.1, 0.9  # a box around two people is this much wider than either, and has this share inside theirs
# Shares of the subject's width and height by which a duplicate box may jut out.
ECHO = np.array([0.15, 0.06], np.float32)
FOLLOWED = 0.5  # seconds for which the subject is tracked beyond the store's boxes
CARRIED = 0.3  # seconds before and after a detection for which a missed bystander stays hidden
SPRINT = 5  # the top speed of a person, in body heights a second


def _heights(boxes: Floats) -> Floats:
    return boxes[:, 3] - boxes[:, 1]


def _not_among(boxes: Floats, others: Floats) -> Floats:
    """The boxes that match none of the `others`. Matching is one to one, so a neighbour cannot cover for a miss."""
    overlap, left = iou(boxes[:, None], others), np.ones(len(boxes), bool)
    while overlap.max(initial=0) >= CONTINUED:
        row, column = divmod(int(overlap.argmax()), len(others))
        left[row], overlap[row], overlap[:, column] = False, 0, 0
    return boxes[left]


def _echoes(boxes: Floats, own: Floats) -> NDArray[np.bool_]:
    """Which boxes are duplicates of the subject's: a large overlap, and no room for another head."""
    room = (own[2:] - own[:2]) * ECHO
    within = (boxes[:, :2] >= own[:2] - room).all(1) & (boxes[:, 2] <= own[2] + room[0])
    return within & (iou(own, boxes) >= EXPECTED)


def _around_both(boxes: Floats, own: Floats, sure: Floats) -> NDArray[np.bool_]:
    """Which boxes are no third person, but the subject and a `sure` bystander detected as one."""
    each = boxes[:, None]
    shared = np.concatenate([np.maximum(own, sure)[:, :2], np.minimum(own, sure)[:, 2:]], 1)
    covered = intersection(each, own) + intersection(each, sure) - intersection(each, shared) >= COVERED * area(each)
    wider = each[..., 2] - each[..., 0] > WIDER * np.maximum(own[2] - own[0], sure[:, 2] - sure[:, 0])
    return np.any(covered & wider, axis=1)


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
                missed = np.vstack([missed, _not_among(found[other], np.vstack([own, missed]))])
            sides.append(missed)
        result.append(np.vstack([*sides, _ways(sides[0], sides[1], CARRIED)]))
    return result


class BystanderFinder:
    def __init__(self, encoder: Encoder) -> None:
        usual = encoder.info.inference
        wary = structs.replace(
            usual,
            min_confidence=FLOOR * usual.min_confidence,
            nms_iou=max(SUPPRESSED, usual.nms_iou),
            softness=0,
            part_penalty=0,
        )
        self.encoder, self.sure = Encoder(encoder.runtime), usual.min_confidence
        self.encoder.info = structs.replace(encoder.info, inference=wary)

    def find(self, pixels: Pixels, expected: Floats | None, appearance: Appearance) -> FramePeople:
        """The subject is the best box near the `expected` one, if it has their appearance. The rest are bystanders."""
        boxes, confidences = self.encoder.detect_at(
            pixels, first_scale(len(pixels), pixels.shape[1], self.encoder.info.inference)
        )
        tallest = float(_heights(boxes).max(initial=0))
        overlap = np.zeros(len(boxes)) if expected is None else iou(expected, boxes)
        if (near := overlap >= EXPECTED).any():
            own = boxes[(overlap * confidences * near).argmax()]
            if appearance.fits(self.encoder.embed_boxes(pixels, own[None])[0]):
                others, sure = iou(own, boxes) <= SUPPRESSED, confidences >= self.sure
                others &= sure | ~(_echoes(boxes, own) | _around_both(boxes, own, boxes[others & sure]))
                return FramePeople(own, boxes[others], tallest)
        return FramePeople(None, boxes, tallest)

    def watch(self, frames: Iterable[TrackedFrame], appearance: Appearance) -> dict[int, FramePeople]:
        """The people in each frame, by its number. The store's other tracks count as bystanders too."""
        by_frame, stored, times = dict[int, FramePeople](), list[Floats](), list[float]()
        last, placed = None, -np.inf
        for shown in frames:
            times.append(now := sample_time(number := shown.frame.number or 0, shown.frame.seconds))
            placed = placed if shown.box is None else now
            expected = last if shown.box is None and 0 <= now - placed <= FOLLOWED else shown.box
            by_frame[number] = self.find(shown.frame.pixels, expected, appearance)
            last = by_frame[number].subject
            stored.append(as_boxes(shown.others))
        missed = carried(times, [seen.bystanders for seen in by_frame.values()])
        tallest = max((seen.tallest for seen in by_frame.values()), default=0)
        return {
            number: FramePeople(seen.subject, np.vstack([seen.bystanders, tracks]), tallest, unseen)
            for (number, seen), tracks, unseen in zip(by_frame.items(), stored, missed, strict=True)
        }
