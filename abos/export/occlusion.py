"""People who are behind the subject and have no box. The outline network can take their head for the subject's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from abos.export.bystanders import CARRIED, CONTINUED, SUPPRESSED, not_among
from abos.export.ownership import BEHIND, KNOWN
from abos.export.redaction import FramePeople, as_boxes, boxes_mask, grown
from abos.export.subject import TALLER
from abos.media import sample_time, seconds_between
from abos.store import Detection, Reader, Sightings
from abos_models.boxes import area, intersection, iou
from abos_models.outlines.segmenter import window_of
from abos_models.pictures import Floats

OCCLUDED = 2.0  # seconds for which someone who has lost their box at the subject is taken to be there still
STEP = 0.6  # seconds within which a view is compared with the next
STEADY = 0.25  # seconds for which they must have had that box. One that flickers is carried as briefly as any
ALIKE = np.array([0.1, 0.25], np.float32)  # of their height, by which its top and its bottom may differ once it is back
COVERED = 0.4  # the least share of their last box that is within the subject's
IN_FRONT = 0.1  # of the subject's height, by which the feet of someone in front of them are lower
OUT_OF_SIGHT = 0.6  # the share of the subject's box that others cover when there is nothing of them to show
# Compared with so many seconds around: a head that is swollen may be two, and one that is twofold is taken to be.
COMPARED, SWOLLEN, TWOFOLD = 3.0, 1.35, 1.7
# The seconds around two merged heads for which both stay hidden; and the same while someone there has no box.
DOUBLED, EXCHANGED = 0.35, 0.8
HEAD_ROWS = np.array([-0.05, 0.22], np.float32)  # where a head may be below the top of a box, as shares of its height

MAY_BE_TWO = "someone is right behind the person, and part of their head may show"


@dataclass(frozen=True)
class _Lost:
    time: float
    seconds: float  # for which they are taken to be there
    box: Floats
    subject: Floats  # the subject's box at that time

    def band(self, subject: Floats, extent: Floats) -> tuple[float, ...]:
        """Where their head may be across the subject, whether they have kept still or have moved with the subject."""
        rows = self.box[1] + HEAD_ROWS * (self.box[3] - self.box[1])
        moved = subject[1] + (rows - self.subject[1]) * (subject[3] - subject[1]) / (self.subject[3] - self.subject[1])
        return extent[0], min(rows[0], moved[0]), extent[2], max(rows[1], moved[1])


def _is_behind(box: Floats, subject: Floats) -> bool:
    covered = intersection(subject, box) >= COVERED * area(box)
    return bool(covered and box[3] <= subject[3] + IN_FRONT * (subject[3] - subject[1]))


def is_covered(box: Floats, bystanders: Floats, shape: tuple[int, ...]) -> bool:
    """Whether most of a box is behind people who stand nearer the camera, with nobody just where it is."""
    if (iou(box, bystanders) >= SUPPRESSED).any():
        return False
    in_front = bystanders[bystanders[:, 3] > box[3] + BEHIND * (box[3] - box[1])]
    covered = boxes_mask(in_front, shape)[window_of(box, shape)]
    return bool(covered.size and covered.mean() >= OUT_OF_SIGHT)


def _is_again(box: Floats, lost: Floats) -> bool:
    """Whether a new box at the subject has its top and its bottom at about the levels of the `lost` one."""
    return bool((np.abs(box - lost)[1::2] < ALIKE * (lost[3] - lost[1])).all())


def _heads_of_the_lost(times: Sequence[float], frames: Sequence[FramePeople]) -> Iterator[Floats]:
    lost, before, since, then = list[_Lost](), as_boxes(), np.empty(0), 0.0
    subject = next((seen.subject.box for seen in frames if seen.subject), np.zeros(4, np.float32))
    recognised = True
    for now, seen in zip(times, frames, strict=True):
        boxes, latest = seen.bystanders, seen.subject.box if seen.subject else subject
        for box in not_among(before, boxes):
            # Where the subject was not told from the rest, one of the boxes may be theirs.
            if _is_behind(box, subject) and (recognised or iou(box, latest) < KNOWN):
                steady = abs(now - since[iou(box, before).argmax()]) >= STEADY
                lost.append(_Lost(then, OCCLUDED if steady else CARRIED, box, subject))
        lost = [each for each in lost if abs(now - each.time) <= each.seconds]
        subject, recognised, new = latest, bool(seen.subject), not_among(boxes, before)
        if not recognised:
            new = new[iou(subject, new) < KNOWN]
        for box in new[intersection(subject, new) > 0]:
            again = next((each for each in lost if _is_again(box, each.box)), None)
            lost = [each for each in lost if each is not again]
        yield as_boxes([each.band(seen.subject.box, seen.subject.extent) for each in lost] if seen.subject else [])
        overlaps = iou(boxes[:, None], before)
        since = np.array([since[row.argmax()] if row.max(initial=0) >= CONTINUED else now for row in overlaps])
        before, then = boxes, now


def with_occluded_heads(times: Sequence[float], frames: Sequence[FramePeople]) -> list[FramePeople]:
    """Add to each frame the bands across the subject in which may be the head of someone who has no box.

    That is someone whose box has ended at the subject and has not come back, or whose box is yet to begin there.
    """
    gone, to_come = _heads_of_the_lost(times, frames), list(_heads_of_the_lost(times[::-1], frames[::-1]))
    return [
        replace(seen, heads=np.vstack([seen.heads, *bands]))
        for seen, *bands in zip(frames, gone, reversed(to_come), strict=True)
    ]


def _seconds_apart(one: Detection, other: Detection) -> float:
    if one.file.content == other.file.content:
        return abs(sample_time(one.frame or 0, one.seconds) - sample_time(other.frame or 0, other.seconds))
    return abs(seconds_between(one.time, other.time)) if one.time and other.time else np.inf


def _passing_unseen(reader: Reader, view: Detection) -> Iterator[Floats]:
    """Where those are who have a box shortly before a video's frame and shortly after it, and none in it."""
    if view.frame is None or not view.file.content:
        return
    frames = reader.examined(view.file.content, view.frame, view.frame, math.ceil(OCCLUDED * (view.file.fps or 1)))
    near = Sightings(reader.store).detections(view.file.content, min(frames), max(frames))
    for row in np.unique(near.rows):
        own = near[near.rows == row]
        if own.frames[0] < view.frame < own.frames[-1] and view.frame not in own.frames:
            yield np.array([np.interp(view.frame, own.frames, side) for side in own.boxes.T], np.float32)


