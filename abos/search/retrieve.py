"""Retrieval: a pool of the nearest detections from the index, and a filter for repeats of static objects."""

import heapq
from collections import Counter, defaultdict
from itertools import islice

import numpy as np

from abos.search.filters import Scope
from abos.store import BATCH, Detection, Reader, Sightings, Vectors
from abos.tracking import is_same_static_object
from abos_models.pictures import Floats

POOL = 128  # sightings and stills that are scored; or twice as many as are asked for, if that is more
MOST_VIEWS = 16  # detections per row; with a larger pool, retrieval stops once it has enough rows


class Retriever:
    """Fetches the nearest detections from the index, for the ranking to score."""

    def __init__(self, reader: Reader, scope: Scope | None, *, grouped: bool) -> None:
        """If `grouped`, the search lists a sighting once, so a pool has to hold enough different sightings."""
        self.reader, self.scope, self.grouped = reader, scope, grouped
        self.vectors = Vectors(reader.store, scope.rowids if scope else None)

    def pool(
        self, forms: list[tuple[Floats, np.ndarray | None]], reviewed: frozenset[int], needed: int
    ) -> list[Detection]:
        """The nearest detections that pass the filters and are not `reviewed`: enough for `needed` rows.

        Each form is a query vector, with flags for the row ids that it may be compared with.
        """
        ranked = heapq.merge(*(self.vectors.ranked(*form) for form in forms), key=lambda pair: -pair[1])
        pool, rows, wanted = list[Detection](), set[tuple[int, int]](), max(POOL, 2 * needed)
        while len(rows) < wanted and (batch := [rowid for rowid, _ in islice(ranked, BATCH)]):
            for found in self.reader.detections_of(batch):
                if (self.scope is None or self.scope.lets_through(found)) and found.row not in reviewed:
                    pool.append(found)
                    rows.add((found.file.id, found.row))
            if len(pool) >= MOST_VIEWS * wanted and len(rows if self.grouped else pool) >= needed:
                break
        return pool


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
