"""What the record notes of paths and their contents. The caller holds a transaction around each change."""

import os
from dataclasses import astuple, dataclass
from pathlib import Path

from abos_cli.media.clocks import Source
from abos_cli.store.store import Store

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


class Filer:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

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
            "INSERT INTO detections (person, file) SELECT id, ?1 FROM people WHERE content = ?2 "
            "AND id NOT IN (SELECT person FROM detections WHERE file = ?1) ORDER BY id",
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
