"""A sighting as an MP4 that any player opens: H.264 in 4:2:0, with its camera and its clock under the picture."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from abos.export.fonts import draw_text
from abos.export.interpolation import InterpolatedTrack, TrackedFrame
from abos.export.mp4 import mp4_writer, playable_size, read_mp4
from abos.export.redaction import outlined
from abos.export.redactor import LOST, STILL_FOUND, Redactor
from abos.export.stops import clock_change
from abos.media import Frame, UnreadableError, sample_time
from abos.store import Detection, Reader, opened_source
from abos.text import position
from abos_models.pictures import Pixels, resize

LEAD = 2.0  # seconds of video before and after the sighting


@dataclass
class Doubt:
    """A run of a clip's frames that a person should check."""

    first_frame: int  # of the source
    last_frame: int
    from_seconds: float  # of the clip
    to_seconds: float
    doubt: str


@dataclass(frozen=True)
class Clip:
    times: dict[int, float]  # the second at which each frame of the source shows, by its number
    size: tuple[int, int]  # the height and width of the picture above the caption
    doubts: list[Doubt]


@lru_cache(4)
def _caption(width: int, lines: tuple[str, str]) -> Pixels:
    size = max(11, width // 44)
    image = Image.new("RGB", (width, 2 * round(1.4 * size)))
    for row, (line, colour) in enumerate(zip(lines, ("white", "#c4c9d0"), strict=True)):
        draw_text(image, line, (size // 2, round((0.1 + 1.25 * row) * size)), size, colour, width - size)
    return np.asarray(image)


def _captioned(track: InterpolatedTrack, frame: Frame, pixels: Pixels, size: tuple[int, int]) -> Pixels:
    pixels = pixels if pixels.shape[:2] == size else resize(pixels, *size)
    pixels = np.pad(pixels, ((0, size[0] % 2), (0, size[1] % 2), (0, 0)), "edge")
    file = track.file
    if time := file.time_at(frame.seconds):
        when = f"{time:%Y-%m-%d %H:%M:%S %z}" + (f"  ({change})" if (change := clock_change(track.first)) else "")
    else:
        when = f"{position(frame.number, frame.seconds).partition('.')[0]} into the file"
    return np.vstack([pixels, _caption(pixels.shape[1], (when, f"{file.camera or file.path.name}  (derived copy)"))])


def _runs(times: dict[int, float], doubt_of: Callable[[int], str | None]) -> list[Doubt]:
    runs = ((doubt, list(numbers)) for doubt, numbers in groupby(times, doubt_of) if doubt)
    return [Doubt(run[0], run[-1], times[run[0]], times[run[-1]], doubt) for doubt, run in runs]


class _ClipWriter:
    """`on_frame` is given the share of the work that is done, and cancels it if it raises."""

    def __init__(
        self, track: InterpolatedTrack, source: BinaryIO, path: Path, on_frame: Callable[[float], object]
    ) -> None:
        self.track, self.source, self.path, self.on_frame = track, source, path, on_frame

    def _report(self, number: int, shares: tuple[float, float]) -> None:
        self.on_frame(float(np.interp(number, (min(self.track.refs), max(self.track.refs)), shares)))

    def _frames(self, shares: tuple[float, float]) -> Iterator[TrackedFrame]:
        for shown in self.track.frames(self.source):
            self._report(shown.frame.number or 0, shares)
            yield shown

    def _encode(self, draw: Callable[[TrackedFrame], Pixels], shares: tuple[float, float]) -> Clip:
        if not (first := next(frames := self._frames(shares), None)):
            raise UnreadableError("a video in which the sighting cannot be found again")
        size, times = playable_size(*first.frame.pixels.shape[:2]), dict[int, float]()
        start = sample_time(first.frame.number or 0, first.frame.seconds)
        with mp4_writer(self.path, f"the file with the SHA-256 {self.track.file.sha256}") as write:
            for shown in chain([first], frames):
                number, pixels = shown.frame.number or 0, _captioned(self.track, shown.frame, draw(shown), size)
                times[number] = write(pixels, sample_time(number, shown.frame.seconds) - start)
        if max(times) < (self.track.last.frame or 0):
            raise UnreadableError("a video that ends before the sighting does")
        return Clip(times, size, [])

    def whole_scenes(self) -> Clip:
        return self._encode(lambda x: x.frame.pixels if x.box is None else outlined(x.frame.pixels, x.box), (0, 1))

    def _failing(
        self, redactor: Redactor, clip: Clip, numbers: Container[int], shares: tuple[float, float]
    ) -> set[int]:
        """Check those frames of the file, as a player decodes them. Returns the ones in which someone else shows."""
        failing = set()
        for number, (_, pixels) in zip(clip.times, read_mp4(self.path), strict=True):
            self._report(number, shares)
            if number in numbers and not redactor.check(number, pixels[: clip.size[0], : clip.size[1]]):
                failing.add(number)
        return failing

    def redacted(self, redactor: Redactor) -> Clip:
        """Write and check it. If the check finds someone, hide them, write it again, and check those frames."""

        def draw(shown: TrackedFrame) -> Pixels:
            return redactor.redacted(shown.frame.number or 0, shown.frame.pixels)

        def doubt_of(number: int) -> str | None:
            doubt = STILL_FOUND if number in failing else redactor.doubt(number)
            return None if doubt == LOST and not self.track.spans(number) else doubt

        redactor.learn_background(self.source, min(self.track.refs), max(self.track.refs), lambda: self.on_frame(0))
        redactor.watch(self._frames((0, 0.5)))
        clip = self._encode(draw, (0.5, 0.7))
        if failing := self._failing(redactor, clip, clip.times, (0.7, 0.9)):
            clip = self._encode(draw, (0.9, 1))
            failing = self._failing(redactor, clip, failing, (1, 1))
        return replace(clip, doubts=_runs(clip.times, doubt_of))


def write_clip(
    reader: Reader, found: Detection, path: Path, redactor: Redactor | None, on_frame: Callable[[float], object]
) -> Clip:
    """Write the clip of a detection's sighting. Without a `redactor`, it shows whole scenes."""
    with opened_source(found.file, rehash=False) as source:
        writer = _ClipWriter(InterpolatedTrack(reader, found, LEAD), source, path, on_frame)
        return writer.redacted(redactor) if redactor else writer.whole_scenes()
