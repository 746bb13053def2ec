"""What the filters of a search or a list let through. It is worked out file by file, as far as it can be."""

import fnmatch
import glob
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from abos.media.clocks import Period, later
from abos.search.coverage import SEAM, examined_seconds, merged
from abos.store.catalogue import Catalogue, Choice
from abos.store.embeddings import last_key
from abos.store.files import Files
from abos.store.reading import Reader
from abos.store.records import Box, Detection, Extent
from abos.text import checked_box, duration
from abos_models.errors import AbosError

FEW_FILES = 20_000  # whose keys are flagged one file at a time


@dataclass(frozen=True)
class Filters:
    """As they were given."""

    camera: Sequence[str] = ()
    path: Sequence[str] = ()  # files, folders or patterns
    after: str | datetime | None = None
    before: str | datetime | None = None
    region: Sequence[float] | None = None
    min_confidence: float | None = None

    def for_log(self) -> dict[str, object]:
        limits = vars(self) | {"after": self.after and str(self.after), "before": self.before and str(self.before)}
        limits["region"] = None if self.region is None else list(map(float, self.region))
        return {name: value for name, value in limits.items() if value}

    def __bool__(self) -> bool:
        return bool(self.for_log())


@dataclass
class Scope:
    period: Period
    keys: NDArray[np.bool_]  # a flag for each: all that pass, and perhaps some that the period rules out
    choice: Choice = field(default_factory=Choice)
    listed: NDArray[np.int64] = field(
        default_factory=lambda: np.empty(0, np.int64)
    )  # catalogued files that pass, sorted
    began: dict[int, datetime | None] = field(default_factory=dict)  # other files; None if all of its times pass
    by_box: bool = False  # whether some of a file's keys fail for their place or confidence
    untimed: int = 0  # files that a time filter left out, wholly or in part, because their time is not known
    unplaced: int = 0  # files that a camera filter left out because they have no camera
    covered: bool = False  # whether any footage passes, with or without people
    filmed: list[tuple[float, float]] = field(default_factory=list)  # seconds of video, from the period's start
    nearest: dict[bool, tuple[float, datetime]] = field(default_factory=dict)  # footage after the span, and before

    def admits(self, file: int, seconds: float | None) -> bool:
        if began := self.began.get(file):
            return seconds is not None and self.period.passes(later(began, seconds))
        return file in self.began or file in self.listed[np.searchsorted(self.listed, file) :][:1]

    def lets_through(self, found: Detection) -> bool:
        return bool(self.keys[found.key]) and self.admits(found.file.id, found.seconds)

    @property
    def gap(self) -> str | None:
        """Why nothing can pass, if no footage does."""
        if self.covered:
            return None
        if not self.nearest:
            return (
                "no file that passes the filters has a known time"
                if self.untimed
                else "no examined file passes the filters"
            )
        sides = {False: "the last before it ends", True: "the first after it begins"}
        nearest = (f"{sides[side]} {self.nearest[side][1]:%Y-%m-%d %H:%M:%S}" for side in sides if side in self.nearest)
        return f"no footage covers that time, which is a gap; {', and '.join(nearest)}"

    @property
    def partial_gap(self) -> str | None:
        """How much of the period no examined video covers, if some does."""
        filmed, whole = sum(end - start for start, end in merged(self.filmed, SEAM)), self.period.seconds
        if self.filmed and whole - filmed > SEAM:
            return f"The footage has a gap in that time: it covers {duration(filmed)} of {duration(whole)}."
        return None

    def consider_catalogue(self, reader: Reader) -> None:
        """All of its stills; and without a period, its videos too."""
        catalogue, (after, before) = Catalogue(reader.store, self.choice, not self.period), vars(self.period).values()
        files, firsts, lasts = catalogue.columns("id first_key last_key", after, before)
        self.covered, some = self.covered or bool(len(files)), firsts > 0
        self.listed, firsts, counts = np.sort(files[some]), firsts[some], (lasts - firsts + 1)[some]
        if len(files) < FEW_FILES:
            for first, count in zip(firsts.tolist(), counts.tolist(), strict=True):
                self.keys[first : first + count] = True
        else:
            self.keys[np.repeat(firsts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())] = True
        self.untimed += catalogue.untimed() if self.period else 0
        if self.period and not self.covered:
            near = [*(catalogue.ends(before=after) if after else ()), *(catalogue.ends(after=before) if before else ())]
            for began in filter(None, (reader.file(file).began for file in near)):
                self._meets(began, [(0, 0)], *self.period.window(began))

    def consider(self, reader: Reader, extent: Extent) -> None:
        began, keys = None, extent.first and (extent.first, extent.last)
        if self.period:
            earliest, latest, unstamped = reader.seconds_of(extent) if extent.video else (0, 0, False)
            began = None if extent.lapse else extent.began
            self.untimed += began is None or bool(unstamped)
            if began is None or not (spans := examined_seconds(reader, extent)):
                return
            start, end = self.period.window(began)
            if not self._meets(began, spans, start, end) or not (extent.video or self.period.passes(began)):
                return
            if earliest is None or start > earliest or end < latest:
                keys = reader.keys_between(extent, start, end) if extent.video else keys
            elif not unstamped:
                began = None
        self.covered = True
        if keys:
            self.began[extent.file] = began if extent.video else None
            self.keys[keys[0] : keys[1] + 1] = True

    def _meets(self, began: datetime, spans: list[tuple[float, float]], start: float, end: float) -> bool:
        met = False
        for first, last in spans:
            if start > last or end < first:
                near = (first - end, later(began, first)) if end < first else (start - last, later(began, last))
                self.nearest[end < first] = min(near, self.nearest.get(end < first, near), key=lambda pair: pair[0])
                continue
            met = True
            if last > first and math.isfinite(end - start):
                self.filmed.append((max(first, start) - start, min(last, end) - start))
        return met

    def narrow(self, reader: Reader, region: Box | None, least_confidence: float) -> None:
        self.by_box, passing = True, np.zeros_like(self.keys)
        edges = np.flatnonzero(np.diff(self.keys, prepend=False, append=False)).reshape(-1, 2)
        for first, beyond in edges.tolist():
            passing[reader.keys_at(first, beyond - 1, region, least_confidence)] = True
        self.keys = passing


