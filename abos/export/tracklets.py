"""Whose each box of a clip is, by linking boxes from frame to frame for as long as that is unambiguous.

The store knows who is who only in the frames that it sampled, which in a skimmed video are seconds apart. A tracklet
carries that knowledge forwards and backwards into the frames between.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from abos.export.bystanders import Detected
from abos.export.redaction import as_boxes
from abos_models.boxes import iou
from abos_models.pictures import Floats

LINKED, RUNNER_UP = 0.4, 0.3  # the least IoU of a link, and one that no other pairing of its two boxes may reach
LONGEST_LINK = 0.25  # seconds
DUPLICATE = 0.55  # the IoU above which the weaker of two boxes is left out
VIEWED, APART = 0.6, 0.2  # the IoU with a stored view above which a box is the subject's, and below which it is not


@dataclass(frozen=True)
class Step:
    """One frame of a clip."""

    time: float
    detected: Detected
    view: Floats | None  # the subject's stored box, if this very frame has one


@dataclass
class Hint:
    """What the tracklets say about a frame."""

    own: Floats | None = None  # a box that is linked to a view of the subject
    confirmed: bool = False  # it is linked to one before this frame and to one after
    others: Floats = field(default_factory=as_boxes)  # boxes that are linked to someone who was seen beside them


def _distinct(detected: Detected) -> Floats:
    boxes = detected.boxes[np.argsort(-detected.confidences, kind="stable")]
    return boxes[~np.tril(iou(boxes[:, None], boxes) > DUPLICATE, -1).any(1)]


def _tracklets(steps: Sequence[Step]) -> list[list[tuple[int, Floats]]]:
    """Each is a list of a step's index and a box."""
    tracklets, active = list[list[tuple[int, Floats]]](), list[list[tuple[int, Floats]]]()
    for index, step in enumerate(steps):
        active = [each for each in active if 0 <= step.time - steps[each[-1][0]].time <= LONGEST_LINK]
        boxes = _distinct(step.detected)
        overlap = iou(boxes[:, None], as_boxes(each[-1][1] for each in active))
        # One that could have gone on, and does not, has ended. One that only lacks a box waits for it.
        following = [each for each, column in zip(active, overlap.T, strict=True) if column.max(initial=0) < LINKED]
        for box, row in zip(boxes, overlap, strict=True):
            best = int(row.argmax()) if active else 0
            rivals = np.concatenate([row, overlap[:, best : best + 1].ravel()])  # the link itself is in both
            if active and row[best] >= LINKED and (rivals >= RUNNER_UP).sum() == 2:
                tracklet = active[best]
            else:
                tracklets.append(tracklet := [])
            tracklet.append((index, box))
            following.append(tracklet)
        active = following
    return tracklets


def _latest(labels: Sequence[bool | None]) -> list[bool | None]:
    """Each label, or for None the last one before it."""
    latest = None
    return [latest := latest if label is None else label for label in labels]


def hints_for(steps: Sequence[Step]) -> list[Hint]:
    """A box takes after the nearest stored frames on its tracklet. Where those disagree, nothing is said of it."""
    hints, claims = [Hint() for _ in steps], defaultdict[int, list[tuple[bool, Floats]]](list)
    for tracklet in _tracklets(steps):
        overlaps = [np.nan if (view := steps[n].view) is None else iou(view, box) for n, box in tracklet]
        labels = [True if x >= VIEWED else False if x <= APART else None for x in overlaps]
        for (index, box), *ends in zip(tracklet, _latest(labels), _latest(labels[::-1])[::-1], strict=True):
            if True in ends and False not in ends:
                claims[index].append((all(ends), box))
            elif False in ends and True not in ends:
                hints[index].others = np.vstack([hints[index].others, box])
    for index, ((confirmed, box), *rest) in claims.items():
        if not rest:
            hints[index].own, hints[index].confirmed = box, confirmed
    return hints
