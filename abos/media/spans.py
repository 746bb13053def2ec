"""Cutting a long video into spans that can be decoded apart, and that give the very frames of one pass through it.

The packets say which frames there should be. Seeking is not to be trusted, so a span is checked against that list, and
its first frame against the one that the span before it ran on to.
"""

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, dropwhile, pairwise, zip_longest

import av

from abos.media.frames import Frame, Sampler, Wanted
from abos.media.video import MOST_REORDERED, Decoding, Video, upright


class MisfitError(Exception):
    """Decoded apart, the span is not as one pass through the video would have it."""


@dataclass(frozen=True)
class Span:
    number: int  # of its first frame
    stamps: list[int]  # each frame's pts, and then that of the next span's first
    origin: int  # the pts of the video's first frame
    last: bool


def _stamps(decoding: Decoding) -> list[int]:
    """In the order of showing. Nothing, if the video's clock is absent, stands still or jumps back."""
    stamps: list[int] = []
    for packet in decoding.packets():
        if packet.pts is None or packet.is_corrupt:
            return []
        if not packet.is_discard:
            insort(stamps, packet.pts, max(0, len(stamps) - MOST_REORDERED))
    return stamps if all(a < b for a, b in pairwise(stamps)) else []


def split(video: Video, fps: float, seconds: float) -> list[Span]:
    """Each begins with the first frame that is sampled in its stretch of so many seconds. Nothing, if in doubt."""
    with video.decoding() as decoding:
        stamps = [] if video.raw or not decoding.stream.time_base else _stamps(decoding)
        times = [decoding.seconds(pts - stamps[0]) for pts in stamps]
    if video.gap_after(decoding):
        return []
    sampler, stretches = Sampler(fps), Sampler(1 / seconds)
    starts = [
        number for number, time in enumerate(times) if sampler.takes(number, time) and stretches.takes(number, time)
    ]
    return [Span(a, stamps[a : b + 1], stamps[0], b == len(stamps)) for a, b in pairwise([*starts, len(stamps)])]


class SpanReader:
    def __init__(self, video: Video, span: Span) -> None:
        self.video, self.span = video, span
        self.ends: list[int] = []  # once `frames` has run: the checksums of its first frame and of the next span's

    def frames(self, wanted: Wanted) -> Iterator[Frame]:
        span = self.span
        try:
            with self.video.decoding() as decoding:
                for place, (pts, decoded) in enumerate(zip_longest(span.stamps, self._from_its_start(decoding))):
                    if decoded is None or decoded[1] != pts or decoding.damaged:
                        raise MisfitError
                    beyond = not span.last and place == len(span.stamps) - 1
                    if beyond or not place:
                        self.ends.append(Frame(upright(decoded[0])).checksum)
                    if beyond:
                        return
                    if wanted(span.number + place, seconds := decoding.seconds(pts - span.origin)):
                        yield Frame(upright(decoded[0]), span.number + place, seconds, pts)
                if decoding.damaged:
                    raise MisfitError
        except av.FFmpegError as error:
            raise MisfitError from error

    def _from_its_start(self, decoding: Decoding) -> Iterator[tuple[av.VideoFrame, int | None]]:
        if not self.span.number:
            return iter(decoding)
        start = self.span.stamps[0]
        for _ in decoding.seeks(start):
            rest = dropwhile(lambda decoded: decoded[1] is not None and decoded[1] < start, decoding)
            if (first := next(rest, None)) and first[1] == start:
                decoding.damaged = 0  # frames on the way here may lack the ones that they refer to
                return chain([first], rest)
        raise MisfitError
