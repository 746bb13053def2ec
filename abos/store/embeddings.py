"""Embeddings in the database, by row id: packing, reading and repair, and the staging table of an upgrade."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray

from abos.media import is_decodable
from abos.store.database import DamageError, Store
from abos.store.reader import Reader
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
    sighting_ids: NDArray[np.int64]  # [N], -1 for a still
    cameras: NDArray[np.object_]  # [N] of str or None
    times: NDArray[np.object_]  # [N] of datetime or None

    def columns(self) -> dict[str, np.ndarray]:
        """All but the embeddings, as flat arrays. A data frame takes them."""
        corners = dict(zip(("x1", "y1", "x2", "y2"), self.boxes.T, strict=True))
        place = {"id": self.ids, "path": self.paths, "frame": self.frames, "seconds": self.seconds, **corners}
        return place | {
            "confidence": self.confidences,
            "sighting_id": self.sighting_ids,
            "camera": self.cameras,
            "time": self.times,
        }

    def __len__(self) -> int:
        return len(self.ids)


def pack(embedding: Floats) -> bytes:
    """As float16, for stills and sightings."""
    return embedding.astype("<f2").tobytes()


def pack_view(embedding: Floats) -> bytes:
    """As int8 with a float16 scale, for a video's many detections. It moves a cosine by about 0.0005."""
    step = np.abs(embedding).max(keepdims=True) / 127
    return pack(step) + (embedding / step.clip(1e-6)).round().astype(np.int8).tobytes()


def pack_for(store: Store, rowid: int, embedding: Floats) -> bytes:
    still = store.value("SELECT frame IS NULL FROM detections WHERE id = ?", rowid)
    return pack(embedding) if still else pack_view(embedding)


def new_slot(store: Store, packed: bytes) -> int:
    """Append a sighting's or a full embedding to `slots`, and return its id there."""
    return store.db.execute("INSERT INTO slots VALUES (NULL, ?)", (packed,)).lastrowid or 0


def unpacked(store: Store, vectors: Sequence[object]) -> tuple[Floats, NDArray[np.bool_]]:
    """Unit vectors, and whether each is intact. Damage shows in the size of the blob or in the vector's norm."""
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


def unpack(store: Store, rowids: Sequence[int], vectors: Sequence[object]) -> Floats:
    """[N, D] unit vectors. Raises DamageError if any is damaged."""
    rows, whole = unpacked(store, vectors)
    if not whole.all():
        raise DamageError(f"the embedding of {Reader(store).name_of(rowids[int(whole.argmin())])}")
    return rows


def embeddings_of(store: Store, rowids: Sequence[int]) -> Floats:
    """[N, D] unit vectors, own or borrowed, in the order of `rowids`."""
    query = "SELECT (SELECT vector FROM vectors WHERE detection = value) FROM json_each(?) ORDER BY key"
    return unpack(store, rowids, [vector for (vector,) in store.db.execute(query, (json.dumps(list(rowids)),))])


def single_pass_of(store: Store, rowids: Sequence[int]) -> Floats:
    """[N, D] by the detector, for a video's detections. Zeros where there is none: tracking can do without."""
    query = "SELECT (SELECT vector FROM single_pass WHERE detection = value) FROM json_each(?) ORDER BY key"
    rows, whole = unpacked(store, [vector for (vector,) in store.db.execute(query, (json.dumps(list(rowids)),))])
    return np.where(whole[:, None], rows, 0)


def damaged_rowids(store: Store) -> tuple[set[int], set[int]]:
    """The detections whose embedding is damaged, and those whose thumbnail is."""
    vectors, pictures = set(), set()
    rows = store.db.execute("""
        SELECT id, CAST(vector AS BLOB), CAST(jpeg AS BLOB) FROM detections
        LEFT JOIN embeddings ON embeddings.detection = id LEFT JOIN thumbnails ON thumbnails.detection = id
        WHERE stand_in IS NULL
    """)
    while page := rows.fetchmany(PAGE):
        vectors |= {page[row][0] for row in np.flatnonzero(~unpacked(store, [row[1] for row in page])[1])}
        pictures |= {rowid for rowid, _, jpeg in page if not is_decodable(jpeg)}
    return vectors, pictures


