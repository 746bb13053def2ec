"""The second step of tracking: joining the pieces of a walk by appearance, place and time.

Axes: N views, D embedding size. Distances are in body heights.
"""

import heapq
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from abos.indexing.linking import SLOP, WALK
from abos_models.boxes import iou
from abos_models.pictures import Floats, unit

ANYWHERE, HIDDEN = (
    3.0,
    10.0,
)  # seconds for which someone may be out of sight; the longer, if they were not seen to leave
NEARBY = 0.75  # someone who comes back into sight within this distance has not left
STRICTER, PER_SECOND = 0.14, 0.012  # than the model's `same_sighting`; and more for each second out of sight
STILL = 0.06  # how far a motionless thing's box wanders
SAME_PLACE, SAME_LOOK = 0.7, 0.85  # the IoU and the cosine at which motionless things are one
FIXED = 6  # views. Fewer at one place may be people who happen to pass it


@dataclass(frozen=True)
class Walk:
    """Views of one person, in order of time."""

    rows: NDArray[np.intp]  # [N] among the video's detections
    times: NDArray[np.float64]  # [N]
    boxes: Floats  # [N, 4]
    covered: NDArray[np.bool_]  # [N]: another box overlaps this one
    total: Floats  # [D]: the sum of the embeddings, each weighed by how clear its view is

    @cached_property
    def embedding(self) -> Floats:
        return unit(self.total)

    @cached_property
    def place(self) -> Floats:
        return np.median(self.boxes, axis=0)

    @cached_property
    def motionless(self) -> bool:
        return is_motionless(self.boxes)


def is_motionless(boxes: Floats) -> bool:
    place = np.median(boxes, axis=0)
    centres = (boxes - place).reshape(-1, 2, 2).mean(1)
    return bool(np.quantile(np.abs(centres).max(1), 0.9) <= STILL * (place[3] - place[1]))


def _together(walks: list[Walk]) -> Walk:
    columns = [np.concatenate(column) for column in zip(*((w.rows, w.times, w.boxes, w.covered) for w in walks))]  # noqa: B905
    order = np.argsort(columns[0])
    rows, times, boxes, covered = (column[order] for column in columns)
    return Walk(rows, times, boxes, covered, np.sum([walk.total for walk in walks], axis=0))


def is_same_thing(place: Floats, embedding: Floats, places: Floats, embeddings: Floats) -> NDArray[np.bool_]:
    """Of a motionless thing, and each of some others."""
    return (iou(place, places) >= SAME_PLACE) & (embeddings @ embedding >= SAME_LOOK)


def _merit(a: Walk, b: Walk, least: float, step: float) -> float:
    """Above zero if they are one walk: they look alike, and every change from one to the other could be walked."""
    if (alike := float(a.embedding @ b.embedding) - least) <= 0:
        return alike
    both = _together([a, b])
    before = np.flatnonzero(np.diff(np.isin(both.rows, a.rows)))
    gaps, here, there = both.times[before + 1] - both.times[before], both.boxes[before], both.boxes[before + 1]
    heights = np.array([boxes[:, 3] - boxes[:, 1] for boxes in (here, there)])
    distances = np.linalg.norm((there - here).reshape(-1, 2, 2).mean(1), axis=1) / heights.max(0)
    stayed = both.covered[before] | both.covered[before + 1] | (distances < NEARBY)
    possible = (gaps > 0) & (gaps <= np.maximum(np.where(stayed, HIDDEN, ANYWHERE), step))
    possible &= (distances < SLOP + WALK * gaps) & (np.abs(np.log(heights[0] / heights[1])) < 0.5 + 0.2 * gaps)
    return alike - PER_SECOND * min(gaps.max(), HIDDEN) if possible.all() else -1


def _join_walks(pieces: list[Walk], least: float, step: float) -> list[Walk]:
    """The surest pair first. What is joined is judged as a whole from then on."""
    starts, walks, owners = [piece.times[0] for piece in pieces], dict(enumerate(pieces)), list(range(len(pieces)))
    pairs = [
        (-merit, one, other)
        for one, piece in enumerate(pieces)
        for other in range(one + 1, bisect_right(starts, piece.times[-1] + max(HIDDEN, step)))
        if (merit := _merit(piece, pieces[other], least, step)) > 0
    ]
    heapq.heapify(pairs)

    def owner(piece: int) -> int:
        while owners[piece] != piece:
            owners[piece] = owners[owners[piece]]
            piece = owners[piece]
        return piece

    while pairs:
        one, other = sorted(map(owner, heapq.heappop(pairs)[1:]))
        if one != other and _merit(walks[one], walks[other], least, step) > 0:
            walks[one], owners[other] = _together([walks[one], walks.pop(other)]), one
    return list(walks.values())


def _join_fixtures(walks: list[Walk]) -> list[Walk]:
    """A chair that is taken for someone now and then is one thing, however long the detector overlooks it."""
    groups: list[list[Walk]] = []
    places, embeddings = np.empty((len(walks), 4), np.float32), np.empty((len(walks), len(walks[0].total)), np.float32)
    for walk in (walk for walk in walks if walk.motionless):
        same = np.flatnonzero(
            is_same_thing(walk.place, walk.embedding, places[: len(groups)], embeddings[: len(groups)])
        )
        if len(same) and walk.times[0] > groups[same[0]][-1].times[-1]:
            groups[same[0]].append(walk)
        else:
            places[len(groups)], embeddings[len(groups)] = walk.place, walk.embedding
            groups.append([walk])
    fixtures = [[_together(group)] if sum(len(walk.rows) for walk in group) >= FIXED else group for group in groups]
    return [walk for walk in walks if not walk.motionless] + [walk for group in fixtures for walk in group]


def join(pieces: list[Walk], fps: float, same_sighting: float) -> list[Walk]:
    """`pieces` are in the order of their beginnings."""
    return _join_fixtures(_join_walks(pieces, same_sighting + STRICTER, 1.5 / fps)) if pieces else []
