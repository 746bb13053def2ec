"""Who was beside the query. Two boxes in one frame are usually two people, so the other one is someone else.

But a mirror, or a recorder's screen of several cameras, shows one person twice. The two then look alike, and neither
ever stands where the other has stood. Such a row is offered like any other.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from abos.search.retrieve import MOST_VIEWS, Pool
from abos.store import Detection, Store, Views, members_of_rows
from abos_models.boxes import iou

APART = 0.1  # IoU, below which two boxes in one frame are not one body
SAME_PLACE = 0.5  # IoU, from which two boxes at different times stand in one place


class Companions:
    """Finds the rows that share frames with some detections' sightings."""

    def __init__(self, store: Store, own: Sequence[Detection]) -> None:
        self.asked = {found.rowid for found in own}
        members = members_of_rows(store, sorted({found.row for found in own}))
        spread = (rowid for each in members for rowid in each[:: len(each) // (10 * MOST_VIEWS) + 1].tolist())
        self.own = Views.of(store, self.asked.union(spread)).once_each()

    def _shared_frames(self, views: Views) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Pairs of places, in `own` and in `views`, of two boxes that are apart in one frame."""
        frames: dict[tuple[int, int], list[int]] = {}
        for index, frame in enumerate(zip(self.own.contents.tolist(), self.own.frames.tolist(), strict=True)):
            frames.setdefault(frame, []).append(index)
        theirs = enumerate(zip(views.contents.tolist(), views.frames.tolist(), strict=True))
        pairs = np.array([(a, b) for b, frame in theirs for a in frames.get(frame, ())], np.intp).reshape(-1, 2)
        a, b = pairs[iou(self.own.boxes[pairs[:, 0]], views.boxes[pairs[:, 1]]) < APART].T
        return a, b

    def among(self, pool: Pool, alike: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """[R]: the rows that are someone else. `alike` [R] flags those that look enough like the query to be them.

        A single shared frame counts only if it is the query's own, since a sighting may hold a wrong detection.
        """
        a, b = self._shared_frames(pool.views)
        weights = 1 + np.isin(self.own.rowids[a], list(self.asked))
        beside = (np.bincount(pool.owners[b], weights, len(pool.rows)) > 1) & ~np.isin(pool.rows, self.own.rows)
        for row in np.flatnonzero(beside & alike):
            ours = self.own.boxes[np.isin(self.own.rows, self.own.rows[a[pool.owners[b] == row]])]
            theirs = pool.views.boxes[pool.owners == row]
            ours, theirs = (boxes[:: len(boxes) // MOST_VIEWS + 1] for boxes in (ours, theirs))
            beside[row] = iou(ours[:, None], theirs).max() >= SAME_PLACE
        return beside
