"""Skimmed videos in the database: how coarsely they were examined, and handing their detections to an ordinary pass.

An ordinary pass samples other frames than the keyframes, and has to end as if there had been no skim. So each of the
skim's detections moves, with its id and its marks, to the same person in the nearest frame of that pass.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from abos.media import ASSUMED_RATE, Seconds, merge_intervals, sample_time
from abos.store.database import Store
from abos.store.embeddings import embeddings_of
from abos.store.files import SKIM
from abos_models.encoder import People
from abos_models.pictures import Floats

JITTER, SPEED = 0.35, 1.5  # body heights by which a box may move: at once, and in a second
LONGEST_MOVE = 1.0  # seconds between a keyframe and the frame that takes over its people


class Coarse(NamedTuple):
    """How a video was examined where it was only skimmed."""

    spacing: float  # the most seconds between examined frames
    filled: list[Seconds]  # the periods that an ordinary pass has examined


class SkimmedFrame(NamedTuple):
    number: int
    time: float  # as `sample_time` gives it
    rowids: list[int]
    boxes: Floats


class Skims:
    """The caller holds a transaction around each change."""

    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def coarseness(self, content: int) -> Coarse | None:
        """None unless some of the video has only been skimmed."""
        rows = self.db.execute("SELECT start, stop, fps, thorough FROM passes WHERE content = ?", (content,)).fetchall()
        if not (rates := [fps for *_, fps, depth in rows if depth == SKIM]):
            return None
        return Coarse(round(1 / min(rates), 2), merge_intervals((row[:2] for row in rows if row[3] != SKIM), 0))

    def _frames(self, content: int, clause: str, *parameters: object) -> Iterator[SkimmedFrame]:
        query = f"SELECT number FROM frames WHERE content = ? AND thorough = {SKIM} AND {clause}"
        for (number,) in self.db.execute(query, (content, *parameters)).fetchall():
            query = """
                SELECT id, seconds, x1, y1, x2, y2 FROM detections WHERE content = ? AND frame = ?
                AND NOT EXISTS (SELECT 1 FROM corrections WHERE kind = 'add' AND detection = detections.id) ORDER BY id
            """
            rows = self.db.execute(query, (content, number)).fetchall()
            boxes = np.array([row[2:] for row in rows], np.float32).reshape(-1, 4)
            yield SkimmedFrame(number, sample_time(number, rows[0][1] if rows else None), [x[0] for x in rows], boxes)

    def among(self, content: int, numbers: Sequence[int], fps: float, rotation: int | None) -> Iterator[SkimmedFrame]:
        """The skim's frames that are nearer to these sampled ones than to any that follow."""
        stride = max(np.diff(numbers).tolist(), default=ASSUMED_RATE / fps)
        first, last = numbers[0] - stride, numbers[-1] + stride / 2
        return self._frames(content, "number > ? AND number <= ? AND turn IS ?", first, last, rotation)

    def left_over(self, content: int, window: Seconds | None) -> Iterator[SkimmedFrame]:
        """The skim's frames that remain where an ordinary pass has been."""
        frames = self._frames(content, "1")
        return (each for each in frames if not window or (each.rowids and window[0] <= each.time <= window[1]))

    def successors(self, skimmed: SkimmedFrame, people: People, time: float) -> dict[int, int]:
        """For people of a frame nearby, by their index, the row id of the skim's detection of them.

        Each must be the other's best match, within a walk's reach, and look like the same person.
        """
        if not skimmed.rowids or not len(people.boxes) or (elapsed := abs(time - skimmed.time)) > LONGEST_MOVE:
            return {}
        shifts = (people.boxes[:, None] - skimmed.boxes).reshape(len(people.boxes), -1, 2, 2).mean(2)
        reach = (skimmed.boxes[:, 3] - skimmed.boxes[:, 1]) * (JITTER + SPEED * elapsed)
        distances = np.linalg.norm(shifts, axis=2) / reach
        cosines = people.embeddings @ embeddings_of(self.store, skimmed.rowids).T
        possible = (distances < 1) & (cosines > self.store.info().inference.same_sighting)
        scores = np.where(possible, cosines - distances / 3, -np.inf)
        pairs = enumerate(scores.argmax(1).tolist())
        return {new: skimmed.rowids[old] for new, old in pairs if possible[new, old] and scores[:, old].argmax() == new}

    def move(self, rowid: int, number: int, box: Floats) -> None:
        query = "UPDATE detections SET (frame, x1, y1, x2, y2) = (?, ?, ?, ?, ?) WHERE id = ?"
        self.db.execute(query, (number, *box.tolist(), rowid))

    def drop_if_empty(self, content: int, number: int) -> None:
        query = f"""
            DELETE FROM frames WHERE content = ?1 AND number = ?2 AND thorough = {SKIM}
            AND NOT EXISTS (SELECT 1 FROM detections WHERE content = ?1 AND frame = ?2)
        """
        self.db.execute(query, (content, number))

    def end(self, content: int, fps: float) -> None:
        """An ordinary pass has been through the whole video."""
        if self.db.execute(f"DELETE FROM passes WHERE content = ? AND thorough = {SKIM}", (content,)).rowcount:
            self.db.execute("UPDATE contents SET fps = ? WHERE id = ?", (fps, content))
