"""Embeddings, and the FAISS index over them. The index is derived: whatever is wrong with it, it is made again."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abos_cli.store.layout import VECTORS
from abos_cli.store.store import Store, writer_lock
from abos_models.files import write_atomically
from abos_models.pictures import Floats, unit

TRAILER = struct.Struct("<qI")  # after FAISS's own bytes: the last person in the index, and a CRC-32
SHARD = 32_768  # people's ids in one file


def pack(embedding: Floats) -> bytes:
    return embedding.astype("<f2").tobytes()


def unpack(vectors: Sequence[bytes]) -> Floats:
    """As rows of unit length."""
    rows = np.frombuffer(b"".join(vectors), "<f2").reshape(len(vectors), -1 if vectors else 0).astype(np.float32)
    return unit(rows)


def embeddings_of(store: Store, people: Sequence[int]) -> Floats:
    return unpack([store.value("SELECT vector FROM embeddings WHERE person = ?", person) for person in people])


def discard_index(store: Store) -> None:
    """Within a transaction that removes or changes embeddings. No search that began before it saves its index after."""
    for path in store.folder.glob(VECTORS):
        path.unlink()
    store.put("erasures", (store.get("erasures") or 0) + 1)


def _checksum(store: Store, body: bytes | memoryview, last: int) -> int:
    """It covers the record's last vector too, so an index from another store or from before an erasure fails it."""
    stamp = f"{store.get('erasures')} {last} {store.value('SELECT hex(vector) FROM embeddings WHERE person = ?', last)}"
    return zlib.crc32(body, zlib.crc32(stamp.encode()))


class Shard:
    """An exact inner-product index over one range of people, brought up to date with the record.

    FAISS is imported late, so that a process that runs torch never loads it: on macOS their OpenMP runtimes clash.
    Python does the file's reading and writing, since FAISS cannot open non-ASCII paths on Windows.
    """

    def __init__(self, store: Store, number: int) -> None:
        import faiss

        self.store, self.path = store, store.folder / VECTORS.replace("????", f"{number:04}")
        self.index: Any = None
        self.last, self.erasures = number * SHARD, store.get("erasures")
        with suppress(OSError, struct.error, RuntimeError):  # the last: written by a FAISS that this one cannot read
            saved = memoryview(self.path.read_bytes())
            body, (last, checksum) = saved[: -TRAILER.size], TRAILER.unpack(saved[-TRAILER.size :])
            if checksum == _checksum(store, body, last) and self.last < last <= self.last + SHARD:
                self.index, self.last = faiss.deserialize_index(np.frombuffer(body, np.uint8)), last
        query = "SELECT person, vector FROM embeddings WHERE person > ? AND person <= ? ORDER BY person"
        rows = store.db.execute(query, (self.last, (number + 1) * SHARD)).fetchall()
        self.unsaved = bool(rows)
        if rows:
            people, vectors = zip(*rows, strict=True)
            embeddings = unpack(vectors)
            self.index = self.index or faiss.IndexIDMap(faiss.IndexFlatIP(embeddings.shape[1]))
            self.index.add_with_ids(embeddings, np.array(people, np.int64))
            self.last = people[-1]

    def save(self) -> None:
        """For the holder of the writer's lock."""
        import faiss

        if self.unsaved and self.erasures == self.store.get("erasures"):
            body = faiss.serialize_index(self.index).tobytes()
            write_atomically(self.path, body + TRAILER.pack(self.last, _checksum(self.store, body, self.last)))


def last_person(store: Store) -> int:
    return store.value("SELECT max(person) FROM embeddings") or 0


def shards(store: Store, after: int = 0) -> Iterator[Shard]:
    """Those that hold the people after the given one. Taken one at a time, they need little memory."""
    return (Shard(store, number) for number in range(after // SHARD, -(-last_person(store) // SHARD)))


class Vectors:
    """Every shard, for searching. Make it within a transaction, for one view of the record."""

    def __init__(self, store: Store) -> None:
        self.folder = store.folder
        self.shards = [shard for shard in shards(store) if shard.index]

    def nearest(self, query: Floats, count: int, among: NDArray[np.int64] | None) -> dict[int, float]:
        """People and their similarities, best first. There may be fewer than `count`."""
        import faiss

        parameters = faiss.SearchParameters()
        if among is not None:
            parameters.sel = selector = faiss.IDSelectorBatch(among)  # noqa: F841 (the name keeps it alive)
        found: list[tuple[int, float]] = []
        for shard in self.shards:
            similarities, people = shard.index.search(query[None], min(count, shard.index.ntotal), params=parameters)
            real = people >= 0  # FAISS pads with -1
            found += zip(people[real].tolist(), similarities[real].clip(-1, 1).tolist(), strict=True)
        return dict(sorted(found, key=lambda pair: -pair[1])[:count])

    def save_if_free(self) -> None:
        """After the transaction. If a writer is at work or the disk is full, the next reader does it."""
        if any(shard.unsaved for shard in self.shards):
            with suppress(OSError), writer_lock(self.folder, 0):
                for shard in self.shards:
                    shard.save()