def mend(store: Store, rowid: int, embedding: Floats, jpeg: bytes | None) -> None:
    store.db.execute("DELETE FROM full_embeddings WHERE detection = ?", (rowid,))
    store.db.execute("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", (rowid, pack_for(store, rowid, embedding)))
    if jpeg:
        store.db.execute("INSERT OR REPLACE INTO thumbnails VALUES (?, ?)", (rowid, jpeg))


def _grey_range(store: Store, rowid: int) -> tuple[int, int]:
    """The last range of grey row ids that begins at or before this one."""
    query = "SELECT first, last FROM grey WHERE first <= ? ORDER BY first DESC"
    return store.db.execute(query, (rowid,)).fetchone() or (rowid, -1)


def is_grey_detection(store: Store, rowid: int) -> bool:
    return rowid <= _grey_range(store, rowid)[1]


def add_grey(store: Store, rowid: int) -> None:
    first, last = _grey_range(store, rowid)
    if last < rowid:
        store.db.execute("INSERT OR REPLACE INTO grey VALUES (?, ?)", (first if last == rowid - 1 else rowid, rowid))


def grey_flags(store: Store) -> NDArray[np.bool_] | None:
    """A mask over row ids of the detections in frames without colour. None if there are none."""
    if not (runs := store.db.execute("SELECT first, last FROM grey").fetchall()):
        return None
    flags = np.zeros(last_rowid(store) + 1, np.bool_)
    for first, last in runs:
        flags[first : last + 1] = True
    return flags


def first_rowid(store: Store) -> int:
    return store.value("SELECT min(id) FROM detections") or 0


def last_rowid(store: Store) -> int:
    return store.value("SELECT max(id) FROM detections") or 0


def all_detections(store: Store) -> Detections:
    """Call it within a transaction."""
    count, reader = store.value("SELECT count(*) FROM detection_paths"), Reader(store)
    dimensions = store.dimensions if store.get("model_name") else 0
    numbers, embeddings = np.empty((count, 9)), np.empty((count, dimensions), np.float32)
    objects, detections = np.empty((3, count), object), reader.detections()
    for start in range(0, count, PAGE):
        page, rows = list(islice(detections, PAGE)), slice(start, start + PAGE)
        numbers[rows] = np.array([(d.id, d.sighting_id, d.frame, d.seconds, *d.box, d.confidence) for d in page], float)
        objects[:, rows] = np.array([(found.path, found.camera, found.time) for found in page], object).T
        embeddings[rows] = embeddings_of(store, [found.rowid for found in page])
    ids, sightings, frames = np.nan_to_num(numbers[:, :3].T, nan=-1).astype(np.int64, order="C")
    boxes, confidences = numbers[:, 4:8].astype(np.float32), numbers[:, 8].astype(np.float32)
    paths, cameras, times = objects
    return Detections(
        ids, paths, frames, numbers[:, 3].copy(), boxes, confidences, embeddings, sightings, cameras, times
    )


class NextEmbeddings:
    """The staging table for the embeddings of the model that a store is being upgraded to."""

    def __init__(self, store: Store, model_sha256: str) -> None:
        """What an interrupted upgrade to the same model has staged is kept."""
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
        rowids = [0]
        while rowids := [rowid for (rowid,) in self.db.execute(query, (rowids[-1], batch))]:
            yield rowids

    def add(self, rowids: Sequence[int], embeddings: Floats, from_source: bool) -> None:
        with self.store.transaction():
            rows = [
                (rowid, pack_for(self.store, rowid, x), from_source)
                for rowid, x in zip(rowids, embeddings, strict=True)
            ]
            self.db.executemany("INSERT INTO next_embeddings VALUES (?, ?, ?)", rows)

    def take_over(self) -> tuple[int, int]:
        """Swap the staged embeddings in, within a transaction. Returns their number, and how many are of thumbnails."""
        count, small = self.db.execute("SELECT count(*), total(NOT from_source) FROM next_embeddings").fetchone()
        self.db.execute(
            "UPDATE embeddings SET vector = n.vector FROM next_embeddings n WHERE n.detection = embeddings.detection"
        )
        for table in "next_embeddings", *(("full_embeddings", "single_pass") if count else ()):
            self.db.execute(f"DELETE FROM {table}")
        self.db.execute("DELETE FROM meta WHERE key = 'upgrading_to'")
        return count, int(small)
