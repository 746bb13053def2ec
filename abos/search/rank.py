"""Ranking: retrieving and scoring pools of rows until there are enough, and rescoring the best."""

import math
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np

from abos.media import seconds_between, time_origin
from abos.search.calibration import FalseMatchRate, false_match_rate
from abos.search.filters import Scope
from abos.search.options import SearchOptions
from abos.search.pool_scoring import PoolScorer, Scored
from abos.search.query import Query
from abos.search.rescoring import COMPARED_AGAIN, GreyPartialMatcher, Rescorer
from abos.search.results import Answer, Candidate
from abos.search.retrieve import MOST_VIEWS, Retriever, StaticObjects
from abos.search.scoring import CameraStatistics, Scorer
from abos.store import Detection, FullEmbeddings
from abos_models.pictures import Floats
from abos_models.reranking import Reranker, rerank

POOL = 128  # sightings and stills in the first pool
ROUNDING = 1e-6
# The nearest rows from which those are chosen. By the cosine alone they are all in the pool, since one view can then
# lead although the rest of its sighting is far behind.
WIDE = 512


def _reordered(rows: list[Scored], first: Floats) -> list[Scored]:
    """Give the leading rows the new similarities `first`, and sort them again."""
    order, similarities = rerank(np.array([row.similarity for row in rows]), first)
    return [replace(rows[index], similarity=new) for index, new in zip(order, similarities.tolist(), strict=True)]


def _falling(rows: list[Scored]) -> Iterator[Scored]:
    """Cap each row's similarity at that of the row before it."""
    least = 1.0
    for row in rows:
        least = min(least, row.similarity)
        yield row if row.similarity == least else replace(row, similarity=least)


