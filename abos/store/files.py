"""Files in the database: their paths, their contents, and the sources-table rules that describe them.

The caller holds a transaction around each change.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from abos.media import Seconds, Unopened, merge_intervals
from abos.store.catalogue import FileSelection
from abos.store.database import Store
from abos.store.schema import SCHEMA

NOT_READ = "not read yet; run `abos index` again"
INTERRUPTED = "not read to its end yet; run `abos index` again"
OUTSIDE = "not examined outside the time that was asked for; run `abos index` for that too"
OTHER_CAMERA = "not of a camera that was asked for; run `abos index` for it too"
SKIMMED = "only skimmed"  # how the reason begins
NOT_ASKED_FOR = OUTSIDE, OTHER_CAMERA, SKIMMED
FORGOTTEN = "forgotten earlier; `abos index --include-forgotten` brings it back"

COLUMNS = {name: name for name in ("camera", "start", "start_from", "zone", "rotation")}
COLUMNS |= {"end": "ending", "offset": "clock_offset"}

# How closely frames were examined, in the columns `thorough`: keyframes alone, through the motion gate, or whole.
SKIM, GATED, THOROUGH = -1, 0, 1

_SKIMMED = f"""
    EXISTS (SELECT 1 FROM passes WHERE content = contents.id AND thorough = {SKIM} AND start <= 0 AND stop = 9e999)
"""
_THOROUGH_FPS = f"""
    (SELECT coalesce(max(fps), 0) FROM passes
        WHERE content = contents.id AND thorough = {THOROUGH} AND start <= 0 AND stop = 9e999)
