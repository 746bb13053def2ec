"""Who may be seen in a frame that is handed over: the detector looks at each one again, and misses as few as it can."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from abos.handover.following import Appearance, Shown
from abos.handover.masking import Seen, as_boxes
from abos.media.frames import pace
from abos_models.boxes import area, intersection, iou
from abos_models.encoder import Encoder
from abos_models.pictures import Floats, Pixels
from abos_models.tiling import first_scale

FLOOR = 0.7  # of the confidence from which the model's boxes are indexed
SUPPRESSED = 0.7  # the IoU beyond which two boxes are one person's
EXPECTED, CONTINUED = 0.5, 0.3  # IoUs: of the subject with where they should be, and of a box with the next frame's
WIDER, COVERED = 1.1, 0.9  # a box around two people: how much wider than either, and how much of it lies in theirs
ECHO = np.array([0.15, 0.06], np.float32)  # of the subject's width and height, by which a second box of theirs juts out
FOLLOWED = 0.5  # seconds for which the subject is followed on from where the store has them
CARRIED = 0.3  # seconds before and after, for which a bystander who is not found stays hidden
SPRINT = 5  # of their own heights a second


def _heights(boxes: Floats) -> Floats:
    return boxes[:, 3] - boxes[:, 1]


def _not_among(boxes: Floats, others: Floats) -> Floats:
    """Each of the `others` stands for one box at most, so a neighbour does not stand for someone who is missed."""
    overlap, left = iou(boxes[:, None], others), np.ones(len(boxes), bool)
    while overlap.max(initial=0) >= CONTINUED:
        row, column = divmod(int(overlap.argmax()), len(others))
        left[row], overlap[row], overlap[:, column] = False, 0, 0
    return boxes[left]


def _echoes(boxes: Floats, own: Floats) -> NDArray[np.bool_]:
    """Which are the subject once more: much of their box, with room for no other head above it or beside it."""
    room = (own[2:] - own[:2]) * ECHO
    within = (boxes[:, :2] >= own[:2] - room).all(1) & (boxes[:, 2] <= own[2] + room[0])
    return within & (iou(own, boxes) >= EXPECTED)


def _around_both(boxes: Floats, own: Floats, sure: Floats) -> NDArray[np.bool_]:
    """Which are no third person, but the subject and one of the `sure` bystanders taken for one."""
    each = boxes[:, None]
    shared = np.concatenate([np.maximum(own, sure)[:, :2], np.minimum(own, sure)[:, 2:]], 1)
    covered = intersection(each, own) + intersection(each, sure) - intersection(each, shared) >= COVERED * area(each)
    wider = each[..., 2] - each[..., 0] > WIDER * np.maximum(own[2] - own[0], sure[:, 2] - sure[:, 0])
    return np.any(covered & wider, axis=1)


def _ways(before: Floats, after: Floats, seconds: float) -> Floats:
    """The box around each pair that could be one person, who went unseen from the first to the second."""
    first, second = before[:, None], after[None]
    low, high = np.minimum(first, second), np.maximum(first, second)
    heights = _heights(before)[:, None], _heights(after)[None]
    height, (across, down) = np.minimum(*heights), np.moveaxis((high - low).reshape(*low.shape[:2], 2, 2).mean(2), 2, 0)
    alike = (height > 0.75 * np.maximum(*heights)) & (down < height / 4) & (across < SPRINT * seconds * height)
    return np.concatenate([low[..., :2], high[..., 2:]], 2)[alike]


def carried(times: Sequence[float], found: Sequence[Floats]) -> list[Floats]:
    """For each frame, the boxes of the frames around it that none of its own continues, and the ways between them."""
    result = []
    for place, (now, own) in enumerate(zip(times, found, strict=True)):
        first = min(bisect_left(times, now - CARRIED + 1e-3), max(0, place - 1))
        end = max(bisect_right(times, now + CARRIED - 1e-3), min(len(times), place + 2))
        sides = []
        for places in range(place - 1, first - 1, -1), range(place + 1, end):
            missed = own[:0]
            for other in places:
                missed = np.vstack([missed, _not_among(found[other], np.vstack([own, missed]))])
            sides.append(missed)
        result.append(np.vstack([*sides, _ways(sides[0], sides[1], CARRIED)]))
    return result


class Lookout:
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

    def look(self, pixels: Pixels, expected: Floats | None, appearance: Appearance) -> Seen:
        """The subject is the surest box near the `expected` one, if it looks like them. The rest are bystanders."""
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
                return Seen(own, boxes[others], tallest)
        return Seen(None, boxes, tallest)

    def watch(self, frames: Iterable[Shown], appearance: Appearance) -> dict[int, Seen]:
        """By frame number. The store's tracks are among the bystanders."""
        looks, stored, times = dict[int, Seen](), list[Floats](), list[float]()
        last, placed = None, -np.inf
        for shown in frames:
            times.append(now := pace(number := shown.frame.number or 0, shown.frame.seconds))
            placed = placed if shown.box is None else now
            expected = last if shown.box is None and 0 <= now - placed <= FOLLOWED else shown.box
            looks[number] = self.look(shown.frame.pixels, expected, appearance)
            last = looks[number].subject
            stored.append(as_boxes(shown.others))
        missed = carried(times, [seen.bystanders for seen in looks.values()])
        tallest = max((seen.tallest for seen in looks.values()), default=0)
        return {
            number: Seen(seen.subject, np.vstack([seen.bystanders, tracks]), tallest, unseen)
            for (number, seen), tracks, unseen in zip(looks.items(), stored, missed, strict=True)
        }
