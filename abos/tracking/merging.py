"""Tracklet merging, the tracker's second step: joining tracklets across gaps, and those of one static object.

A track says that its person stayed. So a gap of more than a few seconds is bridged only while someone else stands in
the way: whoever goes out by a door and comes back has two tracks.

Distances are in body heights.
"""

import heapq
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from numpy.typing import NDArray

from abos.tracking.association import BOX_JITTER, WALKING_SPEED
from abos.tracking.views import Track, Views
from abos_models.boxes import area, intersection, iou
from abos_models.pictures import Floats, unit

MAX_GAP = 3.0  # seconds for which a person may be out of sight, with nobody in the way
MAX_OCCLUDED_GAP = 10.0  # the same limit, counting the time in which someone is
IN_THE_WAY = 0.2  # the share of a person's expected box that another must overlap
THRESHOLD_OFFSET = 0.03  # added to the model's `same_sighting`
MOTION_WEIGHT, MOTION_SECONDS = 0.15, 1.5  # the most that a short, easy step adds to a cosine; and how fast that fades
MAX_GROWTH = 0.7  # the logarithm of the ratio of two boxes' heights. An occluded person's box is often half as tall
FEWEST_VIEWS = 3  # of a long track; a shorter one may be a fragment
STATIC_JITTER = 0.06  # how far a static object's box may wander
STATIC_IOU, STATIC_COSINE = 0.7, 0.85  # at which two static tracks are one object
MIN_STATIC_DETECTIONS = 6  # fewer at one spot may be people who happen to pass it


@dataclass(frozen=True)
class Tracklet:
    """Detections of one person. A track is one or more of these, concatenated."""

    rows: Track
    total: Floats  # the sum of the embeddings, weighted by quality

    @cached_property
    def embedding(self) -> Floats:
        return unit(self.total)


def is_static(boxes: Floats) -> bool:
    """Whether the boxes are centred on one spot. Someone who is seen to arrive or to leave is not static."""
    median_box = np.median(boxes, axis=0)
    centres = np.abs((boxes - median_box).reshape(-1, 2, 2).mean(1)).max(1) / (median_box[3] - median_box[1])
    return bool(np.quantile(centres, 0.9) <= STATIC_JITTER and centres.max() <= BOX_JITTER)


def _concatenate(tracks: list[Tracklet]) -> Tracklet:
    rows = np.sort(np.concatenate([track.rows for track in tracks]))
    return Tracklet(rows, np.sum([track.total for track in tracks], axis=0))


def is_same_static_object(
    median_box: Floats, embedding: Floats, median_boxes: Floats, embeddings: Floats
) -> NDArray[np.bool_]:
    """For each of some other static objects, whether it has this one's position and appearance."""
    return (iou(median_box, median_boxes) >= STATIC_IOU) & (embeddings @ embedding >= STATIC_COSINE)


def _seconds_occluded(views: Views, before: int, after: int) -> float:
    """For how long others overlap the straight path between two views of a person who has not gone out at the edge."""
    if views.cut_at_side[before] and views.cut_at_side[after]:
        return 0
    start, end = views.times[before], views.times[after]
    rows = before + np.flatnonzero((start < views.times[before:after]) & (views.times[before:after] < end))
    share = (views.times[rows, None] - start) / (end - start)
    expected = views.boxes[before] + share.astype(np.float32) * (views.boxes[after] - views.boxes[before])
    covered = views.times[rows[intersection(expected, views.boxes[rows]) >= IN_THE_WAY * area(expected)]]
    moments = np.unique([start, *views.times[rows], end])
    steps = np.minimum(np.diff(moments)[:-1], np.diff(moments)[1:])  # frames with nobody in them have no row
    return float(steps[np.isin(moments[1:-1], covered)].sum())


def cut_where_gone(views: Views, track: Track, fps: float) -> list[Track]:
    """Cut a track at each gap that others, by standing in the way, do not account for."""
    gaps, step = np.diff(views.times[track]), 1.5 / fps
    return np.split(
        track,
        [
            place + 1
            for place in np.flatnonzero(gaps > max(MAX_GAP, step))
            if gaps[place] > MAX_OCCLUDED_GAP
            or gaps[place] - _seconds_occluded(views, track[place], track[place + 1]) > MAX_GAP
        ],
    )


