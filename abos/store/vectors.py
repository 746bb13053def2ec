"""Exact nearest-neighbour search. FAISS proposes candidates from 8-bit codes, and the stored embeddings decide.

The index has a file (a shard) for each full range of row ids. A damaged or stale shard is rebuilt. FAISS is imported
late, so a small store never waits for it. Python maps and writes the files, since FAISS cannot open non-ASCII paths on
Windows.
"""

import heapq
import math
import mmap
import os
import struct
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from abos.store.database import VECTORS, DamageError, Store, note_moved_rows, writer_lock
from abos.store.embeddings import embeddings_of, last_rowid, unpack
from abos_models.devices import cores
from abos_models.files import write_atomically
from abos_models.pictures import Floats

SHARD = 32_768  # row ids in one file
# Appended to FAISS's bytes: a stamp of the database's state, their CRC-32, the file's date, the quantisation step.
TRAILER = struct.Struct("<IIqf")
DEVIATIONS = 5  # standard deviations of quantisation error that a similarity's upper bound allows for
# A shard is first asked for FIRST results, and each time that they run out, for DEEPER times more.
FIRST, DEEPER = 64, 16
BATCH = 128  # row ids scored at a time
ROUNDING = 1e-5  # float32 error between two ways to sum a product
_RANGE = "SELECT detection, vector FROM vectors WHERE detection > ? AND detection <= ? ORDER BY detection"

RowIds = NDArray[np.int64]
Flags = NDArray[np.bool_]
Proposals = Iterator[tuple[float, int]]  # (minus the similarity's upper bound, row id), best first


class Shard:
    """One file of the index. Only `search` may be called from other threads."""

    def __init__(self, store: Store, number: int) -> None:
        self.store, self.path = store, store.folder / VECTORS.replace("*", f"{number:04}")
        self.after, self.end = number * SHARD, (number + 1) * SHARD
        last = store.db.execute(f"{_RANGE} DESC LIMIT 1", (self.after, self.end)).fetchone()
        self.empty = last is None
        # The stamp differs for a file from another store, from before an erasure, or from before the last detection.
        erasures, own = store.get("erasures"), store.get(f"erasures-{number}")
        self.stamp = zlib.crc32(repr((erasures, last, *filter(None, [own]))).encode())

    def read(self) -> tuple[RowIds, Floats]:
        """The shard's row ids and exact embeddings, from the database."""
        rowids, vectors = zip(*self.store.db.execute(_RANGE, (self.after, self.end)).fetchall(), strict=True)
        return np.array(rowids, np.int64), unpack(self.store, rowids, vectors)

    def _mapped(self) -> tuple[NDArray[np.uint8], float, int | None] | None:
        """The mapped file, its quantisation step, and its recorded date if its mtime differs. None if it is unusable.

        Reading every byte twice would double the time of a search, so the checksum is tested only if the mtime changed.
        """
        with suppress(OSError, ValueError, struct.error), self.path.open("rb") as file:
            whole = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
            body, (stamp, checksum, date, step) = whole[: -TRAILER.size], TRAILER.unpack(whole[-TRAILER.size :].data)
            touched = os.fstat(file.fileno()).st_mtime != date
            if stamp == self.stamp and not (touched and zlib.crc32(body.data) != checksum):
                return body, step, date if touched else None
        return None

    def search(self, query: Floats, count: int, among: NDArray[np.uint8] | None) -> tuple[RowIds, Floats, bool] | None:
        """The best row ids, upper bounds of their similarities, and whether the file needs a `refresh`.

        `among` has a bit for each row id. None if the file cannot be used.
        """
        import faiss

        if not (mapped := self._mapped()):
            return None
        body, step, date = mapped
        parameters = faiss.SearchParameters()
        if among is not None:
            selector = faiss.IDSelectorBitmap(len(among), faiss.swig_ptr(among))  # the variable keeps it alive
            parameters.sel = selector
        try:
            reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(body), len(body))  # type: ignore[attr-defined]
            index = faiss.read_index(reader)
        except RuntimeError:  # damaged with its mtime intact, or written by an incompatible FAISS
            with suppress(OSError):
                self.path.unlink()
            return None
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # the parallelism is over shards
        try:
            similarities, rowids = index.search(query[None], count, params=parameters)
        finally:
            faiss.omp_set_num_threads(threads)
        real = rowids >= 0  # FAISS pads with -1
        return rowids[real], similarities[real] + DEVIATIONS * step / 12**0.5, date is not None

    def refresh(self) -> None:
        """Rebuild the file if it is unusable, and reset its date."""
        import faiss

        if mapped := self._mapped():
            date = mapped[2]
        else:
            rowids, embeddings = self.read()
            codes = faiss.IndexScalarQuantizer(
                embeddings.shape[1], faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
            )
            index = faiss.IndexIDMap(codes)
            index.train(embeddings)
            index.add_with_ids(embeddings, rowids)
            body = faiss.serialize_index(index).tobytes()
            # Earlier than any later write, and even, which every file system can store.
            date = int(time.time()) // 2 * 2 - 4
            trailer = TRAILER.pack(self.stamp, zlib.crc32(body), date, np.ptp(embeddings) / 255)
            write_atomically(self.path, body + trailer)
        if date:
            os.utime(self.path, (date, date))


