"""A store's detections by falling similarity to a query. The FAISS index proposes, and the record's embeddings decide.

The index is a file of 8-bit embeddings for each full range of keys. One that is not sound is made again. FAISS is
imported late, so that a small store never waits for it. Python maps and writes the files, since FAISS cannot open
non-ASCII paths on Windows.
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

from abos.store.embeddings import embeddings_of, last_key, unpack
from abos.store.store import VECTORS, DamageError, Store, writer_lock
from abos_models.devices import cores
from abos_models.files import write_atomically
from abos_models.pictures import Floats

SHARD = 32_768  # keys in one file
# After FAISS's own bytes: which record they are from, their CRC-32, the file's date, and the step between two codes.
TRAILER = struct.Struct("<IIqf")
DEVIATIONS = 5  # of a similarity's rounding error, by which it may be too low
FIRST, DEEPER = 64, 16  # a shard is asked for so many keys, and when those are used up, for so many times more
BATCH = 128  # keys scored at a time
ROUNDING = 1e-5  # between two ways to sum a product
_RANGE = "SELECT detection, vector FROM vectors WHERE detection > ? AND detection <= ? ORDER BY detection"

Keys = NDArray[np.int64]
Flags = NDArray[np.bool_]
Proposals = Iterator[tuple[float, int]]  # minus the most that a similarity can be, and its key; rising


class Shard:
    """Only `search` may be called from other threads."""

    def __init__(self, store: Store, number: int) -> None:
        self.store, self.path = store, store.folder / VECTORS.replace("*", f"{number:04}")
        self.after, self.end = number * SHARD, (number + 1) * SHARD
        last = store.db.execute(f"{_RANGE} DESC LIMIT 1", (self.after, self.end)).fetchone()
        self.empty = last is None
        # A file from another store, from before an erasure or from before the last detection came has another.
        erasures, own = store.get("erasures"), store.get(f"erasures-{number}")
        self.stamp = zlib.crc32(repr((erasures, last, *filter(None, [own]))).encode())

    def read(self) -> tuple[Keys, Floats]:
        """From the record."""
        keys, vectors = zip(*self.store.db.execute(_RANGE, (self.after, self.end)).fetchall(), strict=True)
        return np.array(keys, np.int64), unpack(self.store, keys, vectors)

    def _mapped(self) -> tuple[NDArray[np.uint8], float, int | None] | None:
        """The file's body and step, if it is sound; and its own date, if it has another now.

        To read every byte twice would double a search, so the checksum is tested only where the date has changed.
        """
        with suppress(OSError, ValueError, struct.error), self.path.open("rb") as file:
            whole = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
            body, (stamp, checksum, date, step) = whole[: -TRAILER.size], TRAILER.unpack(whole[-TRAILER.size :].data)
            touched = os.fstat(file.fileno()).st_mtime != date
            if stamp == self.stamp and not (touched and zlib.crc32(body.data) != checksum):
                return body, step, date if touched else None
        return None

    def search(self, query: Floats, count: int, among: NDArray[np.uint8] | None) -> tuple[Keys, Floats, bool] | None:
        """The best keys, the most that each one's similarity can be, and whether the file needs a `refresh`.

        `among` has a bit for each key. None if the file cannot be used.
        """
        import faiss

        if not (mapped := self._mapped()):
            return None
        body, step, date = mapped
        parameters = faiss.SearchParameters()
        if among is not None:
            selector = faiss.IDSelectorBitmap(len(among), faiss.swig_ptr(among))  # the name keeps it alive
            parameters.sel = selector
        try:
            reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(body), len(body))  # type: ignore[attr-defined]
            index = faiss.read_index(reader)
        except RuntimeError:  # damaged under its old date, or written by a FAISS that this one cannot read
            with suppress(OSError):
                self.path.unlink()
            return None
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # the shards are what is shared out
        try:
            similarities, keys = index.search(query[None], count, params=parameters)
        finally:
            faiss.omp_set_num_threads(threads)
        real = keys >= 0  # FAISS pads with -1
        return keys[real], similarities[real] + DEVIATIONS * step / 12**0.5, date is not None

    def refresh(self) -> None:
        import faiss

        if mapped := self._mapped():
            date = mapped[2]
        else:
            keys, embeddings = self.read()
            codes = faiss.IndexScalarQuantizer(
                embeddings.shape[1], faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
            )
            index = faiss.IndexIDMap(codes)
            index.train(embeddings)
            index.add_with_ids(embeddings, keys)
            body = faiss.serialize_index(index).tobytes()
            date = int(time.time()) // 2 * 2 - 4  # before any later write, and one that every file system can hold
            trailer = TRAILER.pack(self.stamp, zlib.crc32(body), date, np.ptp(embeddings) / 255)
            write_atomically(self.path, body + trailer)
        if date:
            os.utime(self.path, (date, date))


def full_shards(store: Store) -> int:
    return last_key(store) // SHARD


def discard_shards(store: Store, keys: Iterable[int]) -> None:
    """Within a transaction that erases those keys."""
    for number in {(key - 1) // SHARD for key in keys}:
        Shard(store, number).path.unlink(missing_ok=True)
        store.put(f"erasures-{number}", (store.get(f"erasures-{number}") or 0) + 1)


def refresh_index(store: Store, first: int = 0) -> None:
    """For the holder of the writer's lock. What it leaves undone for lack of room, the next search tries again."""
    if sys.platform == "darwin" and "torch" in sys.modules:  # their OpenMP runtimes clash
        return
    with suppress(OSError, DamageError):
        for number in range(first, full_shards(store)):
            if not (shard := Shard(store, number)).empty:
                shard.refresh()


