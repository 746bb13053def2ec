"""Processing: a still, or a span of a video, through the motion gate, the detector and the embedder.

A video is processed in chunks of a few seconds. Nothing here opens a store, so it can run on any thread or machine.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from threading import Lock
from typing import BinaryIO, TypeVar

import numpy as np

from abos.index.roi import Detected, detect_in_rois
from abos.media import (
    NO_BOXES,
    NO_STAMPS,
    NOT_CONVERTED,
    TRACK_OFFSET,
    Decoded,
    Frame,
    FrameRef,
    FrameSelector,
    Keyframe,
    KeyframeDecoder,
    MotionGate,
    RateSampler,
    SpanMismatchError,
    SpanReader,
    Still,
    Video,
    VideoSpan,
    is_grey,
    open_media,
    signature,
    thumbnail,
    webp_thumbnail,
    without_cast,
)
from abos.store import OUTSIDE, Chunk, FrameResult, Outcome, still_is_unchanged
from abos_models.encoder import Encoder, People
from abos_models.pictures import Floats, cut
from abos_models.settings import InferenceSettings

CHUNK_SECONDS, CHUNK_FRAMES = 5, 12  # a chunk ends at whichever limit comes first

ROTATED = "turned {} degrees clockwise, so that its people stand upright; `rotation` in a sources table overrules that"

NOBODY: Detected = NO_BOXES, NO_BOXES[:, 0], NO_BOXES[:, :0]

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    """One file to process, with all that a worker needs to know of it."""

    path: Path
    signature: str  # the file's size and dates when it was hashed
    fps: float
    examine_unchanged: bool
    done: dict[int | None, FrameRef]  # frames that the database has already, by number
    rotation: int = 0  # clockwise quarter turns
    stated: bool = False  # the user gave the rotation, so it is not detected
    window: tuple[float, float] | None = None  # the seconds to examine, if not all
    boxes: Floats | None = None  # of a still's people, if the caller has given them

    def only(self, numbers: Iterable[int]) -> "Job":
        """The job for a worker that gets just those frames."""
        return replace(self, done={number: self.done[number] for number in numbers if number in self.done})

    def admits(self, sample_time: float) -> bool:
        """Whether a frame is inside the window."""
        return not self.window or self.window[0] <= sample_time % TRACK_OFFSET <= self.window[1]

    def outcome(self, gap: str | None, untimed: str | None = None, skimmed: str | None = None) -> Outcome:
        """The file's final state. `gap` says what could not be read, and `untimed` why some frames have no time."""
        rotated = ROTATED.format(90 * self.rotation) if self.rotation and not self.stated else None
        remarks = gap, self.window and OUTSIDE, skimmed, None if untimed == NO_STAMPS else untimed, rotated
        reason = "; ".join(filter(None, remarks)) or None
        return Outcome("partial" if gap or self.window or skimmed else "indexed", reason, untimed=untimed)

    def outcome_of(self, video: Video, skimmed: str | None = None) -> Outcome:
        """Once the video has been decoded, or split into spans."""
        outcome = self.outcome(video.gap, video.untimed, skimmed)
        return replace(outcome, taken=video.taken, length=video.length, recorded=video.recorded)


@dataclass(frozen=True)
class Processed:
    """The results of a still, or of a span of a video."""

    events: Sequence[FrameResult | Chunk]
    ends: list[int]  # checksums of the span's first frame and of the next span's, to check that spans meet


def once(make: Callable[[], T]) -> Callable[[], T]:
    """A thread-safe lazy value: the first caller makes it, and the others wait."""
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
    """Open the job's file, and raise OSError if it changes before or while it is read."""
    with job.path.open("rb") as file:
        check_unchanged(file, job.signature)
        try:
            yield file
        finally:
            check_unchanged(file, job.signature)


def _bare(frame: Frame, earlier: FrameRef | None, changed: bool = True) -> FrameResult:
    transforms = earlier and (frame.transform_at(earlier.rotation), frame.transform_at(frame.rotation))
    found = FrameResult(frame.number, frame.seconds, frame.ref, is_grey(frame.pixels), changed, transforms=transforms)
    return replace(found, size=(frame.pixels.shape[1], frame.pixels.shape[0]))


def examine(encoder: Encoder, frame: Frame, bare: FrameResult, boxes: Floats | None) -> FrameResult:
    """`bare`, with the frame's people and their thumbnails: those at the given boxes, or else whoever is detected."""
    pixels = without_cast(frame.pixels) if bare.grey else frame.pixels
    if boxes is None:
        people = encoder.find_people(pixels)
    else:
        people = People(boxes, np.ones(len(boxes), np.float32), encoder.embed_boxes(pixels, boxes, quick=True))
    return replace(bare, people=people, thumbnails=tuple(thumbnail(cut(pixels, box)) for box in people.boxes))


@dataclass
class _Sample:
    decoded: Decoded
    rotation: int
    due: bool
    changes: Floats | None  # boxes around motion; None if the whole frame needs a detector pass

    @cached_property
    def frame(self) -> Frame:
        return self.decoded.shown(self.rotation)

    @property
    def changed(self) -> bool:
        return self.changes is None or bool(len(self.changes))


