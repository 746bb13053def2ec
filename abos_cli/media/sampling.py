"""Which frames of a video are examined."""

import math
from collections.abc import Callable

ASSUMED_RATE = 25  # frames a second, for a stream without timestamps

Wanted = Callable[[int, float | None], bool]  # asked of each frame's number and seconds, in order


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
