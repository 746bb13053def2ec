"""What reading a file gives: frames, or the reason for having none."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

from abos.media.showing import Layout
from abos_models.errors import AbosError
from abos_models.pictures import Pixels

MAX_PIXELS = 250_000_000  # phone cameras reach 200 million
TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 1_000_000} million pixels"
UNSEEN = -1
ASSUMED_RATE = 25  # frames a second, for a stream that states none


class UnreadableError(AbosError):
    """It is, or may be, a picture or a video, and it cannot be examined."""


class NotMediaError(AbosError):
    """It is plainly neither a picture nor a video."""


class Mark(NamedTuple):
    """How a frame was when it was examined, by which it is found again."""

    pts: int | None
    checksum: int | None  # None for a still, and UNSEEN for a frame that was never converted
    turn: int | None  # clockwise quarter turns beyond the file's own. None: as a store of format 1 or 2 has it


@dataclass(frozen=True)
class Frame:
    pixels: Pixels  # upright and full-size
    number: int | None = None  # among the decoded frames, from 0; None for a still picture
    seconds: float | None = None  # since the first frame; None where the timestamps cannot tell
    pts: int | None = None  # in the stream's own units, for seeking
    turn: int | None = 0
    layouts: tuple[Layout, Layout] | None = None  # of a video's frame, at the turns 0 and None

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.pixels.data)

    @property
    def mark(self) -> Mark:
        return Mark(self.pts, None if self.number is None else self.checksum, self.turn)

    def layout_at(self, turn: int | None) -> Layout:
        if self.layouts is None:
            height, width = self.pixels.shape[1::-1] if (self.turn or 0) % 2 else self.pixels.shape[:2]
            return Layout(width, height).turned(turn or 0)
        return self.layouts[1] if turn is None else self.layouts[0].turned(turn)


def pace(number: int, seconds: float | None) -> float:
    """Where a frame stands in time, for following people."""
    return number / ASSUMED_RATE if seconds is None else seconds
