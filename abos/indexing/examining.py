"""A file's frames through the motion gate and the encoder. It opens no store, so it runs on any thread and machine."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO, TypeVar

import cv2
import numpy as np

from abos.media.decoding import NO_STAMPS, Decoded
from abos.media.frames import Frame, Mark, pace
from abos.media.opening import open_media
from abos.media.sampling import Sampler, Sampling
from abos.media.showing import is_grey
from abos.media.spans import MisfitError, Span, SpanReader
from abos.media.stills import Still, thumbnail
from abos.media.walking import signature
from abos.store.files import OUTSIDE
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

TIME_LAPSE = "it is a time-lapse or like one, so its frames have no time"
TURNED = "turned {} degrees clockwise, so that its people stand upright; `rotation` in a sources table overrules that"

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    path: Path
    signature: str  # when it was hashed
    fps: float
    examine_unchanged: bool
    done: dict[int | None, Mark]  # the frames that the record has already
    turn: int = 0  # clockwise quarters
    stated: bool = False  # by the user; else the turn is abos's to find out
    window: tuple[float, float] | None = None  # the seconds to examine, if not all

    def admits(self, pace: float) -> bool:
        return not self.window or self.window[0] <= pace <= self.window[1]

    def outcome(self, gap: str | None, untimed: str | None = None, **facts: Any) -> Outcome:
        """`facts` are an `Outcome`'s."""
        untimed = TIME_LAPSE if facts.get("lapse") else untimed
        turned = TURNED.format(90 * self.turn) if self.turn and not self.stated else None
        window = self.window and (self.window[0], max(self.window[0], min(self.window[1], facts["length"] or math.inf)))
        reason = "; ".join(filter(None, (gap, window and OUTSIDE, None if untimed == NO_STAMPS else untimed, turned)))
        return Outcome(
            "partial" if gap or window else "indexed", reason or None, untimed=untimed, window=window, **facts
        )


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
        if not self.refresh.takes(pace(frame.number or 0, frame.seconds)) and cells.shape == self.seen.shape:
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
def opened(job: Job) -> Iterator[BinaryIO]:
    with job.path.open("rb") as file:
        check_unchanged(file, job.signature)
        try:
            yield file
        finally:
            check_unchanged(file, job.signature)


def _examine(encoder: Encoder, frame: Frame, bare: Found, same_as: Callable[[], People] | None = None) -> Found:
    """A frame that looks the same as an earlier one has its boxes, but pictures and embeddings of its own."""
    people = same_as() if same_as else encoder.find_people(frame.pixels)
    if same_as and len(people.boxes):
        people = People(people.boxes, people.confidences, encoder.embed_boxes(frame.pixels, people.boxes))
    return replace(bare, people=people, thumbnails=tuple(thumbnail(cut(frame.pixels, box)) for box in people.boxes))


def _bare(frame: Frame, earlier: Mark | None, changed: bool = True) -> Found:
    layouts = earlier and (frame.layout_at(earlier.turn), frame.layout_at(frame.turn))
    return Found(frame.number, frame.seconds, frame.mark, is_grey(frame.pixels), changed, layouts=layouts)


def _people(work: Callable[[], Found]) -> People:
    people = work().people
    assert people
    return people


def video_work(
    job: Job, sampled: Iterable[tuple[Decoded, bool]], encoder: Encoder
) -> Iterator[tuple[Frame, Callable[[], Found]]]:
    """Each frame that is due or done, with what examines it. Those calls may be made on any threads, in any order.

    One that the record has is examined again only if it is read otherwise now.
    """
    gate, latest = MotionGate(encoder.info.inference), None
    for decoded, due in sampled:
        if not job.admits(decoded.pace):
            continue
        frame, earlier = decoded.shown(job.turn), job.done.get(decoded.number)
        bare = _bare(frame, earlier, due and gate.is_new(frame))
        work: Callable[[], Found] = partial(_examine, encoder, frame, bare, latest if due else None)
        if bare.changed or (due and job.examine_unchanged):
            work = once(partial(_examine, encoder, frame, bare))
            latest = partial(_people, work)
        yield frame, partial(replace, bare) if earlier and earlier.checksum == bare.mark.checksum else work


def _examine_still(job: Job, still: Still, encoder: Encoder) -> Found:
    taken, frame, earlier = still.taken(), still.read(job.turn), job.done.get(None)
    bare = replace(_bare(frame, earlier), outcome=job.outcome(still.gap, taken=taken))
    same = earlier and (earlier.turn == job.turn or (earlier.turn is None and not job.turn and not still.corrected))
    return bare if same else _examine(encoder, frame, bare)


def examine_piece(job: Job, span: Span | None, encoder: Encoder) -> Piece:
    with opened(job) as file:
        media = open_media(file, job.path)
        if isinstance(media, Still):
            return Piece([_examine_still(job, media, encoder)], [])
        assert span
        reader, sampling = SpanReader(media, span), Sampling(job.fps, job.done)
        own = (pair for pair in sampling.of(reader.decoded()) if pair[0].number != span.beyond)
        found = [work() for _, work in video_work(job, own, encoder)]
        if sampling.lapsed or sampling.like_a_time_lapse(fewest=1):  # which only the whole video can tell
            raise MisfitError
        final, length = span.last or bool(job.window and span.end > job.window[1]), reader.length if span.last else None
        return Piece([*found, *([job.outcome(None, length=length)] if final else [])], reader.ends)
