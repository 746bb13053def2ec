"""A sighting as an MP4 that any player opens: H.264 in 4:2:0, with its camera and its clock under the picture."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from abos.export.interpolation import LOST, InterpolatedTrack, TrackedFrame
from abos.export.redaction import FramePeople, outlined, redacted
from abos.media import ASSUMED_RATE, OWN_COMMENT, UnreadableError, sample_time
from abos.text import drawable, position
from abos_models.pictures import Pixels, resize

LEAD = 2.0  # seconds of video before and after the sighting
TICK = Fraction(1, 1000)
ENCODING = {"crf": "18", "preset": "veryfast", "profile": "high", "colorspace": "smpte170m", "color_range": "tv"}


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
    image, font = Image.new("RGB", (width, 2 * round(1.4 * size))), ImageFont.load_default(size)
    for row, line in enumerate(map(drawable, lines)):
        while font.getlength(line) > width - size and len(line) > 4:
            line = line[:-4] + "..."
        ImageDraw.Draw(image).text((size // 2, (0.2 + 1.25 * row) * size), line, ("white", "#c4c9d0")[row], font)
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
    caption = _caption(pixels.shape[1], (when, f"{file.camera or file.path.name}  (derived copy)"))
    return np.vstack([pixels, caption]), doubt


def write_clip(track: InterpolatedTrack, source: BinaryIO, path: Path, seen: Mapping[int, FramePeople] | None) -> Clip:
    """Write a clip, redacted by the people `seen` in each frame. Without those, it shows whole scenes."""
    frames, doubts, tick = track.frames(source), list[Doubt](), -1
    if not (first := next(frames, None)):
        raise UnreadableError("a video in which the sighting cannot be found again")
    (height, width), start = first.frame.pixels.shape[:2], sample_time(first.frame.number or 0, first.frame.seconds)
    path.touch(0o600)
    with av.open(str(path), "w", "mp4", options={"movflags": "faststart"}) as container:
        container.metadata["comment"] = f"{OWN_COMMENT} from the file with the SHA-256 {track.file.sha256}"
        stream = container.add_stream("libx264", rate=ASSUMED_RATE, options=ENCODING)
        assert isinstance(stream, av.VideoStream)
        coding = stream.codec_context
        coding.time_base, coding.pix_fmt = TICK, "yuv420p"
        for shown in chain([first], frames):
            number = shown.frame.number or 0
            pixels, doubt = _picture(track, shown, (height, width), None if seen is None else seen[number])
            if tick < 0:
                coding.height, coding.width = pixels.shape[:2]
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            due = round((sample_time(number, shown.frame.seconds) - start) / TICK)
            picture.pts, picture.time_base = (tick := due if due > tick else tick + 1000 // ASSUMED_RATE), TICK
            container.mux(stream.encode(picture))
            if doubt and doubts and (doubts[-1].doubt, doubts[-1].last_frame) == (doubt, number - 1):
                doubts[-1].last_frame, doubts[-1].to_seconds = number, float(tick * TICK)
            elif doubt:
                doubts.append(Doubt(number, number, float(tick * TICK), float(tick * TICK), doubt))
        container.mux(stream.encode(None))
    if number < (track.last.frame or 0):
        raise UnreadableError("a video that ends before the sighting does")
    return Clip(first.frame.number or 0, number, doubts)
