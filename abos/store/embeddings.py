"""Embeddings as the record holds them, by their detections' keys; and those that wait to replace them in an upgrade."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from abos.store.reading import Reader
from abos.store.store import Store
from abos_models.pictures import Floats, unit

PAGE = 4096  # rows that are read at a time


@dataclass(frozen=True)
class Detections:
    """A store's N detections as parallel arrays, by rising id."""

    ids: NDArray[np.int64]  # [N]
    paths: NDArray[np.object_]  # [N] of Path
    frames: NDArray[np.int64]  # [N], -1 for a still
    seconds: NDArray[np.float64]  # [N], NaN for a still or without timestamps
    boxes: Floats  # [N, 4] x1, y1, x2, y2
    confidences: Floats  # [N]
    embeddings: Floats  # [N, D] unit vectors

    def __len__(self) -> int:
        return len(self.ids)


def pack(embedding: Floats) -> bytes:
    return embedding.astype("<f2").tobytes()


def unpack(vectors: Sequence[bytes]) -> Floats:
    """As rows of unit length."""
    rows = np.frombuffer(b"".join(vectors), "<f2").reshape(len(vectors), -1 if vectors else 0).astype(np.float32)
    return unit(rows)


def embeddings_of(store: Store, keys: Sequence[int]) -> Floats:
    return unpack([store.value("SELECT vector FROM embeddings WHERE detection = ?", key) for key in keys])


def first_key(store: Store) -> int:
    return store.value("SELECT min(detection) FROM embeddings") or 0


def last_key(store: Store) -> int:
    return store.value("SELECT max(detection) FROM embeddings") or 0


def all_detections(store: Store) -> Detections:
    """Within a transaction."""
    count, reader = store.value("SELECT count(*) FROM detection_paths"), Reader(store)
    dimensions = store.info().network.dimensions if store.get("model_info") else 0
    numbers, embeddings = np.empty((count, 9)), np.empty((count, dimensions), np.float32)
    rows = store.db.execute("""
        SELECT p.id, file, coalesce(frame, -1), seconds, x1, y1, x2, y2, confidence, vector
        FROM detection_paths p JOIN detections d ON d.id = p.detection JOIN embeddings USING (detection) ORDER BY p.id
    """)
    for start in range(0, count, PAGE):
        page = rows.fetchmany(PAGE)
        numbers[start : start + PAGE] = np.array([row[:-1] for row in page], float)
        embeddings[start : start + PAGE] = unpack([row[-1] for row in page])
    ids, files, frames = numbers[:, :3].T.astype(np.int64, order="C")
    paths = np.array([reader.file(file).path for file in files.tolist()], object)
    boxes, confidences = numbers[:, 4:8].astype(np.float32), numbers[:, 8].astype(np.float32)
    return Detections(ids, paths, frames, numbers[:, 3].copy(), boxes, confidences, embeddings)


class NextEmbeddings:
    """Those of the model that a store is moving to."""

    def __init__(self, store: Store, model_sha256: str) -> None:
        """What a broken-off upgrade to the same model left is kept."""
        self.store, self.db = store, store.db
        if store.get("upgrading_to") != model_sha256:
            with store.transaction():
                self.db.execute("DELETE FROM next_embeddings")
                store.put("upgrading_to", model_sha256)

    def count_left(self) -> int:
        return self.store.value("SELECT (SELECT count(*) FROM detections) - (SELECT count(*) FROM next_embeddings)")

    def left(self, batch: int) -> Iterator[list[int]]:
        query = """
            SELECT id FROM detections WHERE id > ? AND id NOT IN (SELECT detection FROM next_embeddings)
            ORDER BY id LIMIT ?
        """
        keys = [0]
        while keys := [key for (key,) in self.db.execute(query, (keys[-1], batch))]:
            yield keys

    def add(self, keys: Sequence[int], embeddings: Floats, from_source: bool) -> None:
        with self.store.transaction():
            rows = [(key, pack(vector), from_source) for key, vector in zip(keys, embeddings, strict=True)]
            self.db.executemany("INSERT INTO next_embeddings VALUES (?, ?, ?)", rows)

    def take_over(self) -> tuple[int, int]:
        """Within a transaction. Returns how many there were, and how many of them are of a thumbnail."""
        count, small = self.db.execute("SELECT count(*), total(NOT from_source) FROM next_embeddings").fetchone()
        self.db.execute(
            "UPDATE embeddings SET vector = n.vector FROM next_embeddings n WHERE n.detection = embeddings.detection"
        )
        self.db.execute("DELETE FROM next_embeddings")
        self.db.execute("DELETE FROM meta WHERE key = 'upgrading_to'")
        return count, int(small)
