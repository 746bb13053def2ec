"""From a query to ranked candidates. The index proposes a pool of detections, and their scores put it in order."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from abos.media.clocks import seconds_between, time_origin
from abos.search.false_matches import false_match_rate
from abos.search.filters import Scope
from abos.search.fixtures import Fixtures
from abos.search.likeness import COMPARED_AGAIN, Likeness
from abos.search.queries import Query
from abos.search.reranking import Rescorer
from abos.search.results import Answer, Candidate
from abos.search.scoring import Scorer
from abos.search.site import Site
from abos.store.embeddings import embeddings_of
from abos.store.records import Detection
from abos.store.sightings import Sightings
from abos.store.vectors import BATCH, Vectors
from abos_models.boxes import iou
from abos_models.pictures import Floats, unit
from abos_models.reranking import Reranker, rerank

POOL = 128  # sightings and stills that are scored; or twice as many as are asked for
MOST_VIEWS = 16  # for each of those. Beyond that, it stops as soon as it has the rows that were asked for
APART = 0.1  # IoU, below which two boxes in one frame are two people


@dataclass(frozen=True)
class Wishes:
    top: int = 20
    floor: float = -math.inf
    grouped: bool = True  # a row for each sighting, and not for each of its detections
    plain: bool = False  # by the embeddings' cosines alone
    reranker: Reranker | None = None


@dataclass(frozen=True)
class _Row:
    found: Detection
    cosine: float
    score: float  # on which its rate of strangers rests
    similarity: float


def _reordered(rows: list[_Row], first: Floats) -> list[_Row]:
    """With new similarities for the `first` rows."""
    order, similarities = rerank(np.array([row.similarity for row in rows]), first)
    return [replace(rows[place], similarity=new) for place, new in zip(order, similarities.tolist(), strict=True)]


class Searcher:
    """Use it within one transaction."""

    def __init__(self, likeness: Likeness, scope: Scope | None, wishes: Wishes) -> None:
        self.likeness, self.reader, self.store = likeness, likeness.reader, likeness.reader.store
        self.scope, self.wishes, site = scope, wishes, Site.of(self.store)
        self.scorer, self.vectors = Scorer(site, wishes.plain), Vectors(self.store, scope.keys if scope else None)
        self.rescorer = Rescorer(wishes.reranker, self.reader) if wishes.reranker else None
        self.rate = false_match_rate(self.reader, site, scope, wishes.plain)

    def answer(self, query: Query) -> Answer:
        wishes, forms = self.wishes, self.likeness.forms(query)
        asking = np.array([self.scorer.asking(views) for views, _ in forms])
        pool = self._pool(query, [(asked, keys) for asked, (_, keys) in zip(asking, forms, strict=True)])
        if not pool:
            return Answer(query, [])
        keys, walks = [found.key for found in pool], self.scorer.walks(pool)
        embeddings, form = embeddings_of(self.store, keys), -self.likeness.are_grey(keys).astype(int)
        singles = np.array([unit(np.sum([view.embedding for view in views], axis=0)) for views, _ in forms])
        cosines = (embeddings * singles[form]).sum(1).clip(-1, 1).tolist()
        scores = self.scorer.score(query, asking[form], pool, embeddings, walks).tolist()
        rows = self._in_order(query, [_Row(*row, row[-1]) for row in zip(pool, cosines, scores, strict=True)])
        rows, repeats = self._each_once(query, rows)
        rows = self._compared_alike(query, rows, asking, singles)
        if self.rescorer and rows:
            shortlist = [row.found for row in rows[: self.rescorer.reranker.candidates]]
            rows = _reordered(rows, self.rescorer.rescore(query, shortlist))
        beside = self._beside(query)
        if (walks or self.scorer.site) and any(row.found.row in beside for row in rows):
            least = min(row.similarity for row in rows if row.found.row not in beside or row is rows[-1])
            last = [replace(row, similarity=min(least, row.similarity)) for row in rows if row.found.row in beside]
            rows = [row for row in rows if row.found.row not in beside] + last
        agreement = self.scorer.agreement(query)  # strangers are known one picture against one row
        candidates = [
            Candidate(
                **vars(row.found),
                query=query.label,
                rank=rank,
                similarity=row.similarity,
                cosine=row.cosine,
                reranked=bool(wishes.reranker or walks or self.scorer.site or (query.rejected and not wishes.plain)),
                strangers=rate.strangers(row.score * agreement) if rate else None,
                strangers_from=rate.basis if rate else None,
                sighting=self.reader.sighting(row.found) if wishes.grouped else None,
                is_query=any(view.shows(row.found) for view in query.views),
                beside_query=row.found.row in beside,
                repeats=repeats[row.found.id],
            )
            for rank, row in enumerate(rows[: wishes.top], 1)
            if row.similarity >= wishes.floor
            for rate in [self.rate if self._is_rated(query, row.found) else None]
        ]
        way = "by half a body" if query.cut else "without colour"
        return Answer(query, candidates, f"how strangers score {way} is not known" if self.rate else None)

    def _pool(self, query: Query, forms: list[tuple[Floats, np.ndarray | None]]) -> list[Detection]:
        """The nearest detections that pass the filters and are unreviewed."""
        ranked = heapq.merge(*(self.vectors.ranked(*form) for form in forms), key=lambda pair: -pair[1])
        wishes, pool, walks = self.wishes, list[Detection](), set[tuple[int, int]]()
        needed = max(wishes.top, wishes.reranker.candidates + 1 if wishes.reranker else 0)
        wanted = max(POOL, 2 * needed)
        while len(walks) < wanted and (batch := [key for key, _ in islice(ranked, BATCH)]):
            for found in self.reader.detections_of(batch):
                if (self.scope is None or self.scope.lets_through(found)) and found.row not in query.reviewed:
                    pool.append(found)
                    walks.add((found.file.id, found.row))
            if len(pool) >= MOST_VIEWS * wanted and len(walks if wishes.grouped else pool) >= needed:
                break
        return pool

    def _in_order(self, query: Query, rows: list[_Row]) -> list[_Row]:
        """A sighting is shown by its best view, and the query's own by the query."""
        pictured = self.reader.pictured_among(row.found.key for row in rows)
        shown = {row.found.id for row in rows if any(view.shows(row.found) for view in query.views)}
        best = {(row.found.file.id, row.found.row): row.score for row in sorted(rows, key=lambda row: row.score)}
        for place, row in enumerate(rows):
            if row.found.id in shown and not self.wishes.plain:
                score = best[row.found.file.id, row.found.row]
                rows[place] = replace(row, score=score, similarity=score)
        return sorted(rows, key=lambda x: (-x.score, x.found.id not in shown, x.found.key not in pictured, x.found.id))

    def _each_once(self, query: Query, rows: list[_Row]) -> tuple[list[_Row], Counter[int]]:
        if not self.wishes.grouped:
            return rows, Counter()
        firsts: dict[tuple[int, int], _Row] = {}
        for row in rows:
            firsts.setdefault((row.found.file.id, row.found.row), row)
        fixtures = Fixtures(self.reader)
        for found in filter(None, (view.found for view in query.rejected)):  # whose repeats need no second look
            fixtures.is_new(found)
        return [row for row in firsts.values() if fixtures.is_new(row.found)], fixtures.repeats

    def _compared_alike(self, query: Query, rows: list[_Row], asking: Floats, singles: Floats) -> list[_Row]:
        first = rows[:COMPARED_AGAIN]
        places = np.flatnonzero(self.likeness.unlike(query, [row.found.key for row in first])).tolist()
        if not places:
            return rows
        found = [first[place].found for place in places]
        keys = [each.key for each in found]
        embeddings, form = self.likeness.shown_alike(query, keys), -self.likeness.are_grey(keys).astype(int)
        scores = self.scorer.score(query, asking[form], found, embeddings, {}).tolist()
        cosines = (embeddings * singles[form]).sum(1).clip(-1, 1).tolist()
        for place, score, cosine in zip(places, scores, cosines, strict=True):
            if not query.cut or score > first[place].score:  # someone whom the frame cuts off is like the query already
                first[place] = replace(first[place], score=score, cosine=cosine)
        return _reordered(first + rows[len(first) :], np.array([row.score for row in first]))

    def _beside(self, query: Query) -> set[int]:
        """The sightings and stills' detections that share a frame with the query, and so are of other people.

        One frame counts only if it is the query's own, since a sighting may hold a stray view.
        """
        own = [view.found for view in query.views if view.found]
        keys, shared = [found.key for found in own], Counter[int]()
        for key, row, box, other in Sightings(self.store).beside([each.walk for each in own if each.walk], keys):
            shared[row] += (1 + (key in keys)) * bool(iou(box, other) < APART)
        return {row for row, count in shared.items() if count > 1} - {found.row for found in own}

    def _is_rated(self, query: Query, found: Detection) -> bool:
        """Without colour, or by half, strangers look more alike than the ones that were measured."""
        grey = query.grey or bool(self.likeness.are_grey([found.key])[0])
        return bool(self.rate) and not query.cut and (not grey or bool(self.rate and self.rate.grey))


def in_time_order(answer: Answer) -> Answer:
    """Candidates with a wall-clock time first; then the others, by path and frame."""
    times = {candidate.rank: time for candidate in answer.candidates if (time := candidate.time)}
    origin = time_origin(times.values())

    def place(candidate: Candidate) -> tuple[float, Path, int]:
        elapsed = seconds_between(origin, times[candidate.rank]) if origin and candidate.rank in times else math.inf
        return elapsed, candidate.path, candidate.frame or 0

    return replace(answer, candidates=sorted(answer.candidates, key=place))
