"""Sightings in the database. A sighting's `track_id` is the row id of one of its views, its anchor."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from abos.store.database import Store, note_moved_rows
from abos.store.embeddings import new_slot, pack, unpack
from abos.store.links import AMONG
from abos.store.records import Ending
from abos.store.vectors import discard_shards
from abos_models.pictures import Floats

_DECIDED = """
    SELECT coalesce(sighting, id) FROM detections WHERE id IN (
        SELECT detection FROM marks CROSS JOIN detection_paths USING (id)
        UNION SELECT detection FROM corrections UNION SELECT other FROM corrections
    )
"""
_STORED = f"""
    SELECT sightings.id, content, first_frame, first_seconds, last_content, last_frame, last_seconds,
        detections, contents, clearest, fixed, fragment, exit, slots.vector
    FROM sightings LEFT JOIN slots ON slots.id = sightings.vector WHERE sightings.id {AMONG}
"""
_PUT = """
    INSERT INTO sightings (
        id, content, first_frame, first_seconds, last_content, last_frame, last_seconds,
        detections, contents, clearest, fixed, fragment, exit, vector
    ) SELECT ?1, a.content, a.frame, a.seconds, nullif(b.content, a.content), b.frame, b.seconds,
        ?4, ?5, ?6, ?7, ?8, ?9, ?10
    FROM detections a, detections b WHERE a.id = ?2 AND b.id = ?3
