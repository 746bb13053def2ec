"""Embeddings as the record holds them, by their detections' keys; and those that wait to replace them in an upgrade."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from abos.media.stills import is_sound
from abos.store.reading import Reader
from abos.store.store import DamageError, Store
from abos_models.pictures import Floats

PAGE = 4096  # rows that are read at a time
TOLERANCE = 0.01  # of a stored vector's length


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


def pack_view(embedding: Floats) -> bytes:
    """For a video's many: a step in float16, and each number as so many steps. A cosine moves by about 0.0005."""
    step = np.abs(embedding).max(keepdims=True) / 127
    return pack(step) + (embedding / step.clip(1e-6)).round().astype(np.int8).tobytes()


def pack_for(store: Store, key: int, embedding: Floats) -> bytes:
    still = store.value("SELECT frame IS NULL FROM detections WHERE id = ?", key)
    return pack(embedding) if still else pack_view(embedding)


def _unpacked(store: Store, vectors: Sequence[object]) -> tuple[Floats, NDArray[np.bool_]]:
    """With whether each is whole. Damage shows in its length, or in the length of the vector."""
    count, blobs = store.dimensions if vectors else 1, [x if isinstance(x, bytes) else b"" for x in vectors]
    sizes, rows = np.array(list(map(len, blobs))), np.zeros((len(blobs), count), np.float32)

    def of_form(*fields: tuple[str, str, tuple[int]]) -> tuple[NDArray[np.bool_], np.ndarray]:
        fitting = sizes == (form := np.dtype(list(fields))).itemsize
        return fitting, np.frombuffer(b"".join(compress(blobs, fitting)), form)

    with np.errstate(invalid="ignore"):
        fitting, views = of_form(("step", "<f2", (1,)), ("steps", "i1", (count,)))
        rows[fitting] = views["step"].astype(np.float32) * views["steps"]
        fitting, others = of_form(("numbers", "<f2", (count,)))
        rows[fitting] = others["numbers"]
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        return rows / lengths.clip(1e-6), np.abs(lengths[:, 0] - 1) < TOLERANCE


def unpack(store: Store, keys: Sequence[int], vectors: Sequence[object]) -> Floats:
    """As rows of unit length."""
    rows, whole = _unpacked(store, vectors)
    if not whole.all():
        raise DamageError(f"the embedding of {Reader(store).name_of(keys[int(whole.argmin())])}")
    return rows


def embeddings_of(store: Store, keys: Sequence[int]) -> Floats:
    query = "SELECT (SELECT vector FROM vectors WHERE detection = value) FROM json_each(?) ORDER BY key"
    return unpack(store, keys, [vector for (vector,) in store.db.execute(query, (json.dumps(list(keys)),))])


def damaged_keys(store: Store) -> tuple[set[int], set[int]]:
    """Those whose embedding is, and those whose small picture is."""
    vectors, pictures = set(), set()
    rows = store.db.execute("""
        SELECT id, CAST(vector AS BLOB), CAST(jpeg AS BLOB) FROM detections
        LEFT JOIN embeddings ON embeddings.detection = id LEFT JOIN thumbnails ON thumbnails.detection = id
        WHERE stand_in IS NULL
    """)
    while page := rows.fetchmany(PAGE):
        vectors |= {page[row][0] for row in np.flatnonzero(~_unpacked(store, [row[1] for row in page])[1])}
        pictures |= {key for key, _, jpeg in page if not is_sound(jpeg)}
    return vectors, pictures


def mend(store: Store, key: int, embedding: Floats, jpeg: bytes | None) -> None:
    store.db.execute("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", (key, pack_for(store, key, embedding)))
    if jpeg:
        store.db.execute("INSERT OR REPLACE INTO thumbnails VALUES (?, ?)", (key, jpeg))


def _grey_run(store: Store, key: int) -> tuple[int, int]:
    """The last that begins at or before the key."""
    query = "SELECT first, last FROM grey WHERE first <= ? ORDER BY first DESC"
    return store.db.execute(query, (key,)).fetchone() or (key, -1)


def is_grey_key(store: Store, key: int) -> bool:
    return key <= _grey_run(store, key)[1]


def add_grey(store: Store, key: int) -> None:
    first, last = _grey_run(store, key)
    if last < key:
        store.db.execute("INSERT OR REPLACE INTO grey VALUES (?, ?)", (first if last == key - 1 else key, key))


def grey_keys(store: Store) -> NDArray[np.bool_] | None:
    """A flag for each key: whether its frame has no colour. None if every frame has."""
    if not (runs := store.db.execute("SELECT first, last FROM grey").fetchall()):
        return None
    flags = np.zeros(last_key(store) + 1, np.bool_)
    for first, last in runs:
        flags[first : last + 1] = True
    return flags


def first_key(store: Store) -> int:
    return store.value("SELECT min(id) FROM detections") or 0


def last_key(store: Store) -> int:
    return store.value("SELECT max(id) FROM detections") or 0


def all_detections(store: Store) -> Detections:
    """Within a transaction."""
    count, reader = store.value("SELECT count(*) FROM detection_paths"), Reader(store)
    dimensions = store.dimensions if store.get("model_name") else 0
    numbers, embeddings = np.empty((count, 9)), np.empty((count, dimensions), np.float32)
    rows = store.db.execute("""
        SELECT p.id, file, coalesce(frame, -1), seconds, x1, y1, x2, y2, confidence, detection, vector
        FROM detection_paths p JOIN detections d ON d.id = p.detection JOIN vectors USING (detection) ORDER BY p.id
    """)
    for start in range(0, count, PAGE):
        page = rows.fetchmany(PAGE)
        numbers[start : start + PAGE] = np.array([row[:-2] for row in page], float)
        embeddings[start : start + PAGE] = unpack(store, [row[-2] for row in page], [row[-1] for row in page])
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
        return self.store.value(
            "SELECT count(*) - (SELECT count(*) FROM next_embeddings) FROM detections WHERE stand_in IS NULL"
        )

    def left(self, batch: int) -> Iterator[list[int]]:
        query = """
            SELECT id FROM detections WHERE id > ? AND stand_in IS NULL
            AND id NOT IN (SELECT detection FROM next_embeddings) ORDER BY id LIMIT ?
        """
        keys = [0]
        while keys := [key for (key,) in self.db.execute(query, (keys[-1], batch))]:
            yield keys

    def add(self, keys: Sequence[int], embeddings: Floats, from_source: bool) -> None:
        with self.store.transaction():
            rows = [(key, pack_for(self.store, key, x), from_source) for key, x in zip(keys, embeddings, strict=True)]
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