class Searcher:
    """Answers queries under one set of options. Use it within one transaction."""

    def __init__(
        self,
        matcher: GreyPartialMatcher,
        full: FullEmbeddings,
        scope: Scope | None,
        options: SearchOptions,
        reranker: Reranker | None = None,
    ) -> None:
        self.matcher, self.reader, self.store = matcher, matcher.reader, matcher.reader.store
        self.full, self.options, self.statistics = full, options, CameraStatistics.of(self.store)
        self.scorer = Scorer(self.statistics, options.plain)
        self.retriever = Retriever(self.reader, scope)
        self.rescorer = Rescorer(reranker, self.reader, full) if reranker else None

    @cached_property
    def rate(self) -> FalseMatchRate | None:
        return false_match_rate(self.reader, self.statistics, len(self.retriever.vectors), self.options.plain)

    def answer(self, query: Query) -> Answer:
        """Rank, and attach each candidate's expected number of strangers."""
        options, static_objects = self.options, StaticObjects(self.reader)
        for found in filter(None, (view.found for view in query.rejected)):  # their repeats are dropped too
            static_objects.is_new(found)
        asked = PoolScorer(query, self.scorer, self.matcher, self.full)
        ranked, repeats = self._ranked(asked, static_objects)
        agreement = self.scorer.agreement(asked.query)  # calibration was measured with single pictures as queries
        exhausted = self._is_exhausted(ranked, agreement) if query.subject else None
        if not (rows := [row for row in _falling(ranked[: options.top]) if row.similarity >= options.floor]):
            return Answer(query, [], exhausted=exhausted)
        whole = any(view.whole is not None for view in query.views)
        adjusted = bool(self.statistics or self.full.in_use or query.rejected or whole)
        candidates = [
            Candidate(
                **vars(found),
                query=query.label,
                rank=rank,
                similarity=row.similarity,
                cosine=row.cosine,
                reranked=bool(self.rescorer) or (not options.plain and (adjusted or row.tracked or moved)),
                strangers=rate.strangers(row.score * agreement) if rate else None,
                strangers_from=rate.basis if rate else None,
                sighting=None if options.every_detection else self.reader.sighting(found),
                is_query=row.is_query,
                beside_query=row.beside_query,
                repeats=repeats[found.id],
                copies=self.reader.copies_of(found),
            )
            for rank, (row, found) in enumerate(zip(rows, self._detections(rows), strict=True), 1)
            for moved in [abs(row.similarity - row.cosine) > ROUNDING]
            for rate in [self.rate if self._is_rated(query, found) else None]
        ]
        way = "by half a body" if query.cut else "without colour"
        unrated = f"how strangers score {way} is not known" if self.rate else None
        return Answer(query, candidates, unrated, exhausted=exhausted)

    def _is_exhausted(self, ranked: list[Scored], agreement: float) -> bool | None:
        """Whether no row is more alike than strangers are. None if the footage has too few people to tell.

        Rows without a rate count too: in grey or by half a body, strangers score even higher than was measured.
        """
        scores = [row.score for row in ranked[:COMPARED_AGAIN] if not row.beside_query]
        if scores and not (self.rate and self.rate.basis == "footage"):
            return None
        return not scores or bool(self.rate and self.rate.is_ordinary(max(scores) * agreement))

    def _detections(self, rows: list[Scored]) -> list[Detection]:
        return list(self.reader.detections_with(row.id for row in rows))

    def _ranked(self, asked: PoolScorer, static_objects: StaticObjects) -> tuple[list[Scored], Counter[int]]:
        """At least `top` rows if there are so many, and how often each static object among them is repeated.

        The first rows come from a pool of a fixed size, so they are the same however many are asked for.
        """
        options, query, grouped = self.options, asked.query, not self.options.every_detection
        own = sorted(set(asked.own.values()) - query.reviewed)
        nearest = self.retriever.nearest_to_any(list(zip(asked.vectors, asked.masks, strict=True)))
        others = (row for row in nearest if row not in query.reviewed and row not in own)
        wide = list(islice(others, WIDE if self.scorer.statistics else 0))
        coming = chain(own, asked.resorted(wide, self.retriever.vectors.embeddings(wide)) if wide else (), others)
        last: list[Scored] = []  # those who were beside the query

        def pool(count: int, first: bool) -> list[Scored] | None:
            """The next rows, scored. None if there are no more."""
            if not (rows := list(islice(coming, count))):
                return None
            including = [rowid for rowid, row in asked.own.items() if row in rows]
            views, scored = self.retriever.views(rows, MOST_VIEWS if grouped else None, including), list[Scored]()
            # With neither sightings nor cameras' means to go by, the order is that of the cosines.
            by_more = not options.plain and bool(self.statistics or self.full.in_use or views.facts.tracked.any())
            for row in asked.scored(views, first=first, grouped=grouped):
                if not (grouped and row.static) or static_objects.is_new(self.reader.detection(row.id)):
                    (last if row.beside_query and by_more else scored).append(row)
            return scored

        size = WIDE if options.plain else POOL
        rows = self._rescored(asked, pool(size, first=True) or [])
        fixed = max(COMPARED_AGAIN, self.rescorer.reranker.candidates if self.rescorer else 0)
        rows, further = rows[:fixed], rows[fixed:]
        repeats, count = static_objects.repeats.copy(), max(size, 2 * options.top - size)
        enough = len(rows) >= options.top
        while not enough and (more := pool(min(count, sys.maxsize), first=False)) is not None:
            further += more
            enough = len(rows) + len(further) >= options.top
        repeats.update({row.id: static_objects.repeats[row.id] - repeats[row.id] for row in (*further, *last)})
        later = (sorted(each, key=lambda row: -row.similarity) for each in (further, last))
        return list(chain(rows, *later)), repeats

    def _rescored(self, asked: PoolScorer, rows: list[Scored]) -> list[Scored]:
        rows = self._rescored_like_query(asked, rows)
        if self.rescorer and rows:
            best = self._detections(rows[: self.rescorer.reranker.candidates])
            rows = _reordered(rows, self.rescorer.rescore(asked.query, best))
        return rows

    def _rescored_like_query(self, asked: PoolScorer, rows: list[Scored]) -> list[Scored]:
        """Rescore the top rows after greying or truncating their thumbnails to match the query."""
        query, first = asked.query, rows[:COMPARED_AGAIN]
        indices = np.flatnonzero(self.matcher.unlike(query, [row.rowid for row in first])).tolist()
        if not indices:
            return rows
        found = self._detections([first[index] for index in indices])
        rowids = [each.rowid for each in found]
        embeddings, forms = self.matcher.shown_alike(query, rowids), asked.forms_for(np.array(rowids))
        centred = self.scorer.statistics.centred(embeddings, [each.file.camera_key for each in found])
        scores = self.scorer.less_rejected(query, (centred * asked.vectors[forms]).sum(1), centred).clip(-1, 1).tolist()
        cosines = (embeddings * asked.singles[forms]).sum(1).clip(-1, 1).tolist()
        similarities = np.array([row.similarity for row in first])
        for index, score, cosine in zip(indices, scores, cosines, strict=True):
            # A cut is an estimate, and a candidate who is cut off too needs no further one. So the score before it
            # counts half; or, by the cosine alone, stays if it is better.
            if query.cut and self.options.plain and score < similarities[index]:
                continue
            similarities[index] = (score + similarities[index]) / 2 if query.cut and not self.options.plain else score
            first[index] = replace(first[index], score=float(similarities[index]), cosine=cosine)
        return _reordered(first + rows[len(first) :], similarities)

    def _is_rated(self, query: Query, found: Detection) -> bool:
        """Whether calibration applies. In grey or by half a body, strangers look more alike than was measured."""
        grey = query.grey or bool(self.matcher.are_grey([found.rowid])[0])
        return bool(self.rate) and not query.cut and (not grey or bool(self.rate and self.rate.grey))


def in_time_order(answer: Answer) -> Answer:
    """Sort candidates by wall-clock time, a sighting by its entry; and then those without one, by path and frame."""
    entries = ((each, each.sighting.first_time if each.sighting else each.time) for each in answer.candidates)
    times = {each.rank: time for each, time in entries if time}
    origin = time_origin(times.values())

    def sort_key(candidate: Candidate) -> tuple[float, Path, int]:
        elapsed = seconds_between(origin, times[candidate.rank]) if origin and candidate.rank in times else math.inf
        return elapsed, candidate.path, (candidate.sighting.first_frame if candidate.sighting else candidate.frame) or 0

    return replace(answer, candidates=sorted(answer.candidates, key=sort_key))
