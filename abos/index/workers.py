"""Workers: processing many frames in parallel, with the results in the order of one sequential pass.

A still, or a span of a long video, is one thread's work from file to embeddings. Any other video is decoded by the
caller, and its chunks are shared out. `workloads` and `WorkTimer` estimate the time that is left.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from abos.index.processing import Job, Processed, check_unchanged, chunk_work, once, opened, process, process_keyframes
from abos.index.rotation import RotationEvidence, detect_rotation
from abos.media import (
    FULL_PASS_INTERVAL,
    PICTURES,
    FileListing,
    FrameRef,
    FrameSelector,
    Keyframe,
    KeyframeDecoder,
    MotionPhoto,
    SpanMismatchError,
    Still,
    Video,
    VideoSpan,
    is_named_as_no_media,
    open_media,
    open_video,
    size_in,
    split_into_spans,
)
from abos.store import Chunk, FrameResult, Outcome
from abos_models.encoder import Encoder, Runtime
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels
from abos_models.settings import InferenceSettings
from abos_models.tiling import first_scale

OPENED = 60  # headers read for each suffix. Other files are estimated from those, by size
USUAL_PIXELS = 440_000  # detector input of a typical picture. Embedding its people costs about as much again
SAMPLED = 0.8  # a video frame's cost relative to a still's, thanks to ROIs
BYTES_A_SECOND = 250_000  # assumed for a video whose header gives no length
SKIMMED_BYTES = 1_000_000  # of video, that take as long to skim as a still takes

T = TypeVar("T")

SPAN = FULL_PASS_INTERVAL  # seconds. So a span begins where a whole-frame detector pass is due anyway
SPANS_EACH = 3  # the fewest spans for each thread. With fewer, some threads would idle at the end
AHEAD = 8  # tasks started ahead, for each thread
MOST_PIXELS = 256_000_000  # the memory limit, over all frames under way

Result = TypeVar("Result", covariant=True)
Owner = TypeVar("Owner")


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


def workloads(waiting: FileListing, fps: float | None, settings: InferenceSettings) -> list[float]:
    """Each file's estimated work, in units of one typical still. Without `fps` it is a skim, which goes by sizes."""
    if len(waiting) == 1:
        return [1]
    paths, sizes = [Path(os.fsdecode(name)) for name in waiting], list(map(size_in, waiting.values()))
    kinds: dict[str, list[int]] = {}
    for index, path in enumerate(paths):
        if sizes[index] and not is_named_as_no_media(path):
            kinds.setdefault(path.suffix.lower(), []).append(index)
    work = [0.001] * len(paths)
    for suffix, indices in kinds.items():
        if fps is None:
            for index in indices:
                work[index] = 1 if suffix in PICTURES else sizes[index] / SKIMMED_BYTES
            continue
        step = len(indices) // OPENED + 1
        for first, *others in (indices[start : start + step] for start in range(0, len(indices), step)):
            work[first] = _by_header(paths[first], sizes[first], fps, settings)
            for other in others:
                work[other] = work[first] * (1 if suffix in PICTURES else sizes[other] / sizes[first])
    return work


def is_mostly_video(waiting: FileListing, work: list[float]) -> bool:
    stills = (Path(os.fsdecode(name)).suffix.lower() in PICTURES for name in waiting)
    return sum(compress(work, stills)) < sum(work) / 2


def _spent(times: list[float]) -> float:
    return [*times, time.monotonic()][1] - times[0] if times else 0


class WorkTimer:
    """Times the threads' work. Results are taken in order, so progress has to allow for work that is done ahead."""

    def __init__(self, pool: Executor) -> None:
        self.pool, self.taken = pool, 0.0
        self.ahead: deque[tuple[Future[Any], list[float]]] = deque()  # each with its start and end times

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
        """Wait for a result. Earlier work that was skipped counts as taken too."""
        result = future.result()
        while any(each is future for each, _ in self.ahead):
            self.taken += _spent(self.ahead.popleft()[1])
        return result

    def lead(self) -> float:
        """All work done so far, divided by the work whose results were taken."""
        return 1 + sum(_spent(times) for _, times in self.ahead) / (self.taken or 1)


@dataclass(frozen=True)
class Task(Generic[Result]):
    """Work that has been started. `wait` blocks for its results."""

    wait: Callable[[], Iterable[Result]]
    share: float = 0  # how much of its file is done once it is
    pixels: int = 0  # that it holds in memory


@dataclass(frozen=True)
class Rotated:
    """An event: the video's frames follow again, at another rotation."""

    rotation: int


Event = FrameResult | Chunk | Rotated | Outcome


class _Stoppable:
    """A runtime that raises once `stop` is set, so that Ctrl-C need not wait for whole spans."""

    def __init__(self, runtime: Runtime, stop: threading.Event) -> None:
        self.runtime, self.stop, self.info = runtime, stop, runtime.info

    def scene(self, picture: Pixels) -> list[Floats]:
        if self.stop.is_set():
            raise CancelledError
        return list(self.runtime.scene(picture))

    def bodies(self, colours: Floats, p1: Floats, boxes: Floats) -> Floats:
        return self.runtime.bodies(colours, p1, boxes)

    def crops(self, crops: Pixels, quick: bool = False) -> Floats:
        return self.runtime.crops(crops, quick)


