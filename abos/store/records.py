"""The records that are read from the database: files, detections and sightings."""

import os
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from abos.media import later, still_holds
from abos.store.timing import Clock
from abos.text import sighting_name

STATES = ("indexed", "partial", "failed", "skipped", "missing")

Box = tuple[float, float, float, float]  # x1, y1, x2, y2
Ending = Literal["left", "hidden", "recording stopped", "split"]


@dataclass(frozen=True)
class File:
    """A path with its content. Its `state` is the `outcome` of reading it, unless it is missing now."""

    id: int
    path: Path
    signature: str | None
    replaced: bool
    content: int | None
    sha256: str | None
    outcome: str
    remark: str | None
    fps: float | None
    camera: str | None
    clock_offset: float | None
    began: datetime | None
    time_from: str | None  # where `began` comes from: table, name, exif or metadata
    undated: str | None  # why it has no `began`
    untimed: str | None  # why some of its frames have no time
    lapse: bool
    length: float | None
    rotation: int | None
    camera_key: int | None
    clock_basis: str | None = None  # what its `clock_offset` rests on

    @cached_property
    def missing(self) -> bool:
        """Checked on disk and never stored, so unplugging a drive and plugging it in again changes nothing."""
        return self.replaced or not still_holds(self.path, self.signature, self.sha256)

    @property
    def overwritten(self) -> bool:
        return self.replaced or (self.missing and os.path.lexists(self.path))

    @property
    def state(self) -> str:
        return "missing" if self.missing else self.outcome

    @property
    def reason(self) -> str | None:
        if not self.missing:
            return self.remark
        now = "other content has taken its path" if self.overwritten else "not at its path now"
        return f"{now}; it was {self.outcome}" + (f" ({self.remark})" if self.remark else "")

    def time_at(self, seconds: float | None) -> datetime | None:
        return None if self.began is None or self.why_untimed(seconds) else later(self.began, seconds or 0)

    def why_untimed(self, seconds: float | None) -> str | None:
        if (self.lapse and seconds) or (seconds is None and self.fps):
            return self.untimed or "its frames have no timestamps"
        return self.undated


@dataclass(frozen=True)
class FileStatus:
    """What became of one file. The attributes are the keys of `abos status --json`."""

    path: Path
    state: str
    reason: str | None
    sha256: str | None
    detections: int
    fps: float | None
    camera: str | None
    time: datetime | None
    time_reason: str | None
    time_from: str | None


@dataclass(frozen=True)
class Detection:
    """One box under one path. It has the keys of `abos list --json` as attributes."""

    id: int
    rowid: int = field(repr=False)  # of its embedding and thumbnail, which the file's copies share
    file: File = field(repr=False)
    box: Box
    confidence: float
    frame: int | None
    seconds: float | None
    sighting_id: int | None  # the id of its sighting's anchor, under its first path; None in a single still
    track_id: int | None = field(repr=False)  # the row id of that detection

    @property
    def row(self) -> int:
        """Identifies its row in a result, and what a mark applies to: its sighting, or itself in a single still."""
        return self.track_id or self.rowid

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def camera(self) -> str | None:
        return self.file.camera

    @property
    def missing(self) -> bool:
        return self.file.missing

    @property
    def time(self) -> datetime | None:
        return self.file.time_at(self.seconds)

    @property
    def time_reason(self) -> str | None:
        """Why it has no `time`."""
        return self.file.why_untimed(self.seconds)


@dataclass(frozen=True)
class Sighting:
    """One visit of a person to a camera's view. Its first and its last view may be in different files."""

    first_frame: int | None  # None in stills
    last_frame: int | None
    first_seconds: float | None
    last_seconds: float | None
    detections: int
    first_time: datetime | None
    last_time: datetime | None
    ended: Ending | None = None  # None if that is not known
    fragment: bool = False  # a glimpse, and too little to be a visit
    files: int = 1
    corrections: tuple[str, ...] = ()  # a sentence for each that a reviewer has made to it


@dataclass(frozen=True)
class Totals:
    states: dict[str, int]  # how many files are in each
    files: int
    missing: tuple[int, int] | None  # if only a sample was looked for: how many are missing, of how many

    @property
    def remark(self) -> str | None:
        return self.missing and "Of {1:,} files that were looked for on their disks, {0:,} are missing.".format(
            *self.missing
        )


class SampledDetection(NamedTuple):
    """What calibration needs of a detection."""

    rowid: int
    track_id: int | None
    confidence: float
    camera_key: int | None
    box: Box

    @property
    def row(self) -> int:
        return self.track_id or self.rowid


class FileExtent(NamedTuple):
    """The little that a filter needs to know of a file. It is a tuple, since there may be millions."""

    file: int
    content: int
    spans: str | None  # `contents.spans`
    recorded: str | None  # `contents.recorded`
    camera: str | None
    first: int | None  # its lowest row id; `last` is the highest
    last: int
    clock: Clock


def name_of(found: Detection) -> str:
    """Its sighting's name, or its id if it is in none."""
    return sighting_name(found.sighting_id) if found.sighting_id else f"id {found.id}"
