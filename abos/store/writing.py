"""How frames and their detections enter the record. The caller holds a transaction around each change."""

import json
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from abos.media.frames import Mark
from abos.media.showing import Layout
from abos.store.embeddings import add_grey, pack_for
from abos.store.erasing import discard_index
from abos.store.files import INTERRUPTED, Content
from abos.store.marks import Marks
from abos.store.store import Store
from abos_models.boxes import iou
from abos_models.encoder import People

SAME = 0.5  # IoU, at which a detection in a frame that is examined again keeps its id


@dataclass(frozen=True)
class Outcome:
    """Of a whole file."""

    state: str
    reason: str | None
    taken: datetime | None = None
    length: float | None = None
    untimed: str | None = None
    lapse: bool = False
    window: tuple[float, float] | None = None  # the seconds that were examined, if only a period was asked for


@dataclass(frozen=True)
class Found:
    """In one frame."""

    number: int | None
    seconds: float | None
    mark: Mark
    grey: bool
    changed: bool = True  # since the frame before, as the motion gate sees it
    people: People | None = None  # None if the record has them already
    thumbnails: tuple[bytes, ...] = ()
    layouts: tuple[Layout, Layout] | None = None  # if the record has it as it was read otherwise: then, and now
    outcome: Outcome | None = None  # of a picture, which is finished in the same transaction


@dataclass(frozen=True)
class Stretch:
    """A few seconds of a video."""

    frames: list[Found]
    # By a frame's number and a row of its people: the view whose embedding and picture stand for that one's.
    stand_ins: dict[tuple[int, int], tuple[int, int]]