def _exact(keys: Keys, embeddings: Floats, query: Floats, among: Flags | None) -> Proposals:
    bounds = embeddings @ query + ROUNDING
    order = np.argsort(-bounds)
    order = order if among is None else order[among[keys[order]]]
    return zip(map(float, -bounds[order]), map(int, keys[order]), strict=True)


class Vectors:
    """Use it within a transaction, for one view of the record. `among` has a flag for each key that may come up."""

    def __init__(self, store: Store, among: Flags | None) -> None:
        self.store, self.among = store, among
        *full, newest = (Shard(store, number) for number in range(full_shards(store) + 1))
        self.full = [shard for shard in full if self._has_any(shard)]
        self.newest = newest.read() if self._has_any(newest) else None  # quick enough without an index
        self.stale = False

    def _has_any(self, shard: Shard) -> bool:
        return not shard.empty and (self.among is None or bool(self.among[shard.after + 1 : shard.end + 1].any()))

    def ranked(self, query: Floats, only: Flags | None = None) -> Iterator[tuple[int, float]]:
        """Keys and their cosines. Of two that are equal, the earlier comes first. `only` narrows `among`."""
        among = self.among if only is None else only if self.among is None else only & self.among
        bits = None if among is None else np.packbits(among, bitorder="little")
        with ThreadPoolExecutor(cores()) as pool:
            firsts = list(pool.map(lambda shard: shard.search(query, FIRST, bits), self.full))
        streams = [self._proposals(*pair, query, among, bits) for pair in zip(self.full, firsts, strict=True)]
        proposals = heapq.merge(*streams, _exact(*self.newest, query, among) if self.newest else ())
        scored: list[tuple[float, int]] = []
        while True:
            batch = list(islice(proposals, BATCH))
            if keys := [key for _, key in batch]:
                cosines = (embeddings_of(self.store, keys) * query).sum(1).clip(-1, 1)
                for pair in zip((-cosines).tolist(), keys, strict=True):
                    heapq.heappush(scored, pair)
            while scored and scored[0][0] < (batch[-1][0] if batch else math.inf):  # none to come can beat it
                negated, key = heapq.heappop(scored)
                yield key, -negated
            if not batch:
                return

    def _proposals(
        self,
        shard: Shard,
        found: tuple[Keys, Floats, bool] | None,
        query: Floats,
        among: Flags | None,
        bits: NDArray[np.uint8] | None,
    ) -> Proposals:
        count, given = FIRST, set()
        while found:
            keys, bounds, touched = found
            self.stale |= touched
            for bound, key in zip(bounds.tolist(), keys.tolist(), strict=True):
                if key not in given:
                    given.add(key)
                    yield -bound - ROUNDING, key
            if len(keys) < count:
                return
            count *= DEEPER
            found = shard.search(query, count, bits)
        self.stale = True
        yield from (pair for pair in _exact(*shard.read(), query, among) if pair[1] not in given)

    def save_if_free(self) -> None:
        """After the transaction. If a writer is at work, the next reader does it."""
        if self.stale:
            with suppress(OSError), writer_lock(self.store.folder, 0):
                refresh_index(self.store)