class _ChunkWork:
    """A chunk of sampled frames. Any thread may process it, and it is stored in one transaction."""

    def __init__(self, job: Job, encoder: Encoder, samples: list[_Sample], before: Callable[[], Detected]) -> None:
        self.job, self.encoder, self.samples = job, encoder, samples
        # Refer to the previous chunk only if its boxes are needed, or the chain would keep every frame in memory.
        goes_on = next((sample.changes is not None for sample in samples if sample.due), False)
        self.before = before if goes_on else lambda: NOBODY
        self._lock, self._found = Lock(), list[Detected]()

    def boxes(self) -> list[Detected]:
        """The detections in each frame, computed once. The next chunk may ask too, from another thread."""
        with self._lock:
            self._found = self._found or self._detect()
            return self._found

    def _detect(self) -> list[Detected]:
        latest, found = None, []
        for sample in self.samples:
            if not sample.due:  # an extra frame, stored by a run at another rate
                found.append(
                    NOBODY if self._is_done(sample) else detect_in_rois(self.encoder, sample.frame.pixels, None, NOBODY)
                )
                continue
            latest = latest or self.before()
            latest = (
                detect_in_rois(self.encoder, sample.frame.pixels, sample.changes, latest) if sample.changed else latest
            )
            found.append(latest)
        return found

    def _is_done(self, sample: _Sample) -> bool:
        """Whether the database has this frame already, with the same pixels."""
        if not (earlier := self.job.done.get(sample.decoded.number)):
            return False
        return (
            earlier.rotation == sample.rotation
            if earlier.checksum == NOT_CONVERTED
            else earlier.checksum == sample.frame.checksum
        )

    def _bare(self, sample: _Sample, needed: bool) -> FrameResult:
        """A frame's result without its people. An empty frame without motion is never converted to RGB."""
        decoded, earlier = sample.decoded, self.job.done.get(sample.decoded.number)
        if needed or sample.changed or (earlier and earlier.checksum != NOT_CONVERTED):
            return _bare(sample.frame, earlier, sample.changed and sample.due)
        ref = FrameRef(decoded.pts, NOT_CONVERTED, sample.rotation, decoded.track)
        return FrameResult(decoded.number, decoded.seconds, ref, False, False)

    def examine(self) -> Chunk:
        return Chunk([self._result(index, sample) for index, sample in enumerate(self.samples)])

    def _result(self, index: int, sample: _Sample) -> FrameResult:
        if self._is_done(sample):
            return self._bare(sample, needed=False)
        boxes, confidences, single_pass = self.boxes()[index]
        bare = self._bare(sample, needed=bool(len(boxes)))
        if not len(boxes):
            return replace(bare, people=People(boxes, confidences, single_pass))
        pixels = without_cast(sample.frame.pixels) if bare.grey else sample.frame.pixels
        embeddings = self.encoder.embed_boxes(pixels, boxes, quick=True)
        people = People(boxes, confidences, embeddings, single_pass if single_pass.size else None)
        return replace(bare, people=people, thumbnails=tuple(webp_thumbnail(cut(pixels, box)) for box in boxes))


def _last_of(work: _ChunkWork) -> Callable[[], Detected]:
    """A function that gives the detections in the chunk's last due frame."""
    index = max(index for index, sample in enumerate(work.samples) if sample.due)
    return lambda: work.boxes()[index]


def _chunks(job: Job, sampled: Iterable[tuple[Decoded, bool]], settings: InferenceSettings) -> Iterator[list[_Sample]]:
    gate, slots, samples = MotionGate(settings, job.rotation), RateSampler(1 / CHUNK_SECONDS), list[_Sample]()
    for decoded, due in (pair for pair in sampled if job.admits(pair[0].sample_time)):
        if (
            afresh := due
            and (slots.takes(decoded.sample_time) or sum(sample.due for sample in samples) >= CHUNK_FRAMES)
        ) and samples:
            yield samples
            samples = []
        changes = gate.changes(decoded, afresh) if due and not job.examine_unchanged else None
        samples.append(_Sample(decoded, job.rotation, due, changes))
    if samples:
        yield samples


def chunk_work(
    job: Job, sampled: Iterable[tuple[Decoded, bool]], encoder: Encoder
) -> Iterator[tuple[int, Callable[[], Chunk]]]:
    """For each chunk, its number of pixels and a function that processes it. These may run in any order."""
    before: Callable[[], Detected] = lambda: NOBODY  # noqa: E731
    for samples in _chunks(job, sampled, encoder.info.inference):
        work = _ChunkWork(job, encoder, samples, before)
        before = _last_of(work) if any(sample.due and sample.changed for sample in samples) else before
        yield sum(sample.decoded.picture.width * sample.decoded.picture.height for sample in samples), work.examine


def _examine_still(job: Job, still: Still, encoder: Encoder) -> FrameResult:
    taken, frame, earlier = still.taken(), still.read(job.rotation), job.done.get(None)
    bare = replace(_bare(frame, earlier), outcome=replace(job.outcome(still.gap), taken=taken))
    same = earlier and still_is_unchanged(earlier.rotation, job.rotation, still.corrected)
    return bare if same else examine(encoder, frame, bare, job.boxes)


def process_keyframes(job: Job, decoder: KeyframeDecoder, keyframes: list[Keyframe], encoder: Encoder) -> list[Chunk]:
    return [work() for _, work in chunk_work(job, ((decoded, True) for decoded in decoder.decoded(keyframes)), encoder)]


def process(job: Job, span: VideoSpan | None, encoder: Encoder) -> Processed:
    """Process a still, or one span of a video, from the file to its embeddings."""
    with opened(job) as file:
        media = open_media(file, job.path)
        if isinstance(media, Still):
            return Processed([_examine_still(job, media, encoder)], [])
        assert span
        reader, sampling = SpanReader(media, span), FrameSelector(job.fps, job.done)
        own = (pair for pair in sampling.of(reader.decoded()) if pair[0].number != span.beyond)
        found = [work() for _, work in chunk_work(job, own, encoder)]
        # A time-lapse can only be judged from the whole video.
        if sampling.lapsed or sampling.like_a_time_lapse(fewest=1):
            raise SpanMismatchError
        return Processed(found, reader.ends)
