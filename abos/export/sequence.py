"""A sighting's frames as one sequence, over all of its videos and stills."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import BinaryIO

import numpy as np

from abos.export.appearance import alike_views
from abos.export.interpolation import InterpolatedTrack, TrackedFrame
from abos.media import Frame, Still, UnreadableError, sample_time, seconds_between
from abos.store import Detection, File, Reader, SourceError, opened_source

SKIPPED = 10.0  # seconds between two views of one video, beyond which the frames in between are left out
# The longest pause at a cut, and the shortest for a video and for a still. The clock in the caption shows a jump.
LONGEST_PAUSE, NEXT_FRAME, NEXT_STILL = 2.0, 0.02, 0.3


class PartError(SourceError):
    """A `SourceError` that says which file it is about."""

    def __init__(self, cause: SourceError, file: File) -> None:
        super().__init__(str(cause))
        self.file = file


@contextmanager
def opened_part(file: File) -> Iterator[BinaryIO]:
    try:
        with opened_source(file, rehash=False) as source:
            yield source
    except SourceError as error:
        raise PartError(error, file) from error


def _runs(views: list[Detection]) -> list[list[Detection]]:
    times = [sample_time(view.frame or 0, view.seconds) for view in views]
    cuts = (np.flatnonzero(np.diff(times) > SKIPPED) + 1).tolist()
    return [views[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


class _StillTrack:
    """A still picture, in the role of an `InterpolatedTrack`."""

    def __init__(self, reader: Reader, view: Detection, alike: bool) -> None:
        self.file, self.box, self.alike = view.file, np.array(view.box, np.float32), alike
        self.others = [np.array(each.box, np.float32) for each in reader.beside(view) if each.id != view.id]

    def frames(self, source: BinaryIO) -> Iterator[TrackedFrame]:
        try:
            frame = Frame(Still(source).read(self.file.rotation or 0).pixels)
        except OSError as error:
            raise UnreadableError(str(error)) from error
        yield TrackedFrame(self.file, frame, self.box if self.alike else None, self.others, self.box, True)


class FrameSequence:
    """Each frame of some `parts` of a detection's sighting, with `lead` seconds around them where a video has those."""

    def __init__(self, reader: Reader, found: Detection, parts: Sequence[list[Detection]], lead: float) -> None:
        alike = alike_views(reader, found)
        self.parts, self.tracks, ids = parts, list[InterpolatedTrack | _StillTrack](), {view.id for view in alike}
        for part in parts:
            if part[0].frame is None:
                self.tracks += [_StillTrack(reader, view, view.id in ids) for view in part[:1]]
            else:
                self.tracks += [InterpolatedTrack(reader, run[0], lead, views=run, alike=alike) for run in _runs(part)]

    @property
    def videos(self) -> list[InterpolatedTrack]:
        return [track for track in self.tracks if isinstance(track, InterpolatedTrack)]

    def frames(self) -> Iterator[tuple[float, TrackedFrame]]:
        """With the share of the sequence that is done. A frame's `time` is its second within the sequence."""
        lengths = [len(track.refs) if isinstance(track, InterpolatedTrack) else 1 for track in self.tracks]
        shares, now = np.cumsum([0, *lengths]) / sum(lengths), None
        clock: datetime | None = None
        for index, track in enumerate(self.tracks):
            span, shift, number = [*track.refs] if isinstance(track, InterpolatedTrack) else [0], None, -1
            with opened_part(track.file) as source:
                for shown in track.frames(source):
                    number, before, clock = shown.key[1], clock, track.file.time_at(shown.frame.seconds)
                    if shift is None:
                        gap = seconds_between(before, clock) if before and clock else LONGEST_PAUSE
                        pause = min(max(gap, NEXT_FRAME if track.file.fps else NEXT_STILL), LONGEST_PAUSE)
                        shift = (0 if now is None else now + pause) - shown.time
                    now = shown.time + shift
                    share = np.interp(number, (span[0], span[-1] + 1), shares[index : index + 2])
                    yield float(share), replace(shown, shift=shift)
                if isinstance(track, InterpolatedTrack) and number < (track.last.frame or 0):
                    raise UnreadableError("a video that ends before the sighting does")
