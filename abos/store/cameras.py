"""Camera statistics in the database. A camera key (the column `place`) is a hash that stands for a camera.

Triggers clear a file's camera key when its camera, clock, content or path changes, and mark that camera as stale.
"""

import hashlib
import json
import math
import os

import numpy as np

from abos.store.catalogue import on_the_clock
from abos.store.database import DamageError, Store
from abos.store.embeddings import pack
from abos.store.timing import CLOCK, Clock
from abos_models.pictures import Floats

_CATALOGUE_FILE = """
    UPDATE files SET place = ?2, examined = ?3, clock = ?4, ahead = ?5,
        (first_key, last_key) = (SELECT min(detection), max(detection) FROM detection_paths WHERE file = ?1)
    WHERE id = ?1
"""
_SPANS = """
    SELECT id, (SELECT min(id) FROM detection_paths WHERE file = chosen.id),
        (SELECT max(id) FROM detection_paths WHERE file = chosen.id)
    FROM (
        SELECT id FROM files WHERE place = ? AND EXISTS (SELECT 1 FROM detection_paths WHERE file = files.id)
        ORDER BY id * 2654435761 % 4294967296 LIMIT ?
    ) chosen
"""
_NEAREST = """
    SELECT DISTINCT detections.id, sighting FROM json_each(?) JOIN detections ON detections.id = (
        SELECT detection FROM detection_paths
        WHERE file = json_extract(value, '$[0]') AND detection_paths.id >= json_extract(value, '$[1]')
        ORDER BY detection_paths.id LIMIT 1
    ) WHERE confidence >= ?
"""


def _camera_key(camera: str | None, video: str | None, path: bytes) -> int:
    """Without a camera's name, each video counts as a camera, and so does each folder of stills."""
    name = ascii((camera and camera.casefold(), None if camera else video or os.path.dirname(path)))
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6])


class Cameras:
    """The caller holds a transaction around each change."""

    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def assign_camera_keys(self) -> None:
        """Give a camera key to each file without one, and fill in its catalogue columns. Its camera becomes stale."""
        rows = self.db.execute(f"""
            SELECT files.id, camera, iif(fps, sha256, NULL), path, contents.state, {CLOCK}
            FROM files JOIN contents ON contents.id = content WHERE place IS NULL AND content NOTNULL
        """)
        catalogued = []
        for number, camera, video, path, state, *clock in rows:
            began, examined = Clock._make(clock).began, 0 if state == "failed" else 2 if video else 1
            catalogued.append(
                (number, _camera_key(camera, video, path), examined, *(on_the_clock(began) if began else [None] * 2))
            )
        self.db.executemany(_CATALOGUE_FILE, catalogued)
        self.db.executemany("REPLACE INTO cameras VALUES (?, NULL, NULL)", {(row[1],) for row in catalogued})

    def statistics(self) -> bytes | None:
        """The packed `SiteStatistics`, if there are any."""
        return self.store.value("SELECT CAST(value AS BLOB) FROM meta WHERE key = 'site'")

    def stale(self) -> list[int]:
        return [camera_key for (camera_key,) in self.db.execute("SELECT place FROM cameras WHERE people IS NULL")]

    def forget_all(self) -> None:
        """Mark all statistics as stale, after the embeddings have changed."""
        self.db.execute("UPDATE cameras SET people = NULL, mean = NULL")
        self.db.execute("DELETE FROM meta WHERE key = 'site'")

    def sample(self, camera_key: int, most: int, least_confidence: float) -> list[tuple[int, int | None]]:
        """Pairs of row id and track id, spread evenly over the camera's files and within each file."""
        spans = self.db.execute(_SPANS, (camera_key, most)).fetchall()
        points = [
            (file, number)
            for file, first, last in spans
            for number in np.unique(np.linspace(first, last, math.ceil(2 * most / len(spans))).astype(int)).tolist()
        ]
        return self.db.execute(_NEAREST, (json.dumps(points), least_confidence)).fetchall()

    def put(self, camera_key: int, people: float, mean: Floats) -> None:
        self.db.execute("DELETE FROM cameras WHERE place = ?", (camera_key,))
        if people:
            self.db.execute("INSERT INTO cameras VALUES (?, ?, ?)", (camera_key, people, pack(mean)))

    def get(self, camera_key: int | None) -> tuple[float, Floats] | None:
        """About how many different people it has seen, and their mean embedding."""
        query = "SELECT people, CAST(mean AS BLOB) FROM cameras WHERE place = ? AND people NOTNULL"
        if not (row := self.db.execute(query, (camera_key,)).fetchone()):
            return None
        return row[0], mean_from(self.store, row[1])


def mean_from(store: Store, packed: bytes) -> Floats:
    if len(packed) != 2 * store.dimensions or not np.abs(mean := np.frombuffer(packed, "<f2")).max() <= 1:
        raise DamageError("a camera's mean embedding")
    return mean.astype(np.float32)
