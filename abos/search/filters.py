"""What a search's filters let through. It is worked out file by file, and never box by box."""

import fnmatch
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from abos.media.clocks import parse_time, seconds_between
from abos.store.embeddings import last_key
from abos.store.files import Files
from abos.store.reading import Reader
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
        return cls(cameras, paths, *(parse_time(time) if isinstance(time, str) else time for time in (after, before)))

    def __bool__(self) -> bool:
        return bool(self.cameras or self.paths or self.after or self.before)


@dataclass
class Scope:
    windows: dict[int, tuple[float, float] | None]  # by file: the seconds that pass, or None for all of it
    keys: NDArray[np.bool_]  # a flag for each: all that pass, and perhaps some that do not
    untimed: int = 0  # files that a time filter left out because their time is not known

    def admits(self, file: int, seconds: float | None) -> bool:
        if window := self.windows.get(file):
            return seconds is not None and window[0] <= seconds <= window[1]
        return file in self.windows


def _at_path(files: Files, pattern: str) -> list[int]:
    if found := list(files.ids_under([Path(os.path.realpath(pattern))])):
        return found
    patterns = pattern, f"*/{pattern.rstrip('/')}", f"*/{pattern.rstrip('/')}/*"
    fits = re.compile("|".join(fnmatch.translate(os.path.normcase(each)) for each in patterns)).match
    if found := [number for number, path in files.paths() if fits(os.path.normcase(os.fsdecode(path)))]:
        return found
    raise AbosError(f"--path {pattern} fits no file in the store")


def _of_camera(files: Files, camera: str) -> list[int]:
    cameras = files.by_camera()
    if found := [n for name, ids in cameras.items() if name.casefold() == camera.strip().casefold() for n in ids]:
        return found
    known = ", ".join(cameras) or "none; `abos index --sources` names them"
    raise AbosError(f"the store has no camera {camera} (it has: {known})")


def _window(began: datetime, filters: Filters) -> tuple[float, float]:
    """In seconds from a file's start."""
    return (
        seconds_between(began, filters.after) if filters.after else -math.inf,
        seconds_between(began, filters.before) if filters.before else math.inf,
    )


def scope_of(reader: Reader, filters: Filters) -> Scope:
    after, before = filters.after, filters.before
    if after and before and bool(after.tzinfo) == bool(before.tzinfo) and after > before:
        raise AbosError("--after is later than --before")
    chosen = [
        [number for value in values for number in select(Files(reader.store), value)]
        for select, values in ((_of_camera, filters.cameras), (_at_path, filters.paths))
        if values
    ]
    scope = Scope({}, np.zeros(last_key(reader.store) + 1, np.bool_))
    for extent in reader.extents(*chosen):
        window, first, last = None, extent.first, extent.last
        if after or before:
            began = extent.began
            earliest, latest, unstamped = reader.seconds_of(extent) if extent.video else (0, 0, False)
            scope.untimed += began is None or unstamped
            if began is None or earliest is None:
                continue
            window = _window(began, filters)
            if window[0] > latest or window[1] < earliest:
                continue
            if window[0] > earliest or window[1] < latest:
                if not (between := reader.keys_between(extent, *window)):
                    continue
                first, last = between
        scope.windows[extent.file] = window if extent.video else None
        scope.keys[first : last + 1] = True
    return scope
