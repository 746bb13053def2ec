"""Retrieval: the nearest rows from the index with their views, and a filter for repeats of static objects."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from abos.search.filters import Scope
from abos.store import (
    Detection,
    Reader,
    RowFacts,
    Sightings,
    Vectors,
    Views,
    embeddings_of,
    facts_of_rows,
    members_of_rows,
)
from abos.tracking import is_same_static_object
from abos_models.pictures import Floats, unit

MOST_VIEWS = 500  # of one sighting, spread evenly over it. Someone who sits for a day has a hundred thousand


@dataclass(frozen=True)
class Pool:
    """R rows, with those N of their views that pass the filters."""

    rows: NDArray[np.int64]  # [R] rising
    tracks: Floats  # [R, D] each sighting's embedding, or a lone detection's own
    camera_keys: NDArray[np.int64]  # [R]
    facts: RowFacts
    views: Views  # [N]
    owners: NDArray[np.intp]  # [N] each view's place in `rows`
    embeddings: Floats  # [N, D]

    def leading(self, values: Floats) -> NDArray[np.intp]:
        """[R]: the place of each row's best view by `values` [N]. One that borrows its thumbnail is the last resort."""
        order = np.lexsort([-values, ~self.views.pictured, self.owners])
        return order[np.unique(self.owners[order], return_index=True)[1]]


class Retriever:
    """Fetches the nearest rows from the index, for the ranking to score. Use it within one transaction."""

    def __init__(self, reader: Reader, scope: Scope | None) -> None:
        self.store, self.scope = reader.store, scope
        self.vectors = Vectors(reader.store, scope.rowids, scope.left_out) if scope else Vectors(reader.store, None)

    def nearest(self, vector: Floats) -> Iterator[int]:
        """The rows that may pass the filters, by the falling product of a vector with their embeddings."""
        return self.nearest_to_any([(unit(vector).astype(np.float32), None)])

    def nearest_to_any(self, forms: Sequence[tuple[Floats, np.ndarray | None]]) -> Iterator[int]:
        """The same for several unit vectors, each with a mask of the rows that it is compared with."""
        ranked = heapq.merge(*(self.vectors.ranked(*form) for form in forms), key=lambda pair: -pair[1])
        return (row for row, _ in ranked)

    def views(self, rows: Sequence[int], most: int | None = MOST_VIEWS, including: Sequence[int] = ()) -> Pool:
        """Those of the rows that have a view which passes the filters, with at most so many views each.

        The row ids in `including` are among the views whatever their number, if they pass.
        """
        chosen = [np.array(including, np.int64)]
        for members in members_of_rows(self.store, rows):
            members = members[self.scope.rowids[members]] if self.scope else members
            chosen.append(members[:: -(-len(members) // most) or 1] if most else members)
        views = Views.of(self.store, np.unique(np.concatenate(chosen)).tolist())
        views = (views[self.scope.passing(views)] if self.scope else views).once_each()
        found, firsts, owners = np.unique(views.rows, return_index=True, return_inverse=True)
        tracks, facts = self.vectors.embeddings(found.tolist()), facts_of_rows(self.store, found.tolist())
        embeddings = embeddings_of(self.store, views.rowids.tolist()).reshape(-1, self.store.dimensions)
        return Pool(found, tracks, views.camera_keys[firsts], facts, views, owners, embeddings)


class StaticObjects:
    """Lists a static object once. A poster would otherwise have a row in every file of its camera.

    A repeat has the same position and appearance in another file of the same camera or folder.
    """

    def __init__(self, reader: Reader) -> None:
        self.sightings = Sightings(reader.store)
        self.objects: dict[object, list[tuple[Detection, Floats]]] = defaultdict(list)
        self.repeats = Counter[int]()  # by the id of the row that they repeat

    def is_new(self, found: Detection) -> bool:
        """False for a repeat of an earlier row. Call it for each row, in order."""
        if not (found.track_id and self.sightings.is_static(found.track_id)):
            return True
        embedding, known = (
            self.sightings.embeddings([found.track_id])[found.track_id],
            self.objects[found.camera or found.path.parent],
        )
        if known:
            boxes, embeddings = np.array([each.box for each, _ in known]), np.array([own for _, own in known])
            if (same := is_same_static_object(np.array(found.box), embedding, boxes, embeddings)).any():
                self.repeats[known[int(same.argmax())][0].id] += 1
                return False
        known.append((found, embedding))
        return True