"""

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Content:
    """A row of `contents`: the bytes of a file, which copies share."""

    id: int
    finished: bool
    fps: float | None
    rotation: int | None
    examined: bool  # in whole or in part
    outdated: bool
    in_periods: bool  # it was read only for some periods
    thorough_fps: float  # the highest rate at which all of it was examined without the motion gate, or 0
    taken: str | None
    damaged: bool  # or cut short
    skimmed: bool  # all of it has been skimmed, and not all of it has been filled in

    def needs_reading(self, fps: float, depth: int, stated_rotation: int | None) -> bool:
        if depth == SKIM:
            return not (self.finished or self.skimmed) or stated_rotation not in (None, self.rotation)
        return (
            not self.finished
            or self.outdated
            or (self.fps is not None and (self.thorough_fps if depth else self.fps) < fps)
            or stated_rotation not in (None, self.rotation)
        )


class FileRow(NamedTuple):
    """A row of `files` that has a content."""

    id: int
    path: Path
    signature: str | None
    replaced: bool
    sha256: str
    stated_rotation: int | None
    media: bool  # it is a picture or a video
    camera: str | None


def _ranges_under(roots: Iterable[Path]) -> list[tuple[bytes, bytes]]:
    """Bounds for `path >= ? AND path < ?` that take in, once each, what is at or under the roots."""
    ranges, given = [], set(roots)
    for root in (os.fsencode(root) for root in sorted(given) if given.isdisjoint(root.parents)):
        folder = os.path.join(root, b"")
        ranges += [(root, root + b"\0"), (folder, folder[:-1] + bytes([folder[-1] + 1]))]
    return ranges


class Files:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def _under(self, roots: Iterable[Path], columns: str) -> Iterator[Any]:
        query = f"SELECT {columns} FROM files LEFT JOIN contents ON contents.id = content WHERE path >= ? AND path < ?"
        for bounds in _ranges_under(roots):
            yield from self.db.execute(query, bounds)

    def ids_under(self, roots: Iterable[Path]) -> Iterator[int]:
        return (number for (number,) in self._under(roots, "files.id"))

    def signatures_under(self, roots: Iterable[Path], fps: float, depth: int) -> Iterator[tuple[bytes, str | None]]:
        """Each path, with its signature if it needs no reading at that rate, or else None."""
        often = f"(fps IS NULL OR {_THOROUGH_FPS if depth else 'fps'} >= {fps})"
        read = f"(finished OR {_SKIMMED})" if depth == SKIM else f"finished AND NOT outdated AND {often}"
        settled = f"NOT replaced AND (files.state IS NOT NULL OR {read} AND coalesce(rotation, turn) IS turn)"
        return self._under(roots, f"path, iif({settled}, signature, NULL)")

    def states_under(self, roots: Iterable[Path]) -> Iterator[tuple[bytes, str | None, str, int]]:
        """Each path, its state unless that is `indexed`, the reason, and how many detections it has."""
        columns = """
            path, nullif(iif(replaced, 'missing', coalesce(files.state, contents.state)), 'indexed'),
            coalesce(files.reason, contents.reason), (SELECT count(*) FROM detection_paths WHERE file = files.id)
        """
        return self._under(roots, columns)

    def video_signatures(self) -> Iterator[str | None]:
        query = "SELECT signature FROM contents CROSS JOIN files ON content = contents.id WHERE fps NOTNULL"
        return (signed for (signed,) in self.db.execute(query))

    def paths(self) -> Iterator[tuple[int, bytes]]:
        return self.db.execute("SELECT id, path FROM files")

    def cameras(self) -> list[str]:
        """The cameras' names. The query skips along the index from one name to the next, instead of scanning."""
        query = """
            WITH RECURSIVE names (name) AS (
                SELECT min(camera) FROM files WHERE place NOTNULL
                UNION ALL SELECT (SELECT min(camera) FROM files WHERE place NOTNULL AND camera > name) FROM names
                WHERE name NOTNULL
            )
            SELECT name FROM names UNION SELECT camera FROM files WHERE place IS NULL AND content NOTNULL ORDER BY 1
        """
        return [name for (name,) in self.db.execute(query) if name]

    def needs_calibration(self) -> bool:
        """Whether the statistics of the site or of a camera are out of date."""
        query = """
            SELECT EXISTS (SELECT 1 FROM files WHERE place IS NULL AND content NOTNULL)
                OR EXISTS (SELECT 1 FROM cameras WHERE people IS NULL)
        """
        return bool(self.store.get("unlearned") or self.store.value(query))

    def any_examined(self) -> bool:
        return bool(self.store.value("SELECT 1 FROM contents WHERE state != 'failed'"))

    def content(self, sha256: str) -> Content | None:
        query = f"""
            SELECT id, finished, fps, turn, state != 'failed' AND reason IS NOT ?, outdated, spans NOTNULL,
                {_THOROUGH_FPS}, taken, coalesce(reason LIKE '%damaged%' OR reason LIKE '%cut short%', 0),
                {_SKIMMED}
            FROM contents WHERE sha256 = ?
        """
        row = self.db.execute(query, (INTERRUPTED, sha256)).fetchone()
        return Content(*row) if row else None

    def was_examined(self, content: int, seconds: Seconds, fps: float, depth: int) -> bool:
        """Whether earlier passes have covered those seconds of a video as closely."""
        query = "SELECT start, stop FROM passes WHERE content = ? AND fps >= ? AND thorough >= ?"
        passes = merge_intervals(self.db.execute(query, (content, 0 if depth == SKIM else fps, depth)), 0)
        return any(start <= seconds[0] and seconds[1] <= stop for start, stop in passes)

    def _rows(self, clause: str, *parameters: object) -> list[FileRow]:
        columns = "files.id, path, signature, replaced, sha256, rotation, files.state IS NULL, camera"
        rows = self.db.execute(
            f"SELECT {columns} FROM files JOIN contents ON contents.id = content {clause}", parameters
        )
        return [FileRow(number, Path(os.fsdecode(path)), *rest) for number, path, *rest in rows]

    def at(self, path: Path) -> FileRow | None:
        """The row of what the path holds now."""
        return next(iter(self._rows("WHERE path = ? AND NOT replaced", os.fsencode(path))), None)

    def holders(self, sha256: str) -> list[FileRow]:
        """The rows of all paths that hold, or held, a content."""
        return self._rows("WHERE sha256 = ? ORDER BY files.id", sha256)

    def examined_under(self, folder: Path, most: int) -> list[FileRow]:
        """A sample of at most `most` files under the folder."""
        clause = "WHERE path >= ? AND path < ? AND signature NOTNULL ORDER BY sha256 LIMIT ?"
        return self._rows(clause, *_ranges_under([folder])[1], most)

    def without_camera(self, among: Sequence[int] | None) -> int:
        """How many examined files have none."""
        clause, parameters = FileSelection(files=among).clause()
        queries = (
            "files WHERE place NOTNULL AND examined",
            "files CROSS JOIN contents ON contents.id = content "
            "WHERE place IS NULL AND content NOTNULL AND contents.state != 'failed'",
        )
        return sum(
            self.store.value(f"SELECT count(*) FROM {x} AND camera IS NULL{clause}", *parameters) for x in queries
        )

    def _current(self, path: Path) -> tuple[int, int | None]:
        """The path's row id and content id. A new row is marked as waiting, so an interrupted run shows its gaps."""
        name = os.fsencode(path)
        return (
            self.db.execute("SELECT id, content FROM files WHERE path = ? AND NOT replaced", (name,)).fetchone()
            or self.db.execute(
                "INSERT INTO files (path, state, reason) VALUES (?, 'partial', ?) RETURNING id, content",
                (name, NOT_READ),
            ).fetchall()[0]
        )

    def expect(self, path: Path) -> None:
        """Mark a path as waiting to be read, if it is new."""
        self._current(path)

    def leave_for_later(self, path: Path, reason: str) -> int:
        """Mark a waiting file as not asked for, and return its row id. An earlier content at its path stays."""
        number, _ = self._current(path)
        self.db.execute("UPDATE files SET reason = ? WHERE id = ? AND content IS NULL", (reason, number))
        return number

    def drop_folder(self, path: bytes) -> None:
        """Remove a folder's row. It has one only for as long as it cannot be entered."""
        self.db.execute("DELETE FROM files WHERE path = ? AND content IS NULL AND signature IS NULL", (path,))

    def _vacate(self, path: Path) -> int:
        """A row for new content at the path. The row of an examined earlier content stays, marked as replaced."""
        number, content = self._current(path)
        if content is None or self.store.value("SELECT state FROM contents WHERE id = ?", content) == "failed":
            self.db.execute("UPDATE files SET start = NULL, ending = NULL WHERE id = ? AND content NOTNULL", (number,))
            return number
        self.db.execute("UPDATE files SET replaced = 1, state = NULL, reason = NULL WHERE id = ?", (number,))
        return self._current(path)[0]

    def record_unopened(self, path: Path, reason: str) -> None:
        """Mark a path as failed. The next run tries again, and its earlier detections stay."""
        query = "UPDATE files SET signature = NULL, state = 'failed', reason = ? WHERE id = ?"
        self.db.execute(query, (reason, self._current(path)[0]))

    def record_skipped(self, path: Path, reason: str) -> None:
        """Mark a path as skipped, without a content. The next run looks at it again."""
        query = "UPDATE files SET signature = NULL, content = NULL, state = 'skipped', reason = ? WHERE id = ?"
        self.db.execute(query, (reason, self._vacate(path)))

    def record_refused(self, path: Path, signature: str, sha256: str, moved: int | None, why: Unopened) -> int:
        """Mark a file as not media, or unreadable. That is kept on the path, since it may depend on the name."""
        self.db.execute("INSERT OR IGNORE INTO contents (sha256, state) VALUES (?, 'failed')", (sha256,))
        number, _ = self.attach(path, signature, sha256, moved)
        self.db.execute("UPDATE files SET state = ?, reason = ? WHERE id = ?", (why.state, why.reason, number))
        return number

    def attach(self, path: Path, signature: str, sha256: str, moved: int | None) -> tuple[int, int]:
        """Record what a path holds, and return its row id and content id. A `moved` row is reused, with its ids."""
        query = "INSERT OR IGNORE INTO contents (sha256, state, reason) VALUES (?, 'partial', ?)"
        self.db.execute(query, (sha256, INTERRUPTED))
        content = self.content(sha256)
        assert content
        number, held = self._current(path)
        if held != content.id:
            number = self._vacate(path)
            if moved is not None:
                self.db.execute("DELETE FROM files WHERE id = ?", (number,))
                number = moved
        self.db.execute(
            "UPDATE files SET path = ?, replaced = 0, signature = ?, content = ?, state = NULL, reason = NULL, "
            "unread = NULL WHERE id = ?",
            (os.fsencode(path), signature, content.id, number),
        )
        self.db.execute(
            "INSERT INTO detection_paths (detection, file) SELECT id, ?1 FROM detections WHERE content = ?2 "
            "AND id NOT IN (SELECT detection FROM detection_paths WHERE file = ?1) ORDER BY id",
            (number, content.id),
        )
        return number, content.id

    def grow(self, content: int, sha256: str, in_periods: bool) -> None:
        """Give a video's content the hash of the same recording, grown longer. It then waits to be read on.

        With `in_periods`, only a period is going to be read, so what was examined until now becomes a period too.
        """
        length = "coalesce((SELECT length FROM contents WHERE id = ?1), 0)"
        self.db.execute(f"UPDATE passes SET stop = min(stop, {length}) WHERE content = ?1", (content,))
        self.db.execute(
            "UPDATE contents SET sha256 = ?, state = 'partial', reason = ?, finished = 0, length = NULL, "
            "spans = coalesce(spans, iif(?, recorded, NULL)) WHERE id = ?",
            (sha256, INTERRUPTED, in_periods, content),
        )

    def inherit(self, earlier: int, number: int) -> None:
        """Copy the camera, clock and rotation to the row of the same recording, grown longer."""
        columns = ", ".join(COLUMNS.values())
        self.db.execute(
            f"UPDATE files SET ({columns}) = (SELECT {columns} FROM files WHERE id = ?) WHERE id = ?", (earlier, number)
        )


