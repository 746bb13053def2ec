"""From a query's embedding to ranked candidates."""

import heapq
import math
from dataclasses import replace
from itertools import islice, starmap
from pathlib import Path

import numpy as np

from abos.media.clocks import seconds_between, time_origin
from abos.search.false_matches import false_match_rate
from abos.search.filters import Scope
from abos.search.likeness import COMPARED_AGAIN, Likeness
from abos.search.queries import Query
from abos.search.reranking import rescore
from abos.search.results import Answer, Candidate
from abos.store.reading import Detection
from abos.store.vectors import BATCH, Vectors
from abos_models.reranking import Reranker, rerank


class Searcher:
    """Use it within one transaction."""

    def __init__(
        self, likeness: Likeness, scope: Scope | None, top: int, floor: float, grouped: bool, reranker: Reranker | None
    ) -> None:
        self.likeness, reader = likeness, likeness.reader
        self.reader, self.scope, self.top, self.floor, self.grouped = reader, scope, top, floor, grouped
        self.reranker, self.vectors = reranker, Vectors(reader.store, scope.keys if scope else None)
        self.rate = false_match_rate(reader, scope, grouped)

    def answer(self, query: Query) -> Answer:
        again = COMPARED_AGAIN * self.likeness.wants_another_look(query)
        shortlist = max(again, self.reranker.candidates if self.reranker else 0)
        rows, cosines = self._nearest(query, max(self.top, shortlist + 1))
        if again and rows:
            first = np.array([cosines[found.key] for found in rows], np.float32)
            order, alike = rerank(first, self.likeness.cosines(query, [row.key for row in rows[:again]], first[:again]))
            rows = [rows[row] for row in order]
            cosines = {found.key: cosine for found, cosine in zip(rows, alike.tolist(), strict=True)}
        scored = [(found, cosines[found.key]) for found in rows]
        if self.reranker and rows:
            scores = rescore(self.reranker, self.reader, query, rows[: self.reranker.candidates])
            order, similarities = rerank(np.array([cosine for _, cosine in scored]), scores)
            scored = [(rows[row], new) for row, new in zip(order, similarities.tolist(), strict=True)]
        agreement = query.agreement  # strangers are known one view against one
        candidates = [
            Candidate(
                **vars(found),
                query=query.label,
                rank=rank,
                similarity=similarity,
                cosine=cosines[found.key],
                reranked=self.reranker is not None,
                strangers=self.rate.strangers(cosines[found.key] * agreement) if self.rate else None,
                strangers_from=self.rate.basis if self.rate else None,
                sighting=self.reader.sighting(found.sighting_id) if self.grouped and found.sighting_id else None,
                is_query=any(view.shows(found) for view in query.views),
            )
            for rank, (found, similarity) in enumerate(scored[: self.top], 1)
            if similarity >= self.floor
        ]
        return Answer(query, candidates)

    def _nearest(self, query: Query, wanted: int) -> tuple[list[Detection], dict[int, float]]:
        """Rows, and the cosines by key. A sighting of many frames is one row, so look until they suffice."""
        ranked = heapq.merge(*starmap(self.vectors.ranked, self.likeness.forms(query)), key=lambda pair: -pair[1])
        cosines: dict[int, float] = {}
        rows: dict[object, Detection] = {}
        while len(rows) < wanted and (batch := dict(islice(ranked, BATCH))):
            cosines |= batch
            for found in sorted(self.reader.detections_of(batch), key=lambda d: (-cosines[d.key], d.id)):
                if self.scope is None or self.scope.admits(found.file.id, found.seconds):
                    row = (found.file.id, found.sighting_id) if self.grouped and found.sighting_id else found.id
                    rows.setdefault(row, found)
        return list(rows.values())[:wanted], cosines


def in_time_order(answer: Answer) -> Answer:
    """Candidates with a wall-clock time first; then the others, by path and frame."""
    times = {candidate.rank: time for candidate in answer.candidates if (time := candidate.time)}
    origin = time_origin(times.values())

    def place(candidate: Candidate) -> tuple[float, Path, int]:
        elapsed = seconds_between(origin, times[candidate.rank]) if origin and candidate.rank in times else math.inf
        return elapsed, candidate.path, candidate.frame or 0

    return replace(answer, candidates=sorted(answer.candidates, key=place))
