"""A frame, a reference by which it is found again, and the errors for a file that gives none."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

from abos.media.display import DisplayTransform
from abos_models.errors import AbosError
from abos_models.pictures import Pixels

MAX_PIXELS = 250_000_000  # phone cameras reach 200 million
TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 1_000_000} million pixels"
NOT_CONVERTED = -1
ASSUMED_RATE = 25  # frames a second, for a stream that states none
# A file's video tracks are read one after another, and their frames are numbered on. For sampling and for tracking
# people, each is put so many seconds after the one before, so that nothing carries over.
TRACK_OFFSET = 30_000_000


class UnreadableError(AbosError):
    """It is, or may be, a picture or a video, and it cannot be examined."""


class NotMediaError(AbosError):
    """It is plainly neither a picture nor a video."""


class FrameRef(NamedTuple):
    """What the store keeps of an examined frame, to seek to it and to check that it is the same."""

    pts: int | None
    checksum: int | None  # of its RGB pixels. None for a still, and NOT_CONVERTED for a frame that was never converted
    # Clockwise quarter turns beyond the file's own. None: read without display corrections, as in store formats 1 and
    # 2.
    rotation: int | None
    track: int = 0  # among the file's video tracks


@dataclass(frozen=True)
class Frame:
    pixels: Pixels  # upright and full-size
    number: int | None = None  # among the decoded frames, from 0; None for a still picture
    seconds: float | None = None  # since the file's start; None where the timestamps cannot tell
    pts: int | None = None  # in the stream's own units, for seeking
    rotation: int | None = 0
    # Of a video's frame, for the rotations 0 and None.
    transforms: tuple[DisplayTransform, DisplayTransform] | None = None
    track: int = 0

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.pixels.data)

    @property
    def ref(self) -> FrameRef:
        return FrameRef(self.pts, None if self.number is None else self.checksum, self.rotation, self.track)

    def transform_at(self, rotation: int | None) -> DisplayTransform:
        if self.transforms is None:
            height, width = self.pixels.shape[1::-1] if (self.rotation or 0) % 2 else self.pixels.shape[:2]
            return DisplayTransform(width, height).rotated(rotation or 0)
        return self.transforms[1] if rotation is None else self.transforms[0].rotated(rotation)


def sample_time(number: int, seconds: float | None) -> float:
    """A frame's seconds; without a timestamp, an estimate from its number."""
    return number / ASSUMED_RATE if seconds is None else seconds
