"""Box interpolation: where a sighting's person, and everyone else, is in every frame of its video.

Only sampled frames have detections. Boxes between them are interpolated linearly, where that can be trusted.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from abos.export.appearance import alike_views
from abos.export.wording import is_skimmed
from abos.media import Frame, open_video, sample_time
from abos.store import Detection, File, Reader, Sightings, Skims
from abos_models.boxes import iou
from abos_models.pictures import Floats

# Seconds: the longest gap that is interpolated, and how long a box is held beside a longer one.
LONGEST_STEP, HELD = 1.1, 0.15
# Seconds: the longest gap in which the person is looked for, and for how long beyond their first and last views.
LONGEST_GAP, BEYOND = 4.0, 0.6
STAYED = 0.3  # the IoU of the boxes of someone who has kept their place between two frames of a skim
AROUND = 12  # examined frames on each side, in which to look for someone who is hidden now

FrameKey = tuple[int, int]  # a file's content, and a frame's number. That is 0 for a still


def key_of(found: Detection) -> FrameKey:
    return found.file.content or 0, found.frame or 0


@dataclass(frozen=True)
class TrackedFrame:
    file: File
    frame: Frame
    box: Floats | None  # None where the person is absent, or uncertain
    others: list[Floats]
    expected: Floats | None  # where to look for the person. It is a guess, and reaches further than `box`
    within: bool  # the sighting, and not the lead before or after it
    between: Floats | None = None  # on the line between two of the person's views, however far apart those are
    viewed: bool = False  # `box` is a stored view of this very frame
    shift: float = 0  # the seconds from its file's own time to that of a sequence of files

    @property
    def key(self) -> FrameKey:
        return self.file.content or 0, self.frame.number or 0

    @property
    def time(self) -> float:
        return sample_time(self.frame.number or 0, self.frame.seconds) + self.shift


@dataclass(frozen=True)
class _Trajectory:
    frames: list[int]
    boxes: Floats

    def at(self, number: float) -> Floats:
        """The box at a frame. Beyond the ends, it is extrapolated at a constant size."""
        if len(self.frames) == 1:
            return self.boxes[0]
        after = min(max(bisect_left(self.frames, number), 1), len(self.frames) - 1)
        share = (number - self.frames[after - 1]) / (self.frames[after] - self.frames[after - 1])
        moved = (self.boxes[after] - self.boxes[after - 1]) * np.float32(share)
        steady = moved if 0 <= share <= 1 else np.tile(moved.reshape(2, 2).mean(0), 2)
        return self.boxes[after - 1] + steady

    def stays(self, before: int, after: int) -> bool:
        """Whether the person is in one place in both frames."""
        throughout = self.frames[0] <= before and after <= self.frames[-1]
        return bool(throughout and iou(self.at(before), self.at(after)) >= STAYED)


class InterpolatedTrack:
    """A sighting's frames in one video, with their boxes. Once it is made, it needs that file and not the store."""

    def __init__(
        self,
        reader: Reader,
        found: Detection,
        lead: float,
        since: int | None = None,
        *,
        views: Sequence[Detection] = (),
        alike: Sequence[Detection] = (),
    ) -> None:
        """With `lead` seconds around these `views`, or around all in the detection's file; or from frame `since` on.

        `alike` are the sighting's `alike_views`, if the caller has them.
        """
        assert found.file.content
        sightings, self.file = Sightings(reader.store), found.file
        views = views or [view for view in reader.views_of(found) if view.file.content == found.file.content]
        alike = alike or alike_views(reader, found)
        self.views = {view.frame or 0: view for view in alike if view.file.content == found.file.content}
        self.path = _Trajectory(list(self.views), np.array([view.box for view in self.views.values()], np.float32))
        self.times = [sample_time(number, view.seconds) for number, view in self.views.items()]
        self.first = next(view for view in views if (view.frame or 0) >= (since or 0))
        self.last, self.lead, self.before = views[-1], lead, 0 if since is not None else lead
        span = self.first.frame or 0, self.last.frame or 0
        self.refs = reader.examined(found.file.content, *span, math.ceil(lead * (found.file.fps or 1)) + 1)
        self.refs = {number: ref for number, ref in self.refs.items() if self.before or number >= span[0]}
        self.numbers = list(
            around := reader.examined(found.file.content, *span, AROUND + math.ceil(lead * (found.file.fps or 1)))
        )
        people, paths = sightings.detections(found.file.content, min(around), max(around)), dict[int, list[int]]()
        for row, (rowid, track_id) in enumerate(zip(people.rowids.tolist(), people.track_ids.tolist(), strict=True)):
            if (track_id or rowid) != found.row:
                paths.setdefault(track_id or rowid, []).append(row)
        self.others = [_Trajectory(people.frames[rows].tolist(), people.boxes[rows]) for rows in paths.values()]
        self.spans_of = [np.array([path.frames[end] for path in self.others]) for end in (0, -1)]
        self.skim = Skims(reader.store).coarseness(found.file.content)

    def _own(self, frame: Frame, before: int, after: int) -> Floats | None:
        """The person's box between two examined frames, which are the same if this frame was examined."""
        ends = [self.views[number] for number in (before, after) if number in self.views]
        times = [sample_time(view.frame or 0, view.seconds) for view in ends]
        boxes, number = np.array([view.box for view in ends], np.float32), frame.number or 0
        if len(ends) == 2 and times[1] - times[0] <= LONGEST_STEP:
            return boxes[0] if before == after else _Trajectory([before, after], boxes).at(number)
        near = np.abs(np.subtract(times, sample_time(number, frame.seconds))) <= HELD
        return boxes[near.argmax()] if near.any() else None

    def _is_skimmed(self, frame: Frame) -> bool:
        now = sample_time(frame.number or 0, frame.seconds)
        return bool(self.skim and self.skim.spacing > LONGEST_STEP and is_skimmed(self.skim.filled, now))

    def _shown(self, frame: Frame) -> TrackedFrame:
        number = frame.number or 0
        index = min(bisect_left(self.numbers, number), len(self.numbers) - 1)
        after = self.numbers[index]
        before = after if after <= number else self.numbers[max(0, index - 1)]
        box = self._own(frame, before, after) if before <= number <= after else None
        paths = [self.others[n] for n in np.flatnonzero((self.spans_of[0] <= after) & (before <= self.spans_of[1]))]
        between = self.path.at(number) if self.views and self.path.frames[0] <= number <= self.path.frames[-1] else None
        expected = self._expected(frame)
        # Between the frames of a skim, someone who moves may be anywhere, and someone else may be on their line.
        if before != after and self._is_skimmed(frame):
            paths = [path for path in paths if path.stays(before, after)]
            if self.views and not self.path.stays(before, after):
                expected = box
        others, viewed = [path.at(number) for path in paths], number in self.views
        return TrackedFrame(self.file, frame, box, others, expected, self.spans(number), between, viewed)

    def _expected(self, frame: Frame) -> Floats | None:
        number = frame.number or 0
        if not self.views:
            return None
        now, after = sample_time(number, frame.seconds), bisect_left(self.path.frames, number)
        around = self.times[max(0, after - 1) : after + 1]
        bridged = len(around) == 2 and around[1] - around[0] <= LONGEST_GAP
        return self.path.at(number) if bridged or min(abs(time - now) for time in around) <= BEYOND else None

    def spans(self, number: int) -> bool:
        """Whether a frame lies within the sighting, and not in the lead before or after it."""
        return (self.first.frame or 0) <= number <= (self.last.frame or 0)

    def frames(self, file: BinaryIO) -> Iterator[TrackedFrame]:
        start, end = (sample_time(view.frame or 0, view.seconds) for view in (self.first, self.last))
        anchor = self.first.frame or 0, None if self.file.untimed else self.first.seconds
        for frame in open_video(file, self.file.path).run(self.refs, anchor):
            now = sample_time(number := frame.number or 0, frame.seconds)
            if number > (self.last.frame or 0) and not end <= now <= end + self.lead:
                return
            if number >= anchor[0] or start - self.before <= now <= start:
                yield self._shown(frame)
