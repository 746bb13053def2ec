"""Where a sighting's person is in every frame of its video, and where everyone else is.

Only sampled frames have boxes. In between, a box moves evenly from one to the next, as far as that can be trusted.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from abos.media.frames import Frame, pace
from abos.media.opening import open_video
from abos.store.embeddings import embeddings_of
from abos.store.reading import Reader
from abos.store.records import Detection
from abos.store.sightings import Sightings
from abos_models.pictures import Floats

LONGEST_STEP, HELD = 1.1, 0.15  # seconds between two views that a box is moved over; and else, for which it is held
UNLIKE_THE_CHOSEN = 0.25  # below the model's `same_sighting`
DOUBTFUL = 0.15  # above it: a view less like its sighting than this may have something in front of it
AROUND = 12  # examined frames on each side, in which to look for someone who is hidden now

LOST, COVERED = "the person was not seen for sure, so nobody is shown", "something may be in front of the person"


@dataclass(frozen=True)
class Shown:
    frame: Frame
    box: Floats | None  # None where the person is not there, or not surely
    others: list[Floats]
    doubt: str | None


@dataclass(frozen=True)
class Appearance:
    """What the subject looks like, and those who are known to be someone else."""

    chosen: Floats  # the embedding of the small picture that the reviewer saw
    sighting: Floats
    rivals: Floats  # [M, D] of those who share a frame with the subject
    least: float

    @classmethod
    def of(cls, reader: Reader, found: Detection) -> "Appearance":
        sightings, (chosen,) = Sightings(reader.store), embeddings_of(reader.store, [found.key])
        beside = {other.walk for view in reader.views_of(found) for other in reader.beside(view)}
        walks = sightings.embeddings(beside)
        own = walks.pop(found.row, chosen)
        rivals = np.array(list(walks.values()), np.float32).reshape(-1, len(own))
        return cls(chosen, own, rivals, reader.store.info().inference.same_sighting)

    def fits(self, embedding: Floats) -> bool:
        alike, as_chosen = embedding @ self.sighting, embedding @ self.chosen
        return bool(alike >= (self.rivals @ embedding).max(initial=self.least) and as_chosen >= self.least)


@dataclass(frozen=True)
class _Path:
    frames: list[int]
    boxes: Floats

    def at(self, number: float) -> Floats:
        """Beyond its ends, it goes on as it went."""
        if len(self.frames) == 1:
            return self.boxes[0]
        after = min(max(bisect_left(self.frames, number), 1), len(self.frames) - 1)
        share = (number - self.frames[after - 1]) / (self.frames[after] - self.frames[after - 1])
        moved = (self.boxes[after] - self.boxes[after - 1]) * np.float32(share)
        steady = moved if 0 <= share <= 1 else np.tile(moved.reshape(2, 2).mean(0), 2)
        return self.boxes[after - 1] + steady


class Course:
    """Once it is made, it needs the source file and not the store."""

    def __init__(
        self, reader: Reader, found: Detection, lead: float, since: int | None = None, *, one_view: bool = False
    ) -> None:
        """With `lead` seconds around the sighting, or around this `one_view`; or from the frame `since` on."""
        assert found.file.content
        views, sightings, self.file = reader.views_of(found), Sightings(reader.store), found.file
        own, chosen = np.split(embeddings_of(reader.store, [view.key for view in (*views, found)]), [-1])
        alike = own @ sightings.embeddings([found.walk]).get(found.row, chosen[0])
        least = reader.store.info().inference.same_sighting
        sure = ((alike >= least) & (own @ chosen[0] >= least - UNLIKE_THE_CHOSEN)) | [v.id == found.id for v in views]
        self.views = {view.frame or 0: view for view, trusted in zip(views, sure, strict=True) if trusted}
        self.doubtful = {view.frame for view, cosine in zip(views, alike, strict=True) if cosine < least + DOUBTFUL}
        views = [found] if one_view else views
        self.first = next(view for view in views if (view.frame or 0) >= (since or 0))
        self.last, self.lead, self.before = views[-1], lead, 0 if since is not None else lead
        span = self.first.frame or 0, self.last.frame or 0
        self.marks = reader.examined(found.file.content, *span, math.ceil(lead * (found.file.fps or 1)) + 1)
        self.marks = {number: mark for number, mark in self.marks.items() if self.before or number >= span[0]}
        self.numbers = list(
            around := reader.examined(found.file.content, *span, AROUND + math.ceil(lead * (found.file.fps or 1)))
        )
        people, paths = sightings.views(found.file.content, min(around), max(around)), dict[int, list[int]]()
        for row, (key, walk) in enumerate(zip(people.keys.tolist(), people.walks.tolist(), strict=True)):
            if (walk or key) != found.row:
                paths.setdefault(walk or key, []).append(row)
        self.others = [_Path(people.frames[rows].tolist(), people.boxes[rows]) for rows in paths.values()]

    def _own(self, frame: Frame, before: int, after: int) -> Floats | None:
        """Between two examined frames, which are one if it is examined itself."""
        ends = [self.views[number] for number in (before, after) if number in self.views]
        times = [pace(view.frame or 0, view.seconds) for view in ends]
        boxes, number = np.array([view.box for view in ends], np.float32), frame.number or 0
        if len(ends) == 2 and times[1] - times[0] <= LONGEST_STEP:
            return boxes[0] if before == after else _Path([before, after], boxes).at(number)
        near = np.abs(np.subtract(times, pace(number, frame.seconds))) <= HELD
        return boxes[near.argmax()] if near.any() else None

    def _shown(self, frame: Frame) -> Shown:
        number = frame.number or 0
        place = min(bisect_left(self.numbers, number), len(self.numbers) - 1)
        after = self.numbers[place]
        before = after if after <= number else self.numbers[max(0, place - 1)]
        box = self._own(frame, before, after) if before <= number <= after else None
        others = [path.at(number) for path in self.others if path.frames[0] <= after and before <= path.frames[-1]]
        lost = box is None and (self.first.frame or 0) < number < (self.last.frame or 0)
        covered = box is not None and min(before, after, key=lambda each: abs(each - number)) in self.doubtful
        return Shown(frame, box, others, LOST if lost else COVERED if covered else None)

    def frames(self, file: BinaryIO) -> Iterator[Shown]:
        start, end = (pace(view.frame or 0, view.seconds) for view in (self.first, self.last))
        anchor = self.first.frame or 0, None if self.file.untimed else self.first.seconds
        for frame in open_video(file, self.file.path).run(self.marks, anchor):
            now = pace(number := frame.number or 0, frame.seconds)
            if number > (self.last.frame or 0) and not end <= now <= end + self.lead:
                return
            if number >= anchor[0] or start - self.before <= now <= start:
                yield self._shown(frame)
