"""For the time left: how much work each file will be, and how much the threads have done."""

import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from abos.media.kinds import PICTURES, is_named_as_no_media
from abos.media.opening import open_media
from abos.media.stills import Still
from abos.media.walking import Listing, size_in
from abos_models.errors import AbosError
from abos_models.settings import InferenceSettings
from abos_models.tiling import first_scale

OPENED = 60  # files of each suffix. The others are judged by those, and by their size
USUAL_PIXELS = 440_000  # that the detector is shown. Its people cost about as much again, whatever the size
SAMPLED = 0.5  # of a picture's work, for a video's frame: the detector sees only parts, and few views are embedded
BYTES_A_SECOND = 250_000  # of a video whose header does not say

T = TypeVar("T")


def _by_header(path: Path, size: int, fps: float, settings: InferenceSettings) -> float:
    def of_frame(width: int, height: int) -> float:
        return (1 + width * height * first_scale(max(1, height), max(1, width), settings) ** 2 / USUAL_PIXELS) / 2

    with suppress(OSError, AbosError, MemoryError), path.open("rb") as file:
        if isinstance(media := open_media(file, path), Still):
            return of_frame(*media.image.size)
        with media.decoding() as decoding:
            seconds, coded = decoding.stated or size / BYTES_A_SECOND, decoding.stream.codec_context
            return SAMPLED * of_frame(coded.width, coded.height) * max(1, seconds * fps)
    return 0.001


def workloads(waiting: Listing, fps: float, settings: InferenceSettings) -> list[float]:
    """A picture of the usual size counts as one."""
    paths, sizes = [Path(os.fsdecode(name)) for name in waiting], list(map(size_in, waiting.values()))
    kinds: dict[str, list[int]] = {}
    for place, path in enumerate(paths):
        if sizes[place] and not is_named_as_no_media(path):
            kinds.setdefault(path.suffix.lower(), []).append(place)
    work = [0.001] * len(paths)
    for suffix, places in kinds.items():
        step = len(places) // OPENED + 1
        for first, *others in (places[start : start + step] for start in range(0, len(places), step)):
            work[first] = _by_header(paths[first], sizes[first], fps, settings)
            for other in others:
                work[other] = work[first] * (1 if suffix in PICTURES else sizes[other] / sizes[first])
    return work


def _spent(times: list[float]) -> float:
    return [*times, time.monotonic()][1] - times[0] if times else 0


class Effort:
    """The threads' seconds. Results are taken in order, so at any moment more is done than has been taken."""

    def __init__(self, pool: Executor) -> None:
        self.pool, self.taken = pool, 0.0
        self.ahead: deque[tuple[Future[Any], list[float]]] = deque()  # with when it began, and ended

    def start(self, work: Callable[[], T]) -> Future[T]:
        times: list[float] = []

        def timed() -> T:
            times.append(time.monotonic())
            try:
                return work()
            finally:
                times.append(time.monotonic())

        self.ahead.append((future := self.pool.submit(timed), times))
        return future

    def take(self, future: Future[T]) -> T:
        """Its result. Earlier work that was passed over counts as taken too."""
        result = future.result()
        while any(each is future for each, _ in self.ahead):
            self.taken += _spent(self.ahead.popleft()[1])
        return result

    def lead(self) -> float:
        """All the work so far, as a multiple of what was taken."""
        return 1 + sum(_spent(times) for _, times in self.ahead) / (self.taken or 1)
