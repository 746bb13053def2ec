"""Nearest-neighbour search over *rows*: sightings, and detections that are in none. A row has its anchor's row id.

FAISS proposes rows from 8-bit codes, and the stored embeddings decide, so the order is exact. The index has a file (a
shard) for each range of row ids. One that is absent, damaged or stale is built again from the database.
"""

import heapq
import json
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from abos.store.database import VECTORS, DamageError, Store, note_moved_rows, writer_lock
from abos.store.embeddings import PAGE, embeddings_of, last_rowid, unpack
from abos.store.faiss_process import start_faiss, with_faiss
from abos.store.shard_file import PLACES, Bytes, Found, Part, Section, ShardFile, encode, search_each
from abos_models.pictures import Floats, unit

LAYOUT = 4  # of a file
SHARD = 131_072  # row ids in one file
FEW = 8192  # row ids. A search builds a shard of fewer in less time than `index` would need to import FAISS
# A shard is first asked for FIRST results, and each time that they run out, for DEEPER times more.
FIRST, DEEPER = 40, 16
BATCH = 64  # rows scored at a time
KEPT = 8192  # rows whose embeddings a search keeps in memory
ROUNDING = 1e-5  # float32 error between two ways to sum a product

_ROW_VECTORS = """
    SELECT iif(sightings.id, slots.vector, (SELECT vector FROM vectors WHERE detection = value)),
        sightings.id AND sightings.vector IS NULL
    FROM json_each(?) LEFT JOIN sightings ON sightings.id = value LEFT JOIN slots ON slots.id = sightings.vector
    ORDER BY key
"""
# Each shard's number, then what differs in another store, after a change, or after a new detection.
_STATES = """
    SELECT numbers.value, detection, vector, (SELECT value FROM meta WHERE key = 'erasures'),
        (SELECT value FROM meta WHERE key = 'erasures-' || numbers.value)
    FROM json_each(?1) numbers CROSS JOIN vectors ON detection = (
        SELECT max(id) FROM detections WHERE id > ?2 * numbers.value AND id <= ?2 * (numbers.value + 1)
    )
"""

Flags = NDArray[np.bool_]


def embeddings_of_rows(store: Store, rows: Sequence[int]) -> Floats:
    """[R, D] unit vectors. A sighting that has none yet, as in the middle of an upgrade, has the mean of its views."""
    embeddings = np.empty((len(rows), store.dimensions), np.float32)
    for start in range(0, len(rows), PAGE):
        page, part = list(rows[start : start + PAGE]), embeddings[start : start + PAGE]
        stored = store.db.execute(_ROW_VECTORS, (json.dumps(page),)).fetchall()
        ready = [index for index, (_, lacking) in enumerate(stored) if not lacking]
        part[ready] = unpack(store, [page[index] for index in ready], [stored[index][0] for index in ready])
        for index in (index for index, (_, lacking) in enumerate(stored) if lacking):
            views = store.value("SELECT json_group_array(id) FROM detections WHERE sighting = ?", page[index])
            part[index] = unit(embeddings_of(store, json.loads(views)).sum(0))
    return embeddings


class Shard:
    """A range of row ids, and its file."""

    def __init__(self, store: Store, number: int, last: int, state: object) -> None:
        """`last` is the highest row id in it. A file that was built in another `state` of the database is stale."""
        self.store, self.after, self.end = store, number * SHARD, (number + 1) * SHARD
        self.size = last - self.after
        self.file = ShardFile(_path_of(store, number), zlib.crc32(repr((LAYOUT, SHARD, state)).encode()))

    def build(self) -> None:
        """Make the file's bytes from the database, without saving them."""
        lists = "group_concat(id), group_concat(coalesce(sighting, id)), group_concat(content)"
        found = self.store.db.execute(
            f"SELECT {lists} FROM detections WHERE id > ? AND id <= ?", (self.after, self.end)
        )
        rowids, their_rows, contents = (np.fromstring(text, np.int64, sep=",") for text in found.fetchone())
        members = np.zeros((2, self.size), np.int64)
        members[:, rowids - self.after - 1] = their_rows, contents
        # A sighting's anchor may be gone for a while, between examining its frame again and tracking.
        query = "SELECT json_group_array(id) FROM sightings WHERE id > ? AND id <= ?"
        sightings = np.array(json.loads(self.store.value(query, self.after, self.end)), np.int64)
        rows = np.union1d(rowids[rowids == their_rows], sightings)
        embeddings = embeddings_of_rows(self.store, rows.tolist())
        self.file.unsaved = with_faiss(encode, rows, embeddings, members, self._stored_places(), self.file.stamp)

    def read(self, section: Section = "none") -> Part:
        if not (part := self.file.read(section)):
            self.build()
        return part or self.read(section)

    def _stored_places(self) -> Floats:
        query = "SELECT id - ?1 - 1, x1, y1, x2, y2, confidence FROM detections WHERE id > ?1 AND id <= ?2"
        found = chain.from_iterable(self.store.db.execute(query, (self.after, self.end)))
        table = np.fromiter(found, np.float64).reshape(-1, 1 + PLACES)
        places = np.zeros((PLACES, self.size), np.float32)
        places[:, table[:, 0].astype(np.intp)] = table[:, 1:].T
        return places

    def places(self) -> Floats:
        """[5, N]: each row id's box and confidence. It builds no file, since a list has no other need of FAISS."""
        part = self.file.read("places")
        return part.data if part else self._stored_places()


