"""Writing frames and their detections to the database. The caller holds a transaction around each change."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from abos.media import MAX_SEAM, DisplayTransform, FrameRef, Seconds, merge_intervals, sample_time
from abos.store.database import Store, note_moved_rows
from abos.store.embeddings import add_grey, pack, pack_view
from abos.store.files import GATED, INTERRUPTED, SKIM, Content
from abos.store.legacy import adopt_first_frame
from abos.store.sightings import Sightings
from abos.store.skims import SkimmedFrame, Skims
from abos.store.vectors import discard_shards
from abos_models.boxes import iou, occlusion
from abos_models.encoder import People

SAME_BOX_IOU = 0.5  # at which a detection in a re-examined frame keeps its id


@dataclass(frozen=True)
class Outcome:
    """The result of reading a whole file."""

    state: str
    reason: str | None
    taken: datetime | None = None
    length: float | None = None
    untimed: str | None = None
    lapse: bool = False
    recorded: Sequence[Seconds] = ()  # where a video has frames
    transients: int = 0  # frames with something that their neighbours lack, if there are as many as in a time-lapse


@dataclass(frozen=True)
class Pass:
    """How a video is read."""

    fps: float
    depth: int = GATED
    window: Seconds | None = None  # the seconds to examine, if not all
    again: bool = False  # a closer look at a period of a finished or skimmed video, whose state stays as it is

    @property
    def skim(self) -> bool:
        return self.depth == SKIM


@dataclass(frozen=True)
class FrameResult:
    """What was found in one frame, or in a still."""

    number: int | None
    seconds: float | None
    ref: FrameRef
    grey: bool
    changed: bool = True  # since the frame before, as the motion gate sees it
    people: People | None = None  # None if the database has them already
    thumbnails: tuple[bytes, ...] = ()
    transforms: tuple[DisplayTransform, DisplayTransform] | None = (
        None  # if the frame was stored under another display transform: that one, and the present one
    )
    outcome: Outcome | None = None  # only for a still, which is finished in the same transaction
    size: tuple[int, int] | None = None  # the picture's width and height, if it was converted


@dataclass(frozen=True)
class Chunk:
    """The results of a few seconds of video."""

    frames: list[FrameResult]


class Writer:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def add_chunk(self, content: int, chunk: Chunk, how: Pass) -> None:
        if chunk.frames and not how.skim:
            self._absorb_skim(content, chunk.frames, how.fps)
        for found in chunk.frames:
            self.add_frame(content, found, how.depth)
        # Until a pass has ended, the coverage is what the examined frames span.
        query = "SELECT coalesce(recorded, '[]') FROM contents WHERE id = ? AND length IS NULL"
        if (so_far := self.store.value(query, content)) is not None:
            seconds = [(found.seconds, found.seconds) for found in chunk.frames if found.seconds is not None]
            recorded = merge_intervals([*map(tuple, json.loads(so_far)), *seconds], 1 / how.fps + MAX_SEAM)
            self.db.execute("UPDATE contents SET recorded = ? WHERE id = ?", (json.dumps(recorded), content))

    def _absorb_skim(self, content: int, frames: list[FrameResult], fps: float) -> None:
        """Move a skim's detections from its keyframes into the nearest of these frames, which then take them over."""
        skims, by_number = Skims(self.store), {found.number or 0: found for found in frames}
        for skimmed in skims.among(content, sorted(by_number), fps, frames[0].ref.rotation):
            number = min(by_number, key=lambda number: abs(number - skimmed.number))
            people, time = by_number[number].people, sample_time(number, by_number[number].seconds)
            after_a_pause = skimmed.number > max(by_number) and skimmed.time > time + 1 / fps
            if number == skimmed.number or after_a_pause:
                continue
            moved = set[int]()
            if people and not self._boxes_in(content, number)[0]:
                for row, rowid in skims.successors(skimmed, people, time).items():
                    skims.move(rowid, number, people.boxes[row])
                    moved.add(rowid)
            self._drop_skimmed(content, skimmed, moved)

    def _drop_skimmed(self, content: int, skimmed: SkimmedFrame, moved: Collection[int] = ()) -> None:
        if rest := set(skimmed.rowids).difference(moved):
            self._clear(list(rest - Sightings(self.store).decided_among(rest)), ())
        Skims(self.store).drop_if_empty(content, skimmed.number)

    def supersede_skim(self, content: int, how: Pass) -> None:
        """At the end of an ordinary pass: remove what is left of a skim there, unless a reviewer has decided on it."""
        if not how.skim:
            for skimmed in Skims(self.store).left_over(content, how.window):
                self._drop_skimmed(content, skimmed)
            if not how.window:
                Skims(self.store).end(content, how.fps)

    def add_frame(self, content: int, found: FrameResult, depth: int = GATED) -> None:
        if found.number is None:
            self.db.execute("UPDATE contents SET turn = ? WHERE id = ?", (found.ref.rotation, content))
        else:  # one that was not examined again keeps its `thorough`
            query = """
                REPLACE INTO frames SELECT ?1, ?2, ?3, ?4, ?5, ?6,
                    coalesce(?7, (SELECT thorough FROM frames WHERE content = ?1 AND number = ?2), 0)
            """
            self.db.execute(query, (content, found.number, *found.ref, depth if found.people else None))
        if found.people:
            self._put_people(content, found, self._take_over(*self._boxes_in(content, found.number), found))
        rowids, boxes = self._boxes_in(content, found.number)
        query = """
            UPDATE detections SET seconds = ?3, occlusion = round(?2, 2),
                frame_width = coalesce(?4, frame_width), frame_height = coalesce(?5, frame_height)
            WHERE id = ?1
        """
        frame = found.seconds, *(found.size or (None, None))
        self.db.executemany(query, ((*own, *frame) for own in zip(rowids, occlusion(boxes).tolist(), strict=True)))
        for rowid in rowids if found.grey else ():
            add_grey(self.store, rowid)

    def _boxes_in(self, content: int, number: int | None) -> tuple[list[int], np.ndarray]:
        query = "SELECT id, x1, y1, x2, y2 FROM detections WHERE content = ? AND frame IS ? ORDER BY id"
        rows = self.db.execute(query, (content, number)).fetchall()
        return [row[0] for row in rows], np.array([row[1:] for row in rows], np.float32).reshape(-1, 4)

    def _take_over(self, rowids: list[int], boxes: np.ndarray, found: FrameResult) -> dict[int, int]:
        """Match a re-examined frame's boxes to its stored ones by IoU, and delete the unmatched stored ones.

        Those in a sighting that a reviewer has marked or corrected stay. Returns the row id that each new box keeps.
        """
        assert found.people
        kept: dict[int, int] = {}
        if rowids:
            boxes = found.transforms[1].boxes_from(found.transforms[0], boxes) if found.transforms else boxes
            overlap = iou(found.people.boxes[:, None], boxes)
            while overlap.max(initial=0) >= SAME_BOX_IOU:
                row, earlier = divmod(int(overlap.argmax()), len(rowids))
                kept[row], overlap[row], overlap[:, earlier] = rowids[earlier], 0, 0
            spared = Sightings(self.store).decided_among(rowids) - set(kept.values())
            query = "UPDATE detections SET (x1, y1, x2, y2) = (?, ?, ?, ?) WHERE id = ?"
            discard_shards(self.store, spared)
            for rowid in spared:
                self.db.execute(query, (*(round(x, 1) for x in boxes[rowids.index(rowid)].tolist()), rowid))
            self._clear([rowid for rowid in rowids if rowid not in spared], kept.values())
        return kept

    def _clear(self, rowids: list[int], kept: Collection[int]) -> None:
        """Delete detections. Of those that are `kept`, only the embeddings and thumbnails go."""
        query = "SELECT sighting FROM detections WHERE id IN (SELECT value FROM json_each(?)) AND sighting NOTNULL"
        discard_shards(self.store, [*rowids, *(anchor for (anchor,) in self.db.execute(query, [json.dumps(rowids)]))])
        self._release(rowids)
        self.db.executemany("DELETE FROM detections WHERE id = ?", zip(set(rowids).difference(kept)))
        for table in "next_embeddings", "full_embeddings", "single_pass":
            self.db.executemany(f"DELETE FROM {table} WHERE detection = ?", zip(rowids))
        self.store.put("reexamined", (self.store.get("reexamined") or 0) + 1)  # searches see that thumbnails changed
        note_moved_rows(self.store)

    def _release(self, rowids: list[int]) -> None:
        """Delete these detections' embeddings and thumbnails. Detections that borrowed them get copies."""
        chosen, among = [json.dumps(rowids)], "IN (SELECT value FROM json_each(?1))"
        for table, column in ("embeddings", "vector"), ("thumbnails", "jpeg"):
            copies = f"SELECT id, {column} FROM detections JOIN {table} ON detection = stand_in WHERE stand_in {among}"
            self.db.execute(f"INSERT INTO {table} {copies}", chosen)
            self.db.execute(f"DELETE FROM {table} WHERE detection {among}", chosen)
        self.db.execute(f"UPDATE detections SET stand_in = NULL WHERE stand_in {among}", chosen)
        self.db.execute(f"UPDATE detections SET stand_in = NULL WHERE id {among}", chosen)

    def _put_people(self, content: int, found: FrameResult, kept: dict[int, int]) -> list[int]:
        assert found.people
        rowids, people = list[int](), found.people
        for row, (box, confidence) in enumerate(zip(people.boxes.tolist(), people.confidences.tolist(), strict=True)):
            numbers = *(round(value, 1) for value in box), round(confidence, 4)
            if rowid := kept.get(row):
                query = "UPDATE detections SET (x1, y1, x2, y2, confidence) = (?, ?, ?, ?, ?) WHERE id = ?"
                self.db.execute(query, (*numbers, rowid))
            else:
                query = """
                    INSERT INTO detections (content, frame, seconds, x1, y1, x2, y2, confidence)
                    VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id
                """
                (rowid,) = self.db.execute(query, (content, found.number, found.seconds, *numbers)).fetchall()[0]
                query = "INSERT INTO detection_paths SELECT NULL, ?, id FROM files WHERE content = ? ORDER BY id"
                self.db.execute(query, (rowid, content))
            vector = (pack if found.number is None else pack_view)(people.embeddings[row])
            self.db.execute("INSERT INTO embeddings VALUES (?, ?)", (rowid, vector))
            self.db.execute("INSERT INTO thumbnails VALUES (?, ?)", (rowid, found.thumbnails[row]))
            if people.single_pass is not None:
                self.db.execute("INSERT INTO single_pass VALUES (?, ?)", (rowid, pack_view(people.single_pass[row])))
            rowids.append(rowid)
        return rowids

    def add_by_hand(self, content: int, found: FrameResult) -> int:
        """Add the one person in `found` to a frame's others, and return their row id.

        A frame that is new to the store does not count as examined, so a later run still looks at it.
        """
        if found.number is not None:
            query = """
                INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?, -2) ON CONFLICT DO UPDATE SET checksum = excluded.checksum
            """
            self.db.execute(query, (content, found.number, *found.ref))
        (rowid,) = self._put_people(content, found, {})
        self.db.execute("UPDATE detections SET part = id WHERE id = ?", (rowid,))
        if found.grey:
            add_grey(self.store, rowid)
        self.touch(content)
        return rowid

    def frame_refs(self, content: Content, depth: int, rotation: int | None) -> dict[int | None, FrameRef]:
        """The frames that the database has, by number. A still is under None.

        Those that were examined less closely than at `depth` lose their checksum, and so are examined again. An
        ordinary pass is not told of a skim's frames, unless their boxes have to follow it to another rotation.
        """
        query = f"""
            SELECT number, pts, iif(thorough >= ?1, checksum, NULL), turn, track
            FROM frames WHERE content = ?2 AND (thorough != {SKIM} OR thorough = ?1 OR turn IS NOT ?3)
        """
        rows = self.db.execute(query, (depth, content.id, rotation))
        still: dict[int | None, FrameRef] = {None: FrameRef(None, None, content.rotation)} if content.examined else {}
        return {number: FrameRef(*ref) for number, *ref in rows} or still

    def begin_video(self, content: int, fps: float, rotation: int) -> None:
        if coarse := Skims(self.store).coarseness(content):  # the rate is that of the sparsest part
            fps = min(fps, 1 / coarse.spacing)
        query = "UPDATE contents SET state = 'partial', reason = ?, finished = 0, fps = ?, turn = ? WHERE id = ?"
        self.db.execute(query, (INTERRUPTED, fps, rotation, content))
        adopt_first_frame(self.db, content)

    def touch(self, content: int) -> None:
        """Take a content's files out of the catalogue, since its detections change."""
        self.db.execute("UPDATE contents SET finished = finished WHERE id = ?", (content,))

    def finish(self, content: int, outcome: Outcome, how: Pass | None = None) -> None:
        window = how and how.window
        if how and outcome.state != "failed":
            row = content, *(window or (0, math.inf)), how.fps, how.depth
            self.db.execute("INSERT INTO passes VALUES (?, ?, ?, ?, ?)", row)
        if how and how.again:
            self.touch(content)
            return
        spans = json.loads(self.store.value("SELECT spans FROM contents WHERE id = ?", content) or "[]")
        values = vars(outcome) | {
            "id": content,
            "taken": outcome.taken and outcome.taken.isoformat(),
            "recorded": json.dumps(outcome.recorded) if outcome.recorded else None,
            "spans": json.dumps([*spans, (window[0], min(window[1], outcome.length or math.inf))]) if window else None,
            "finished": not window and not (how and how.skim),
        }
        columns = "state", "reason", "taken", "length", "untimed", "lapse", "recorded", "spans", "finished"
        query = f"UPDATE contents SET {', '.join(f'{name} = :{name}' for name in columns)}, outdated = 0 WHERE id = :id"
        self.db.execute(query, values)
