"""What reading a file gives: frames, or the reason for having none. And which of a video's frames are examined."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from abos_models.errors import AbosError
from abos_models.pictures import Pixels

MAX_PIXELS = 250_000_000  # phone cameras reach 200 million
TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 1_000_000} million pixels"
ASSUMED_RATE = 25  # frames a second, for a stream without timestamps

Wanted = Callable[[int, float | None], bool]  # asked of each frame's number and seconds, in order


class UnreadableError(AbosError):
    """It is, or may be, a picture or a video, and it cannot be examined."""


class NotMediaError(AbosError):
    """It is plainly neither a picture nor a video."""


@dataclass(frozen=True)
class Frame:
    pixels: Pixels  # upright and full-size
    number: int | None = None  # among the decoded frames, from 0; None for a still picture
    seconds: float | None = None  # since the first frame; None where the stream has no timestamps
    pts: int | None = None  # in the stream's own units, for seeking

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.pixels.data)


def pace(number: int, seconds: float | None) -> float:
    """Where a frame stands in time, for sampling and for following people."""
    return number / ASSUMED_RATE if seconds is None else seconds


class Sampler:
    """Takes the first frame in each 1/fps of a second. Ask it about every frame, in order."""

    def __init__(self, fps: float) -> None:
        self.fps = fps
        self.slot: int | None = None

    def takes(self, number: int, seconds: float | None) -> bool:
        last, self.slot = self.slot, math.floor((pace(number, seconds) + 1e-6) * self.fps)
        return self.slot != last
