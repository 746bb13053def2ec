"""From a video's detections to its sightings. It reads the record alone, so it can be run again at any time."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from abos.indexing.joining import FIXED, Walk, is_motionless, join
from abos.indexing.linking import Linker
from abos.indexing.sharing import covered
from abos.media.frames import ASSUMED_RATE
from abos.store.embeddings import PAGE, embeddings_of
from abos.store.marks import Marks
from abos.store.sightings import Sightings, Tracked, Views
from abos.store.store import Store
from abos_models.encoder import People
from abos_models.pictures import Floats, unit

TALL, SLIM = 128, 3.6  # a view is less clear if it has fewer pixels of height, or is more times as tall as wide
THROUGHOUT = 0.8  # of a video

Rows = NDArray[np.intp]


class _Video:
    def __init__(self, store: Store, content: int, views: Views) -> None:
        self.store, self.views = store, views
        self.covered = np.concatenate([views.boxes[:0, 0], *(covered(views.boxes[rows]) for rows in views.by_frame())])
        self.fps, self.last_frame = Sightings(store).timing(content)
        self.times = np.where(np.isnan(views.seconds), views.frames / ASSUMED_RATE, views.seconds)
        width, height = (views.boxes[:, 2:] - views.boxes[:, :2]).clip(1).T
        whole = (1 - self.covered).clip(0.05) * (SLIM * width / height).clip(max=1)
        self.clarity = (views.confidences * whole) ** 2 * (height / TALL).clip(max=1)

    def _embeddings(self, rows: Rows) -> Floats:
        return embeddings_of(self.store, self.views.keys[rows].tolist())

    def walks(self) -> list[Rows]:
        views, least = self.views, self.store.info().inference.same_sighting
        linker, pieces, totals = Linker(self.fps, least), list[list[int]](), list[Floats]()
        for rows in views.by_frame():
            people = People(views.boxes[rows], views.confidences[rows], self._embeddings(rows))
            followed = linker.follow(self.times[rows[0]], people)
            for row, piece, embedding in zip(rows.tolist(), followed, people.embeddings, strict=True):
                if piece == len(pieces):
                    pieces.append([])
                    totals.append(np.zeros_like(embedding))
                pieces[piece].append(row)
                totals[piece] += self.clarity[row] * embedding
        walks = [
            Walk(rows, self.times[rows], views.boxes[rows], self.covered[rows] > 0, total)
            for rows, total in zip(map(np.array, pieces), totals, strict=True)
        ]
        return [walk.rows for walk in join(walks, self.fps, least)]

    def tracked(self, rows: Rows) -> Tracked:
        pages = np.array_split(rows, len(rows) // PAGE + 1)
        embedding = unit(np.sum([self.clarity[page] @ self._embeddings(page) for page in pages], axis=0))
        lasting = len(rows) >= FIXED and np.ptp(self.views.frames[rows]) >= THROUGHOUT * self.last_frame
        clearest = int(self.views.keys[rows[(self.clarity[rows] * self.views.own[rows]).argmax()]])
        fixed = bool(lasting) and is_motionless(self.views.boxes[rows])
        return Tracked(self.views.keys[rows].tolist(), clearest, embedding, fixed)


def _within_marks(rows: Rows, views: Views, marked: set[int]) -> Iterator[Rows]:
    """A walk, cut so that no mark passes to anything that was in another sighting when it was made.

    Frames that were added since belong to the sighting of the view before them.
    """
    before = views.walks[rows]
    before = before[np.maximum.accumulate(np.where(before > 0, np.arange(len(rows)), 0))]
    own = {
        walk for key, walk in zip(views.keys[rows].tolist(), views.walks[rows].tolist(), strict=True) if key in marked
    }
    labels = np.where(np.isin(before, list(own)), before, 0)
    labels = np.where(
        labels > 0, labels, -np.cumsum(labels.clip(0, 1))
    )  # what lies before and after is not one walk either
    return (rows[labels == label] for label in np.unique(labels))


def track(store: Store, content: int) -> bool:
    """Outside a transaction, for the holder of the writer's lock. Returns whether its sightings have changed."""
    sightings = Sightings(store)
    video = _Video(store, content, sightings.views(content))
    walks = video.walks()
    with store.transaction():  # which keeps marks from being made meanwhile
        marked = Marks(store).keys_in(content)
        parts = chain.from_iterable(_within_marks(rows, video.views, marked) for rows in walks) if marked else walks
        return sightings.put(content, map(video.tracked, parts), alone=True)


def track_so_far(store: Store, content: int, first_frame: int) -> None:
    """While a long video is being read: what is in no sighting yet, from that frame on."""
    sightings = Sightings(store)
    video = _Video(store, content, sightings.views(content, first_frame, untracked=True))
    tracked = list(map(video.tracked, video.walks()))
    with store.transaction():
        sightings.put(content, tracked, alone=False)


def describe_again(store: Store, content: int) -> None:
    """The same sightings, from embeddings that have been mended."""
    sightings = Sightings(store)
    video = _Video(store, content, views := sightings.views(content))
    order = np.argsort(views.walks, kind="stable")
    walks = np.split(order, np.flatnonzero(np.diff(views.walks[order])) + 1)
    with store.transaction():
        sightings.put(content, (video.tracked(rows) for rows in walks if views.walks[rows[0]]), alone=True)
