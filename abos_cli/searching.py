"""From a query's embedding to ranked candidates."""

import math
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from abos_cli.chance import STANDS_OUT, Basis, chance_in
from abos_cli.filters import Scope
from abos_cli.media.clocks import seconds_between, time_origin
from abos_cli.queries import Query
from abos_cli.reranking import rescore
from abos_cli.store.reading import Detection, Reader, Sighting
from abos_cli.store.vectors import BATCH, Vectors
from abos_models.reranking import SecondLook


@dataclass(frozen=True)
class Candidate:
    detection: Detection  # of a sighting, the frame most like the query
    rank: int
    similarity: float  # by which it is ranked
    cosine: float  # of its embedding and the query's: its similarity before any re-ranking
    strangers: float | None  # how many rows of other people a search should be expected to have at this cosine
    sighting: Sighting | None
    is_query: bool  # the query's own picture, found in the gallery

    @property
    def stands_out(self) -> bool | None:
        return None if self.strangers is None else self.strangers <= STANDS_OUT and not self.is_query


@dataclass(frozen=True)
class Answer:
    query: Query
    candidates: list[Candidate]
    basis: Basis | None  # of the candidates' `strangers`
    reranked: bool

    @property
    def nobody_stands_out(self) -> bool:
        others = [candidate.stands_out for candidate in self.candidates if not candidate.is_query]
        return bool(self.basis and others) and not any(others)


class Searcher:
    """Use it within one transaction."""

    def __init__(
        self, reader: Reader, scope: Scope | None, top: int, floor: float, grouped: bool, look: SecondLook | None
    ) -> None:
        self.reader, self.scope, self.top, self.floor, self.grouped = reader, scope, top, floor, grouped
        self.look, self.vectors = look, Vectors(reader.store, scope.people if scope else None)
        self.chance = chance_in(reader, scope, grouped)

    def answer(self, query: Query) -> Answer:
        rows, cosines = self._nearest(query, max(self.top, self.look.candidates + 1 if self.look else 0))
        scored = [(found, cosines[found.person]) for found in rows]
        if self.look and rows:
            count = self.look.candidates
            rescored = zip(rows, rescore(self.look, self.reader, query, rows[:count]), strict=False)
            least = scored[count][1] if scored[count:] else -1  # so that similarity still falls with rank
            scored[:count] = [(found, max(new, least)) for found, new in sorted(rescored, key=lambda pair: -pair[1])]
        agreement = query.agreement  # strangers are known one view against one
        candidates = [
            Candidate(
                found,
                rank,
                similarity,
                cosines[found.person],
                self.chance.strangers(cosines[found.person] * agreement) if self.chance else None,
                self.reader.sighting(found.sighting) if self.grouped and found.sighting else None,
                any(view.shows(found) for view in query.views),
            )
            for rank, (found, similarity) in enumerate(scored[: self.top], 1)
            if similarity >= self.floor
        ]
        return Answer(query, candidates, self.chance.basis if self.chance else None, self.look is not None)

    def _nearest(self, query: Query, wanted: int) -> tuple[list[Detection], dict[int, float]]:
        """Rows, and their people's cosines. A sighting of many frames is one row, so look until they suffice."""
        ranked = self.vectors.ranked(query.embedding)
        cosines: dict[int, float] = {}
        rows: dict[object, Detection] = {}
        while len(rows) < wanted and (batch := dict(islice(ranked, BATCH))):
            cosines |= batch
            for found in sorted(self.reader.detections_of(batch), key=lambda d: (-cosines[d.person], d.id)):
                if self.scope is None or self.scope.admits(found.file.id, found.seconds):
                    key = (found.file.id, found.sighting) if self.grouped and found.sighting else found.id
                    rows.setdefault(key, found)
        return list(rows.values())[:wanted], cosines


def in_time_order(answer: Answer) -> Answer:
    """Candidates with a wall-clock time first; then the others, by path and frame."""
    times = {candidate.rank: time for candidate in answer.candidates if (time := candidate.detection.time)}
    origin = time_origin(times.values())

    def place(candidate: Candidate) -> tuple[float, Path, int]:
        elapsed = seconds_between(origin, times[candidate.rank]) if origin and candidate.rank in times else math.inf
        return elapsed, candidate.detection.file.path, candidate.detection.frame or 0

    return replace(answer, candidates=sorted(answer.candidates, key=place))
