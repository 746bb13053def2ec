"""A sighting as an MP4 that any player opens: H.264 in 4:2:0, with its camera and its clock under the picture."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from abos.export.fonts import draw_text
from abos.export.interpolation import LOST, InterpolatedTrack, TrackedFrame
from abos.export.mp4 import mp4_writer, playable_size
from abos.export.redaction import FramePeople, outlined, redacted
from abos.export.stops import clock_change
from abos.media import UnreadableError, sample_time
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
    first_frame: int
    last_frame: int
    doubts: list[Doubt]


@lru_cache(4)
def _caption(width: int, lines: tuple[str, str]) -> Pixels:
    size = max(11, width // 44)
    image = Image.new("RGB", (width, 2 * round(1.4 * size)))
    for row, (line, colour) in enumerate(zip(lines, ("white", "#c4c9d0"), strict=True)):
        draw_text(image, line, (size // 2, round((0.1 + 1.25 * row) * size)), size, colour, width - size)
    return np.asarray(image)


def _picture(
    track: InterpolatedTrack, shown: TrackedFrame, size: tuple[int, int], seen: FramePeople | None
) -> tuple[Pixels, str | None]:
    frame, file = shown.frame, track.file
    pixels, box, doubt = frame.pixels, shown.box, None
    if seen:
        (pixels, doubt), box = redacted(pixels, seen), seen.subject
        if box is None:
            doubt = shown.doubt if shown.box is None else LOST
        elif not doubt and shown.box is not None:
            doubt = shown.doubt
    pixels = pixels if box is None else outlined(pixels, box)
    pixels = pixels if pixels.shape[:2] == size else resize(pixels, *size)
    pixels = np.pad(pixels, ((0, size[0] % 2), (0, size[1] % 2), (0, 0)), "edge")
    time = file.time_at(frame.seconds)
    when = (
        f"{time:%Y-%m-%d %H:%M:%S %z}"
        if time
        else f"{position(frame.number, frame.seconds).partition('.')[0]} into the file"
    )
    when += f"  ({change})" if time and (change := clock_change(track.first)) else ""
    caption = _caption(pixels.shape[1], (when, f"{file.camera or file.path.name}  (derived copy)"))
    return np.vstack([pixels, caption]), doubt


def write_clip(
    track: InterpolatedTrack, frames: Iterator[TrackedFrame], path: Path, seen: Mapping[int, FramePeople] | None
) -> Clip:
    """Write a clip, redacted by the people `seen` in each frame. Without those, it shows whole scenes."""
    if not (first := next(frames, None)):
        raise UnreadableError("a video in which the sighting cannot be found again")
    size, doubts = playable_size(*first.frame.pixels.shape[:2]), list[Doubt]()
    start = sample_time(first.frame.number or 0, first.frame.seconds)
    with mp4_writer(path, f"the file with the SHA-256 {track.file.sha256}") as write:
        for shown in chain([first], frames):
            number = shown.frame.number or 0
            pixels, doubt = _picture(track, shown, size, None if seen is None else seen[number])
            now = write(pixels, sample_time(number, shown.frame.seconds) - start)
            if doubt and doubts and (doubts[-1].doubt, doubts[-1].last_frame) == (doubt, number - 1):
                doubts[-1].last_frame, doubts[-1].to_seconds = number, now
            elif doubt:
                doubts.append(Doubt(number, number, now, now, doubt))
    if number < (track.last.frame or 0):
        raise UnreadableError("a video that ends before the sighting does")
    return Clip(first.frame.number or 0, number, doubts)
