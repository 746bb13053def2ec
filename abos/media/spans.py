"""Splitting a long video into spans that can be decoded in parallel, and give exactly the frames of one pass.

The packets' timestamps say which frames there should be. Seeking is unreliable, so each span is checked against that
list, and its first frame against the same frame as decoded by the span before it.
"""

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, dropwhile, pairwise, zip_longest

import av

from abos.media.decoding import MOST_REORDERED, Decoded, Decoding
from abos.media.motion import RateSampler
from abos.media.timestamps import Timestamps
from abos.media.video import Video

SHORTEST = 3  # the fewest frames in the last span, since frame selection compares its last frame with two before it


class SpanMismatchError(Exception):
    """A span, decoded alone, differs from the same frames in one pass through the video."""


@dataclass(frozen=True)
class VideoSpan:
    number: int  # of its first frame
    stamps: list[int]  # each frame's pts, and then that of the next span's first
    last: bool
    times: list[float]  # the seconds of each of the `stamps`

    @property
    def start(self) -> float:
        return self.times[0]

    @property
    def end(self) -> float:
        return self.times[-1]

    @property
    def beyond(self) -> int | None:
        """The number of the next span's first frame."""
        return None if self.last else self.number + len(self.stamps) - 1


def _stamps(decoding: Decoding) -> list[int]:
    """All pts in display order. Empty if timestamps are missing, repeat or jump back, or no key frame comes first."""
    stamps, began = list[int](), False
    for packet in decoding.packets():
        if packet.pts is None or packet.is_corrupt or not (began := began or packet.is_keyframe):
            return []
        if not packet.is_discard:
            insort(stamps, packet.pts, max(0, len(stamps) - MOST_REORDERED))
    return stamps if all(a < b for a, b in pairwise(stamps)) else []


def split_into_spans(video: Video, fps: float, seconds: float, fewest: int = 1) -> list[VideoSpan]:
    """Spans of about `seconds`, each beginning at a sampled frame. Empty if the video cannot safely be split.

    A video whose header makes it too short for the `fewest` spans is not read to find out.
    """
    if video.tracks > 1:
        return []
    with video.decoding() as decoding:
        if video.has_header and 0 < decoding.stated <= (fewest - 1) * seconds:
            return []
        stamps, clock = [] if decoding.raw or decoding.form == "dhav" else _stamps(decoding), Timestamps(decoding)
        times = [clock.tell(pts) or 0 for pts in stamps]
    if not stamps or clock.fault or video.gap_after(decoding):
        return []
    video.recorded = clock.recorded
    sampler, stretches = RateSampler(fps), RateSampler(1 / seconds)
    starts = [number for number, time in enumerate(times) if sampler.takes(time) and stretches.takes(time)]
    starts = starts[:-1] if starts[-1] and len(stamps) - starts[-1] < SHORTEST else starts
    return [
        VideoSpan(a, stamps[a : b + 1], b == len(stamps), times[a : b + 1]) for a, b in pairwise([*starts, len(stamps)])
    ]


class SpanReader:
    def __init__(self, video: Video, span: VideoSpan) -> None:
        self.video, self.span = video, span
        self.ends: list[int] = []  # after `decoded`: the checksums of its first frame and of the next span's

    def decoded(self) -> Iterator[Decoded]:
        """Its frames, and then the next span's first."""
        span = self.span
        with self.video.decoding(strict=True) as decoding:
            try:
                for index, (pts, decoded) in enumerate(zip_longest(span.stamps, self._from_its_start(decoding))):
                    if decoded is None or decoded[1] != pts or decoding.damaged:
                        raise SpanMismatchError
                    seconds = span.times[index]
                    frame = Decoded(
                        decoded[0], decoding.transforms(decoded[0]), span.number + index, seconds, seconds, pts
                    )
                    if not index or frame.number == span.beyond:
                        self.ends.append(frame.shown(0).checksum)
                    yield frame
                    if frame.number == span.beyond:
                        return
                if decoding.damaged:
                    raise SpanMismatchError
            except av.FFmpegError as error:
                raise SpanMismatchError from error

    def _from_its_start(self, decoding: Decoding) -> Iterator[tuple[av.VideoFrame, int | None]]:
        if not self.span.number:
            return iter(decoding)
        start = self.span.stamps[0]
        for _ in decoding.seeks(start):
            rest = dropwhile(lambda decoded: decoded[1] is not None and decoded[1] < start, decoding)
            if (first := next(rest, None)) and first[1] == start:
                decoding.damaged = 0  # frames before the start may have lacked their references
                return chain([first], rest)
        raise SpanMismatchError
