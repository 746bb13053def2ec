"""Filters by camera, path, time, region and confidence, resolved to a mask over the detections' row ids."""

import fnmatch
import glob
import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from abos.media import MAX_SEAM, Period, Seconds, common_intervals, later, merge_intervals
from abos.search.options import Filters
from abos.store import (
    Box,
    Catalogue,
    Detection,
    FileExtent,
    Files,
    FileSelection,
    Reader,
    Views,
    last_rowid,
    narrowed,
    videos_without,
)
from abos.text import checked_box, duration
from abos_models.errors import AbosError
from abos_models.pictures import Floats

FEW_FILES = 20_000  # below this many files, a loop fills the mask faster than array indexing


def examined_seconds(reader: Reader, extent: FileExtent) -> list[Seconds]:
    """The intervals of a file that were examined, in seconds from its start."""
    if not extent.clock.video:
        return [(0, 0)]
    recorded, asked = ([(a, b) for a, b in json.loads(pairs or "[]")] for pairs in (extent.recorded, extent.spans))
    if not recorded:  # an earlier release read it
        length = math.inf if asked else extent.clock.length or reader.sampled_seconds(extent)
        recorded = [] if length is None else [(0, length)]
    return common_intervals(recorded, asked) if asked else recorded


@dataclass
class Scope:
    """What passes the filters, and what they had to leave out. `scope_of` builds it."""

    period: Period
    # A mask over the row ids. It may include some outside the period, so `lets_through` makes the final check.
    rowids: NDArray[np.bool_]
    selection: FileSelection = field(default_factory=FileSelection)
    # The catalogued files that pass, sorted.
    listed: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    # The other files that pass, each with its start time, or None if all of the file passes.
    began: dict[int, datetime | None] = field(default_factory=dict)
    # Videos that do not pass, by content. If they were indexed side by side with others, the mask may include them.
    left_out: Sequence[int] = ()
    by_box: bool = False  # whether a region or a confidence narrows the mask within files
    untimed: int = 0  # files that a time filter left out, wholly or in part, because their time is not known
    unplaced: int = 0  # files that a camera filter left out because they have no camera
    covered: bool = False  # whether any footage passes, with or without people
    # Intervals of video, in seconds from the period's start.
    filmed: list[tuple[float, float]] = field(default_factory=list)
    # The nearest footage after the period (True) and before it (False), with its distance in seconds.
    nearest: dict[bool, tuple[float, datetime]] = field(default_factory=dict)

    def admits(self, file: int, seconds: float | None) -> bool:
        """Whether a moment of a file passes the filters."""
        if began := self.began.get(file):
            return seconds is not None and self.period.passes(later(began, seconds))
        return file in self.began or file in self.listed[np.searchsorted(self.listed, file) :][:1]

    def lets_through(self, found: Detection) -> bool:
        return bool(self.rowids[found.rowid]) and self.admits(found.file.id, found.seconds)

    def passing(self, views: Views) -> NDArray[np.bool_]:
        """`lets_through`, for many detections."""
        files, owners = np.unique(views.files, return_inverse=True)
        passing = np.array([self.admits(file, None) for file in files.tolist()], np.bool_)[owners]
        for index in np.flatnonzero(~passing & ~np.isnan(views.seconds)).tolist():
            passing[index] = self.admits(int(views.files[index]), float(views.seconds[index]))
        return passing & self.rowids[views.rowids]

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
        filmed, whole = sum(end - start for start, end in merge_intervals(self.filmed, MAX_SEAM)), self.period.seconds
        if self.filmed and whole - filmed > MAX_SEAM:
            return f"The footage has a gap in that time: it covers {duration(filmed)} of {duration(whole)}."
        return None

    def consider_catalogue(self, reader: Reader) -> None:
        """Add the catalogued stills that pass, all at once; and without a period, the catalogued videos too."""
        catalogue, (after, before) = (
            Catalogue(reader.store, self.selection, not self.period),
            vars(self.period).values(),
        )
        files, firsts, lasts = catalogue.columns("id first_key last_key", after, before)
        self.covered, some = self.covered or bool(len(files)), firsts > 0
        self.listed, firsts, counts = np.sort(files[some]), firsts[some], (lasts - firsts + 1)[some]
        if len(files) < FEW_FILES:
            for first, count in zip(firsts.tolist(), counts.tolist(), strict=True):
                self.rowids[first : first + count] = True
        else:
            self.rowids[np.repeat(firsts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())] = True
        self.untimed += catalogue.untimed() if self.period else 0
        if self.period and not self.covered:
            near = [*(catalogue.ends(before=after) if after else ()), *(catalogue.ends(after=before) if before else ())]
            for began in filter(None, (reader.file(file).began for file in near)):
                self._meets(began, [(0, 0)], *self.period.window(began))

    def consider_videos(self, reader: Reader) -> None:
        """Add what passes of the catalogued videos. Those far from the period matter only if none is in it."""
        catalogue = Catalogue(reader.store, self.selection, videos=True)
        near = catalogue.videos_near(self.period.after, self.period.before)
        for extent in reader.extents(FileSelection(files=near)) if near else ():
            self.consider(reader, extent)
        if not self.covered and (far := set(catalogue.videos_near(None, None)).difference(near)):
            for extent in reader.extents(FileSelection(files=sorted(far))):
                self.consider(reader, extent)

    def consider(self, reader: Reader, extent: FileExtent) -> None:
        """Add what passes of one file."""
        began, rowids, video = None, extent.first and (extent.first, extent.last), extent.clock.video
        if self.period:
            earliest, latest, unstamped = reader.seconds_of(extent) if video else (0, 0, False)
            began = None if extent.clock.lapse else extent.clock.began
            self.untimed += began is None or bool(unstamped)
            if began is None or not (spans := examined_seconds(reader, extent)):
                return
            start, end = self.period.window(began)
            if not self._meets(began, spans, start, end) or not (video or self.period.passes(began)):
                return
            if earliest is None or start > earliest or end < latest:
                rowids = reader.rowids_between(extent, start, end) if video else rowids
            elif not unstamped:
                began = None
        self.covered = True
        if rowids:
            self.began[extent.file] = began if video else None
            self.rowids[rowids[0] : rowids[1] + 1] = True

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
        """Keep only the detections in the region, and with enough confidence."""

        def passes(places: Floats) -> NDArray[np.bool_]:
            sure = places[4] >= np.float32(least_confidence)  # rounded as they were, so that an equal one passes
            return sure & _in_region(places[:4], region) if region else sure

        self.by_box, self.rowids = True, narrowed(reader.store, self.rowids, passes)

    def in_file(self, reader: Reader, file: int) -> Iterator[Detection]:
        """What passes of one file."""
        return filter(self.lets_through, reader.in_file(file, self.rowids))


