"""Sightings in the database. A sighting's `track_id` is the row id of its first detection."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from abos.store.database import Store
from abos.store.embeddings import pack, unpack
from abos_models.pictures import Floats


@dataclass(frozen=True)
class VideoDetections:
    """A video's N detections, frame by frame."""

    rowids: NDArray[np.int64]  # [N]
    track_ids: NDArray[np.int64]  # [N], 0 until it is tracked
    frames: NDArray[np.int64]  # [N]
    seconds: NDArray[np.float64]  # [N], NaN without a timestamp
    confidences: Floats  # [N]
    boxes: Floats  # [N, 4]
    video_tracks: NDArray[np.int64]  # [N]: which of the file's video tracks it is in
    keyframes: NDArray[np.bool_]  # [N]: it has its own embedding and thumbnail


@dataclass(frozen=True)
class TrackSummary:
    """What is stored of a track."""

    rowids: list[int]  # in order of time
    clearest: int
    embedding: Floats
    static: bool  # it stays in one place for nearly all of the video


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

    def detections(self, content: int, first: int = 0, last: int = 2**62, untracked: bool = False) -> VideoDetections:
        """A video's detections between two frames; if `untracked`, only those that are in no sighting."""
        query = """
            SELECT id, coalesce(sighting, 0), frame, seconds, confidence, x1, y1, x2, y2, stand_in IS NULL,
                coalesce((SELECT track FROM frames WHERE content = ?1 AND number = frame), 0)
            FROM detections
            WHERE content = ?1 AND frame BETWEEN ?2 AND ?3 AND (NOT ?4 OR sighting IS NULL) ORDER BY frame, id
        """
        rows: np.ndarray = np.fromiter(self.db.execute(query, (content, first, last, untracked)), np.dtype((float, 11)))
        rowids, track_ids, frames = rows[:, :3].T.astype(np.int64)
        confidences, boxes = rows[:, 4].astype(np.float32), rows[:, 5:9].astype(np.float32)
        return VideoDetections(
            rowids, track_ids, frames, rows[:, 3], confidences, boxes, rows[:, 10].astype(np.int64), rows[:, 9] > 0
        )

    def put(self, content: int, sightings: Iterable[TrackSummary], replace: bool) -> bool:
        """Store sightings; with `replace`, instead of all that the video had. Returns whether anything changed."""
        query = "SELECT * FROM sightings WHERE content = ? ORDER BY id"
        before = self.db.execute(query, (content,)).fetchall()
        if replace:
            self.db.execute("DELETE FROM sightings WHERE content = ?", (content,))
        for each in sightings:
            self.db.execute(
                "UPDATE detections SET sighting = ?1 "
                "WHERE id IN (SELECT value FROM json_each(?2)) AND sighting IS NOT ?1",
                (each.rowids[0], json.dumps(each.rowids)),
            )
            self.db.execute(
                "INSERT INTO sightings SELECT ?1, ?2, min(frame), max(frame), min(seconds), max(seconds), count(*), "
                "?3, ?4, ?5 FROM detections WHERE id IN (SELECT value FROM json_each(?6))",
                (each.rowids[0], content, each.clearest, each.static, pack(each.embedding), json.dumps(each.rowids)),
            )
        return before != self.db.execute(query, (content,)).fetchall()

    def embeddings(self, track_ids: Iterable[int | None]) -> dict[int, Floats]:
        """By track id, for the sightings that have one."""
        query = "SELECT id, vector FROM sightings WHERE id IN (SELECT value FROM json_each(?)) AND vector NOTNULL"
        rows = self.db.execute(query, (json.dumps(list(set(track_ids))),)).fetchall()
        rowids = [rowid for rowid, _ in rows]
        return dict(zip(rowids, unpack(self.store, rowids, [vector for _, vector in rows]), strict=True))

    def is_static(self, track_id: int) -> bool:
        return bool(self.store.value("SELECT fixed AND vector NOTNULL FROM sightings WHERE id = ?", track_id))

    def with_embeddings(self) -> list[int]:
        """The videos whose sightings have embeddings."""
        return [row[0] for row in self.db.execute("SELECT DISTINCT content FROM sightings WHERE vector NOTNULL")]

    def drop_embeddings(self) -> None:
        self.db.execute("UPDATE sightings SET vector = NULL")

    def beside(self, track_ids: Sequence[int], rowids: Sequence[int]) -> Iterator[tuple[int, int, Floats, Floats]]:
        """Pairs of detections in one frame, of which the first is in one of the tracks or among the row ids.

        Yields the first's row id, the other's track id or else its row id, and the two boxes.
        """
        query = """
            SELECT a.id, coalesce(b.sighting, b.id), a.x1, a.y1, a.x2, a.y2, b.x1, b.y1, b.x2, b.y2
            FROM (
                SELECT id FROM detections WHERE sighting IN (SELECT value FROM json_each(?))
                UNION SELECT value FROM json_each(?)
            ) JOIN detections a USING (id)
            CROSS JOIN detections b ON b.content = a.content AND b.frame IS a.frame AND b.id != a.id
        """
        for rowid, other, *boxes in self.db.execute(query, (json.dumps(track_ids), json.dumps(rowids))):
            yield rowid, other, np.array(boxes[:4], np.float32), np.array(boxes[4:], np.float32)
