"""What the record says about files and detections."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from abos_cli.media.clocks import Source, later
from abos_cli.store.store import Store
from abos_models.errors import AbosError

STATES = ("indexed", "partial", "failed", "skipped", "missing")
LARGEST_ID = 2**63 - 1


@dataclass(frozen=True)
class File:
    id: int
    path: Path
    signature: str | None
    replaced: bool
    content: int | None
    sha256: str | None
    outcome: str  # of reading it, wherever it is now
    remark: str | None
    fps: float | None
    camera: str | None
    clock_offset: float | None
    began: datetime | None

    @cached_property
    def missing(self) -> bool:
        """Looked up when asked, so unplugging a drive and plugging it in again change nothing in the record."""
        return self.replaced or not os.path.lexists(self.path)

    @property
    def state(self) -> str:
        return "missing" if self.missing else self.outcome

    @property
    def reason(self) -> str | None:
        if not self.missing:
            return self.remark
        now = "other content has taken its path" if self.replaced else "not at its path now"
        return f"{now}; it was {self.outcome}" + (f" ({self.remark})" if self.remark else "")

    def time_at(self, seconds: float | None) -> datetime | None:
        """In a video without timestamps, no frame's time is known."""
        if self.began is None or (seconds is None and self.fps):
            return None
        return later(self.began, seconds or 0)


@dataclass(frozen=True)
class Detection:
    id: int
    person: int
    file: File
    box: tuple[float, float, float, float]
    confidence: float
    frame: int | None
    seconds: float | None
    sighting: int | None

    @property
    def time(self) -> datetime | None:
        return self.file.time_at(self.seconds)


@dataclass(frozen=True)
class Sighting:
    first_frame: int
    last_frame: int
    first_seconds: float | None
    last_seconds: float | None
    detections: int


_FILES = """
    SELECT files.id, path, signature, replaced, content, sha256, coalesce(files.state, contents.state),
        coalesce(files.reason, contents.reason), fps, taken, camera, start, zone, clock_offset
    FROM files LEFT JOIN contents ON contents.id = content
"""
_GAPS = """
    SELECT id FROM files WHERE state IN ('partial', 'failed')
    UNION ALL
    SELECT files.id FROM contents CROSS JOIN files ON content = contents.id
    WHERE contents.state IN ('partial', 'failed') AND +files.state IS NULL
"""
_DETECTIONS = """
    SELECT detections.id, person, file, x1, y1, x2, y2, confidence, frame, seconds, sighting
    FROM detections JOIN people ON people.id = person
"""


def ranges_under(roots: Iterable[Path]) -> list[tuple[bytes, bytes]]:
    """Bounds for `path >= ? AND path < ?` that take in, once each, what is at or under the roots."""
    ranges, given = [], set(roots)
    for root in (os.fsencode(root) for root in sorted(given) if given.isdisjoint(root.parents)):
        folder = os.path.join(root, b"")
        ranges += [(root, root + b"\0"), (folder, folder[:-1] + bytes([folder[-1] + 1]))]
    return ranges


def _file(row: tuple[Any, ...]) -> File:
    number, path, signature, replaced, content, sha256, outcome, remark, fps, taken = row[:10]
    source = Source(*row[10:])
    path = Path(os.fsdecode(path))
    clock = source.camera, source.offset, source.began(taken)
    return File(number, path, signature, bool(replaced), content, sha256, outcome, remark, fps, *clock)


class Reader:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db
        self._files: dict[int, File] = {}

    def files(self) -> list[File]:
        """By path. Where a path has held several contents, today's comes last."""
        return [_file(row) for row in self.db.execute(f"{_FILES} ORDER BY path, replaced DESC, files.id")]

    def file(self, number: int) -> File:
        if number not in self._files:
            self._files[number] = _file(self.db.execute(f"{_FILES} WHERE files.id = ?", (number,)).fetchone())
        return self._files[number]

    def gaps(self) -> list[File]:
        """The files that were not wholly examined."""
        return [_file(row) for row in self.db.execute(f"{_FILES} WHERE files.id IN ({_GAPS}) ORDER BY path")]

    def gap_count(self) -> int:
        return self.store.value(f"SELECT count(*) FROM ({_GAPS})")

    def coverage(self) -> dict[str, int]:
        counts = Counter(file.state for file in self.files())
        return {state: counts[state] for state in STATES}

    def detection_counts(self) -> Counter[int]:
        """By file."""
        return Counter(dict(self.db.execute("SELECT file, count(*) FROM detections GROUP BY file")))

    def _detections(self, clause: str, *parameters: object) -> Iterator[Detection]:
        for row in self.db.execute(f"{_DETECTIONS} {clause}", parameters):
            yield Detection(row[0], row[1], self.file(row[2]), row[3:7], *row[7:])

    def detections(self) -> Iterator[Detection]:
        return self._detections("ORDER BY detections.id")

    def detections_of(self, people: Iterable[int]) -> Iterator[Detection]:
        return self._detections("WHERE person IN (SELECT value FROM json_each(?))", json.dumps(list(people)))

    def detection(self, number: int) -> Detection:
        for detection in self._detections("WHERE detections.id = ?", number) if 0 < number <= LARGEST_ID else ():
            return detection
        raise AbosError(f"the store has no detection with the id {number}; `abos list` shows them")

    def sighting(self, number: int) -> Sighting:
        query = "SELECT min(frame), max(frame), min(seconds), max(seconds), count(*) FROM people WHERE sighting = ?"
        return Sighting(*self.db.execute(query, (number,)).fetchone())

    def spread_over(self, sighting: int, count: int) -> list[int]:
        """At most so many of a sighting's people, spread evenly over it."""
        people = self.db.execute("SELECT id FROM people WHERE sighting = ? ORDER BY id", (sighting,)).fetchall()
        return sorted({people[(2 * i + 1) * len(people) // (2 * count)][0] for i in range(count)})

    def not_upgraded(self, file: File) -> Iterator[Detection]:
        return self._detections("WHERE file = ? AND person NOT IN (SELECT person FROM next_embeddings)", file.id)

    def thumbnail(self, person: int) -> bytes:
        """A JPEG of the box alone."""
        return self.store.value("SELECT jpeg FROM thumbnails WHERE person = ?", person)

    def frame_marks(self, detection: Detection) -> tuple[int | None, int]:
        """The pts and checksum by which its video frame is found again."""
        query = "SELECT pts, checksum FROM frames WHERE content = ? AND number = ?"
        return self.db.execute(query, (detection.file.content, detection.frame)).fetchone()
