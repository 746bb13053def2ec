"""Examining many frames at once, with the results in the order of one pass.

A picture, or a span of a long video, is one thread's work from file to embeddings. Any other video is decoded by the
caller, and its frames are shared out.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Generic, TypeVar

from abos.indexing.examining import REFRESH, Job, Piece, check_unchanged, examine_piece, once, video_work
from abos.media.spans import MisfitError, Span, split
from abos.media.stills import Still
from abos.media.video import Video
from abos.media.walking import size_in
from abos.store.writing import Found, Outcome
from abos_models.encoder import Encoder, Runtime
from abos_models.pictures import Floats, Pixels

SPAN = 6 * REFRESH  # seconds. It begins where the detector would look afresh anyway
SPANS_EACH = 3  # for each thread. With fewer, some threads would idle at the end
AHEAD = 8  # tasks for each thread
MOST_PIXELS = 128_000_000  # in the pictures and frames that are under way

Result = TypeVar("Result", covariant=True)
Owner = TypeVar("Owner")


@dataclass(frozen=True)
class Task(Generic[Result]):
    wait: Callable[[], Iterable[Result]]
    share: float = 0  # of its file that is done with it
    pixels: int = 0  # that it holds until then


class _Stoppable:
    """A runtime that gives up once it is told to, so that Ctrl-C need not wait for whole spans."""

    def __init__(self, runtime: Runtime, stop: Event) -> None:
        self.runtime, self.stop, self.info = runtime, stop, runtime.info

    def scene(self, picture: Pixels) -> list[Floats]:
        if self.stop.is_set():
            raise CancelledError
        return list(self.runtime.scene(picture))

    def crops(self, crops: Pixels) -> Floats:
        return self.runtime.crops(crops)


class Workers:
    def __init__(self, load_runtime: Callable[[], Runtime], threads: int) -> None:
        self.threads, self.pool, self.stop = threads, ThreadPoolExecutor(threads), Event()
        self.encoder = once(lambda: Encoder(_Stoppable(load_runtime(), self.stop)))
        self.fewest_spans = SPANS_EACH * threads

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

    def tasks(self, job: Job, media: Still | Video) -> Iterator[Task[Found | Outcome]]:
        if isinstance(media, Still):
            piece = self.pool.submit(self.examine, job, None)
            yield Task(lambda: piece.result().events, 1, media.image.width * media.image.height)
        elif len(spans := split(media, job.fps, SPAN)) >= self.fewest_spans:
            yield from self._by_span(job, spans)
        else:
            yield from self._by_frame(job, media)

    def examine(self, job: Job, span: Span | None) -> Piece:
        return examine_piece(job, span, self.encoder())

    def _by_frame(self, job: Job, video: Video) -> Iterator[Task[Found | Outcome]]:
        for frame, work in video_work(job, video.frames, self.encoder()):
            check_unchanged(video.file, job.signature)
            wait = partial(lambda found: [found.result()], self.pool.submit(work))
            yield Task(wait, video.file.tell() / size_in(job.signature), frame.pixels.size // 3)
        yield Task(lambda: [Outcome.of(video.gap)], 1)

    def _by_span(self, job: Job, spans: list[Span]) -> Iterator[Task[Found | Outcome]]:
        ends: list[int] = []
        given: set[int] = set()  # frames
        misfit = False

        def wait(piece: Future[Piece]) -> Iterator[Found | Outcome]:
            nonlocal ends, misfit
            if misfit:
                piece.cancel()
                return
            try:
                done = piece.result()
                misfit = ends[1:] not in ([], done.ends[:1])
            except MisfitError:
                misfit = True
            if misfit:
                yield from self._rest(job, given)
            else:
                ends = done.ends
                given.update(event.number or 0 for event in done.events if isinstance(event, Found))
                yield from done.events

        for number, span in enumerate(spans, 1):
            if not misfit:
                own = replace(job, done=job.done.intersection(range(span.number, span.number + len(span.stamps))))
                yield Task(partial(wait, self.pool.submit(self.examine, own, span)), number / len(spans))

    def _rest(self, job: Job, given: set[int]) -> Iterator[Found | Outcome]:
        """What spans could not give, in one pass."""
        with job.path.open("rb") as file:
            for _, task in self.ahead(enumerate(self._by_frame(replace(job, done=job.done | given), Video(file)))):
                yield from (event for event in task.wait() if not (isinstance(event, Found) and event.number in given))