def stored_neighbours(reader: Reader, view: Detection) -> Floats:
    """Where the store has other people in a view's frame: their boxes, or for lack of one, their paths."""
    return as_boxes([*(each.box for each in reader.beside(view) if each.id != view.id), *_passing_unseen(reader, view)])


def _is_around_two(reader: Reader, view: Detection, views: Sequence[Detection]) -> bool:
    """Whether a view is much taller than the ones beside it in time, and takes in much of someone else."""
    beside = [near for near in views if 0 < _seconds_apart(view, near) <= STEP]
    (box,), usual = as_boxes([view.box]), max((near.box[3] - near.box[1] for near in beside), default=np.inf)
    others = stored_neighbours(reader, view) if box[3] - box[1] > TALLER * usual else as_boxes()
    return bool((intersection(box, others) >= COVERED * area(others)).any())


def stored_occluded_heads(reader: Reader, view: Detection) -> Floats:
    """The same bands for a picture on its own, from the store's boxes in the frames around it.

    A box around two people is often a sighting of one view, so the others' paths count as well as its own views.
    All of a box is hidden if it has grown around the person and someone in front, whom the outline may take in too.
    """
    (box,), here, views = as_boxes([view.box]), {each.row for each in reader.beside(view)}, reader.views_of(view)
    if _is_around_two(reader, view, views):
        return grown(box[None])
    unseen = (other for other in _passing_unseen(reader, view) if _is_behind(other, box))
    bands = [_Lost(0, 0, other, box).band(box, grown(box[None])[0]) for other in unseen]
    for near in views:
        if _seconds_apart(view, near) <= OCCLUDED:
            (subject,) = as_boxes([near.box])
            gone = as_boxes(each.box for each in reader.beside(near) if each.row not in here)
            bands += [_Lost(0, 0, x, subject).band(box, grown(box[None])[0]) for x in gone if _is_behind(x, subject)]
    return as_boxes(bands)


