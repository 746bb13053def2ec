"""Forgetting files: out of the record, and out of the bytes of the store's folder."""

import json
import os
from contextlib import suppress
from pathlib import Path

from abos.media.sources import path_parts
from abos.store import audit
from abos.store.files import Files
from abos.store.forgotten import Forgotten
from abos.store.marks import Marks
from abos.store.reading import File, Reader
from abos.store.rules import Rules
from abos.store.store import VECTORS, Store
from abos_models.errors import AbosError


def select(store: Store, paths: list[Path], may_be_gone: bool) -> list[File]:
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


def discard_index(store: Store) -> None:
    """Within a transaction that removes or changes embeddings. No file from before it passes for a current one."""
    for path in store.folder.glob(VECTORS):
        path.unlink()
    store.put("erasures", (store.get("erasures") or 0) + 1)


def pictures_at(store: Store, path: Path) -> list[int]:
    """The subjects' pictures that were read at or under a path."""
    root, pictures = Path(os.path.realpath(path)), Marks(store).pictures()
    return [each.id for each in pictures if each.path and Path(os.fsdecode(each.path)).is_relative_to(root)]


def erase(
    store: Store, files: list[File], everything: bool, subjects: list[int], pictures: list[int], reason: str | None
) -> None:
    """For the holder of the writer's lock. Only hashes stay, so that `index` can leave the files out."""
    hashes = sorted({file.sha256 for file in files if file.sha256})
    ends = {parts[start:] for parts in (path_parts(str(file.path)) for file in files) for start in range(len(parts))}
    with store.transaction():
        marks = Marks(store)
        had = marks.with_content()
        marks.remove_subjects(list(marks.subjects().values()) if everything else subjects)
        marks.remove_pictures([*pictures, *(picture.id for picture in marks.pictures() if picture.sha256 in hashes)])
        Forgotten(store).add(files)
        Rules(store).remove(rule for rule in Rules(store).all() if everything or rule.parts in ends)
        store.db.execute(
            "DELETE FROM files WHERE id IN (SELECT value FROM json_each(?))", (json.dumps([f.id for f in files]),)
        )
        store.db.execute("DELETE FROM contents WHERE NOT EXISTS (SELECT 1 FROM files WHERE content = contents.id)")
        marks.remove_subjects(list(had - marks.with_content()))
        if files or everything:
            store.db.execute("DELETE FROM meta WHERE key = 'site'")
            discard_index(store)
        store.put("unscrubbed", 1)
        store.put("unlearned", 1)
        audit.append(store, "forget", reason, all=everything, files=len(files), sha256=hashes, subjects=len(subjects))
    scrub(store)


def scrub(store: Store) -> bool:
    """Rewrite the record, since deleted rows linger in its free space and its write-ahead log.

    Every writer calls this first, which completes an erasure that was broken off. Returns whether there was one.
    """
    if due := bool(store.get("unscrubbed")):
        # SQLite makes a whole copy on the way, which belongs on the store's own disk and in its private folder.
        with suppress(UnicodeEncodeError):  # SQL cannot name a folder whose name is not text
            store.db.execute("PRAGMA temp_store_directory = '{}'".format(str(store.folder).replace("'", "''")))
        try:
            store.db.execute("VACUUM")
        finally:
            store.db.execute("PRAGMA temp_store_directory = ''")
        if store.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise AbosError(
                "the forgotten files are out of the store, but another program is reading it, so their bytes remain; "
                "repeat this when it has finished"
            )
        store.put("unscrubbed", 0)
    return due
