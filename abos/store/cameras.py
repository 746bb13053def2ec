"""What each camera's people have in common. A file's `place` is a hash that stands for its camera.

Triggers take a file's place away when its camera, clock, content or path is set, and mark that camera as stale.
"""

import hashlib
import json
import math
import os

import numpy as np

from abos.media.clocks import Source
from abos.store.catalogue import on_the_clock
from abos.store.embeddings import pack
from abos.store.store import DamageError, Store
from abos_models.pictures import Floats

_PLACE = """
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


def _place(camera: str | None, video: str | None, path: bytes) -> int:
    """Without a sources table, a video stands for its camera, and so does a folder of pictures."""
    name = ascii((camera and camera.casefold(), None if camera else video or os.path.dirname(path)))
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6])


class Cameras:
    """The caller holds a transaction around each change."""

    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def place_files(self) -> None:
        """Those that have none. Their cameras become stale."""
        rows = self.db.execute("""
            SELECT files.id, camera, iif(fps, sha256, NULL), path, contents.state, start, zone, clock_offset, taken
            FROM files JOIN contents ON contents.id = content WHERE place IS NULL AND content NOTNULL
        """)
        placed = []
        for number, camera, video, path, state, *clock, taken in rows:
            began, examined = Source(*clock).began(taken), 0 if state == "failed" else 2 if video else 1
            placed.append(
                (number, _place(camera, video, path), examined, *(on_the_clock(began) if began else [None] * 2))
            )
        self.db.executemany(_PLACE, placed)
        self.db.executemany("REPLACE INTO cameras VALUES (?, NULL, NULL)", {(row[1],) for row in placed})

    def site(self) -> bytes | None:
        """What `search.site` has learned of all cameras together."""
        return self.store.value("SELECT CAST(value AS BLOB) FROM meta WHERE key = 'site'")

    def stale(self) -> list[int]:
        return [place for (place,) in self.db.execute("SELECT place FROM cameras WHERE people IS NULL")]

    def forget_all(self) -> None:
        """After the embeddings have changed."""
        self.db.execute("UPDATE cameras SET people = NULL, mean = NULL")
        self.db.execute("DELETE FROM meta WHERE key = 'site'")

    def sample(self, place: int, most: int, least_confidence: float) -> list[tuple[int, int | None]]:
        """Keys, each with its sighting, spread over the camera's files and over each file."""
        spans = self.db.execute(_SPANS, (place, most)).fetchall()
        points = [
            (file, number)
            for file, first, last in spans
            for number in np.unique(np.linspace(first, last, math.ceil(2 * most / len(spans))).astype(int)).tolist()
        ]
        return self.db.execute(_NEAREST, (json.dumps(points), least_confidence)).fetchall()

    def put(self, place: int, people: float, mean: Floats) -> None:
        self.db.execute("DELETE FROM cameras WHERE place = ?", (place,))
        if people:
            self.db.execute("INSERT INTO cameras VALUES (?, ?, ?)", (place, people, pack(mean)))

    def get(self, place: int | None) -> tuple[float, Floats] | None:
        """About how many different people it has seen, and their mean embedding."""
        query = "SELECT people, CAST(mean AS BLOB) FROM cameras WHERE place = ? AND people NOTNULL"
        if not (row := self.db.execute(query, (place,)).fetchone()):
            return None
        return row[0], mean_from(self.store, row[1])


def mean_from(store: Store, packed: bytes) -> Floats:
    if len(packed) != 2 * store.dimensions or not np.abs(mean := np.frombuffer(packed, "<f2")).max() <= 1:
        raise DamageError("a camera's mean embedding")
    return mean.astype(np.float32)