class Workers:
    """A thread pool around one model. `load_runtime` is called when the first frame needs it."""

    def __init__(self, load_runtime: Callable[[], Runtime], threads: int) -> None:
        self.threads, self.pool, self.stop = threads, ThreadPoolExecutor(threads), threading.Event()
        self.encoder = once(lambda: Encoder(_Stoppable(load_runtime(), self.stop)))
        self.timer, self.fewest_spans = WorkTimer(self.pool), SPANS_EACH * threads

    def close(self) -> None:
        self.stop.set()
        self.pool.shutdown(cancel_futures=True)

    def ahead(self, tasks: Iterable[tuple[Owner, Task[Result]]]) -> Iterator[tuple[Owner, Task[Result]]]:
        """Prefetch: yield the same tasks, while later ones are already started, within the limits above."""
        started: deque[tuple[Owner, Task[Result]]] = deque()
        pixels = 0
        for owner, task in tasks:
            started.append((owner, task))
            pixels += task.pixels
            while len(started) > AHEAD * self.threads or pixels > MOST_PIXELS:
                pixels -= started[0][1].pixels
                yield started.popleft()
        yield from started

    def tasks(self, job: Job, media: Still | Video) -> Iterator[Task[Event]]:
        """Start the tasks of one file, in order."""
        if isinstance(media, Still):
            future = self.timer.start(partial(self.examine, job, None))
            yield Task(lambda: self.timer.take(future).events, 1, media.image.width * media.image.height)
            return
        evidence = None if job.stated or isinstance(media, MotionPhoto) else RotationEvidence()
        fewest = 1 if job.window else self.fewest_spans
        spans = split_into_spans(media, job.fps, SPAN, fewest)
        if job.window:  # spans outside the window are not even decoded
            spans = [each for each in spans if each.start <= job.window[1] and (each.end > job.window[0] or each.last)]
        for task in self._by_span(job, media, spans) if len(spans) >= fewest else self._by_frame(job, media):
            yield Task(partial(self._watched, job, task, evidence), task.share, task.pixels) if evidence else task

    def _watched(self, job: Job, task: Task[Event], evidence: RotationEvidence) -> Iterator[Event]:
        """Pass on a task's events. If the video proves to be rotated, read it again instead of finishing it."""
        for event in task.wait():
            for found in event.frames if isinstance(event, Chunk) else ():
                evidence.add(found)
            if not (isinstance(event, Outcome) and (rotation := self.detect_rotation(job, evidence))):
                yield event
                continue
            job = replace(job, rotation=(job.rotation + rotation) % 4, done=job.done | evidence.refs)
            yield Rotated(job.rotation)
            yield from self._rest(job, {})

    def detect_rotation(self, job: Job, evidence: RotationEvidence) -> int:
        with opened(job) as file:
            return detect_rotation(open_video(file, job.path), evidence, self.encoder(), self.pool)

    def embed_fully(self, crops: list[Pixels]) -> Floats:
        """By the full embedder, on threads of their own: the pool's may be many tasks ahead."""
        with ThreadPoolExecutor(self.threads) as pool:
            return np.array([*pool.map(lambda crop: self.encoder().embed_crops([crop])[0], crops)])

    def examine(self, job: Job, span: VideoSpan | None) -> Processed:
        return process(job, span, self.encoder())

    def examine_keyframes(self, job: Job, decoder: KeyframeDecoder, keyframes: list[Keyframe]) -> list[Chunk]:
        return process_keyframes(job, decoder, keyframes, self.encoder())

    def _by_frame(self, job: Job, video: Video) -> Iterator[Task[Event]]:
        sampling = FrameSelector(job.fps, job.done)
        for pixels, work in chunk_work(job, sampling.of(video.decoded()), self.encoder()):
            check_unchanged(video.file, job.signature)
            wait = partial(lambda found: [self.timer.take(found)], self.timer.start(work))
            yield Task(wait, video.file.tell() / size_in(job.signature), pixels)
        check_unchanged(video.file, job.signature)
        outcome = replace(job.outcome_of(video), transients=sampling.sudden * sampling.like_a_time_lapse())
        yield Task(lambda: [outcome], 1)

    def _by_span(self, job: Job, video: Video, spans: list[VideoSpan]) -> Iterator[Task[Event]]:
        ends: list[int] = []
        given: dict[int | None, FrameRef] = {}  # frames whose results were passed on
        mismatch = False

        def wait(future: Future[Processed]) -> Iterator[Event]:
            nonlocal ends, mismatch
            if mismatch:
                future.cancel()
                return
            try:
                done = self.timer.take(future)
                mismatch = ends[1:] not in ([], done.ends[:1])
            except SpanMismatchError:
                mismatch = True
            if mismatch:
                yield from self._rest(job, given)
            else:
                ends = done.ends
                given.update((f.number, f.ref) for each in done.events if isinstance(each, Chunk) for f in each.frames)
                yield from done.events

        for number, span in enumerate(spans, 1):
            if not mismatch:
                own = job.only(range(span.number, span.number + len(span.stamps)))
                yield Task(partial(wait, self.timer.start(partial(self.examine, own, span))), number / len(spans))
        yield Task(lambda: [] if mismatch else [job.outcome_of(video)], 1)

    def _rest(self, job: Job, given: dict[int | None, FrameRef]) -> Iterator[Event]:
        """Process the video sequentially, leaving out the frames that were `given` already."""
        with opened(job) as file:
            tasks = self._by_frame(replace(job, done=job.done | given), open_video(file, job.path))
            for _, task in self.ahead(enumerate(tasks)):
                for event in task.wait():
                    if isinstance(event, Chunk):
                        event = replace(event, frames=[found for found in event.frames if found.number not in given])
                    yield event
