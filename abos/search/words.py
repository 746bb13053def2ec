"""Search by words: ranking rows by how well their stored embeddings fit a description.

The score is not linear in the embedding. So the index is asked with a linear estimate of it, for far more rows than
are wanted, and those are scored exactly.
"""

import sys
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from abos.model import Checkpoint
from abos.search.filters import Scope
from abos.search.options import SearchOptions
from abos.search.query import Query
from abos.search.results import Answer, Candidate
from abos.search.retrieve import Retriever, StaticObjects
from abos.store import Detection, Reader, Store, facts_of_rows, grey_flags
from abos_models.errors import AbosError
from abos_models.pictures import Floats
from abos_models.words.description import parse
from abos_models.words.vectors import WordVectors, word_vectors
from abos_models.words.vocabulary import needs_colour, warnings_for

POOL = 4096  # rows that are scored at a time
BATCH = 64  # rows whose views are read at a time
VIEWS = 50  # of a sighting, among which the one to show is chosen
# A tripod or a lone arm can fit any words by chance, so rows that may not be whole people lose similarity.
FRAGMENT = 0.3  # the share that a fragment keeps
SURE = 0.7  # the confidence below which a fragment or a lone detection loses more
NO_VERDICT = "Words only order the rows: the first are the nearest, even if nobody fits."
GREY = "Colours cannot be told on grey footage. For its rows, only black, white, dark, light and the other words count."

_Scored = tuple[Detection, float]


def _trust(found: Detection) -> float:
    return min(1, found.confidence / SURE) ** 2


def _unseen(rows: Iterator[int], count: int, seen: set[int]) -> list[int]:
    seen.update(new := list(islice((row for row in rows if row not in seen), count)))
    return new


def fits_words(store: Store) -> bool:
    """The vectors are fitted to the built-in model's embeddings, and mean nothing for another model's."""
    return store.get("model_sha256") in (None, Checkpoint.find("default").sha256)


class WordSearcher:
    """Answers one description. Use it within one transaction."""

    def __init__(self, reader: Reader, scope: Scope | None, options: SearchOptions) -> None:
        store = reader.store
        if not fits_words(store):
            raise AbosError(
                f"--words fits only the built-in model of this release, and {store.folder} was made with "
                f"{store.get('model_name')} ({store.get('model_sha256')[:12]}); `abos upgrade --model default` moves "
                "it on and keeps its ids and marks, or index into another --store. `abos list --upper` works as it is"
            )
        self.reader, self.scope, self.options = reader, scope, options
        self.description, self.static_objects = parse(options.words or ""), StaticObjects(reader)
        self.vectors, self.retriever = word_vectors().only(self.description.terms), Retriever(reader, scope)
        self.grey = grey_flags(store) if any(map(needs_colour, self.vectors.terms)) else None

    def answer(self) -> Answer:
        options, query = self.options, Query([], words=str(self.description))
        candidates = [
            Candidate(
                **vars(found),
                query=query.label,
                rank=rank,
                similarity=similarity,
                cosine=None,
                reranked=False,
                strangers=None,
                strangers_from=None,
                sighting=None if options.every_detection else self.reader.sighting(found),
                is_query=False,
                beside_query=False,
                repeats=self.static_objects.repeats[found.id],
                copies=self.reader.copies_of(found),
            )
            for rank, (found, similarity) in enumerate(self._ranked(), 1)
            if similarity >= options.floor
        ]
        return Answer(query, candidates, notes=self._notes())

    def _similarities(self, rowids: NDArray[np.int64], embeddings: Floats) -> Floats:
        similarities = self.vectors.similarities(self.description, embeddings)
        if self.grey is None:
            return similarities
        without_colour = self.vectors.colour_blind().similarities(self.description, embeddings)
        return np.where(self.grey[rowids], without_colour, similarities)

    def _best_rows(self) -> Iterator[dict[int, float]]:
        """Batches of the rows that may pass the filters, best first, with their similarities."""
        forms: list[tuple[WordVectors, NDArray[np.bool_] | None]] = [(self.vectors, None)]
        if self.grey is not None:
            forms = [(self.vectors, ~self.grey), (self.vectors.colour_blind(), self.grey)]
        # Each query vector has a share of its own in a pool, since their products are not comparable.
        streams = [
            self.retriever.nearest_to_any([(vector, mask)])
            for form, mask in forms
            for vector in form.query_vectors(self.description)
        ]
        share, store = min(max(POOL // len(streams), 4 * self.options.top), sys.maxsize), self.reader.store
        seen: set[int] = set()
        while pool := [row for stream in streams for row in _unseen(stream, share, seen)]:
            rows = np.array(pool)
            similarities = self._similarities(rows, self.retriever.vectors.embeddings(pool))
            similarities[facts_of_rows(store, pool).fragment] *= FRAGMENT
            order = np.lexsort([rows, -similarities])
            for batch in np.split(order, range(BATCH, len(order), BATCH)):
                yield dict(zip(rows[batch].tolist(), similarities[batch].tolist(), strict=True))

    def _sightings(self, rows: dict[int, float]) -> list[_Scored]:
        """A sighting is scored as a whole, and shown by the view that fits best."""
        pool = self.retriever.views(list(rows), VIEWS)
        shown = pool.leading(self._similarities(pool.views.rowids, pool.embeddings))
        ids = dict(zip(pool.rows.tolist(), pool.views.ids[shown].tolist(), strict=True))
        visits = set(pool.rows[pool.facts.tracked & ~pool.facts.fragment].tolist())
        found = self.reader.detections_with(ids[row] for row in rows if row in ids)
        return [
            (each, rows[each.row] * (1 if each.row in visits else _trust(each)))
            for each in filter(self.static_objects.is_new, found)
        ]

    def _detections(self, rows: dict[int, float]) -> list[_Scored]:
        """The best of the rows' views, each by its own embedding."""
        pool = self.retriever.views(list(rows), None)
        similarities = self._similarities(pool.views.rowids, pool.embeddings)
        best = np.argsort(-similarities, kind="stable")[: max(POOL, self.options.top)]
        found = self.reader.detections_with(pool.views.ids[best].tolist())
        return [(each, score * _trust(each)) for each, score in zip(found, similarities[best].tolist(), strict=True)]

    def _ranked(self) -> list[_Scored]:
        ranked, top = list[_Scored](), self.options.top
        for rows in self._best_rows():
            ranked += self._detections(rows) if self.options.every_detection else self._sightings(rows)
            ranked.sort(key=lambda pair: -pair[1])
            if len(ranked) >= top and ranked[top - 1][1] >= min(rows.values()):  # no later row can beat these
                break
        return ranked[:top]

    def _notes(self) -> list[str]:
        grey = self.grey is not None and (self.grey & self.scope.rowids if self.scope else self.grey).any()
        return [*([GREY] if grey else []), *warnings_for(self.description.terms), NO_VERDICT]
