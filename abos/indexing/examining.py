"""A file's frames through the motion gate and the encoder. It opens no store, so it runs on any thread and machine."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import BinaryIO, TypeVar

import cv2
import numpy as np

from abos.media.frames import Frame, Sampler, Wanted, pace
from abos.media.opening import open_media
from abos.media.spans import Span, SpanReader
from abos.media.stills import Still, thumbnail
from abos.media.walking import signature
from abos.store.writing import Found, Outcome
from abos_models.encoder import Encoder, People
from abos_models.pictures import cut
from abos_models.settings import InferenceSettings
from abos_models.tiling import first_scale

# The motion gate's settings.
REFRESH = 5  # seconds, after which the detector looks again all the same
CELL = 4  # pixels, at the detector's scale. A cell's mean evens out noise
CONTRAST = 8  # levels of 255 by which a cell must differ; in dim footage, less
# So many rows of cells within a window must differ. The smallest person who can be found has more; a clock has fewer.
ROWS, WINDOW = 5, (3, 10)

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    path: Path
    signature: str  # when it was hashed
    fps: float
    examine_unchanged: bool
    done: frozenset[int]  # the frames that the record has already


@dataclass(frozen=True)
class Piece:
    """What came of a picture, or of a span of a video."""

    events: list[Found | Outcome]
    ends: list[int]  # as `SpanReader` has them


class MotionGate:
    """Tells when a fixed camera sees nothing new for the detector. Give it one video's sampled frames in order."""

    def __init__(self, settings: InferenceSettings) -> None:
        self.settings, self.refresh = settings, Sampler(1 / REFRESH)
        self.seen: np.ndarray = np.empty(0)
        self.contrast = 0.0

    def is_new(self, frame: Frame) -> bool:
        """Against the last frame that was new, so that a slow change adds up."""
        height, width = frame.pixels.shape[:2]
        side = min(round(CELL / min(1, first_scale(height, width, self.settings))), height, width)
        whole = frame.pixels[: height - height % side, : width - width % side]
        cells = cv2.resize(whole, (width // side, height // side), interpolation=cv2.INTER_AREA)
        if not self.refresh.takes(0, pace(frame.number or 0, frame.seconds)) and cells.shape == self.seen.shape:
            differs = cv2.absdiff(cells, self.seen) > self.contrast
            changed = (differs[..., 0] | differs[..., 1] | differs[..., 2]).view(np.uint8)
            rows = cv2.dilate(changed, np.ones((1, WINDOW[0]), np.uint8))
            if cv2.boxFilter(rows, -1, (1, WINDOW[1]), normalize=False, borderType=cv2.BORDER_CONSTANT).max() < ROWS:
                return False
        self.seen, self.contrast = cells, float(np.clip(np.median(cells[::4, ::4]) / 12, 2, CONTRAST))
        return True


def once(make: Callable[[], T]) -> Callable[[], T]:
    """It is made by the first thread that asks, while any others wait."""
    lock, made = Lock(), cache(make)

    def get() -> T:
        with lock:
            return made()

    return get


def check_unchanged(file: BinaryIO, signed: str) -> None:
    if signature(os.fstat(file.fileno())) != signed:
        raise OSError("changed while it was being read")


@contextmanager
def _opened(job: Job) -> Iterator[BinaryIO]:
    with job.path.open("rb") as file:
        check_unchanged(file, job.signature)
        yield file
        check_unchanged(file, job.signature)


def _examine(encoder: Encoder, frame: Frame, same_as: Callable[[], Found] | None = None) -> Found:
    """A frame that looks the same as an earlier one has its boxes, but pictures and embeddings of its own."""
    people = same_as().people if same_as else encoder.find_people(frame.pixels)
    assert people
    if same_as and len(people.boxes):
        people = People(people.boxes, people.confidences, encoder.embed_boxes(frame.pixels, people.boxes))
    thumbnails = tuple(thumbnail(cut(frame.pixels, box)) for box in people.boxes)
    return Found(
        frame.number, frame.seconds, frame.pts, None if frame.number is None else frame.checksum, people, thumbnails
    )


def video_work(
    job: Job, read: Callable[[Wanted], Iterator[Frame]], encoder: Encoder
) -> Iterator[tuple[Frame, Callable[[], Found]]]:
    """Each frame that is due or done, with what examines it. Those calls may be made on any threads, in any order."""
    sampler, gate, due = Sampler(job.fps), MotionGate(encoder.info.inference), False

    def wanted(number: int, seconds: float | None) -> bool:
        nonlocal due
        return (due := sampler.takes(number, seconds)) or number in job.done

    latest = None
    for frame in read(wanted):
        work: Callable[[], Found] = partial(_examine, encoder, frame, latest)
        if due and (job.examine_unchanged or gate.is_new(frame)):
            work = latest = once(partial(_examine, encoder, frame))
        yield frame, partial(Found, frame.number, frame.seconds) if frame.number in job.done else work


def examine_piece(job: Job, span: Span | None, encoder: Encoder) -> Piece:
    with _opened(job) as file:
        media = open_media(file, job.path)
        if isinstance(media, Still):
            taken, frame = media.taken(), media.read()
            return Piece([replace(_examine(encoder, frame), outcome=Outcome.of(media.gap, taken))], [])
        assert span
        reader = SpanReader(media, span)
        found = [work() for _, work in video_work(job, reader.frames, encoder)]
        return Piece([*found, *([Outcome.of(None)] if span.last else [])], reader.ends)
