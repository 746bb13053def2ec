"""Ranking: scoring the retrieved detections, grouping them by sighting, and rescoring the best."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from abos.media import seconds_between, time_origin
from abos.search.calibration import false_match_rate
from abos.search.filters import Scope
from abos.search.options import SearchOptions
from abos.search.query import Query
from abos.search.rescoring import COMPARED_AGAIN, GreyPartialMatcher, Rescorer
from abos.search.results import Answer, Candidate
from abos.search.retrieve import Retriever, StaticObjects
from abos.search.scoring import CameraStatistics, Scorer
from abos.store import Detection, FullEmbeddings, Sightings, embeddings_of
from abos_models.boxes import iou
from abos_models.pictures import Floats, unit
from abos_models.reranking import Reranker, rerank

APART = 0.1  # IoU, below which two boxes in one frame are two people
FIRST_POOL = 64  # the first pool holds enough detections for this many rows


@dataclass(frozen=True)
class _QueryVectors:
    """A query in each of its F forms: as it is, and in grey if the store has grey footage."""

    query: Query
    vectors: Floats  # [F, D] for scores
    singles: Floats  # [F, D] for plain cosines
    flags: list[np.ndarray | None]  # the row ids that each form is compared with


@dataclass(frozen=True)
class _Row:
    found: Detection
    cosine: float
    score: float  # before re-ranking; the false-match rate is looked up with this
    similarity: float


def _reordered(rows: list[_Row], first: Floats) -> list[_Row]:
    """Give the leading rows the new similarities `first`, and sort them again."""
    order, similarities = rerank(np.array([row.similarity for row in rows]), first)
    return [replace(rows[index], similarity=new) for index, new in zip(order, similarities.tolist(), strict=True)]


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
        self.full, self.options, statistics = full, options, CameraStatistics.of(self.store)
        self.scorer = Scorer(statistics, options.plain)
        self.retriever = Retriever(self.reader, scope, grouped=not options.every_detection)
        self.rescorer = Rescorer(reranker, self.reader) if reranker else None
        self.rate = false_match_rate(self.reader, statistics, scope, options.plain)

    def answer(self, query: Query) -> Answer:
        """Retrieve, score, group, rescore, and attach each candidate's expected number of strangers."""
        options, forms = self.options, self.matcher.forms(query)
        asked = _QueryVectors(
            query,
            np.array([self.scorer.query_vector(views) for views, _ in forms]),
            np.array([unit(np.sum([view.embedding for view in views], axis=0)) for views, _ in forms]),
            [flags for _, flags in forms],
        )
        # The first rows come from a pool of a fixed size, so they are the same however many are asked for.
        needed = max(FIRST_POOL, self.rescorer.reranker.candidates + 1 if self.rescorer else 0)
        if not (pool := self._pool(asked, needed)):
            return Answer(query, [])
        shortlist = self._shortlist(asked, pool)
        rows, repeats = self._deduplicated(query, self._scored(asked, pool, shortlist))
        rows = self._rescored_like_query(query, rows, asked.vectors, asked.singles)
        if self.rescorer and rows:
            best = [row.found for row in rows[: self.rescorer.reranker.candidates]]
            rows = _reordered(rows, self.rescorer.rescore(query, best))
        if options.top > needed and len(larger := self._pool(asked, options.top)) > len(pool):
            further, counts = self._deduplicated(query, self._scored(asked, larger, shortlist))
            rows, repeats = self._continued(rows[: max(needed, COMPARED_AGAIN)], further), counts | repeats
        tracks = self.scorer.tracks(pool)
        beside = self._beside(query)
        if (tracks or self.scorer.statistics) and any(row.found.row in beside for row in rows):
            least = min(row.similarity for row in rows if row.found.row not in beside or row is rows[-1])
            last = [replace(row, similarity=min(least, row.similarity)) for row in rows if row.found.row in beside]
            rows = [row for row in rows if row.found.row not in beside] + last
        agreement = self.scorer.agreement(query)  # calibration was measured with single pictures as queries
        candidates = [
            Candidate(
                **vars(row.found),
                query=query.label,
                rank=rank,
                similarity=row.similarity,
                cosine=row.cosine,
                reranked=bool(
                    self.rescorer or tracks or self.scorer.statistics or (query.rejected and not options.plain)
                ),
                strangers=rate.strangers(row.score * agreement) if rate else None,
                strangers_from=rate.basis if rate else None,
                sighting=None if options.every_detection else self.reader.sighting(row.found),
                is_query=any(view.shows(row.found) for view in query.views),
                beside_query=row.found.row in beside,
                repeats=repeats[row.found.id],
            )
            for rank, row in enumerate(rows[: options.top], 1)
            if row.similarity >= options.floor
            for rate in [self.rate if self._is_rated(query, row.found) else None]
        ]
        way = "by half a body" if query.cut else "without colour"
        return Answer(query, candidates, f"how strangers score {way} is not known" if self.rate else None)

    def _pool(self, asked: _QueryVectors, needed: int) -> list[Detection]:
        return self.retriever.pool(list(zip(asked.vectors, asked.flags, strict=True)), asked.query.reviewed, needed)

    def _scored(self, asked: _QueryVectors, pool: list[Detection], full: dict[int, Floats]) -> list[_Row]:
        """Score and sort the pool. `full` has the full embedder's embeddings for some row ids."""
        rowids, query = [found.rowid for found in pool], asked.query
        quick, form = embeddings_of(self.store, rowids), -self.matcher.are_grey(rowids).astype(int)
        embeddings = np.array([full.get(rowid, own) for rowid, own in zip(rowids, quick, strict=True)])
        cosines = (embeddings * asked.singles[form]).sum(1).clip(-1, 1).tolist()
        scores = self.scorer.score(query, asked.vectors[form], pool, embeddings, self.scorer.tracks(pool)).tolist()
        return self._in_order(query, [_Row(*row, row[-1]) for row in zip(pool, cosines, scores, strict=True)])

    def _shortlist(self, asked: _QueryVectors, pool: list[Detection]) -> dict[int, Floats]:
        """In a cascade: the full embeddings of the best stills' detections, and of the best sightings' best views."""
        if not self.full.in_use:
            return {}
        best: dict[int, int] = {}
        for row in self._scored(asked, pool, {}):
            best.setdefault(row.found.row, row.found.rowid)
        rowids = list(best.values())[: self.store.info().inference.shortlist]
        return dict(zip(rowids, self.full.of(rowids), strict=True))

    def _continued(self, first: list[_Row], further: list[_Row]) -> list[_Row]:
        """Append the rows that are not in `first`, capped so that similarity still falls with rank."""

        def key(row: _Row) -> object:
            return row.found.id if self.options.every_detection else (row.found.file.id, row.found.row)

        listed, least = set(map(key, first)), first[-1].similarity if first else 1
        return first + [
            replace(row, similarity=min(least, row.similarity)) for row in further if key(row) not in listed
        ]

    def _in_order(self, query: Query, rows: list[_Row]) -> list[_Row]:
        """Sort by score. The query's own detection gets its sighting's best score, so that it is the one shown."""
        pictured = self.reader.with_own_thumbnail(row.found.rowid for row in rows)
        shown = {row.found.id for row in rows if any(view.shows(row.found) for view in query.views)}
        best = {(row.found.file.id, row.found.row): row.score for row in sorted(rows, key=lambda row: row.score)}
        for index, row in enumerate(rows):
            if row.found.id in shown and not self.options.plain:
                score = best[row.found.file.id, row.found.row]
                rows[index] = replace(row, score=score, similarity=score)
        return sorted(
            rows, key=lambda x: (-x.score, x.found.id not in shown, x.found.rowid not in pictured, x.found.id)
        )

    def _deduplicated(self, query: Query, rows: list[_Row]) -> tuple[list[_Row], Counter[int]]:
        """Keep the best row of each sighting and static object. Also returns the counts of dropped repeats."""
        if self.options.every_detection:
            return rows, Counter()
        firsts: dict[tuple[int, int], _Row] = {}
        for row in rows:
            firsts.setdefault((row.found.file.id, row.found.row), row)
        static_objects = StaticObjects(self.reader)
        # So that repeats of a rejected static object are dropped too.
        for found in filter(None, (view.found for view in query.rejected)):
            static_objects.is_new(found)
        return [row for row in firsts.values() if static_objects.is_new(row.found)], static_objects.repeats

    def _rescored_like_query(
        self, query: Query, rows: list[_Row], query_vectors: Floats, singles: Floats
    ) -> list[_Row]:
        """Rescore the top rows after greying or truncating their thumbnails to match the query."""
        first = rows[:COMPARED_AGAIN]
        indices = np.flatnonzero(self.matcher.unlike(query, [row.found.rowid for row in first])).tolist()
        if not indices:
            return rows
        found = [first[index].found for index in indices]
        rowids = [each.rowid for each in found]
        embeddings, form = self.matcher.shown_alike(query, rowids), -self.matcher.are_grey(rowids).astype(int)
        scores = self.scorer.score(query, query_vectors[form], found, embeddings, {}).tolist()
        cosines = (embeddings * singles[form]).sum(1).clip(-1, 1).tolist()
        for index, score, cosine in zip(indices, scores, cosines, strict=True):
            # Keep the better score: a candidate who is cut off too needs no further cut.
            if not query.cut or score > first[index].score:
                first[index] = replace(first[index], score=score, cosine=cosine)
        return _reordered(first + rows[len(first) :], np.array([row.score for row in first]))

    def _beside(self, query: Query) -> set[int]:
        """The rows that share frames with the query, and so are other people.

        A single shared frame counts only if it is the query's own, since a sighting may hold a wrong detection.
        """
        own = [view.found for view in query.views if view.found]
        rowids, shared = [found.rowid for found in own], Counter[int]()
        for rowid, row, box, other in Sightings(self.store).beside(
            [each.track_id for each in own if each.track_id], rowids
        ):
            shared[row] += (1 + (rowid in rowids)) * bool(iou(box, other) < APART)
        return {row for row, count in shared.items() if count > 1} - {found.row for found in own}

    def _is_rated(self, query: Query, found: Detection) -> bool:
        """Whether calibration applies. In grey or by half a body, strangers look more alike than was measured."""
        grey = query.grey or bool(self.matcher.are_grey([found.rowid])[0])
        return bool(self.rate) and not query.cut and (not grey or bool(self.rate and self.rate.grey))


def in_time_order(answer: Answer) -> Answer:
    """Sort candidates by wall-clock time, a sighting by its entry; and then those without one, by path and frame."""
    entries = ((each, each.sighting.first_seconds if each.sighting else each.seconds) for each in answer.candidates)
    times = {each.rank: time for each, seconds in entries if (time := each.file.time_at(seconds))}
    origin = time_origin(times.values())

    def sort_key(candidate: Candidate) -> tuple[float, Path, int]:
        elapsed = seconds_between(origin, times[candidate.rank]) if origin and candidate.rank in times else math.inf
        return elapsed, candidate.path, (candidate.sighting.first_frame if candidate.sighting else candidate.frame) or 0

    return replace(answer, candidates=sorted(answer.candidates, key=sort_key))
