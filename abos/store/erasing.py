"""Forgetting files: out of the record, and out of the bytes of the store's folder."""

import json
import os
from pathlib import Path

from abos.media.sources import path_parts
from abos.store import audit
from abos.store.files import Files
from abos.store.forgotten import Forgotten
from abos.store.marks import Marks
from abos.store.reading import Reader
from abos.store.records import File
from abos.store.rules import Rules
from abos.store.scrubbing import blank, can_blank, note_moved_rows, rewrite_small_tables, scrub
from abos.store.store import VECTORS, Store
from abos.store.vectors import discard_shards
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
    """Within a transaction that deletes or changes embeddings. No file from before it passes for a current one."""
    for path in store.folder.glob(VECTORS):
        path.unlink()
    store.put("erasures", (store.get("erasures") or 0) + 1)
    note_moved_rows(store)


def pictures_at(store: Store, path: Path) -> list[int]:
    """The subjects' pictures that were read at or under a path."""
    root, pictures = Path(os.path.realpath(path)), Marks(store).pictures()
    return [each.id for each in pictures if each.path and Path(os.fsdecode(each.path)).is_relative_to(root)]


def _delete(store: Store, files: list[int], contents: list[int]) -> None:
    """With all that refers to them but embeddings and pictures, whether or not foreign keys are on."""
    chosen = "IN (SELECT value FROM json_each(?))"
    for table, clause, numbers in (
        ("marks", f"id IN (SELECT id FROM detection_paths WHERE file {chosen})", files),
        ("detection_paths", f"file {chosen}", files),
        ("files", f"id {chosen}", files),
        *((table, f"content {chosen}", contents) for table in ("detections", "frames", "sightings")),
        ("contents", f"id {chosen}", contents),
    ):
        store.db.execute(f"DELETE FROM {table} WHERE {clause}", (json.dumps(numbers),))


def erase(
    store: Store, files: list[File], everything: bool, subjects: list[int], pictures: list[int], reason: str | None
) -> None:
    """For the holder of the writer's lock. Only hashes stay, so that `index` can leave the files out."""
    hashes, marks = sorted({file.sha256 for file in files if file.sha256}), Marks(store)
    ends = {parts[start:] for parts in (path_parts(str(file.path)) for file in files) for start in range(len(parts))}
    contents = list({file.content for file in files if file.content})
    query = "SELECT json_group_array(id) FROM detections WHERE content IN (SELECT value FROM json_each(?))"
    keys = [] if everything else json.loads(store.value(query, json.dumps(contents)))
    quick = not everything and can_blank(store, len(keys))
    store.db.execute(f"PRAGMA foreign_keys = {not quick}")
    with store.transaction():
        had = marks.with_content()
        marks.remove_subjects(list(marks.subjects().values()) if everything else subjects)
        marks.remove_pictures([*pictures, *(picture.id for picture in marks.pictures() if picture.sha256 in hashes)])
        Forgotten(store).add(files)
        Rules(store).remove(rule for rule in Rules(store).all() if everything or rule.parts in ends)
        _delete(store, [file.id for file in files], contents)
        marks.remove_subjects(list(had - marks.with_content()))
        if files or everything:
            store.db.execute("DELETE FROM meta WHERE key = 'site'")
        if quick:
            discard_shards(store, keys)
            blank(store, keys)
            rewrite_small_tables(store)
        else:
            store.db.execute("DELETE FROM contents WHERE NOT EXISTS (SELECT 1 FROM files WHERE content = contents.id)")
            discard_index(store)
        store.put("unscrubbed", "log" if quick else 1)
        store.put("unlearned", 1)
        audit.append(store, "forget", reason, all=everything, files=len(files), sha256=hashes, subjects=len(subjects))
    store.db.execute("PRAGMA foreign_keys = ON")
    scrub(store)