class Writer:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def add_stretch(self, content: int, stretch: Stretch) -> None:
        keys = {found.number: self.add_frame(content, found) for found in stretch.frames}
        pairs = [(keys[a][row], keys[b][other]) for (a, row), (b, other) in stretch.stand_ins.items()]
        self.db.executemany("UPDATE detections SET stand_in = ?2 WHERE id = ?1", pairs)

    def add_frame(self, content: int, found: Found) -> list[int]:
        """Returns its keys. A person without a small picture is about to be given a stand-in."""
        if found.number is None:
            self.db.execute("UPDATE contents SET turn = ? WHERE id = ?", (found.mark.turn, content))
        else:
            self.db.execute(
                "INSERT OR REPLACE INTO frames VALUES (?, ?, ?, ?, ?)", (content, found.number, *found.mark)
            )
        keys, boxes = self._boxes_in(content, found.number)
        if found.people:
            keys = self._put_people(content, found, self._take_over(keys, boxes, found))
        query = "UPDATE detections SET seconds = ?1 WHERE id = ?2 AND seconds IS NOT ?1"
        self.db.executemany(query, [(found.seconds, key) for key in keys])
        for key in keys if found.grey else ():
            add_grey(self.store, key)
        return keys

    def _boxes_in(self, content: int, number: int | None) -> tuple[list[int], np.ndarray]:
        query = "SELECT id, x1, y1, x2, y2 FROM detections WHERE content = ? AND frame IS ? ORDER BY id"
        rows = self.db.execute(query, (content, number)).fetchall()
        return [row[0] for row in rows], np.array([row[1:] for row in rows], np.float32).reshape(-1, 4)

    def _take_over(self, keys: list[int], boxes: np.ndarray, found: Found) -> dict[int, int]:
        """The key of each new box that an earlier one was the same as. The other earlier ones go."""
        assert found.people
        kept: dict[int, int] = {}
        if keys:
            self._release(keys)
            boxes = found.layouts[1].boxes_from(found.layouts[0], boxes) if found.layouts else boxes
            overlap = iou(found.people.boxes[:, None], boxes)
            while overlap.max(initial=0) >= SAME:
                row, earlier = divmod(int(overlap.argmax()), len(keys))
                kept[row], overlap[row], overlap[:, earlier] = keys[earlier], 0, 0
            for key in set(keys) - set(kept.values()):
                Marks(self.store).hand_on(key)
                self.db.execute("DELETE FROM detections WHERE id = ?", (key,))
            self.db.executemany("DELETE FROM next_embeddings WHERE detection = ?", [(key,) for key in keys])
            discard_index(self.store)
        return kept

    def _release(self, keys: list[int]) -> None:
        """They lose their embeddings and pictures. The views that they stood for get copies."""
        chosen, among = [json.dumps(keys)], "IN (SELECT value FROM json_each(?1))"
        for table, column in ("embeddings", "vector"), ("thumbnails", "jpeg"):
            copies = f"SELECT id, {column} FROM detections JOIN {table} ON detection = stand_in WHERE stand_in {among}"
            self.db.execute(f"INSERT INTO {table} {copies}", chosen)
            self.db.execute(f"DELETE FROM {table} WHERE detection {among}", chosen)
        self.db.execute(f"UPDATE detections SET stand_in = NULL WHERE stand_in {among}", chosen)
        self.db.execute(f"UPDATE detections SET stand_in = NULL WHERE id {among}", chosen)

    def _put_people(self, content: int, found: Found, kept: dict[int, int]) -> list[int]:
        assert found.people
        keys, people = [], found.people
        for row, (box, confidence) in enumerate(zip(people.boxes.tolist(), people.confidences.tolist(), strict=True)):
            numbers = *(round(value, 1) for value in box), round(confidence, 4)
            if key := kept.get(row):
                query = "UPDATE detections SET (x1, y1, x2, y2, confidence) = (?, ?, ?, ?, ?) WHERE id = ?"
                self.db.execute(query, (*numbers, key))
            else:
                query = "INSERT INTO detections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL) RETURNING id"
                (key,) = self.db.execute(query, (content, found.number, found.seconds, *numbers)).fetchall()[0]
                query = "INSERT INTO detection_paths SELECT NULL, ?, id FROM files WHERE content = ? ORDER BY id"
                self.db.execute(query, (key, content))
            if picture := found.thumbnails[row]:
                vector = pack_for(self.store, key, people.embeddings[row])
                self.db.execute("INSERT INTO embeddings VALUES (?, ?)", (key, vector))
                self.db.execute("INSERT INTO thumbnails VALUES (?, ?)", (key, picture))
            keys.append(key)
        return keys

    def marks_of(self, content: Content) -> dict[int | None, Mark]:
        """The frames that the record has, by their numbers; or a still, under None."""
        rows = self.db.execute("SELECT number, pts, checksum, turn FROM frames WHERE content = ?", (content.id,))
        still: dict[int | None, Mark] = {None: Mark(None, None, content.turn)} if content.examined else {}
        return {number: Mark(*mark) for number, *mark in rows} or still

    def begin_video(self, content: int, fps: float, turn: int) -> None:
        query = "UPDATE contents SET state = 'partial', reason = ?, finished = 0, fps = ?, turn = ? WHERE id = ?"
        self.db.execute(query, (INTERRUPTED, fps, turn, content))
        # Formats 1 and 2 took some Motion JPEG for its first picture.
        if self.db.execute("UPDATE detections SET frame = 0 WHERE content = ? AND frame IS NULL", (content,)).rowcount:
            self.db.execute("INSERT INTO frames VALUES (?, 0, NULL, 0, NULL)", (content,))

    def finish(self, content: int, outcome: Outcome) -> None:
        spans = json.loads(self.store.value("SELECT spans FROM contents WHERE id = ?", content) or "[]")
        values = vars(outcome) | {"taken": outcome.taken and outcome.taken.isoformat()}
        values["window"] = outcome.window and json.dumps([*spans, outcome.window])
        columns = "state, reason, taken, length, untimed, lapse, spans, finished"
        query = f"UPDATE contents SET ({columns}) = (?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?"
        self.db.execute(query, (*values.values(), not outcome.window, content))