def _merge_score(views: Views, a: Tracklet, b: Tracklet, threshold: float, longest: float) -> float:
    """Above zero if the two may be one person: they look alike, and each gap between them could be walked."""
    if (similarity := float(a.embedding @ b.embedding) - threshold) <= -MOTION_WEIGHT:
        return similarity
    rows = np.concatenate([a.rows, b.rows])
    order = np.argsort(rows, kind="stable")
    seams = np.flatnonzero(np.diff(order < len(a.rows)))
    before, after = rows[order[seams]], rows[order[seams + 1]]
    gaps, here, there = views.times[after] - views.times[before], views.boxes[before], views.boxes[after]
    heights = np.array([boxes[:, 3] - boxes[:, 1] for boxes in (here, there)])
    distances = np.linalg.norm((there - here).reshape(-1, 2, 2).mean(1), axis=1) / heights.max(0)
    distances /= BOX_JITTER + WALKING_SPEED * gaps
    growth = np.abs(np.log(heights[0] / heights[1]))
    if not ((gaps > 0) & (distances < 1) & (growth < MAX_GROWTH + 0.2 * gaps)).all() or gaps.min() > longest:
        return -1
    return similarity + MOTION_WEIGHT * float(((1 - distances) * np.exp(-gaps / MOTION_SECONDS)).mean())


def _merge_greedily(views: Views, tracklets: list[Tracklet], threshold: float, longest: float) -> list[Tracklet]:
    """Merge the best-scoring pair first. The merged track is then scored against the neighbours of both."""
    tracklets = sorted(tracklets, key=lambda tracklet: tracklet.rows[0])
    starts, tracks = [views.times[tracklet.rows[0]] for tracklet in tracklets], dict(enumerate(tracklets))
    neighbours, pairs = defaultdict[int, set[int]](set), list[tuple[float, int, int]]()

    def consider(one: int, other: int) -> None:
        neighbours[one].add(other)
        neighbours[other].add(one)
        if (score := _merge_score(views, tracks[one], tracks[other], threshold, longest)) > 0:
            heapq.heappush(pairs, (-score, one, other))

    for one, tracklet in enumerate(tracklets):
        for other in range(one + 1, bisect_right(starts, views.times[tracklet.rows[-1]] + longest)):
            consider(one, other)
    numbers = count(len(tracklets))
    while pairs:
        _, one, other = heapq.heappop(pairs)
        if one in tracks and other in tracks:
            tracks[merged := next(numbers)] = _concatenate([tracks.pop(one), tracks.pop(other)])
            for neighbour in (neighbours.pop(one) | neighbours.pop(other)) & tracks.keys():
                consider(merged, neighbour)
    return list(tracks.values())


def merge_tracklets(views: Views, tracklets: list[Tracklet], fps: float, same_sighting: float) -> list[Track]:
    """Tracklets to tracks. The long ones go first, since a stray box between two of them would keep them apart."""
    threshold, longest = same_sighting + THRESHOLD_OFFSET, max(MAX_OCCLUDED_GAP, 1.5 / fps)
    long, short = ([each for each in tracklets if (len(each.rows) >= FEWEST_VIEWS) == x] for x in (True, False))
    merged = _merge_greedily(views, _merge_greedily(views, long, threshold, longest) + short, threshold, longest)
    return [track.rows for track in merged]


def merge_static_objects(views: Views, tracks: list[Track], sure_confidence: float) -> list[Track]:
    """Merge the tracks of one static object, such as a chair that is detected now and then, across any gap.

    Only doubtful detections come and go while their object stays. Whoever is plain to see, and then is not, has gone.
    """
    groups, others = list[list[Track]](), []
    median_boxes, embeddings = list[Floats](), list[Floats]()
    for track in tracks:
        if np.median(views.confidences[track]) >= sure_confidence or not is_static(views.boxes[track]):
            others.append(track)
            continue
        box, embedding = np.median(views.boxes[track], axis=0), views.embedding(track)
        same = is_same_static_object(box, embedding, np.array(median_boxes), np.array(embeddings)) if groups else ()
        if any(same) and views.times[track[0]] > views.times[(group := groups[int(np.argmax(same))])[-1][-1]]:
            group.append(track)
        else:
            median_boxes.append(box)
            embeddings.append(embedding)
            groups.append([track])
    for group in groups:
        others += [np.concatenate(group)] if sum(map(len, group)) >= MIN_STATIC_DETECTIONS else group
    return sorted(others, key=lambda track: track[0])
