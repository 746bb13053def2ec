"""One file of the FAISS index, and every call of FAISS. It needs no database, so it can run in another process.

A file holds a FAISS index of 8-bit embeddings, then each detection's row, then each one's content, then a trailer.
Python maps and writes it, since FAISS cannot open non-ASCII paths on Windows.
"""

import mmap
import os
import struct
import time
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from abos_models.devices import cores
from abos_models.files import write_atomically
from abos_models.pictures import Floats

# A stamp of the database's state, the CRC-32 of all that is before the trailer, the number of rows in the FAISS index,
# the number of row ids that the file covers, the quantisation step, and the date that the file is given.
TRAILER = struct.Struct("<IIIIfq")
MEMBER = np.dtype("<u4")
DEVIATIONS = 5  # standard deviations of quantisation error that a similarity's upper bound allows for

RowIds = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Found = tuple[RowIds, Floats]  # rows, best first, and upper bounds of their similarities


class Parts(NamedTuple):
    codes: Bytes  # the FAISS index, serialised
    owners: NDArray[np.uint32]  # for each row id in the file's range: its row, or 0 if there is no such detection
    contents: NDArray[np.uint32]  # and the content that it is in
    rows: int
    step: float
    date: int
    touched: bool  # the file's modification time is no longer `date`


def encode(rows: RowIds, embeddings: Floats, members: RowIds, stamp: int) -> bytes:
    """The bytes of a file. `members` [2, N] has the row and the content of each row id in its range."""
    import faiss

    codes = faiss.IndexScalarQuantizer(
        embeddings.shape[1], faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
    )
    index = faiss.IndexIDMap(codes)
    if len(rows):
        index.train(embeddings)
        index.add_with_ids(embeddings, rows)
    body = faiss.serialize_index(index).tobytes() + members.astype(MEMBER).tobytes()
    step = np.ptp(embeddings) / 255 if len(rows) else 0
    date = int(time.time()) // 2 * 2 - 4  # earlier than any later write, and even, which every file system can store
    return body + TRAILER.pack(stamp, zlib.crc32(body), len(rows), members.shape[1], step, date)


@dataclass
class ShardFile:
    path: Path
    stamp: int  # a file with another stamp is stale
    unsaved: bytes | None = None  # if set, it is used instead of what is on the disk

    def parts(self) -> Parts | None:
        """None if the file is absent, damaged or stale.

        Reading every byte twice would double the time of a search, so the checksum is tested only if the date changed.
        """
        with suppress(OSError, ValueError, struct.error):
            if self.unsaved:
                whole, modified = np.frombuffer(self.unsaved, np.uint8), None
            else:
                with self.path.open("rb") as file:
                    whole = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
                    modified = os.fstat(file.fileno()).st_mtime
            body = whole[: -TRAILER.size]
            stamp, checksum, rows, covered, step, date = TRAILER.unpack(whole[-TRAILER.size :].data)
            touched, end = modified not in (None, date), len(body) - 2 * covered * MEMBER.itemsize
            if stamp == self.stamp and not (touched and zlib.crc32(body.data) != checksum):
                owners, contents = body[end:].view(MEMBER).reshape(2, -1)
                return Parts(body[:end], owners, contents, rows, step, date, touched)
        return None

    def save(self) -> None:
        """Write what is unsaved, and give the file its date."""
        if parts := self.parts():
            if self.unsaved:
                write_atomically(self.path, self.unsaved)
            os.utime(self.path, (parts.date, parts.date))

    def search(self, query: Floats, count: int, among: Bytes | None) -> Found | None:
        """The best `count` rows. `among` has a bit for each row id. None if the file cannot be used."""
        import faiss

        if not (parts := self.parts()):
            return None
        if not parts.rows:
            return np.empty(0, np.int64), np.empty(0, np.float32)
        parameters = faiss.SearchParameters()
        if among is not None:
            selector = faiss.IDSelectorBitmap(len(among), faiss.swig_ptr(among))  # the variable keeps it alive
            parameters.sel = selector
        try:
            pointer = faiss.swig_ptr(parts.codes)
            index = faiss.read_index(faiss.ZeroCopyIOReader(pointer, len(parts.codes)))  # type: ignore[attr-defined]
        except RuntimeError:  # damaged with its date intact, or written by an incompatible FAISS
            return None
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # the parallelism is over files
        try:
            similarities, rows = index.search(query[None], min(count, parts.rows), params=parameters)
        finally:
            faiss.omp_set_num_threads(threads)
        real = rows >= 0  # FAISS pads with -1
        return rows[real], similarities[real] + DEVIATIONS * parts.step / 12**0.5


def search_each(files: Sequence[ShardFile], query: Floats, count: int, among: Bytes | None) -> list[Found | None]:
    """Each core takes a run of files, since a task for each file would cost a fifth as much as its search."""
    each = -(-len(files) // cores()) or 1

    def search_from(start: int) -> list[Found | None]:
        return [file.search(query, count, among) for file in files[start : start + each]]

    with ThreadPoolExecutor(cores()) as pool:
        return list(chain.from_iterable(pool.map(search_from, range(0, len(files), each))))
