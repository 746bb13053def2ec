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
from abos.store import Detection, Reader, Store, embeddings_of_rows, facts_of_rows, grey_flags
from abos_models.errors import AbosError
from abos_models.pictures import Floats, unit
from abos_models.words.description import parse
from abos_models.words.vectors import WordVectors, word_vectors
from abos_models.words.vocabulary import needs_colour, warnings_for

POOL = 4096  # rows that are scored at a time
BATCH = 64  # rows whose views are read at a time
VIEWS = 50  # of a sighting, among which the one to show is chosen
FRAGMENT = 0.75  # the share of its similarity that a fragment keeps, so that glimpses come after visits as good
NO_VERDICT = "Words only order the rows: the first are the nearest, even if nobody fits."
GREY = "Colours cannot be told on grey footage. For its rows, only black, white, dark, light and the other words count."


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
        self.description = parse(options.words or "")
        self.vectors, self.retriever = word_vectors().only(self.description.terms), Retriever(reader, scope)
        self.grey = grey_flags(store) if any(map(needs_colour, self.vectors.terms)) else None

    def answer(self) -> Answer:
        options, static_objects = self.options, StaticObjects(self.reader)
        query = Query([], words=str(self.description))
        ranked = self._detections() if options.every_detection else self._sightings(static_objects)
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
                repeats=static_objects.repeats[found.id],
                copies=self.reader.copies_of(found),
            )
            for rank, (found, similarity) in enumerate(ranked, 1)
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
        # Each form has a share of its own in a pool, since their linear estimates are not comparable.
        streams = [self.retriever.nearest_to_any([(unit(x.query_vector(self.description)), m)]) for x, m in forms]
        size, store = min(max(POOL, 4 * self.options.top), sys.maxsize), self.reader.store
        while pool := [row for stream in streams for row in islice(stream, size)]:
            rows = np.array(pool)
            similarities = self._similarities(rows, embeddings_of_rows(store, pool))
            similarities[facts_of_rows(store, pool).fragment] *= FRAGMENT
            order = np.lexsort([rows, -similarities])
            for batch in np.split(order, range(BATCH, len(order), BATCH)):
                yield dict(zip(rows[batch].tolist(), similarities[batch].tolist(), strict=True))

    def _sightings(self, static_objects: StaticObjects) -> list[tuple[Detection, float]]:
        """A sighting is scored as a whole, and shown by the view that fits best."""
        ranked: list[tuple[Detection, float]] = []
        for batch in self._best_rows():
            pool = self.retriever.views(list(batch), VIEWS)
            shown = pool.leading(self._similarities(pool.views.rowids, pool.embeddings))
            ids = dict(zip(pool.rows.tolist(), pool.views.ids[shown].tolist(), strict=True))
            found = self.reader.detections_with(ids[row] for row in batch if row in ids)
            ranked += [(each, batch[each.row]) for each in found if static_objects.is_new(each)]
            if len(ranked) >= self.options.top:
                break
        return sorted(ranked, key=lambda pair: -pair[1])[: self.options.top]

    def _detections(self) -> list[tuple[Detection, float]]:
        """Each view of the best rows, by its own embedding."""
        scored: dict[int, float] = {}
        rows = 0
        for batch in self._best_rows():
            pool = self.retriever.views(list(batch), None)
            similarities = self._similarities(pool.views.rowids, pool.embeddings)
            scored.update(zip(pool.views.ids.tolist(), similarities.tolist(), strict=True))
            if (rows := rows + len(pool.rows)) >= self.options.top:
                break
        ids = sorted(scored, key=lambda number: -scored[number])[: self.options.top]
        return [(found, scored[found.id]) for found in self.reader.detections_with(ids)]

    def _notes(self) -> list[str]:
        grey = self.grey is not None and (self.grey & self.scope.rowids if self.scope else self.grey).any()
        return [*([GREY] if grey else []), *warnings_for(self.description.terms), NO_VERDICT]
