"""Checking, the tracker's last step: each view against the finished tracks that pass near it.

Association sees only the past, and an occluded view may show more of someone else than of its own person. With whole
tracks to compare with, such a view is taken out or moved, and a fragment's views are folded into their walk.

Axes: T tracks, M detections of one frame. Distances are in body heights.
"""

from dataclasses import dataclass

import numpy as np

from abos.tracking.association import BOX_JITTER, VELOCITY_ERROR, assigned
from abos.tracking.merging import FEWEST_VIEWS
from abos.tracking.views import Track, Views, grouped
from abos_models.pictures import Floats

REACH = 1.6  # seconds from a track's nearest view, within which it may gain one
KEEP_OFFSET, FOLD_OFFSET = -0.2, -0.22  # added to the model's `same_sighting`: for a view to stay, and to be folded in
FOLD_MARGIN = 0.09  # by which a view must look more like a track than like any other nearby, to be folded in
WHOLE_WEIGHT = 0.5  # of a track's mean embedding, against its nearest views in time
NEAREST = 2  # views on each side of a frame that stand for how the person looks there


@dataclass(frozen=True)
class _Walk:
    rows: Track
    times: np.ndarray
    embedding: Floats

    def around(self, time: float) -> Track:
        """Its nearest views before and after a frame, without the one in that frame."""
        before, after = (int(np.searchsorted(self.times, time, side)) for side in ("left", "right"))
        return np.concatenate([self.rows[max(0, before - NEAREST) : before], self.rows[after : after + NEAREST]])


def _compared(views: Views, walk: _Walk, rows: Track, known: dict[int, Floats]) -> tuple[Floats, Floats]:
    """[M] each: how much a frame's views look like the walk, and their distances from it, as a share of the limit."""
    time, own = views.times[rows[0]], np.array([known[row] for row in rows.tolist()])
    near = walk.around(time)
    nearest = (own @ np.array([known[row] for row in near.tolist()]).T).max(1)
    similarity = WHOLE_WEIGHT * (own @ walk.embedding) + (1 - WHOLE_WEIGHT) * nearest
    expected = np.array([np.interp(time, views.times[near], side) for side in views.boxes[near].T])
    elapsed = np.abs(views.times[near] - time).min()
    heights = np.maximum(views.boxes[rows, 3] - views.boxes[rows, 1], expected[3] - expected[1])
    shift = np.linalg.norm((views.boxes[rows] - expected).reshape(-1, 2, 2).mean(1), axis=1) / heights
    return similarity, shift / (BOX_JITTER + VELOCITY_ERROR * elapsed)


def checked(views: Views, tracks: list[Track], fps: float, same_sighting: float) -> list[Track]:
    """The tracks, without the views that fail the check and with those of fragments that pass it."""
    long = sorted((track for track in tracks if len(track) >= FEWEST_VIEWS), key=lambda track: track[0])
    walks = [_Walk(track, views.times[track], views.embedding(track)) for track in long]
    before = np.empty(len(views.times), np.intp)
    for number, track in enumerate([*long, *(track for track in tracks if len(track) < FEWEST_VIEWS)]):
        before[track] = number
    after, reach = before.copy(), max(REACH, 1.5 / fps)
    begun, live, known = 0, list[int](), dict[int, Floats]()
    for rows in views.by_frame:
        time = views.times[rows[0]]
        while begun < len(walks) and walks[begun].times[0] <= time + reach:
            live.append(begun)
            begun += 1
        live = [number for number in live if walks[number].times[-1] >= time - reach]
        own = before[rows]
        if len(live) < 2 and (not live or (own == live[0]).all()):  # there is nobody to mistake them for
            continue
        needed = np.concatenate([rows, *(walks[number].around(time) for number in live)]).tolist()
        new = [row for row in needed if row not in known]
        known |= zip(new, views.embeddings(np.array(new, np.intp)), strict=True)
        known = {row: known[row] for row in needed}
        similarity, distance = np.stack([_compared(views, walks[number], rows, known) for number in live], 1)  # [T, M]
        mine = own == np.array(live)[:, None]
        nearby = np.where((distance < 1) | mine, similarity, -1)
        ranked = np.sort(np.vstack([nearby, -np.ones(len(rows))]), axis=0)
        lead = nearby - np.where(nearby == ranked[-1], ranked[-2], ranked[-1])
        within = np.array([[np.abs(views.times[walks[n].around(time)] - time).min() <= reach] for n in live])
        stays = mine & (nearby >= same_sighting + KEEP_OFFSET) & (lead >= 0)
        folds = within & (nearby >= same_sighting + FOLD_OFFSET) & (lead >= FOLD_MARGIN)
        after[rows] = np.where(own < len(walks), len(tracks) + rows, own)  # alone, unless it is assigned below
        for walk, view in assigned(np.where(stays | folds, similarity + FOLD_MARGIN * mine, -1)):
            after[rows[view]] = live[walk]
    return grouped(after)
