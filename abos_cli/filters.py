"""What a search's filters let through. It is worked out file by file, and never person by person."""

import fnmatch
import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from abos_cli.media.clocks import Source, seconds_between
from abos_cli.store.embeddings import last_person
from abos_cli.store.reading import ranges_under
from abos_cli.store.store import Store
from abos_models.errors import AbosError

_FILES = """
    SELECT files.id, content, fps, taken, start, zone, clock_offset,
        (SELECT person FROM detections WHERE file = files.id ORDER BY id LIMIT 1),
        (SELECT person FROM detections WHERE file = files.id ORDER BY id DESC LIMIT 1)
    FROM files JOIN contents ON contents.id = content
    WHERE coalesce(files.state, contents.state) != 'failed'
"""
_TIMES = """
    SELECT (SELECT min(seconds) FROM people WHERE content = ?1 AND seconds IS NOT NULL),
        (SELECT max(seconds) FROM people WHERE content = ?1 AND seconds IS NOT NULL),
        (SELECT seconds IS NULL FROM people WHERE id = ?2)
"""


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
    windows: dict[int, tuple[float, float] | None]  # by file: the seconds that pass, or None for all of it
    people: NDArray[np.bool_]  # by id: everyone who passes, and perhaps some who do not
    untimed: int = 0  # files that a time filter left out because their time is not known

    def admits(self, file: int, seconds: float | None) -> bool:
        if window := self.windows.get(file):
            return seconds is not None and window[0] <= seconds <= window[1]
        return file in self.windows


def _at_path(store: Store, pattern: str) -> list[int]:
    ranges = ranges_under([Path(os.path.realpath(pattern))])
    query = "SELECT id FROM files WHERE path >= ? AND path < ?"
    if found := [number for bounds in ranges for (number,) in store.db.execute(query, bounds)]:
        return found
    patterns = pattern, f"*/{pattern.rstrip('/')}", f"*/{pattern.rstrip('/')}/*"
    fits = re.compile("|".join(fnmatch.translate(os.path.normcase(each)) for each in patterns)).match
    rows = store.db.execute("SELECT id, path FROM files")
    if found := [number for number, path in rows if fits(os.path.normcase(os.fsdecode(path)))]:
        return found
    raise AbosError(f"--path {pattern} fits no file in the store")


def _of_camera(store: Store, camera: str) -> list[int]:
    rows = store.db.execute("SELECT camera, json_group_array(id) FROM files WHERE camera NOTNULL GROUP BY 1").fetchall()
    if found := [n for name, files in rows if name.casefold() == camera.strip().casefold() for n in json.loads(files)]:
        return found
    known = ", ".join(name for name, _ in rows) or "none; `abos index --sources` names them"
    raise AbosError(f"the store has no camera {camera} (it has: {known})")


def _window(began: datetime, filters: Filters) -> tuple[float, float]:
    """In seconds from a file's start."""
    return (
        seconds_between(began, filters.after) if filters.after else -math.inf,
        seconds_between(began, filters.before) if filters.before else math.inf,
    )


def scope_of(store: Store, filters: Filters) -> Scope:
    after, before = filters.after, filters.before
    if after and before and bool(after.tzinfo) == bool(before.tzinfo) and after > before:
        raise AbosError("--after is later than --before")
    chosen = [
        json.dumps([number for value in values for number in select(store, value)])
        for select, values in ((_of_camera, filters.cameras), (_at_path, filters.paths))
        if values
    ]
    query = _FILES + "AND files.id IN (SELECT value FROM json_each(?)) " * len(chosen)
    scope = Scope({}, np.zeros(last_person(store) + 1, np.bool_))
    for file, content, fps, taken, *clock, first, last in store.db.execute(query, chosen):
        window = None
        if first and (after or before):
            began = Source(None, *clock).began(taken)
            earliest, latest, unstamped = store.db.execute(_TIMES, (content, last)).fetchone() if fps else (0, 0, False)
            scope.untimed += began is None or unstamped
            if began is None or earliest is None:
                continue
            window = _window(began, filters)
            if window[0] > latest or window[1] < earliest:
                continue
            if window[0] > earliest or window[1] < latest:
                between = "SELECT min(id), max(id) FROM people WHERE content = ? AND seconds BETWEEN ? AND ?"
                first, last = store.db.execute(between, (content, *window)).fetchone()
        if first:
            scope.windows[file] = window if fps else None
            scope.people[first : last + 1] = True
    return scope
