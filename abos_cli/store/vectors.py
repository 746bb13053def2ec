"""Embeddings, and the FAISS index over them. The index is derived: whatever is wrong with it, it is made again."""

import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abos_cli.store.layout import VECTORS
from abos_cli.store.store import Store, writer_lock
from abos_models.files import write_atomically

Floats = NDArray[np.float32]

TRAILER = struct.Struct("<qI")  # after FAISS's own bytes: the last person in the index, and a CRC-32
CHUNK = 10_000


def pack(embedding: Floats) -> bytes:
    return embedding.astype("<f2").tobytes()


def unpack(vectors: Sequence[bytes]) -> Floats:
    """As rows of unit length."""
    rows = np.frombuffer(b"".join(vectors), "<f2").reshape(len(vectors), -1 if vectors else 0).astype(np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def embedding_of(store: Store, person: int) -> Floats:
    return unpack([store.value("SELECT vector FROM embeddings WHERE person = ?", person)])[0]


def _checksum(store: Store, body: bytes | memoryview, last: int) -> int:
    """It covers the record's last vector too, so an index from another store or from before an erasure fails it."""
    stamp = f"{store.get('erasures')} {last} {store.value('SELECT hex(vector) FROM embeddings WHERE person = ?', last)}"
    return zlib.crc32(body, zlib.crc32(stamp.encode()))


class Vectors:
    """Exact inner-product search over people. Make it within a transaction, for one view of the record.

    FAISS is imported late, so that a process that runs torch never loads it: on macOS their OpenMP runtimes clash.
    Python does the file's reading and writing, since FAISS cannot open non-ASCII paths on Windows.
    """

    def __init__(self, store: Store) -> None:
        import faiss

        self.store = store
        self.index: Any = None
        self.last = 0
        with suppress(OSError, struct.error):
            saved = memoryview((store.folder / VECTORS).read_bytes())
            body, (last, checksum) = saved[: -TRAILER.size], TRAILER.unpack(saved[-TRAILER.size :])
            if checksum == _checksum(store, body, last):
                with suppress(RuntimeError):  # written by a FAISS that this one cannot read
                    self.index, self.last = faiss.deserialize_index(np.frombuffer(body, np.uint8)), last
        self.saved, self.erasures = self.last, store.get("erasures")
        new = store.db.execute("SELECT person, vector FROM embeddings WHERE person > ? ORDER BY person", (self.last,))
        while rows := new.fetchmany(CHUNK):
            people, vectors = zip(*rows, strict=True)
            embeddings = unpack(vectors)
            self.index = self.index or faiss.IndexIDMap(faiss.IndexFlatIP(embeddings.shape[1]))
            self.index.add_with_ids(embeddings, np.array(people, np.int64))
            self.last = people[-1]

    def nearest(self, query: Floats, count: int, among: NDArray[np.int64] | None) -> dict[int, float]:
        """People and their similarities, best first. There may be fewer than `count`."""
        import faiss

        if self.index is None:
            return {}
        parameters = faiss.SearchParameters()
        if among is not None:
            parameters.sel = selector = faiss.IDSelectorBatch(among)  # noqa: F841 (the name keeps it alive)
        similarities, people = self.index.search(query[None], min(count, self.index.ntotal), params=parameters)
        found = people[0] >= 0  # FAISS pads with -1
        return dict(zip(people[0, found].tolist(), similarities[0, found].clip(-1, 1).tolist(), strict=True))

    def save(self) -> None:
        """For the holder of the writer's lock."""
        import faiss

        if self.last != self.saved and self.erasures == self.store.get("erasures"):
            body = faiss.serialize_index(self.index).tobytes()
            trailer = TRAILER.pack(self.last, _checksum(self.store, body, self.last))
            write_atomically(self.store.folder / VECTORS, body + trailer)

    def save_if_free(self) -> None:
        """For a reader, after its transaction. If a writer is at work or the disk is full, the next one does it."""
        if self.last != self.saved:
            with suppress(OSError), writer_lock(self.store.folder, 0):
                self.save()
