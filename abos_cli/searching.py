"""From a query's embedding to ranked candidates."""

import fnmatch
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from abos_cli.chance import STANDS_OUT, Basis, chance_in
from abos_cli.media.clocks import seconds_between, time_origin
from abos_cli.queries import Query
from abos_cli.reranking import rescore
from abos_cli.store.reading import Detection, File, Reader, Sighting
from abos_cli.store.vectors import Vectors
from abos_models.errors import AbosError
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


@dataclass(frozen=True)
class Filters:
    cameras: Sequence[str] = ()
    paths: Sequence[str] = ()  # files, folders or patterns
    after: datetime | None = None
    before: datetime | None = None

    def __bool__(self) -> bool:
        return bool(self.cameras or self.paths or self.after or self.before)


@dataclass
class Scope:
    """What the filters let through."""

    people: list[int] = field(default_factory=list)
    detections: set[int] = field(default_factory=set)
    untimed: int = 0  # files that a time filter left out because their time is not known


def _at_path(files: list[File], pattern: str) -> set[File]:
    root = Path(os.path.realpath(pattern))
    found = {file for file in files if file.path.is_relative_to(root)}
    patterns = pattern, f"*/{pattern.rstrip('/')}", f"*/{pattern.rstrip('/')}/*"
    found = found or {file for file in files if any(fnmatch.fnmatch(str(file.path), each) for each in patterns)}
    if not found:
        raise AbosError(f"--path {pattern} fits no file in the store")
    return found


def _of_camera(files: list[File], camera: str) -> set[File]:
    if found := {file for file in files if file.camera and file.camera.casefold() == camera.strip().casefold()}:
        return found
    known = (
        ", ".join(sorted({file.camera for file in files if file.camera})) or "none; `abos index --sources` names them"
    )
    raise AbosError(f"the store has no camera {camera} (it has: {known})")


def scope_of(reader: Reader, filters: Filters) -> Scope:
    after, before = filters.after, filters.before
    if after and before and bool(after.tzinfo) == bool(before.tzinfo) and after > before:
        raise AbosError("--after is later than --before")
    files = reader.files()
    chosen = {file for file in files if file.content and file.outcome != "failed"}
    for select, values in (_of_camera, filters.cameras), (_at_path, filters.paths):
        if values:
            chosen &= set().union(*(select(files, value) for value in values))
    scope = Scope()
    timed = after or before
    for file in chosen:
        earliest = seconds_between(file.began, after) if file.began and after else -math.inf
        latest = seconds_between(file.began, before) if file.began and before else math.inf
        unknown = False
        for detection, person, seconds in reader.moments(file):
            if timed and (file.began is None or (seconds is None and file.fps)):
                unknown = True
            elif earliest <= (seconds or 0) <= latest:
                scope.people.append(person)
                scope.detections.add(detection)
        scope.untimed += unknown
    return scope


class Searcher:
    """Use it within one transaction."""

    def __init__(
        self, reader: Reader, scope: Scope | None, top: int, floor: float, grouped: bool, look: SecondLook | None
    ) -> None:
        self.reader, self.scope, self.top, self.floor, self.grouped = reader, scope, top, floor, grouped
        self.look, self.vectors = look, Vectors(reader.store)
        self.among = None if scope is None else np.array(scope.people, np.int64)
        self.chance = chance_in(reader, scope.people if scope else None, grouped)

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
        count = wanted
        while True:
            cosines = self.vectors.nearest(query.embedding, count, self.among)
            rows = self._rows(cosines)
            if len(rows) >= wanted or len(cosines) < count:
                return rows[:wanted], cosines
            count *= 4

    def _rows(self, similarities: dict[int, float]) -> list[Detection]:
        rows: dict[object, Detection] = {}
        for found in sorted(self.reader.detections_of(similarities), key=lambda d: (-similarities[d.person], d.id)):
            if self.scope is None or found.id in self.scope.detections:
                rows.setdefault((found.file.id, found.sighting) if self.grouped and found.sighting else found.id, found)
        return list(rows.values())


def in_time_order(answer: Answer) -> Answer:
    """Candidates with a wall-clock time first; then the others, by path and frame."""
    times = {candidate.rank: time for candidate in answer.candidates if (time := candidate.detection.time)}
    origin = time_origin(times.values())

    def place(candidate: Candidate) -> tuple[float, Path, int]:
        elapsed = seconds_between(origin, times[candidate.rank]) if origin and candidate.rank in times else math.inf
        return elapsed, candidate.detection.file.path, candidate.detection.frame or 0

    return replace(answer, candidates=sorted(answer.candidates, key=place))
