"""Tracklet merging, the tracker's second step: joining tracklets across gaps, and those of one static object.

Axes: N detections, D embedding size. Distances are in body heights.
"""

import heapq
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from abos.tracking.association import BOX_JITTER, WALKING_SPEED
from abos_models.boxes import iou
from abos_models.pictures import Floats, unit

MAX_GAP = 3.0  # seconds between two tracklets of one track
MAX_OCCLUDED_GAP = 10.0  # the same limit, if the person was occluded or reappears nearby
NEARBY = 0.75  # someone who reappears within this distance was occluded, and has not left
THRESHOLD_OFFSET = 0.14  # added to the model's `same_sighting`
PENALTY_PER_SECOND = 0.012  # and more for each second of the gap
STATIC_JITTER = 0.06  # how far a static object's box may wander
STATIC_IOU, STATIC_COSINE = 0.7, 0.85  # at which two static tracks are one object
MIN_STATIC_DETECTIONS = 6  # fewer at one spot may be people who happen to pass it


@dataclass(frozen=True)
class Tracklet:
    """Detections of one person, in order of time. A track is one or more of these, concatenated."""

    rows: NDArray[np.intp]  # [N] indices into the video's detections
    times: NDArray[np.float64]  # [N]
    boxes: Floats  # [N, 4]
    occluded: NDArray[np.bool_]  # [N]: another box overlaps this one
    total: Floats  # [D]: the sum of the embeddings, weighted by quality

    @cached_property
    def embedding(self) -> Floats:
        return unit(self.total)

    @cached_property
    def median_box(self) -> Floats:
        return np.median(self.boxes, axis=0)

    @cached_property
    def static(self) -> bool:
        return is_static(self.boxes)


def is_static(boxes: Floats) -> bool:
    """Whether nearly all of the boxes are centred on one spot."""
    median_box = np.median(boxes, axis=0)
    centres = (boxes - median_box).reshape(-1, 2, 2).mean(1)
    return bool(np.quantile(np.abs(centres).max(1), 0.9) <= STATIC_JITTER * (median_box[3] - median_box[1]))


def _concatenate(tracks: list[Tracklet]) -> Tracklet:
    columns = [np.concatenate(column) for column in zip(*((w.rows, w.times, w.boxes, w.occluded) for w in tracks))]  # noqa: B905
    order = np.argsort(columns[0])
    rows, times, boxes, occluded = (column[order] for column in columns)
    return Tracklet(rows, times, boxes, occluded, np.sum([track.total for track in tracks], axis=0))


def is_same_static_object(
    median_box: Floats, embedding: Floats, median_boxes: Floats, embeddings: Floats
) -> NDArray[np.bool_]:
    """For each of some other static objects, whether it has this one's position and appearance."""
    return (iou(median_box, median_boxes) >= STATIC_IOU) & (embeddings @ embedding >= STATIC_COSINE)


def _merge_score(a: Tracklet, b: Tracklet, threshold: float, step: float) -> float:
    """Above zero if the two may be one track: they look alike, and each gap between them could be walked."""
    if (similarity := float(a.embedding @ b.embedding) - threshold) <= 0:
        return similarity
    both = _concatenate([a, b])
    before = np.flatnonzero(np.diff(np.isin(both.rows, a.rows)))
    gaps, here, there = both.times[before + 1] - both.times[before], both.boxes[before], both.boxes[before + 1]
    heights = np.array([boxes[:, 3] - boxes[:, 1] for boxes in (here, there)])
    distances = np.linalg.norm((there - here).reshape(-1, 2, 2).mean(1), axis=1) / heights.max(0)
    stayed = both.occluded[before] | both.occluded[before + 1] | (distances < NEARBY)
    possible = (gaps > 0) & (gaps <= np.maximum(np.where(stayed, MAX_OCCLUDED_GAP, MAX_GAP), step))
    possible &= (distances < BOX_JITTER + WALKING_SPEED * gaps) & (
        np.abs(np.log(heights[0] / heights[1])) < 0.5 + 0.2 * gaps
    )
    return similarity - PENALTY_PER_SECOND * min(gaps.max(), MAX_OCCLUDED_GAP) if possible.all() else -1


def _merge_greedily(tracklets: list[Tracklet], threshold: float, step: float) -> list[Tracklet]:
    """Merge the best-scoring pair first. Each later pair is scored again against the merged track."""
    starts, tracks, owners = (
        [tracklet.times[0] for tracklet in tracklets],
        dict(enumerate(tracklets)),
        list(range(len(tracklets))),
    )
    pairs = [
        (-score, one, other)
        for one, tracklet in enumerate(tracklets)
        for other in range(one + 1, bisect_right(starts, tracklet.times[-1] + max(MAX_OCCLUDED_GAP, step)))
        if (score := _merge_score(tracklet, tracklets[other], threshold, step)) > 0
    ]
    heapq.heapify(pairs)

    def owner(tracklet: int) -> int:
        while owners[tracklet] != tracklet:
            owners[tracklet] = owners[owners[tracklet]]
            tracklet = owners[tracklet]
        return tracklet

    while pairs:
        one, other = sorted(map(owner, heapq.heappop(pairs)[1:]))
        if one != other and _merge_score(tracks[one], tracks[other], threshold, step) > 0:
            tracks[one], owners[other] = _concatenate([tracks[one], tracks.pop(other)]), one
    return list(tracks.values())


def _merge_static_objects(tracks: list[Tracklet]) -> list[Tracklet]:
    """Merge the tracks of one static object, such as a chair that is detected now and then, across any gap."""
    groups: list[list[Tracklet]] = []
    median_boxes, embeddings = (
        np.empty((len(tracks), 4), np.float32),
        np.empty((len(tracks), len(tracks[0].total)), np.float32),
    )
    for track in (track for track in tracks if track.static):
        same = np.flatnonzero(
            is_same_static_object(
                track.median_box, track.embedding, median_boxes[: len(groups)], embeddings[: len(groups)]
            )
        )
        if len(same) and track.times[0] > groups[same[0]][-1].times[-1]:
            groups[same[0]].append(track)
        else:
            median_boxes[len(groups)], embeddings[len(groups)] = track.median_box, track.embedding
            groups.append([track])
    static_objects = [
        [_concatenate(group)] if sum(len(track.rows) for track in group) >= MIN_STATIC_DETECTIONS else group
        for group in groups
    ]
    return [track for track in tracks if not track.static] + [track for group in static_objects for track in group]


def merge_tracklets(tracklets: list[Tracklet], fps: float, same_sighting: float) -> list[Tracklet]:
    """Tracklets to tracks. They must be in order of their first detection."""
    return (
        _merge_static_objects(_merge_greedily(tracklets, same_sighting + THRESHOLD_OFFSET, 1.5 / fps))
        if tracklets
        else []
    )