@dataclass(frozen=True)
class Rule:
    """One cell of a sources table, kept so that it also applies to files that are indexed later."""

    id: int  # a later table's are higher
    batch: int  # the same for all rules of one table
    scope: Path  # the folder that was being indexed when it was given
    parts: Parts  # the parts of the path in the table's row
    column: str
    value: str | float
    spent_on: str | None  # a start time applies to one recording only: the hash of the first that took it
    named: bool = False  # the value was parsed from the file's name, by a pattern

    @property
    def origin(self) -> str:
        return "name" if self.named else "table"


@contextmanager
def rehearsal(store: Store | None) -> Iterator[Store]:
    """A store in memory with a copy of the rules, on which a table can be tried."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.executescript(SCHEMA)
        rules = store.db.execute("SELECT * FROM rules") if store else ()
        db.executemany("INSERT INTO rules VALUES (?, ?, ?, ?, ?, ?, ?)", rules)
        yield Store(Path(), db)


class Rules:
    """The caller holds a transaction around each change."""

    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def all(self) -> list[Rule]:
        return [
            Rule(number, batch, Path(os.fsdecode(scope)), tuple(path.split("/")), *rest)
            for number, batch, scope, path, *rest in self.db.execute("SELECT * FROM rules")
        ]

    def add(self, batch: int, scope: Path, parts: Parts, column: str, value: str | float, spent_on: str | None) -> None:
        row = batch, os.fsencode(scope), "/".join(parts), column, value, spent_on
        self.db.execute("INSERT INTO rules VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)

    def remove(self, rules: Iterable[Rule]) -> None:
        self.db.executemany("DELETE FROM rules WHERE id = ?", [(rule.id,) for rule in rules])

    def spend(self, rule: Rule, sha256: str) -> bool:
        """Claim a start time for a recording. False if another has claimed it."""
        query = "UPDATE rules SET spent_on = ?1 WHERE id = ?2 AND coalesce(spent_on, ?1) = ?1"
        return bool(self.db.execute(query, (sha256, rule.id)).rowcount)

    def transfer(self, earlier: str, sha256: str) -> None:
        """Move a recording's claims to the same recording, grown longer."""
        self.db.execute("UPDATE rules SET spent_on = ? WHERE spent_on = ?", (sha256, earlier))

    def set(self, file: int, column: str, value: str | float | None, overrule: bool = True) -> None:
        name = COLUMNS[column]
        self.db.execute(f"UPDATE files SET {name} = ? WHERE id = ? AND (? OR {name} IS NULL)", (value, file, overrule))

    def has_start(self, file: int) -> bool:
        return bool(self.store.value("SELECT start FROM files WHERE id = ?", file))
