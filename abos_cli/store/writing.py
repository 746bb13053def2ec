"""How indexing changes the record. The caller holds a transaction around each change that must be whole."""

import io
import os
from dataclasses import astuple, dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import Image

from abos_cli.media.clocks import Source
from abos_cli.media.frames import Frame
from abos_cli.store.store import Store
from abos_cli.store.vectors import pack, unpack
from abos_models.encoder import People
from abos_models.pictures import Pixels, cut

THUMBNAIL = (160, 160)
NOT_READ = "not read yet; run `abos index` again"
INTERRUPTED = "not read to its end yet; run `abos index` again"


@dataclass(frozen=True)
class Content:
    id: int
    finished: bool
    fps: float | None

    def needs_reading(self, fps: float) -> bool:
        return not self.finished or (self.fps is not None and self.fps < fps)


def thumbnail(crop: Pixels) -> bytes:
    image, file = Image.fromarray(crop), io.BytesIO()
    image.thumbnail(THUMBNAIL)
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


class Writer:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def settled(self, fps: float) -> dict[Path, str]:
        """The signature of each file that need not be read again while it stays the same."""
        query = """
            SELECT path, signature FROM files LEFT JOIN contents ON contents.id = content
            WHERE NOT replaced AND signature IS NOT NULL
                AND (files.state IS NOT NULL OR finished AND coalesce(fps, ?1) >= ?1)
        """
        return {Path(os.fsdecode(path)): signature for path, signature in self.db.execute(query, (fps,))}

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

    def drop_entered_folders(self, roots: list[Path], seen: set[Path]) -> None:
        """A folder has a row only for as long as it cannot be entered."""
        for number, name in self.db.execute(
            "SELECT id, path FROM files WHERE content IS NULL AND signature IS NULL"
        ).fetchall():
            path = Path(os.fsdecode(name))
            if path not in seen and os.path.isdir(path) and any(path.is_relative_to(root) for root in roots):
                self.db.execute("DELETE FROM files WHERE id = ?", (number,))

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
        content = Content(
            *self.db.execute("SELECT id, finished, fps FROM contents WHERE sha256 = ?", (sha256,)).fetchone()
        )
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

    def add_frame(self, content: int, frame: Frame, people: People) -> list[int]:
        """Returns the people's ids."""
        if frame.number is not None:
            self.db.execute(
                "INSERT INTO frames VALUES (?, ?, ?, ?)", (content, frame.number, frame.pts, frame.checksum)
            )
        ids = []
        for box, confidence, embedding in zip(people.boxes, people.confidences, people.embeddings, strict=True):
            corners = [round(float(value), 1) for value in box]
            (person,) = self.db.execute(
                "INSERT INTO people VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL) RETURNING id",
                (content, frame.number, frame.seconds, *corners, round(float(confidence), 4)),
            ).fetchall()[0]
            self.db.execute("INSERT INTO embeddings VALUES (?, ?)", (person, pack(embedding)))
            self.db.execute("INSERT INTO thumbnails VALUES (?, ?)", (person, thumbnail(cut(frame.pixels, box))))
            query = "INSERT INTO detections (person, file) SELECT ?, id FROM files WHERE content = ? ORDER BY id"
            self.db.execute(query, (person, content))
            ids.append(person)
        return ids

    def has_frame(self, content: int, number: int) -> bool:
        return bool(self.store.value("SELECT 1 FROM frames WHERE content = ? AND number = ?", content, number))

    def people_in(self, content: int, number: int | None) -> tuple[list[int], People]:
        rows = self.db.execute(
            "SELECT id, x1, y1, x2, y2, confidence, vector FROM people JOIN embeddings ON person = id "
            "WHERE content = ? AND frame = ? ORDER BY id",
            (content, number),
        ).fetchall()
        numbers = np.array([row[1:6] for row in rows], np.float32).reshape(-1, 5)
        return [row[0] for row in rows], People(numbers[:, :4], numbers[:, 4], unpack([row[6] for row in rows]))

    def set_sightings(self, people: list[int], sightings: list[int]) -> None:
        query = "UPDATE people SET sighting = ?1 WHERE id = ?2 AND sighting IS NOT ?1"
        self.db.executemany(query, zip(sightings, people, strict=True))

    def begin_video(self, content: int, fps: float) -> None:
        query = "UPDATE contents SET state = 'partial', reason = ?, finished = 0, fps = ? WHERE id = ?"
        self.db.execute(query, (INTERRUPTED, fps, content))

    def finish(self, content: int, state: str, reason: str | None, taken: datetime | None = None) -> None:
        query = "UPDATE contents SET state = ?, reason = ?, finished = 1, taken = ? WHERE id = ?"
        self.db.execute(query, (state, reason, taken and taken.isoformat(), content))

    def set_source(self, path: Path, source: Source) -> None:
        query = "UPDATE files SET camera = ?, start = ?, zone = ?, clock_offset = ? WHERE path = ? AND NOT replaced"
        self.db.execute(query, (*astuple(source), os.fsencode(path)))