def _path_of(store: Store, number: int) -> Path:
    return store.folder / VECTORS.replace("*", f"{number:04}")


def full_shards(store: Store) -> int:
    return last_rowid(store) // SHARD


def _shards(store: Store, first: int = 0) -> list[Shard]:
    """Those that have detections."""
    numbers = json.dumps(list(range(first, full_shards(store) + 1)))
    return [Shard(store, row[0], row[1], row[1:]) for row in store.db.execute(_STATES, (numbers, SHARD)).fetchall()]


def narrowed(store: Store, among: Flags, test: Callable[[Floats], Flags]) -> Flags:
    """A mask over the row ids, less those whose box and confidence fail a test of columns [5, N]."""
    passing = np.zeros_like(among)
    for shard in _shards(store):
        if among[own := slice(shard.after + 1, shard.after + 1 + shard.size)].any():
            passing[own] = among[own] & test(shard.places())
    return passing


def discard_shards(store: Store, rowids: Iterable[int]) -> None:
    """Delete and invalidate the shards of some row ids, within the transaction that changes them.

    Give every detection that is deleted or changes its box or sighting, and the anchor of every sighting that changes.
    """
    for number in {(rowid - 1) // SHARD for rowid in rowids}:
        _path_of(store, number).unlink(missing_ok=True)
        store.put(f"erasures-{number}", (store.get(f"erasures-{number}") or 0) + 1)


def discard_index(store: Store) -> None:
    """Delete and invalidate all shards, within a transaction that deletes or changes embeddings."""
    for path in store.folder.glob(VECTORS):
        path.unlink()
    store.put("erasures", (store.get("erasures") or 0) + 1)
    note_moved_rows(store)


def remove_stale_shards(store: Store) -> None:
    """Delete the files that no search would use. They may hold embeddings that the database no longer has."""
    for path in set(store.folder.glob(VECTORS)) - {each.file.path for each in _shards(store) if each.file.read()}:
        path.unlink()


def refresh_index(store: Store, first: int = 0) -> None:
    """Build and save stale shards. Needs the writer's lock. If the disk is full, the next search tries again."""
    with suppress(OSError, DamageError):
        for shard in _shards(store, first):
            if shard.size >= min(FEW, SHARD) and (shard.read().touched or shard.file.unsaved):
                shard.file.save()
                shard.file.unsaved = None


class Vectors:
    """Searches all shards. Use it within one transaction.

    `among` is a mask over the detections' row ids. A row is found only if one of its detections is among them, and
    is in none of the contents that are `left_out`.
    """

    def __init__(self, store: Store, among: Flags | None, left_out: Sequence[int] = ()) -> None:
        start_faiss()
        self.store, self.among, self.shards = store, among, _shards(store)
        self.left_out = left_out
        self.to_save: set[Shard] = set()
        self._sizes: dict[Shard, int] = {}  # in rows, of those that have been read
        self._latest: dict[int, Floats] = {}

    def _note(self, shard: Shard, part: Part) -> Part:
        self._sizes[shard] = part.rows
        if part.touched or shard.file.unsaved:
            self.to_save.add(shard)
        return part

    def embeddings(self, rows: Sequence[int]) -> Floats:
        """`embeddings_of_rows`. The latest are kept, since a search needs those of its nearest rows three times."""
        known = {row: self._latest[row] for row in rows if row in self._latest}
        missing = [row for row in rows if row not in known]
        new = dict(zip(missing, embeddings_of_rows(self.store, missing), strict=True))
        if len(self._latest) > KEPT:
            self._latest.clear()
        self._latest |= new
        known |= new
        return np.array([known[row] for row in rows], np.float32).reshape(-1, self.store.dimensions)

    @cached_property
    def passing(self) -> Flags | None:
        """A mask over the row ids, of the rows that may be found. None for all."""
        if self.among is None:
            return None
        passing = np.zeros(len(self.among), np.bool_)
        kept = np.ones(max(self.left_out, default=0) + 2, np.bool_)  # the last stands for all later contents
        kept[list(self.left_out)] = False
        for shard in self.shards:
            if (own := self.among[shard.after + 1 :][: shard.size]).any():
                owners, contents = self._note(shard, shard.read("members")).data
                own = own & kept.take(contents, mode="clip") if self.left_out else own
                passing.put(owners[own], True, mode="clip")
        passing[0] = False
        return passing

    @cached_property
    def _wanted(self) -> list[Shard]:
        """The shards that have rows which may be found."""
        return [x for x in self.shards if self.passing is None or self.passing[x.after + 1 : x.end + 1].any()]

    def __len__(self) -> int:
        if self.passing is not None:
            return int(np.count_nonzero(self.passing))
        return sum(self._sizes.get(shard) or self._note(shard, shard.read()).rows for shard in self.shards)

    def ranked(self, query: Floats, only: Flags | None = None) -> Iterator[tuple[int, float]]:
        """Rows and their products with a unit vector, best first, lazily. Ties go to the lower row id.

        `only` is a further mask of rows.
        """
        among = self.passing if only is None else only if self.passing is None else only & self.passing
        bits = None if among is None else np.packbits(among, bitorder="little")
        firsts = self._search(self._wanted, query, FIRST, bits)
        proposals = heapq.merge(
            *(self._proposals(*pair, query, bits) for pair in zip(self._wanted, firsts, strict=True))
        )
        scored: list[tuple[float, int]] = []
        while True:
            batch = list(islice(proposals, BATCH))
            if rows := [row for _, row in batch]:
                products = (self.embeddings(rows) * query).sum(1).clip(-1, 1)
                for pair in zip((-products).tolist(), rows, strict=True):
                    heapq.heappush(scored, pair)
            while scored and scored[0][0] < (batch[-1][0] if batch else math.inf):  # no later proposal can beat it
                negated, row = heapq.heappop(scored)
                yield row, -negated
            if not batch:
                return

    def _search(self, shards: Sequence[Shard], query: Floats, count: int, bits: Bytes | None) -> list[Found]:
        def ask(chosen: Sequence[Shard]) -> list[Found | None]:
            return with_faiss(search_each, [shard.file for shard in chosen], query, count, bits)

        results = []
        for shard, found in zip(shards, ask(shards), strict=True):
            if not found:
                shard.build()
                (found,) = ask([shard])
            assert found
            self._note(shard, found.file)
            results.append(found)
        return results

    def _proposals(self, shard: Shard, first: Found, query: Floats, bits: Bytes | None) -> Iterator[tuple[float, int]]:
        """Minus the upper bound of a row's similarity, and the row; best first."""
        count, given = FIRST, set()
        rows, bounds, _ = first
        while True:
            for bound, row in zip(bounds.tolist(), rows.tolist(), strict=True):
                if row not in given:
                    given.add(row)
                    yield -bound - ROUNDING, row
            if len(rows) < count:
                return
            count *= DEEPER
            rows, bounds, _ = self._search([shard], query, count, bits)[0]

    def save_if_free(self) -> None:
        """Save the shards that had to be built. Call it after the transaction; it gives way to a writer."""
        if self.to_save:
            with suppress(OSError), writer_lock(self.store.folder, 0):
                current = {(shard.after, shard.file.stamp) for shard in _shards(self.store)}
                for shard in self.to_save:
                    if (shard.after, shard.file.stamp) in current:  # else it may hold what has been forgotten since
                        shard.file.save()
                remove_stale_shards(self.store)
