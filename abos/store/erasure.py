"""Erasure: deleting files from the database, scrubbing their bytes from the disk, and remembering their hashes.

SQLite zeroes what it frees, but when it moves rows between pages, copies can stay in the pages' unused parts. So a
small database is vacuumed. In a large one, the tables of embeddings and thumbnails are only appended to, which moves
nothing: their erased rows are overwritten in place, and only the small tables are rewritten. Triggers overwrite
the `slots` of the sightings and the full embeddings that are deleted.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from abos.media import PICTURES, begins_with, path_parts, size_in, walk_files
from abos.store import audit
from abos.store.database import DATABASE, Store, note_moved_rows
from abos.store.files import Files, Rules
from abos.store.marks import Marks
from abos.store.reader import Reader
from abos.store.records import File
from abos_models.errors import AbosError
from abos_models.files import sha256_of

LARGE = 2**30  # bytes from which a database is too large to vacuum for each erasure
MOST_BLANK = 0.25  # the share of overwritten embeddings at which a vacuum is worth it after all
BLOBS = {"embeddings": "vector", "single_pass": "vector", "thumbnails": "jpeg"}
# Tables that are too large to rewrite, and hold no name, picture or embedding.
NUMBERS = "detections", "detection_paths", "frames", "sightings", "full_embeddings", "links"
_FREE_SLOTS = """
    DELETE FROM slots
    WHERE id NOT IN (SELECT vector FROM sightings WHERE vector NOTNULL UNION ALL SELECT slot FROM full_embeddings)
"""
_CLOCKS_OF_NOTHING = """
    DELETE FROM corrections
    WHERE camera NOTNULL AND NOT EXISTS (SELECT 1 FROM files WHERE corrections.camera = files.camera)
