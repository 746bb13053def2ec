"""What reading a file gives: frames, or the reason for having none."""

import zlib
from dataclasses import dataclass

from abos_models.errors import AbosError
from abos_models.pictures import Pixels

MAX_PIXELS = 250_000_000  # phone cameras reach 200 million
TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 1_000_000} million pixels"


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