"""


@dataclass(frozen=True)
class VideoDetections:
    """N detections as parallel arrays."""

    rowids: NDArray[np.int64]  # [N]
    track_ids: NDArray[np.int64]  # [N]: their sightings, or 0
    parts: NDArray[np.int64]  # [N]: the tracker's tracks within their files, or 0. Provisional ones are negative
    contents: NDArray[np.int64]  # [N]
    frames: NDArray[np.int64]  # [N], -1 in a still
    video_tracks: NDArray[np.int64]  # [N]: which of the file's video tracks it is in
    seconds: NDArray[np.float64]  # [N], NaN without a timestamp
    confidences: Floats  # [N]
    occlusion: Floats  # [N]
    boxes: Floats  # [N, 4]
    frame_sizes: Floats  # [N, 2] width and height, NaN if they are not known
    keyframes: NDArray[np.bool_]  # [N]: it has its own embedding and thumbnail

    def __getitem__(self, rows: np.ndarray) -> "VideoDetections":
        return VideoDetections(*(column[rows] for column in vars(self).values()))

    @property
    def rows(self) -> NDArray[np.int64]:
        """[N] as `Detection.row`."""
        return np.where(self.track_ids > 0, self.track_ids, self.rowids)


@dataclass(frozen=True)
class SightingSummary:
    """What is stored of a sighting."""

    anchor: int
    rowids: list[int]  # in order of time
    contents: int
    clearest: int
    static: bool  # it stays in one place for nearly all of its files
    fragment: bool
    exit: Ending | None
    embedding: Floats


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

    def _where(self, clause: str, *parameters: object) -> VideoDetections:
        query = f"""
            SELECT id, coalesce(sighting, 0), coalesce(part, 0), content, coalesce(frame, -1),
                coalesce((SELECT track FROM frames WHERE content = detections.content AND number = frame), 0),
                seconds, confidence, coalesce(occlusion, 0), x1, y1, x2, y2, frame_width, frame_height, stand_in IS NULL
            FROM detections WHERE {clause} ORDER BY content, frame, id
        """
        rows: np.ndarray = np.fromiter(self.db.execute(query, parameters), np.dtype((float, 16)))
        whole, real = rows[:, :6].T.astype(np.int64), rows[:, 7:15].astype(np.float32)
        columns: list[np.ndarray] = [*whole, rows[:, 6], *real.T[:2], real[:, 2:6], real[:, 6:], rows[:, 15] > 0]
        return VideoDetections(*columns)

    def detections(self, content: int, first: int = 0, last: int = 2**62, untracked: bool = False) -> VideoDetections:
        """A video's detections between two frames, frame by frame; if `untracked`, only those that are in no track."""
        clause = "content = ? AND frame BETWEEN ? AND ? AND (NOT ? OR part IS NULL)"
        return self._where(clause, content, first, last, untracked)

    def at_ends(self, contents: Collection[int], seconds: float) -> VideoDetections:
        """The detections in some stills, and those within so many seconds of some videos' starts and ends."""
        inner = "seconds BETWEEN ?2 AND (SELECT length - ?2 FROM contents WHERE id = content)"
        return self._where(f"content {AMONG} AND (frame IS NULL OR NOT {inner})", json.dumps(list(contents)), seconds)

    def with_rowids(self, rowids: Collection[int]) -> VideoDetections:
        return self._where(f"id {AMONG}", json.dumps(list(rowids)))

    def companions(self, rowids: Collection[int]) -> set[int]:
        """These detections, and all that share a sighting or a track with one."""
        same = "SELECT id FROM detections WHERE {0} IN (SELECT {0} FROM detections WHERE id " + AMONG + ")"
        query = f"{same.format('id')} UNION {same.format('sighting')} UNION {same.format('part')}"
        return {rowid for (rowid,) in self.db.execute(query, (json.dumps(list(rowids)),))}

    def borrowers(self) -> list[int]:
        """The views that 0.3.0 did not embed, and that borrow a nearby view's embedding and thumbnail."""
        return [rowid for (rowid,) in self.db.execute("SELECT id FROM detections WHERE stand_in NOTNULL")]

    def end_borrowing(self, rowid: int) -> None:
        self.db.execute("UPDATE detections SET stand_in = NULL WHERE id = ?", (rowid,))

    def decided(self) -> set[int]:
        """The rows that a reviewer has marked or corrected."""
        return {row for (row,) in self.db.execute(_DECIDED)}

    def decided_among(self, rowids: Collection[int]) -> set[int]:
        """Those of the detections that are in such a row."""
        query = f"SELECT id FROM detections WHERE id {AMONG} AND coalesce(sighting, id) IN ({_DECIDED})"
        return {rowid for (rowid,) in self.db.execute(query, (json.dumps(list(rowids)),))}

    def set_parts(self, parts: Iterable[list[int]], provisional: bool) -> None:
        rows = ((json.dumps(rowids), min(rowids) * (-1 if provisional else 1)) for rowids in parts)
        self.db.executemany(f"UPDATE detections SET part = ?2 WHERE id {AMONG} AND part IS NOT ?2", rows)

    def put(self, sightings: Sequence[SightingSummary], old: Collection[int], alone: Collection[int]) -> bool:
        """Store sightings in place of `old` ones. The detections that are `alone` are in none from now on.

        Returns whether anything changed.
        """
        anchors = (json.dumps([*old, *(x.anchor for x in sightings)]),)
        before = self.db.execute(_STORED, anchors).fetchall()
        self.db.execute(f"DELETE FROM sightings WHERE id {AMONG}", anchors)
        changed, move = [*old, *alone], f"UPDATE detections SET sighting = ?2 WHERE id {AMONG} AND sighting IS NOT ?2"
        self.db.execute(move, (json.dumps(list(alone)), None))
        for each in sightings:
            self.db.execute(move, (json.dumps(each.rowids), each.anchor))
            views = each.anchor, each.rowids[0], each.rowids[-1], len(each.rowids), each.contents, each.clearest
            slot = new_slot(self.store, pack(each.embedding))
            self.db.execute(_PUT, (*views, each.static, each.fragment, each.exit, slot))
            changed += each.rowids
        discard_shards(self.store, changed)
        return before != self.db.execute(_STORED, anchors).fetchall()

    def drop_empty(self, content: int) -> None:
        """Delete the sightings that began in a content, and whose views are all gone."""
        query = """
            DELETE FROM sightings
            WHERE content = ? AND NOT EXISTS (SELECT 1 FROM detections WHERE sighting = sightings.id) RETURNING id
        """
        discard_shards(self.store, [number for (number,) in self.db.execute(query, (content,)).fetchall()])

    def remove_view(self, rowid: int) -> None:
        """Delete a detection that is a sighting by itself."""
        self.db.execute(
            "UPDATE files SET zone = zone WHERE content = (SELECT content FROM detections WHERE id = ?)", (rowid,)
        )
        self.db.execute("DELETE FROM sightings WHERE id = ?", (rowid,))
        self.db.execute("DELETE FROM detections WHERE id = ?", (rowid,))
        self.db.execute(
            "DELETE FROM frames WHERE thorough = -2 AND NOT EXISTS "
            "(SELECT 1 FROM detections WHERE content = frames.content AND frame = number)"
        )
        discard_shards(self.store, [rowid])
        note_moved_rows(self.store)

    def embeddings(self, track_ids: Iterable[int | None]) -> dict[int, Floats]:
        """By track id, for the sightings that have one."""
        vector = "(SELECT slots.vector FROM slots WHERE slots.id = sightings.vector)"
        query = f"SELECT id, {vector} FROM sightings WHERE id {AMONG} AND vector NOTNULL"
        rows = self.db.execute(query, (json.dumps(list(set(track_ids))),)).fetchall()
        rowids = [rowid for rowid, _ in rows]
        return dict(zip(rowids, unpack(self.store, rowids, [vector for _, vector in rows]), strict=True))

    def is_static(self, track_id: int) -> bool:
        return bool(self.store.value("SELECT fixed AND vector NOTNULL FROM sightings WHERE id = ?", track_id))

    def with_embeddings(self) -> list[int]:
        """The anchors of the sightings that have one."""
        return [row[0] for row in self.db.execute("SELECT id FROM sightings WHERE vector NOTNULL")]

    def drop_embeddings(self) -> None:
        self.db.execute("UPDATE sightings SET vector = NULL")