def _at_path(files: Files, given: str) -> list[int]:
    """A name is taken as it stands before it is taken as a pattern."""
    if found := list(files.ids_under([Path(os.path.realpath(given))])):
        return found
    for pattern in dict.fromkeys((glob.escape(given), given)):
        patterns = pattern, f"*/{pattern.rstrip('/')}", f"*/{pattern.rstrip('/')}/*"
        fits = re.compile("|".join(fnmatch.translate(os.path.normcase(each)) for each in patterns)).match
        if found := [number for number, path in files.paths() if fits(os.path.normcase(os.fsdecode(path)))]:
            return found
    raise AbosError(f"--path {given} fits no file in the store")


def _cameras_named(files: Files, camera: str) -> list[str]:
    cameras, wanted = files.cameras(), " ".join(camera.split()).casefold()
    if found := [name for name in cameras if name.casefold() == wanted]:
        return found
    known = ", ".join(cameras) or "none; `abos index --sources` names them"
    raise AbosError(f"the store has no camera {camera} (it has: {known})")


def _days(reader: Reader, choice: Choice) -> Iterator[date]:
    yield from (began.date() for file in Catalogue(reader.store, choice).ends() if (began := reader.file(file).began))
    for extent in reader.extents(choice):
        if began := extent.began:
            for first, last in examined_seconds(reader, extent):
                yield from (later(began, seconds).date() for seconds in (first, max(first, last - SEAM)))


def scope_of(reader: Reader, filters: Filters) -> Scope:
    if not 0 <= (filters.min_confidence or 0) <= 1:
        raise AbosError("--min-confidence must be between 0 and 1")
    files, region = Files(reader.store), None if filters.region is None else checked_box(filters.region, "--region")
    choice = Choice(
        [name for camera in filters.camera for name in _cameras_named(files, camera)] or None,
        [number for path in filters.path for number in _at_path(files, path)] or None,
    )
    period = Period.of(filters.after, filters.before, lambda: _days(reader, choice))
    scope = Scope(period, np.zeros(last_key(reader.store) + 1, np.bool_), choice)
    scope.unplaced = files.without_camera(choice.files) if choice.cameras else 0
    for extent in reader.extents(choice, videos=bool(period)):
        scope.consider(reader, extent)
    scope.consider_catalogue(reader)
    if region or filters.min_confidence:
        scope.narrow(reader, region, filters.min_confidence or 0)
    return scope
