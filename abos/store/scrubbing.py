"""Getting deleted rows out of the record's bytes.

SQLite zeroes what it frees. But when it moves rows between pages, copies can stay in the pages' unused parts. So a
small record is rewritten whole. In a large one, the two tables of embeddings and pictures are only appended to, which
moves nothing. Their forgotten rows are overwritten where they lie, and the small tables are rewritten.
"""

import json
from contextlib import suppress

from abos.store.store import Store
from abos_models.errors import AbosError

LARGE = 2**30  # bytes
MOST_BLANK = 0.25  # of the embeddings, beyond which their room is worth a rewrite
BLOBS = {"embeddings": "vector", "thumbnails": "jpeg"}
NUMBERS = "detections", "detection_paths", "frames"  # too large to rewrite, and with no name, picture or embedding


def note_moved_rows(store: Store) -> None:
    """Within a transaction that deletes or resizes embeddings or pictures. The next erasure rewrites everything."""
    store.put("moved", 1)


def can_blank(store: Store, count: int) -> bool:
    """Whether so many more detections may be erased without rewriting the whole record."""
    size = store.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    keys = store.value("SELECT (SELECT max(detection) FROM embeddings) - (SELECT min(detection) FROM embeddings)") or 0
    moved = store.get("moved") or store.get("upgrading_to")
    return size >= LARGE and not moved and (store.get("blank") or 0) + count < MOST_BLANK * keys


def blank(store: Store, keys: list[int]) -> None:
    """Within a transaction that has foreign keys off, or the rows would be deleted with their detections."""
    for table, column in BLOBS.items():
        query = f"UPDATE {table} SET {column} = zeroblob(length({column}))"
        store.db.execute(f"{query} WHERE detection IN (SELECT value FROM json_each(?))", (json.dumps(keys),))
    store.put("blank", (store.get("blank") or 0) + len(keys))


def rewrite_small_tables(store: Store) -> None:
    """Likewise. Each is copied into new pages, and its old ones are zeroed."""
    db, counters = store.db, store.db.execute("SELECT seq, name FROM sqlite_sequence").fetchall()
    tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'").fetchall()
    db.execute("PRAGMA legacy_alter_table = ON")  # so that references stay with the name
    for table in (name for (name,) in tables if name not in (*BLOBS, *NUMBERS, "log")):
        query = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql NOTNULL ORDER BY type != 'table'"
        create, *others = (sql for (sql,) in db.execute(query, (table,)).fetchall())
        copy = f"INSERT INTO {table} SELECT * FROM old_rows"
        for statement in f"ALTER TABLE {table} RENAME TO old_rows", create, copy, "DROP TABLE old_rows", *others:
            db.execute(statement)
    db.execute("PRAGMA legacy_alter_table = OFF")
    db.execute("DELETE FROM sqlite_sequence")
    db.executemany("INSERT INTO sqlite_sequence (seq, name) VALUES (?, ?)", counters)


def _vacuum(store: Store) -> None:
    if store.get("blank"):
        with store.transaction():
            for table in BLOBS:
                store.db.execute(f"DELETE FROM {table} WHERE detection NOT IN (SELECT id FROM detections)")
            note_moved_rows(store)
            store.put("blank", 0)
    # SQLite makes a whole copy on the way, which belongs on the store's own disk and in its private folder.
    with suppress(UnicodeEncodeError):  # SQL cannot name a folder whose name is not text
        store.db.execute("PRAGMA temp_store_directory = '{}'".format(str(store.folder).replace("'", "''")))
    try:
        store.db.execute("VACUUM")
    finally:
        store.db.execute("PRAGMA temp_store_directory = ''")
    store.put("moved", 0)


def scrub(store: Store) -> bool:
    """Every writer calls this first, which completes an erasure that was broken off. Returns whether there was one."""
    if due := store.get("unscrubbed"):
        if due != "log":  # else only the write-ahead log is left
            _vacuum(store)
        if store.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise AbosError(
                "the forgotten files are out of the store, but another program is reading it, so their bytes remain; "
                "repeat this when it has finished"
            )
        store.put("unscrubbed", 0)
    return bool(due)