def within(times: NDArray[np.float64], now: float, seconds: float) -> slice:
    """Those of some ascending times that are so near to `now`."""
    return slice(np.searchsorted(times, now - seconds), np.searchsorted(times, now + seconds, "right"))


def without_carried_heads(times: Sequence[float], frames: Sequence[FramePeople]) -> Iterator[FramePeople]:
    """A head on the subject's body, such as a child's, is hidden, also in the nearby frames where it is not found.

    It has to be found in two of them, if there are two, since a false one seldom lasts.
    """
    moments = np.array(times)
    for now, seen in zip(times, frames, strict=True):
        figures = [each.subject for each in frames[within(moments, now, DOUBLED)] if each.subject]
        moved = [
            near.heads.carried_boxes + np.tile((seen.subject.box - near.box).reshape(2, 2).mean(0), 2)
            for near in figures
            if seen.subject and near.heads and len(near.heads.carried)
        ]
        yield replace(seen, hidden=np.vstack([seen.hidden, *moved])) if len(moved) >= min(2, len(figures)) else seen


def _swellings(times: NDArray[np.float64], frames: Sequence[FramePeople]) -> NDArray[np.float64]:
    """The size of the subject's head over its usual one, in the frames around which others touch them. Elsewhere 0."""
    sizes = np.array([seen.subject.head_size if seen.subject else np.nan for seen in frames])
    touched = np.array([bool(x.subject and intersection(x.subject.extent, x.everyone[:-1]).any()) for x in frames])
    swellings = np.zeros(len(frames))
    for index in np.flatnonzero(sizes > 0):
        if touched[around := within(times, times[index], COMPARED)].any():
            whole = sizes[around][sizes[around] >= np.nanmedian(sizes[around]) / 2]  # smaller ones are partly covered
            swellings[index] = sizes[index] / max(np.quantile(whole, 0.3), 1e-9)
    return swellings


def without_double_heads(times: Sequence[float], frames: Sequence[FramePeople]) -> Iterator[FramePeople]:
    """Hide the subject's head where it is merged with another, and nearby, where the two may have been exchanged."""
    swellings = _swellings(moments := np.array(times), frames)
    doubled = np.array([bool(seen.subject and seen.subject.heads and seen.subject.heads.doubled) for seen in frames])
    boxless = np.array([bool(x.subject and intersection(x.subject.head_band, x.heads).any()) for x in frames])
    merged = doubled | (swellings > TWOFOLD)
    for seen, now, swelling in zip(frames, moments, swellings, strict=True):
        if not seen.subject:
            yield seen
            continue
        near, heads = within(moments, now, DOUBLED), np.vstack([seen.heads, seen.subject.head_band])
        exchanged = boxless[near].any() and merged[within(moments, now, EXCHANGED)].any()
        if exchanged or swelling > TWOFOLD or doubled[near].any():
            yield replace(seen, hidden=np.vstack([seen.hidden, heads]))
        elif swelling > SWOLLEN:
            yield replace(seen, heads=heads, doubt=seen.doubt or (MAY_BE_TWO if boxless[near].any() else None))
        else:
            yield seen