"""


def can_blank(store: Store, count: int) -> bool:
    """Whether `count` more detections can be erased in place, without a vacuum."""
    size = store.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    rowids = (
        store.value("SELECT (SELECT max(detection) FROM embeddings) - (SELECT min(detection) FROM embeddings)") or 0
    )
    moved = store.get("moved") or store.get("upgrading_to")
    return size >= LARGE and not moved and (store.get("blank") or 0) + count < MOST_BLANK * rowids


def blank(store: Store, rowids: list[int]) -> None:
    """Overwrite embeddings and thumbnails with zeros. Foreign keys must be off, or the rows would be deleted."""
    for table, column in BLOBS.items():
        query = f"UPDATE {table} SET {column} = zeroblob(length({column}))"
        store.db.execute(f"{query} WHERE detection IN (SELECT value FROM json_each(?))", (json.dumps(rowids),))
    store.put("blank", (store.get("blank") or 0) + len(rowids))


def rewrite_small_tables(store: Store) -> None:
    """Copy each small table into new pages, which zeroes its old ones. Foreign keys must be off."""
    db, counters = store.db, store.db.execute("SELECT seq, name FROM sqlite_sequence").fetchall()
    tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'").fetchall()
    db.execute("PRAGMA legacy_alter_table = ON")  # so that references stay with the name
    for table in (name for (name,) in tables if name not in (*BLOBS, *NUMBERS, "slots", "log")):
        query = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql NOTNULL ORDER BY type != 'table'"
        create, *others = (sql for (sql,) in db.execute(query, (table,)).fetchall())
        copy = f"INSERT INTO {table} SELECT * FROM old_rows"
        for statement in f"ALTER TABLE {table} RENAME TO old_rows", create, copy, "DROP TABLE old_rows", *others:
            db.execute(statement)
    db.execute("PRAGMA legacy_alter_table = OFF")
    db.execute("DELETE FROM sqlite_sequence")
    db.executemany("INSERT INTO sqlite_sequence (seq, name) VALUES (?, ?)", counters)


def _vacuum(store: Store) -> None:
    with store.transaction():
        store.db.execute(_FREE_SLOTS)
        note_moved_rows(store)
        if store.get("blank"):
            for table in BLOBS:
                store.db.execute(f"DELETE FROM {table} WHERE detection NOT IN (SELECT id FROM detections)")
            store.put("blank", 0)
    # SQLite makes a whole copy on the way, which belongs on the store's own disk and in its private folder.
    # SQL cannot name a folder whose name is not valid text.
    with suppress(UnicodeEncodeError):
        store.db.execute("PRAGMA temp_store_directory = '{}'".format(str(store.folder).replace("'", "''")))
    try:
        store.db.execute("VACUUM")
    finally:
        store.db.execute("PRAGMA temp_store_directory = ''")
    store.put("moved", 0)


def scrub(store: Store) -> bool:
    """Finish an erasure, and return whether one was pending. Every writer calls it first, in case of a crash."""
    if due := store.get("unscrubbed"):
        # Otherwise only the write-ahead log is left to clear.
        if due != "log":
            _vacuum(store)
        if store.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise AbosError(
                "the forgotten files are out of the store, but another program is reading it, so their bytes remain; "
                "repeat this when it has finished"
            )
        store.put("unscrubbed", 0)
    return bool(due)


def _hashed(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()


class Forgotten:
    """Hashes of forgotten files, by which `index` leaves them out. The caller holds a transaction for each change."""

    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def add(self, files: Iterable[File]) -> None:
        """A file that was not read, or has changed since, is known by its path until a run has seen it."""
        for file in files:
            if file.sha256:
                self.remember(file.path, size_in(file.signature), file.sha256)
            if file.outcome != "skipped" and not file.replaced and (not file.sha256 or file.overwritten):
                self.db.execute("INSERT INTO forgotten_paths VALUES (?, NULL, NULL)", (_hashed(file.path),))

    def remember(self, path: Path, size: int, sha256: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", (sha256,))
        query = "DELETE FROM forgotten_paths WHERE path_sha256 = ?1 AND coalesce(sha256, ?2) = ?2"
        self.db.execute(query, (_hashed(path), sha256))
        self.db.execute("INSERT INTO forgotten_paths VALUES (?, ?, ?)", (_hashed(path), size, sha256))

    def had(self, path: Path) -> bool:
        return bool(self.store.value("SELECT 1 FROM forgotten_paths WHERE path_sha256 = ?", _hashed(path)))

    def covers(self, file: BinaryIO, path: Path, sha256: str) -> bool:
        """Whether it is a forgotten file, or one that a recorder has added to since."""
        earlier = self.db.execute("SELECT size, sha256 FROM forgotten_paths WHERE path_sha256 = ?", (_hashed(path),))
        return bool(self.store.value("SELECT 1 FROM forgotten WHERE sha256 = ?", sha256)) or any(
            digest is None or begins_with(file, size, digest) for size, digest in earlier.fetchall()
        )

    def readmit(self, path: Path, sha256: str) -> None:
        self.db.execute("DELETE FROM forgotten WHERE sha256 = ?", (sha256,))
        self.db.execute("DELETE FROM forgotten_paths WHERE path_sha256 = ?", (_hashed(path),))


def files_to_erase(store: Store, paths: list[Path], may_be_gone: bool) -> list[File]:
    """The files at or under the paths, and their copies elsewhere, which share the same embeddings and pictures.

    A path with none is refused, unless it was forgotten, or `may_be_gone` by an erasure that has just been completed.
    """
    named, reader = set[int](), Reader(store)
    for path in paths:
        roots = Path(os.path.realpath(path)), Path(os.path.realpath(path.parent), path.name)
        under = set(Files(store).ids_under(roots))
        if not (under or may_be_gone or pictures_at(store, path) or any(map(Forgotten(store).had, roots))):
            raise AbosError(f"the store has no file at or under {path}; nothing was erased")
        named |= under
    return reader.with_copies(named)


def _hashes_at(store: Store, root: Path) -> Iterator[str]:
    """Of the file at a path, or of the pictures under it. Those that are indexed are known by their hashes already."""
    for path in (Path(os.fsdecode(name)) for name, x in walk_files([root], DATABASE).items() if isinstance(x, str)):
        if path == root or (path.suffix.lower() in PICTURES and not Files(store).at(path)):
            with suppress(OSError):
                yield sha256_of(path)


def pictures_at(store: Store, path: Path) -> list[int]:
    """The ids of the subjects' pictures that were read at or under a path, or that are the same as a file there.

    A picture that was piped in, or dropped on the review page, has no path.
    """
    root, pictures = Path(os.path.realpath(path)), Marks(store).pictures()
    own = {each.id for each in pictures if each.path and Path(os.fsdecode(each.path)).is_relative_to(root)}
    worth_it = any(not each.path for each in pictures) or (pictures and root.is_file())
    hashes = set(_hashes_at(store, root) if worth_it else ())
    return [each.id for each in pictures if each.id in own or each.sha256 in hashes]


def _delete(store: Store, files: list[int], contents: list[int]) -> None:
    """Delete files and contents with their dependent rows, but not embeddings or thumbnails. Needs no foreign keys."""
    chosen = "IN (SELECT value FROM json_each(?1))"
    views = f"IN (SELECT id FROM detections WHERE content {chosen})"
    store.db.execute(f"UPDATE contents SET next = NULL WHERE next {chosen}", (json.dumps(contents),))
    for table, clause, numbers in (
        ("marks", f"id IN (SELECT id FROM detection_paths WHERE file {chosen})", files),
        ("detection_paths", f"file {chosen}", files),
        ("files", f"id {chosen}", files),
        ("full_embeddings", f"detection {views}", contents),
        ("links", f"later {views} OR earlier {views}", contents),
        ("corrections", f"detection {views} OR other {views}", contents),
        *((table, f"content {chosen}", contents) for table in ("detections", "frames", "passes", "sightings")),
        ("contents", f"id {chosen}", contents),
    ):
        store.db.execute(f"DELETE FROM {table} WHERE {clause}", (json.dumps(numbers),))


def erase(
    store: Store,
    files: list[File],
    everything: bool,
    subjects: list[int],
    pictures: list[int],
    reason: str | None,
    detach: Callable[[list[int]], object],
) -> None:
    """Erase files, subjects and pictures. Only hashes stay, for `Forgotten`. Needs the writer's lock.

    `detach` is called first, with the contents, to cut the sightings that go on in other files.
    """
    from abos.store.vectors import discard_index, discard_shards, remove_stale_shards

    hashes, marks = sorted({file.sha256 for file in files if file.sha256}), Marks(store)
    ends = {parts[start:] for parts in (path_parts(str(file.path)) for file in files) for start in range(len(parts))}
    contents = list({file.content for file in files if file.content})
    query = "SELECT json_group_array(id) FROM detections WHERE content IN (SELECT value FROM json_each(?))"
    rowids = [] if everything else json.loads(store.value(query, json.dumps(contents)))
    quick = not everything and can_blank(store, len(rowids))
    store.db.execute(f"PRAGMA foreign_keys = {not quick}")
    with store.transaction():
        had = marks.with_content()
        detach([] if everything else contents)
        marks.remove_subjects(list(marks.subjects().values()) if everything else subjects)
        marks.remove_pictures([*pictures, *(picture.id for picture in marks.pictures() if picture.sha256 in hashes)])
        Forgotten(store).add(files)
        Rules(store).remove(rule for rule in Rules(store).all() if everything or rule.parts in ends)
        _delete(store, [file.id for file in files], contents)
        store.db.execute(_CLOCKS_OF_NOTHING)
        marks.remove_subjects(list(had - marks.with_content()))
        if files or everything:
            store.db.execute("DELETE FROM meta WHERE key = 'site'")
        if quick:
            discard_shards(store, rowids)
            remove_stale_shards(store)
            blank(store, rowids)
            rewrite_small_tables(store)
        else:
            store.db.execute("DELETE FROM contents WHERE NOT EXISTS (SELECT 1 FROM files WHERE content = contents.id)")
            discard_index(store)
        store.put("unscrubbed", "log" if quick else 1)
        store.put("unlearned", 1)
        audit.append(store, "forget", reason, all=everything, files=len(files), sha256=hashes, subjects=len(subjects))
    store.db.execute("PRAGMA foreign_keys = ON")
    scrub(store)
