"""The FAISS index: a file of 8-bit embeddings for each full range of ids. One that is not sound is made again.

FAISS is imported late, so that a small store never waits for it. Python maps and writes the files, since FAISS cannot
open non-ASCII paths on Windows.
"""

import mmap
import os
import struct
import sys
import time
import zlib
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from abos_cli.store.embeddings import last_person, unpack
from abos_cli.store.layout import VECTORS
from abos_cli.store.store import Store
from abos_models.files import write_atomically
from abos_models.pictures import Floats

SHARD = 32_768  # people's ids in one file
# After FAISS's own bytes: which record they are from, their CRC-32, the file's date, and the step between two codes.
TRAILER = struct.Struct("<IIqf")
DEVIATIONS = 5  # of a similarity's rounding error, by which it may be too low

Ids = NDArray[np.int64]


class Shard:
    """Only `search` may be called from other threads."""

    def __init__(self, store: Store, number: int) -> None:
        self.store, self.path = store, store.folder / VECTORS.replace("*", f"{number:04}")
        self.after, self.end = number * SHARD, (number + 1) * SHARD
        query = "SELECT person, vector FROM embeddings WHERE person > ? AND person <= ? ORDER BY person DESC LIMIT 1"
        last = store.db.execute(query, (self.after, self.end)).fetchone()
        self.empty = last is None
        # A file from another store, from before an erasure or from before the last person came has another.
        self.stamp = zlib.crc32(repr((store.get("erasures"), last)).encode())

    def read(self) -> tuple[Ids, Floats]:
        """From the record."""
        query = "SELECT person, vector FROM embeddings WHERE person > ? AND person <= ? ORDER BY person"
        people, vectors = zip(*self.store.db.execute(query, (self.after, self.end)).fetchall(), strict=True)
        return np.array(people, np.int64), unpack(vectors)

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

    def search(self, query: Floats, count: int, among: NDArray[np.uint8] | None) -> tuple[Ids, Floats, bool] | None:
        """The best people, the most that each one's similarity can be, and whether the file needs a `refresh`.

        `among` has a bit for each id. None if the file cannot be used.
        """
        import faiss

        if not (mapped := self._mapped()):
            return None
        body, step, date = mapped
        parameters = faiss.SearchParameters()
        if among is not None:
            selector = faiss.IDSelectorBitmap(len(among), faiss.swig_ptr(among))  # the name keeps it alive
            parameters.sel = selector
        faiss.omp_set_num_threads(1)  # the shards are what is shared out
        try:
            reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(body), len(body))  # type: ignore[attr-defined]
            index = faiss.read_index(reader)
        except RuntimeError:  # damaged under its old date, or written by a FAISS that this one cannot read
            with suppress(OSError):
                self.path.unlink()
            return None
        similarities, people = index.search(query[None], count, params=parameters)
        real = people >= 0  # FAISS pads with -1
        return people[real], similarities[real] + DEVIATIONS * step / 12**0.5, date is not None

    def refresh(self) -> None:
        import faiss

        if mapped := self._mapped():
            date = mapped[2]
        else:
            people, embeddings = self.read()
            codes = faiss.IndexScalarQuantizer(
                embeddings.shape[1], faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
            )
            index = faiss.IndexIDMap(codes)
            index.train(embeddings)
            index.add_with_ids(embeddings, people)
            body = faiss.serialize_index(index).tobytes()
            date = int(time.time()) // 2 * 2 - 4  # before any later write, and one that every file system can hold
            trailer = TRAILER.pack(self.stamp, zlib.crc32(body), date, np.ptp(embeddings) / 255)
            write_atomically(self.path, body + trailer)
        if date:
            os.utime(self.path, (date, date))


def full_shards(store: Store) -> int:
    return last_person(store) // SHARD


def refresh_index(store: Store, first: int = 0) -> None:
    """For the holder of the writer's lock. What it leaves undone for lack of room, the next search tries again."""
    if sys.platform == "darwin" and "torch" in sys.modules:  # their OpenMP runtimes clash
        return
    with suppress(OSError):
        for number in range(first, full_shards(store)):
            if not (shard := Shard(store, number)).empty:
                shard.refresh()
