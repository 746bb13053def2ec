"""From a query's embedding to ranked candidates."""

import fnmatch
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from abos_cli.media.clocks import seconds_between
from abos_cli.queries import Query
from abos_cli.store.reading import Detection, File, Reader, Sighting
from abos_cli.store.vectors import Vectors
from abos_models.errors import AbosError


@dataclass(frozen=True)
class Candidate:
    detection: Detection  # of a sighting, the frame most like the query
    rank: int
    similarity: float
    sighting: Sighting | None
    is_query: bool  # the query's own picture, found in the gallery


@dataclass(frozen=True)
class Answer:
    query: Query
    candidates: list[Candidate]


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

    def __init__(self, reader: Reader, scope: Scope | None, top: int, floor: float, grouped: bool) -> None:
        self.reader, self.scope, self.top, self.floor, self.grouped = reader, scope, top, floor, grouped
        self.vectors = Vectors(reader.store)
        self.among = None if scope is None else np.array(scope.people, np.int64)

    def answer(self, query: Query) -> Answer:
        """A sighting of many frames is one row, so look further until the rows suffice."""
        count = self.top
        while True:
            nearest = self.vectors.nearest(query.embedding, count, self.among)
            similarities = {person: similarity for person, similarity in nearest.items() if similarity >= self.floor}
            rows = self._rows(similarities)
            if len(rows) >= self.top or len(similarities) < count:
                break
            count *= 4
        return Answer(
            query,
            [
                Candidate(
                    found,
                    rank,
                    similarities[found.person],
                    self.reader.sighting(found.sighting) if self.grouped and found.sighting else None,
                    any(view.shows(found) for view in query.views),
                )
                for rank, found in enumerate(rows[: self.top], 1)
            ],
        )

    def _rows(self, similarities: dict[int, float]) -> list[Detection]:
        rows: dict[object, Detection] = {}
        for found in sorted(self.reader.detections_of(similarities), key=lambda d: (-similarities[d.person], d.id)):
            if self.scope is None or found.id in self.scope.detections:
                rows.setdefault((found.file.id, found.sighting) if self.grouped and found.sighting else found.id, found)
        return list(rows.values())


def in_time_order(answer: Answer) -> Answer:
    """Candidates with a wall-clock time first; then the others, by path and frame."""
    times = {candidate.rank: time for candidate in answer.candidates if (time := candidate.detection.time)}
    origin = max(times.values(), key=lambda time: time.tzinfo is not None, default=None)  # lends its zone to the rest

    def place(candidate: Candidate) -> tuple[float, Path, int]:
        elapsed = seconds_between(origin, times[candidate.rank]) if origin and candidate.rank in times else math.inf
        return elapsed, candidate.detection.file.path, candidate.detection.frame or 0

    return Answer(answer.query, sorted(answer.candidates, key=place))
