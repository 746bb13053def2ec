"""What the record notes of paths and their contents. The caller holds a transaction around each change."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from abos.media.clocks import Source
from abos.store.store import Store

NOT_READ = "not read yet; run `abos index` again"
INTERRUPTED = "not read to its end yet; run `abos index` again"
FORGOTTEN = "forgotten earlier; `abos index --include-forgotten` brings it back"


@dataclass(frozen=True)
class Content:
    id: int
    finished: bool
    fps: float | None

    def needs_reading(self, fps: float) -> bool:
        return not self.finished or (self.fps is not None and self.fps < fps)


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

    def signatures_under(self, roots: Iterable[Path], fps: float) -> Iterator[tuple[bytes, str | None]]:
        """Each path, with its signature if reading it at that rate would add nothing."""
        settled = f"NOT replaced AND (files.state IS NOT NULL OR finished AND coalesce(fps, {fps}) >= {fps})"
        return self._under(roots, f"path, iif({settled}, signature, NULL)")

    def states_under(self, roots: Iterable[Path]) -> Iterator[tuple[bytes, str | None, str, int]]:
        """Each path, its state unless that is `indexed`, the reason, and how many detections it has."""
        columns = """
            path, nullif(iif(replaced, 'missing', coalesce(files.state, contents.state)), 'indexed'),
            coalesce(files.reason, contents.reason), (SELECT count(*) FROM detection_paths WHERE file = files.id)
        """
        return self._under(roots, columns)

    def paths(self) -> Iterator[tuple[int, bytes]]:
        return self.db.execute("SELECT id, path FROM files")

    def by_camera(self) -> dict[str, list[int]]:
        query = "SELECT camera, json_group_array(id) FROM files WHERE camera NOTNULL GROUP BY 1"
        return {camera: json.loads(ids) for camera, ids in self.db.execute(query)}

    def any_examined(self) -> bool:
        return bool(self.store.value("SELECT 1 FROM contents WHERE state != 'failed'"))

    def content(self, sha256: str) -> Content | None:
        row = self.db.execute("SELECT id, finished, fps FROM contents WHERE sha256 = ?", (sha256,)).fetchone()
        return Content(*row) if row else None

    def _current(self, path: Path) -> tuple[int, int | None]:
        """The path's row and content. A new row says that the file waits, so a broken-off run shows its gaps."""
        name = os.fsencode(path)
        return (
            self.db.execute("SELECT id, content FROM files WHERE path = ? AND NOT replaced", (name,)).fetchone()
            or self.db.execute(
                "INSERT INTO files (path, state, reason) VALUES (?, 'partial', ?) RETURNING id, content",
                (name, NOT_READ),
            ).fetchall()[0]
        )

    def expect(self, path: Path) -> None:
        self._current(path)

    def drop_folder(self, path: bytes) -> None:
        """A folder has a row only for as long as it cannot be entered."""
        self.db.execute("DELETE FROM files WHERE path = ? AND content IS NULL AND signature IS NULL", (path,))

    def _vacate(self, path: Path) -> int:
        """A row for new content at the path. What was examined there before stays, as replaced."""
        number, content = self._current(path)
        if content is None or self.store.value("SELECT state FROM contents WHERE id = ?", content) == "failed":
            return number
        self.db.execute("UPDATE files SET replaced = 1, state = NULL, reason = NULL WHERE id = ?", (number,))
        return self._current(path)[0]

    def record_unopened(self, path: Path, reason: str) -> None:
        """The next run tries again. Anything found in the file before stays."""
        query = "UPDATE files SET signature = NULL, state = 'failed', reason = ? WHERE id = ?"
        self.db.execute(query, (reason, self._current(path)[0]))

    def record_skipped(self, path: Path, reason: str) -> None:
        """Without any content. The next run looks at the path again."""
        query = "UPDATE files SET signature = NULL, content = NULL, state = 'skipped', reason = ? WHERE id = ?"
        self.db.execute(query, (reason, self._vacate(path)))

    def record_refused(self, path: Path, signature: str, sha256: str, state: str, reason: str) -> None:
        """The verdict is the path's, since it may rest on the name: the same bytes may be read under another."""
        self.db.execute("INSERT OR IGNORE INTO contents (sha256, state) VALUES (?, 'failed')", (sha256,))
        self.attach(path, signature, sha256)
        self.db.execute("UPDATE files SET state = ?, reason = ? WHERE id = ?", (state, reason, self._current(path)[0]))

    def attach(self, path: Path, signature: str, sha256: str) -> Content:
        """Note what the path holds. A file that has left another path is recognised, and keeps its ids."""
        query = "INSERT OR IGNORE INTO contents (sha256, state, reason) VALUES (?, 'partial', ?)"
        self.db.execute(query, (sha256, INTERRUPTED))
        content = self.content(sha256)
        assert content
        number, held = self._current(path)
        if held != content.id:
            number = self._vacate(path)
            if (moved := self._left_behind(content.id, path)) is not None:
                self.db.execute("DELETE FROM files WHERE id = ?", (number,))
                number = moved
        self.db.execute(
            "UPDATE files SET path = ?, replaced = 0, signature = ?, content = ?, state = NULL, reason = NULL "
            "WHERE id = ?",
            (os.fsencode(path), signature, content.id, number),
        )
        self.db.execute(
            "INSERT INTO detection_paths (detection, file) SELECT id, ?1 FROM detections WHERE content = ?2 "
            "AND id NOT IN (SELECT detection FROM detection_paths WHERE file = ?1) ORDER BY id",
            (number, content.id),
        )
        return content

    def _left_behind(self, content: int, path: Path) -> int | None:
        """This content's row that is no longer at its path. Among copies, the one whose path ends most like this."""
        rows = self.db.execute("SELECT id, path, replaced FROM files WHERE content = ? ORDER BY id", (content,))
        gone = {number: name for number, name, replaced in rows if replaced or not os.path.lexists(name)}

        def likeness(number: int) -> list[bool]:
            pairs = zip(reversed(Path(os.fsdecode(gone[number])).parts), reversed(path.parts), strict=False)
            return [before == now for before, now in pairs]

        return max(gone, key=likeness, default=None)

    def set_source(self, path: Path, source: Source) -> None:
        query = "UPDATE files SET camera = ?, start = ?, zone = ?, clock_offset = ? WHERE path = ? AND NOT replaced"
        self.db.execute(query, (*astuple(source), os.fsencode(path)))
