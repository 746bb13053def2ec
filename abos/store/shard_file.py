"""One file of the FAISS index, and every call of FAISS. It needs no database, so it can run in another process.

A file holds a FAISS index of 8-bit embeddings, then columns with a value for each detection, then a trailer.
Python reads and writes it, since FAISS cannot open non-ASCII paths on Windows. It is opened anew for each search, since
a copy or a mapping that was kept would keep erased embeddings alive.
"""

import io
import math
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
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from abos_models.devices import cores
from abos_models.files import write_atomically
from abos_models.pictures import Floats

# A stamp of the database's state, the CRC-32 of all that is before the trailer, the number of rows in the FAISS index,
# the number of row ids that the file covers, the quantisation step, and the date that the file is given.
TRAILER = struct.Struct("<IIIIfq")
# The columns. A detection's row is 0 if there is no such detection.
MEMBER, MEMBERS = np.dtype("<u4"), 2  # its row, and its content
PLACE, PLACES = np.dtype("<f4"), 5  # its box's x1, y1, x2 and y2, and its confidence
MAPPED = 2**22  # bytes. Mapping fewer costs more than copying them
DEVIATIONS = 5  # standard deviations of quantisation error that a similarity's upper bound allows for

RowIds = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Section = Literal["codes", "members", "places", "none"]


class Part(NamedTuple):
    """One section of a file, and what its trailer says."""

    data: np.ndarray  # the FAISS index, serialised; or columns [MEMBERS or PLACES, N]
    rows: int
    step: float
    date: int
    touched: bool  # the file's modification time is no longer `date`


class Found(NamedTuple):
    rows: RowIds  # best first
    bounds: Floats  # upper bounds of their similarities
    file: Part  # without its data


def _quantised(values: Floats) -> tuple[Floats, float]:
    """Whole numbers that fit a signed byte, and the step between two. FAISS multiplies bytes faster than floats."""
    step = max(float(np.abs(values).max(initial=0)) / 127, 1e-9)
    return (values / np.float32(step)).round(), step


def encode(rows: RowIds, embeddings: Floats, members: RowIds, places: Floats, stamp: int) -> bytes:
    """The bytes of a file. `members` and `places` are the columns, with a value for each row id in its range."""
    import faiss

    index = faiss.IndexIDMap(
        faiss.IndexScalarQuantizer(
            embeddings.shape[1], faiss.ScalarQuantizer.QT_8bit_direct_signed, faiss.METRIC_INNER_PRODUCT
        )
    )
    codes, step = _quantised(embeddings)
    index.add_with_ids(codes, rows)
    body = faiss.serialize_index(index).tobytes() + members.astype(MEMBER).tobytes() + places.astype(PLACE).tobytes()
    date = int(time.time()) // 2 * 2 - 4  # earlier than any later write, and even, which every file system can store
    return body + TRAILER.pack(stamp, zlib.crc32(body), len(rows), members.shape[1], step, date)


@dataclass
class ShardFile:
    path: Path
    stamp: int  # a file with another stamp is stale
    unsaved: bytes | None = None  # if set, it is used instead of what is on the disk

    def _open(self) -> BinaryIO:
        return io.BytesIO(self.unsaved) if self.unsaved else self.path.open("rb")

    def _bytes(self, file: BinaryIO, start: int, end: int) -> np.ndarray:
        if end - start < MAPPED:
            file.seek(start)
            return np.frombuffer(file.read(end - start), np.uint8)
        return np.frombuffer(self.unsaved or mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)[start:end]

    def read(self, section: Section = "none") -> Part | None:
        """None if the file is absent, damaged or stale.

        Reading every byte would triple the time of a search, so the checksum is tested only if the date changed.
        """
        with suppress(OSError, ValueError, struct.error), self._open() as file:
            size = file.seek(-TRAILER.size, os.SEEK_END)
            stamp, checksum, rows, covered, step, date = TRAILER.unpack(file.read())
            touched = not self.unsaved and os.fstat(file.fileno()).st_mtime != date
            if stamp != self.stamp or (touched and zlib.crc32(self._bytes(file, 0, size).data) != checksum):
                return None
            places = size - PLACES * PLACE.itemsize * covered
            members = places - MEMBERS * MEMBER.itemsize * covered
            data: np.ndarray
            if section == "members":
                data = self._bytes(file, members, places).view(MEMBER).reshape(MEMBERS, -1)
            elif section == "places":
                data = self._bytes(file, places, size).view(PLACE).reshape(PLACES, -1)
            else:
                data = self._bytes(file, 0, members if section == "codes" else 0)
            return Part(data, rows, step, date, touched)
        return None

    def save(self) -> None:
        """Write what is unsaved, and give the file its date."""
        if part := self.read():
            if self.unsaved:
                write_atomically(self.path, self.unsaved)
            os.utime(self.path, (part.date, part.date))

    def search(self, query: Floats, step: float, count: int, among: Bytes | None) -> Found | None:
        """The best `count` rows for a quantised query. `among` has a bit for each row id. None if the file is unfit."""
        import faiss

        if not (part := self.read("codes")):
            return None
        parameters = faiss.SearchParameters()
        if among is not None:
            selector = faiss.IDSelectorBitmap(len(among), faiss.swig_ptr(among))  # the variable keeps it alive
            parameters.sel = selector
        try:
            pointer = faiss.swig_ptr(part.data)
            index = faiss.read_index(faiss.ZeroCopyIOReader(pointer, len(part.data)))  # type: ignore[attr-defined]
        except RuntimeError:  # damaged with its date intact, or written by an incompatible FAISS
            return None
        products, rows = index.search(query[None], min(count, part.rows + 1), params=parameters)
        real = rows >= 0  # FAISS pads with -1
        bounds = products[real] * (step * part.step) + DEVIATIONS * math.hypot(step, part.step) / 12**0.5
        return Found(rows[real], bounds, part._replace(data=np.empty(0)))


def search_each(files: Sequence[ShardFile], query: Floats, count: int, among: Bytes | None) -> list[Found | None]:
    """Each core takes a run of files, since a task for each file would cost a fifth as much as its search."""
    each, quantised = -(-len(files) // cores()) or 1, _quantised(query)

    def search_from(start: int) -> list[Found | None]:
        import faiss

        faiss.omp_set_num_threads(1)  # for this thread alone. The parallelism is over files
        return [file.search(*quantised, count, among) for file in files[start : start + each]]

    with ThreadPoolExecutor(cores()) as pool:
        return list(chain.from_iterable(pool.map(search_from, range(0, len(files), each))))