@np.errstate(over="ignore", invalid="ignore")  # a region may be too large for float32
def _in_region(boxes: Floats, region: Box) -> NDArray[np.bool_]:
    """Which boxes [4, N] have their centre in the region, or cover half of it."""
    low, high = np.array(region, np.float32).reshape(2, 2, 1)
    centres, shared = (boxes[:2] + boxes[2:]) / 2, (np.minimum(boxes[2:], high) - np.maximum(boxes[:2], low)).clip(0)
    return ((low <= centres) & (centres <= high)).all(0) | (2 * shared[0] * shared[1] >= (high - low).prod())


def _at_path(files: Files, given: str) -> list[int]:
    """The files that --path names. It is tried as a literal path first, and then as a pattern."""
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


def _days(reader: Reader, selection: FileSelection) -> Iterator[date]:
    yield from (
        began.date() for file in Catalogue(reader.store, selection).ends() if (began := reader.file(file).began)
    )
    for extent in reader.extents(selection):
        if began := extent.clock.began:
            for first, last in examined_seconds(reader, extent):
                yield from (later(began, seconds).date() for seconds in (first, max(first, last - MAX_SEAM)))


def scope_of(reader: Reader, filters: Filters) -> Scope:
    if not 0 <= (filters.min_confidence or 0) <= 1:
        raise AbosError("--min-confidence must be between 0 and 1")
    files, region = Files(reader.store), None if filters.region is None else checked_box(filters.region, "--region")
    selection = FileSelection(
        [name for camera in filters.camera for name in _cameras_named(files, camera)] or None,
        [number for path in filters.path for number in _at_path(files, path)] or None,
    )
    period = Period.of(filters.after, filters.before, lambda: _days(reader, selection))
    scope = Scope(period, np.zeros(last_rowid(reader.store) + 1, np.bool_), selection)
    scope.unplaced = files.without_camera(selection.files) if selection.cameras else 0
    for extent in reader.extents(selection, videos=False):
        scope.consider(reader, extent)
    if period:
        scope.consider_videos(reader)
    scope.consider_catalogue(reader)
    if period or selection != FileSelection():
        # Only among few files, since a great many are nearly all stills, and slow to name.
        few = len(scope.listed) < FEW_FILES
        scope.left_out = videos_without(reader.store, [*scope.listed.tolist(), *scope.began]) if few else ()
    if region or filters.min_confidence:
        scope.narrow(reader, region, filters.min_confidence or 0)
    return scope
