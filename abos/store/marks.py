"""Subjects, their pictures, and what a reviewer has accepted or rejected for them.

A mark is kept on the detection by which it was made, and holds for that detection's sighting.
"""

import json
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from abos.store.database import Store
from abos_models.errors import AbosError

JOINERS = dict.fromkeys((0x200C, 0x200D))  # of zero width. Persian, Indic scripts and emoji are spelled with them
LONGEST_NAME, LONGEST_NOTE = 80, 2000

_OF_SUBJECT = """
    SELECT id, coalesce(sighting, key), accepted, note FROM (
        SELECT marks.id, detection AS key, accepted, note, marks.rowid AS made
        FROM marks JOIN detection_paths USING (id) WHERE subject = ?
    ) JOIN (SELECT id AS key, sighting FROM detections) USING (key) ORDER BY made
"""


@dataclass(frozen=True)
class Mark:
    """A reviewer's verdict on one sighting, for one subject."""

    id: int  # of the detection, as users see it
    row: int  # its track id; or for a single still, its row id
    accepted: bool
    note: str | None = None


@dataclass(frozen=True)
class SubjectPicture:
    id: int
    path: bytes | None  # where it was read
    sha256: str  # of that file
    facts: dict[str, Any]  # `label`, `frame`, `box`, `grey` and `cut`
    jpeg: bytes
    vector: bytes


def _folded(name: str) -> str:
    return name.translate(JOINERS).casefold()


class Marks:
    """The caller holds a transaction around each change."""

    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def subjects(self) -> dict[str, int]:
        return dict(self.db.execute("SELECT name, id FROM subjects ORDER BY id"))

    def find(self, name: str) -> tuple[str, int] | None:
        """A subject's stored name and id, ignoring case and joiners."""
        return next((pair for pair in self.subjects().items() if _folded(pair[0]) == _folded(name)), None)

    def named(self, name: str) -> tuple[str, int]:
        if found := self.find(name):
            return found
        known = ", ".join(self.subjects()) or "none; `abos mark` makes one"
        raise AbosError(f"the store has no subject {name} (it has: {known})")

    def add_subject(self, name: str) -> tuple[str, int]:
        return self.db.execute("INSERT INTO subjects (name) VALUES (?) RETURNING name, id", (name,)).fetchall()[0]

    def remove_subjects(self, subjects: list[int]) -> None:
        for table, column in ("marks", "subject"), ("pictures", "subject"), ("subjects", "id"):
            self.db.execute(
                f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))", (json.dumps(subjects),)
            )

    def with_content(self) -> set[int]:
        """The subjects that have a mark or a picture."""
        return {row[0] for row in self.db.execute("SELECT subject FROM marks UNION SELECT subject FROM pictures")}

    def of(self, subject: int) -> list[Mark]:
        """A subject's marks, oldest first. A sighting may have several, which agree."""
        rows = self.db.execute(_OF_SUBJECT, (subject,))
        return [Mark(number, row, bool(accepted), note) for number, row, accepted, note in rows]

    def put(self, subject: int, number: int, accepted: bool | None) -> None:
        if accepted is None:
            self.db.execute("DELETE FROM marks WHERE subject = ? AND id = ?", (subject, number))
        else:
            query = "INSERT OR IGNORE INTO marks (subject, id, accepted) VALUES (?, ?, ?)"
            self.db.execute(query, (subject, number, accepted))

    def subject_note(self, subject: int) -> str | None:
        return self.store.value("SELECT note FROM subjects WHERE id = ?", subject)

    def put_note(self, subject: int, rows: Collection[int], note: str | None) -> None:
        """Put a note on the marks of these sightings; or without any, on the subject."""
        if not rows:
            self.db.execute("UPDATE subjects SET note = ? WHERE id = ?", (note, subject))
        changes = [(note, subject, mark.id) for mark in self.of(subject) if mark.row in rows]
        self.db.executemany("UPDATE marks SET note = ? WHERE subject = ? AND id = ?", changes)

    def rename(self, subject: int, name: str) -> None:
        self.db.execute("UPDATE subjects SET name = ? WHERE id = ?", (name, subject))

    def everyones(self) -> list[tuple[str, int, bool]]:
        """Every mark: its subject's name, the row id by which it was made, and whether it is accepted."""
        query = """
            SELECT name, detection, accepted FROM marks CROSS JOIN detection_paths USING (id)
            JOIN subjects ON subjects.id = subject ORDER BY marks.rowid
        """
        return [(name, rowid, bool(accepted)) for name, rowid, accepted in self.db.execute(query)]

    def copy(self, rowid: int, other: int) -> None:
        """Give another detection the marks that were made by this one."""
        query = """
            INSERT OR IGNORE INTO marks (subject, id, accepted, note)
            SELECT subject, (SELECT min(id) FROM detection_paths WHERE detection = ?2), accepted, note
            FROM marks JOIN detection_paths USING (id) WHERE detection = ?1
        """
        self.db.execute(query, (rowid, other))

    def pictures(self, subject: int | None = None) -> list[SubjectPicture]:
        """Of one subject, or of all."""
        query = "SELECT id, path, sha256, facts, jpeg, vector FROM pictures WHERE coalesce(?, subject) = subject"
        rows = self.db.execute(f"{query} ORDER BY id", (subject,))
        return [SubjectPicture(n, path, sha256, json.loads(facts), *rest) for n, path, sha256, facts, *rest in rows]

    def add_picture(self, subject: int, picture: SubjectPicture) -> None:
        facts = json.dumps(picture.facts)
        row = subject, picture.path, picture.sha256, facts, picture.jpeg, picture.vector
        self.db.execute("INSERT INTO pictures VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)

    def set_vector(self, picture: int, vector: bytes) -> None:
        self.db.execute("UPDATE pictures SET vector = ? WHERE id = ?", (vector, picture))

    def remove_pictures(self, pictures: list[int]) -> None:
        self.db.execute("DELETE FROM pictures WHERE id IN (SELECT value FROM json_each(?))", (json.dumps(pictures),))


def checked_name(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    visible = name.translate(JOINERS).strip()
    if not (visible and len(name) <= LONGEST_NAME and visible.isprintable()):
        raise AbosError(f"a subject is a label of 1 to {LONGEST_NAME} printable characters, such as red-jacket")
    return name


def checked_note(note: str) -> str | None:
    """A note on one line. An empty one is None."""
    note = unicodedata.normalize("NFC", " ".join(note.split()))
    if len(note) > LONGEST_NOTE or any(unicodedata.category(c) in ("Cc", "Cs") for c in note):
        raise AbosError(f"a note is text of at most {LONGEST_NOTE:,} characters, without control characters")
    return note or None


def marks_of(store: Store, name: str) -> list[Mark]:
    """A subject's marks, one for each sighting, oldest first."""
    marks, firsts = Marks(store), dict[int, Mark]()
    for mark in marks.of(marks.named(checked_name(name))[1]):
        firsts.setdefault(mark.row, mark)
    return list(firsts.values())
