"""Sightings as the record holds them. Each is known by its `walk`: the key of its first detection."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from abos.store.embeddings import pack, unpack
from abos.store.store import Store
from abos_models.pictures import Floats


@dataclass(frozen=True)
class Views:
    """A video's N detections, frame by frame."""

    keys: NDArray[np.int64]  # [N]
    walks: NDArray[np.int64]  # [N], 0 until it is tracked
    frames: NDArray[np.int64]  # [N]
    seconds: NDArray[np.float64]  # [N], NaN without a timestamp
    confidences: Floats  # [N]
    boxes: Floats  # [N, 4]
    own: NDArray[np.bool_]  # [N]: its embedding and picture are its own, and no stand-in's

    def by_frame(self) -> list[NDArray[np.intp]]:
        return np.split(np.arange(len(self.keys)), np.flatnonzero(np.diff(self.frames)) + 1) if len(self.keys) else []


@dataclass(frozen=True)
class Tracked:
    keys: list[int]  # in order of time
    clearest: int
    embedding: Floats
    fixed: bool  # it stays in one place for nearly all of the video


class Sightings:
    """The caller holds a transaction around each change."""

    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def videos(self) -> list[int]:
        return [number for (number,) in self.db.execute("SELECT id FROM contents WHERE fps NOTNULL ORDER BY id")]

    def timing(self, content: int) -> tuple[float, int]:
        """The rate at which it was sampled, and the number of its last examined frame."""
        query = "SELECT fps, (SELECT max(number) FROM frames WHERE content = ?1) FROM contents WHERE id = ?1"
        return self.db.execute(query, (content,)).fetchone()

    def views(self, content: int, first: int = 0, last: int = 2**62, untracked: bool = False) -> Views:
        """Those between two frames; if `untracked`, as far as they are in no sighting."""
        query = """
            SELECT id, coalesce(sighting, 0), frame, seconds, confidence, x1, y1, x2, y2, stand_in IS NULL
            FROM detections
            WHERE content = ?1 AND frame BETWEEN ?2 AND ?3 AND (NOT ?4 OR sighting IS NULL) ORDER BY frame, id
        """
        rows: np.ndarray = np.fromiter(self.db.execute(query, (content, first, last, untracked)), np.dtype((float, 10)))
        keys, walks, frames = rows[:, :3].T.astype(np.int64)
        confidences, boxes = rows[:, 4].astype(np.float32), rows[:, 5:9].astype(np.float32)
        return Views(keys, walks, frames, rows[:, 3], confidences, boxes, rows[:, 9] > 0)

    def put(self, content: int, sightings: Iterable[Tracked], alone: bool) -> bool:
        """If `alone`, they take the place of all that the video had. Returns whether any record differs now."""
        query = "SELECT * FROM sightings WHERE content = ? ORDER BY id"
        before = self.db.execute(query, (content,)).fetchall()
        if alone:
            self.db.execute("DELETE FROM sightings WHERE content = ?", (content,))
        for each in sightings:
            self.db.execute(
                "UPDATE detections SET sighting = ?1 "
                "WHERE id IN (SELECT value FROM json_each(?2)) AND sighting IS NOT ?1",
                (each.keys[0], json.dumps(each.keys)),
            )
            self.db.execute(
                "INSERT INTO sightings SELECT ?1, ?2, min(frame), max(frame), min(seconds), max(seconds), count(*), "
                "?3, ?4, ?5 FROM detections WHERE id IN (SELECT value FROM json_each(?6))",
                (each.keys[0], content, each.clearest, each.fixed, pack(each.embedding), json.dumps(each.keys)),
            )
        return before != self.db.execute(query, (content,)).fetchall()

    def embeddings(self, walks: Iterable[int | None]) -> dict[int, Floats]:
        """Of those that have one. Those of a store from 0.2.0 have none until they are tracked anew."""
        query = "SELECT id, vector FROM sightings WHERE id IN (SELECT value FROM json_each(?)) AND vector NOTNULL"
        rows = self.db.execute(query, (json.dumps(list(set(walks))),)).fetchall()
        keys = [key for key, _ in rows]
        return dict(zip(keys, unpack(self.store, keys, [vector for _, vector in rows]), strict=True))

    def is_fixed(self, walk: int) -> bool:
        return bool(self.store.value("SELECT fixed AND vector NOTNULL FROM sightings WHERE id = ?", walk))

    def with_embeddings(self) -> list[int]:
        """The videos whose sightings have them."""
        return [row[0] for row in self.db.execute("SELECT DISTINCT content FROM sightings WHERE vector NOTNULL")]

    def drop_embeddings(self) -> None:
        self.db.execute("UPDATE sightings SET vector = NULL")

    def beside(self, walks: Sequence[int], keys: Sequence[int]) -> Iterator[tuple[int, int, Floats, Floats]]:
        """Each pair in one frame of which the first is in one of the sightings, or among the keys.

        It gives the first's key, the other's sighting or else its key, and the two boxes.
        """
        query = """
            SELECT a.id, coalesce(b.sighting, b.id), a.x1, a.y1, a.x2, a.y2, b.x1, b.y1, b.x2, b.y2
            FROM (
                SELECT id FROM detections WHERE sighting IN (SELECT value FROM json_each(?))
                UNION SELECT value FROM json_each(?)
            ) JOIN detections a USING (id)
            CROSS JOIN detections b ON b.content = a.content AND b.frame IS a.frame AND b.id != a.id
        """
        for key, other, *boxes in self.db.execute(query, (json.dumps(walks), json.dumps(keys))):
            yield key, other, np.array(boxes[:4], np.float32), np.array(boxes[4:], np.float32)