def full_shards(store: Store) -> int:
    return last_rowid(store) // SHARD


def discard_shards(store: Store, rowids: Iterable[int]) -> None:
    """Delete and invalidate the shards of some row ids, within the transaction that erases them."""
    for number in {(rowid - 1) // SHARD for rowid in rowids}:
        Shard(store, number).path.unlink(missing_ok=True)
        store.put(f"erasures-{number}", (store.get(f"erasures-{number}") or 0) + 1)


def discard_index(store: Store) -> None:
    """Delete and invalidate all shards, within a transaction that deletes or changes embeddings."""
    for path in store.folder.glob(VECTORS):
        path.unlink()
    store.put("erasures", (store.get("erasures") or 0) + 1)
    note_moved_rows(store)


def refresh_index(store: Store, first: int = 0) -> None:
    """Rebuild stale shards. Needs the writer's lock. If the disk is full, the next search tries again."""
    if sys.platform == "darwin" and "torch" in sys.modules:  # their OpenMP runtimes clash
        return
    with suppress(OSError, DamageError):
        for number in range(first, full_shards(store)):
            if not (shard := Shard(store, number)).empty:
                shard.refresh()


def _exact(rowids: RowIds, embeddings: Floats, query: Floats, among: Flags | None) -> Proposals:
    bounds = embeddings @ query + ROUNDING
    order = np.argsort(-bounds)
    order = order if among is None else order[among[rowids[order]]]
    return zip(map(float, -bounds[order]), map(int, rowids[order]), strict=True)


class Vectors:
    """Searches all shards. Use it within one transaction. `among` is a mask of the row ids that may be returned."""

    def __init__(self, store: Store, among: Flags | None) -> None:
        self.store, self.among = store, among
        *full, newest = (Shard(store, number) for number in range(full_shards(store) + 1))
        self.full = [shard for shard in full if self._has_any(shard)]
        self.newest = newest.read() if self._has_any(newest) else None  # quick enough without an index
        self.stale = False

    def _has_any(self, shard: Shard) -> bool:
        return not shard.empty and (self.among is None or bool(self.among[shard.after + 1 : shard.end + 1].any()))

    def ranked(self, query: Floats, only: Flags | None = None) -> Iterator[tuple[int, float]]:
        """Row ids and their cosines, best first, lazily. Ties go to the lower row id. `only` narrows `among`."""
        among = self.among if only is None else only if self.among is None else only & self.among
        bits = None if among is None else np.packbits(among, bitorder="little")
        with ThreadPoolExecutor(cores()) as pool:
            firsts = list(pool.map(lambda shard: shard.search(query, FIRST, bits), self.full))
        streams = [self._proposals(*pair, query, among, bits) for pair in zip(self.full, firsts, strict=True)]
        proposals = heapq.merge(*streams, _exact(*self.newest, query, among) if self.newest else ())
        scored: list[tuple[float, int]] = []
        while True:
            batch = list(islice(proposals, BATCH))
            if rowids := [rowid for _, rowid in batch]:
                cosines = (embeddings_of(self.store, rowids) * query).sum(1).clip(-1, 1)
                for pair in zip((-cosines).tolist(), rowids, strict=True):
                    heapq.heappush(scored, pair)
            while scored and scored[0][0] < (batch[-1][0] if batch else math.inf):  # no later proposal can beat it
                negated, rowid = heapq.heappop(scored)
                yield rowid, -negated
            if not batch:
                return

    def _proposals(
        self,
        shard: Shard,
        found: tuple[RowIds, Floats, bool] | None,
        query: Floats,
        among: Flags | None,
        bits: NDArray[np.uint8] | None,
    ) -> Proposals:
        count, given = FIRST, set()
        while found:
            rowids, bounds, touched = found
            self.stale |= touched
            for bound, rowid in zip(bounds.tolist(), rowids.tolist(), strict=True):
                if rowid not in given:
                    given.add(rowid)
                    yield -bound - ROUNDING, rowid
            if len(rowids) < count:
                return
            count *= DEEPER
            found = shard.search(query, count, bits)
        self.stale = True
        yield from (pair for pair in _exact(*shard.read(), query, among) if pair[1] not in given)

    def save_if_free(self) -> None:
        """Rebuild any shards that were found stale. Call it after the transaction; it gives way to a writer."""
        if self.stale:
            with suppress(OSError), writer_lock(self.store.folder, 0):
                refresh_index(self.store)
