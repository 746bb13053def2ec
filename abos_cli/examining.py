"""A file's frames through the encoder. It needs no store, so it runs on any thread and any machine."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import BinaryIO, TypeVar

from abos_cli.media.frames import Frame
from abos_cli.media.opening import open_media
from abos_cli.media.sampling import Sampler, Wanted
from abos_cli.media.spans import Span, SpanReader
from abos_cli.media.stills import Still
from abos_cli.media.thumbnails import thumbnail
from abos_cli.media.walking import signature
from abos_cli.stillness import Stillness
from abos_models.encoder import Encoder, People
from abos_models.pictures import cut

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    path: Path
    signature: str  # when it was hashed
    fps: float
    examine_unchanged: bool
    done: frozenset[int]  # the frames that the record has already


@dataclass(frozen=True)
class Outcome:
    """Of a whole file."""

    state: str
    reason: str | None
    taken: datetime | None = None

    @classmethod
    def of(cls, gap: str | None, taken: datetime | None = None) -> "Outcome":
        return cls("partial" if gap else "indexed", gap, taken)


@dataclass(frozen=True)
class Found:
    """In one frame."""

    number: int | None
    seconds: float | None
    pts: int | None = None
    checksum: int | None = None
    people: People | None = None  # None if the record has them already
    thumbnails: tuple[bytes, ...] = ()
    outcome: Outcome | None = None  # of a picture, which is finished in the same transaction


@dataclass(frozen=True)
class Piece:
    """What came of a picture, or of a span of a video."""

    events: list[Found | Outcome]
    ends: list[int]  # as `SpanReader` has them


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
    sampler, stillness, due = Sampler(job.fps), Stillness(encoder.info.inference), False

    def wanted(number: int, seconds: float | None) -> bool:
        nonlocal due
        return (due := sampler.takes(number, seconds)) or number in job.done

    latest = None
    for frame in read(wanted):
        work: Callable[[], Found] = partial(_examine, encoder, frame, latest)
        if due and (job.examine_unchanged or stillness.is_new(frame)):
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
