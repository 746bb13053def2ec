"""What a search's filters let through. It is worked out file by file, and never box by box."""

import fnmatch
import glob
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from abos.media.clocks import later, parse_time, readings, seconds_between
from abos.store.embeddings import last_key
from abos.store.files import Files
from abos.store.reading import Extent, Reader
from abos_models.errors import AbosError


@dataclass(frozen=True)
class Filters:
    cameras: Sequence[str] = ()
    paths: Sequence[str] = ()  # files, folders or patterns
    after: datetime | None = None
    before: datetime | None = None

    @classmethod
    def of(
        cls, cameras: Sequence[str], paths: Sequence[str], after: str | datetime | None, before: str | datetime | None
    ) -> "Filters":
        first, last = (parse_time(limit) if isinstance(limit, str) else limit for limit in (after, before))
        if first and last and bool(first.tzinfo) == bool(last.tzinfo) and first > last:
            raise AbosError("--after is later than --before")
        if first and first == last and first.time() == time():
            raise AbosError(
                "--after and --before are the same moment, since a date alone is its midnight; "
                f"for that whole day, give --before {first.date() + timedelta(1)}"
            )
        return cls(cameras, paths, first, last)

    def __bool__(self) -> bool:
        return bool(self.cameras or self.paths or self.after or self.before)

    def window(self, began: datetime) -> tuple[float, float]:
        """In seconds from a file's start. A local time in the hour that summer time repeats is both of its moments."""
        return (
            seconds_between(began, readings(self.after, began.tzinfo)[0]) if self.after else -math.inf,
            seconds_between(began, readings(self.before, began.tzinfo)[-1]) if self.before else math.inf,
        )

    def passes(self, moment: datetime) -> bool:
        """A limit without a zone is compared with what the camera's clock showed."""
        after, before = (
            limit
            and (
                seconds_between(limit, moment)
                if limit.tzinfo
                else (moment.replace(tzinfo=None) - limit).total_seconds()
            )
            for limit in (self.after, self.before)
        )
        return (after or 0) >= 0 >= (before or 0)


@dataclass
class Scope:
    filters: Filters
    keys: NDArray[np.bool_]  # a flag for each: all that pass, and perhaps some that do not
    began: dict[int, datetime | None] = field(default_factory=dict)  # by file that passes; None if all of it does
    untimed: int = 0  # files that a time filter left out, wholly or in part, because their time is not known
    unplaced: int = 0  # files that a camera filter left out because they have no camera
    covered: bool = False  # whether any footage passes, with or without people
    nearest: dict[bool, tuple[float, datetime]] = field(default_factory=dict)  # footage after the span, and before

    def admits(self, file: int, seconds: float | None) -> bool:
        if began := self.began.get(file):
            return seconds is not None and self.filters.passes(later(began, seconds))
        return file in self.began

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
        return f"no footage covers that time; {', and '.join(nearest)}"

    def consider(self, reader: Reader, extent: Extent) -> None:
        began, keys = None, extent.first and (extent.first, extent.last)
        if self.filters.after or self.filters.before:
            earliest, latest, unstamped = reader.seconds_of(extent) if extent.video else (0, 0, False)
            began = None if extent.lapse else extent.began
            self.untimed += began is None or bool(unstamped)
            length = (extent.length or latest) if extent.video else 0
            if began is None or length is None:
                return
            start, end = self.filters.window(began)
            if start > length or end < 0 or not (extent.video or self.filters.passes(began)):
                near = (-end, began) if end < 0 else (start - length, later(began, length))
                self.nearest[end < 0] = min(near, self.nearest.get(end < 0, near), key=lambda pair: pair[0])
                return
            if earliest is None or start > earliest or end < latest:
                keys = reader.keys_between(extent, start, end) if extent.video else keys
        self.covered = True
        if keys:
            self.began[extent.file] = began if extent.video else None
            self.keys[keys[0] : keys[1] + 1] = True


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


def _of_camera(files: Files, camera: str) -> list[int]:
    cameras, wanted = files.by_camera(), " ".join(camera.split()).casefold()
    if found := [number for name, ids in cameras.items() if name.casefold() == wanted for number in ids]:
        return found
    known = ", ".join(cameras) or "none; `abos index --sources` names them"
    raise AbosError(f"the store has no camera {camera} (it has: {known})")


def scope_of(reader: Reader, filters: Filters) -> Scope:
    files = Files(reader.store)
    paths, cameras = (
        [[number for value in values for number in select(files, value)]] if values else []
        for select, values in ((_at_path, filters.paths), (_of_camera, filters.cameras))
    )
    scope = Scope(filters, np.zeros(last_key(reader.store) + 1, np.bool_))
    scope.unplaced = files.without_camera(*paths) if cameras else 0
    for extent in reader.extents(*cameras, *paths):
        scope.consider(reader, extent)
    return scope
