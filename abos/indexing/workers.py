"""Examining many frames at once, with the results in the order of one pass.

A picture, or a span of a long video, is one thread's work from file to embeddings. Any other video is decoded by the
caller, and its stretches of a few seconds are shared out.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

from abos.indexing.examining import Job, Piece, check_unchanged, examine_piece, once, opened, video_work
from abos.indexing.motion import LONGEST_REST
from abos.indexing.orientation import Witnesses, further_turn
from abos.indexing.workload import Effort
from abos.media.frames import Mark
from abos.media.opening import open_video
from abos.media.sampling import Sampling
from abos.media.spans import MisfitError, Span, split
from abos.media.stills import Still
from abos.media.video import Video
from abos.media.walking import size_in
from abos.store.writing import Found, Outcome, Stretch
from abos_models.encoder import Encoder, Runtime
from abos_models.pictures import Floats, Pixels

SPAN = LONGEST_REST  # seconds. It begins where the detector would look afresh anyway
SPANS_EACH = 3  # for each thread. With fewer, some threads would idle at the end
AHEAD = 8  # tasks for each thread
MOST_PIXELS = 256_000_000  # in the pictures and frames that are under way

Result = TypeVar("Result", covariant=True)
Owner = TypeVar("Owner")


@dataclass(frozen=True)
class Task(Generic[Result]):
    wait: Callable[[], Iterable[Result]]
    share: float = 0  # of its file that is done with it
    pixels: int = 0  # that it holds until then


@dataclass(frozen=True)
class Turned:
    """The video's frames follow again, another way up."""

    turn: int


Event = Found | Stretch | Turned | Outcome


class _Stoppable:
    """A runtime that gives up once it is told to, so that Ctrl-C need not wait for whole spans."""

    def __init__(self, runtime: Runtime, stop: threading.Event) -> None:
        self.runtime, self.stop, self.info = runtime, stop, runtime.info

    def scene(self, picture: Pixels) -> list[Floats]:
        if self.stop.is_set():
            raise CancelledError
        return list(self.runtime.scene(picture))

    def crops(self, crops: Pixels) -> Floats:
        return self.runtime.crops(crops)


class Workers:
    def __init__(self, load_runtime: Callable[[], Runtime], threads: int) -> None:
        self.threads, self.pool, self.stop = threads, ThreadPoolExecutor(threads), threading.Event()
        self.encoder = once(lambda: Encoder(_Stoppable(load_runtime(), self.stop)))
        self.effort, self.fewest_spans = Effort(self.pool), SPANS_EACH * threads

    def close(self) -> None:
        self.stop.set()
        self.pool.shutdown(cancel_futures=True)

    def ahead(self, tasks: Iterable[tuple[Owner, Task[Result]]]) -> Iterator[tuple[Owner, Task[Result]]]:
        """The same tasks. Making one starts it, so later ones are made before their turn."""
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
        if isinstance(media, Still):
            piece = self.effort.start(partial(self.examine, job, None))
            yield Task(lambda: self.effort.take(piece).events, 1, media.image.width * media.image.height)
            return
        witnesses = None if job.stated else Witnesses()
        spans = split(media, job.fps, SPAN)
        if job.window:  # the others need not even be decoded
            spans = [each for each in spans if each.start <= job.window[1] and (each.end > job.window[0] or each.last)]
        apart = len(spans) >= (1 if job.window else self.fewest_spans)
        for task in self._by_span(job, spans) if apart else self._by_frame(job, media):
            yield Task(partial(self._watched, job, task, witnesses), task.share, task.pixels) if witnesses else task

    def _watched(self, job: Job, task: Task[Event], witnesses: Witnesses) -> Iterator[Event]:
        """If the video turns out to be the wrong way up, it is read again in place of its outcome."""
        for event in task.wait():
            for found in event.frames if isinstance(event, Stretch) else ():
                witnesses.add(found)
            if not (isinstance(event, Outcome) and (turn := self._further_turn(job, witnesses))):
                yield event
                continue
            job = replace(job, turn=(job.turn + turn) % 4, done=job.done | witnesses.marks)
            yield Turned(job.turn)
            yield from self._rest(job, {})

    def _further_turn(self, job: Job, witnesses: Witnesses) -> int:
        with opened(job) as file:
            return further_turn(open_video(file, job.path), witnesses, self.encoder(), self.pool)

    def examine(self, job: Job, span: Span | None) -> Piece:
        return examine_piece(job, span, self.encoder())

    def _by_frame(self, job: Job, video: Video) -> Iterator[Task[Event]]:
        sampling = Sampling(job.fps, job.done)
        for pixels, work in video_work(job, sampling.of(video.decoded()), self.encoder()):
            check_unchanged(video.file, job.signature)
            wait = partial(lambda found: [self.effort.take(found)], self.effort.start(work))
            yield Task(wait, video.file.tell() / size_in(job.signature), pixels)
        check_unchanged(video.file, job.signature)
        facts = {"taken": video.taken, "length": video.length, "lapse": sampling.like_a_time_lapse()}
        yield Task(lambda: [job.outcome(video.gap, video.untimed, **facts)], 1)

    def _by_span(self, job: Job, spans: list[Span]) -> Iterator[Task[Event]]:
        ends: list[int] = []
        given: dict[int | None, Mark] = {}  # frames
        misfit = False

        def wait(piece: Future[Piece]) -> Iterator[Event]:
            nonlocal ends, misfit
            if misfit:
                piece.cancel()
                return
            try:
                done = self.effort.take(piece)
                misfit = ends[1:] not in ([], done.ends[:1])
            except MisfitError:
                misfit = True
            if misfit:
                yield from self._rest(job, given)
            else:
                ends = done.ends
                given.update(
                    (f.number, f.mark) for each in done.events if isinstance(each, Stretch) for f in each.frames
                )
                yield from done.events

        for number, span in enumerate(spans, 1):
            if not misfit:
                numbers = range(span.number, span.number + len(span.stamps))
                own = replace(job, done={n: job.done[n] for n in numbers if n in job.done})
                yield Task(partial(wait, self.effort.start(partial(self.examine, own, span))), number / len(spans))

    def _rest(self, job: Job, given: dict[int | None, Mark]) -> Iterator[Event]:
        """All but the frames that were `given` already, in one pass."""
        with opened(job) as file:
            tasks = self._by_frame(replace(job, done=job.done | given), open_video(file, job.path))
            for _, task in self.ahead(enumerate(tasks)):
                for event in task.wait():
                    if isinstance(event, Stretch):
                        event = replace(event, frames=[found for found in event.frames if found.number not in given])
                    yield event
