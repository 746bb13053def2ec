"""A file's frames through the motion gate and the encoder. It opens no store, so it runs on any thread and machine."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO, TypeVar

import numpy as np

from abos.indexing.looking import Boxes, look
from abos.indexing.motion import NOWHERE, MotionGate
from abos.indexing.sharing import Glimpse, Place, embed_some
from abos.media.decoding import NO_STAMPS, Decoded
from abos.media.frames import UNSEEN, Frame, Mark
from abos.media.opening import open_media
from abos.media.sampling import Sampler, Sampling
from abos.media.showing import is_grey
from abos.media.spans import MisfitError, Span, SpanReader
from abos.media.stills import Still, compact, thumbnail
from abos.media.walking import signature
from abos.store.files import OUTSIDE
from abos.store.writing import Found, Outcome, Stretch
from abos_models.encoder import Encoder, People
from abos_models.pictures import Floats, cut
from abos_models.settings import InferenceSettings

REFRESH, LONGEST_STRETCH = 5, 12  # a stretch is the frames of so many seconds, and at most so many

TIME_LAPSE = "it is a time-lapse or like one, so its frames have no time"
TURNED = "turned {} degrees clockwise, so that its people stand upright; `rotation` in a sources table overrules that"

NOBODY: Boxes = NOWHERE, NOWHERE[:, 0]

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

    events: Sequence[Found | Stretch | Outcome]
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
def opened(job: Job) -> Iterator[BinaryIO]:
    with job.path.open("rb") as file:
        check_unchanged(file, job.signature)
        try:
            yield file
        finally:
            check_unchanged(file, job.signature)


def _bare(frame: Frame, earlier: Mark | None, changed: bool = True) -> Found:
    layouts = earlier and (frame.layout_at(earlier.turn), frame.layout_at(frame.turn))
    return Found(frame.number, frame.seconds, frame.mark, is_grey(frame.pixels), changed, layouts=layouts)


def _examine(encoder: Encoder, frame: Frame, bare: Found) -> Found:
    people = encoder.find_people(frame.pixels)
    return replace(bare, people=people, thumbnails=tuple(thumbnail(cut(frame.pixels, box)) for box in people.boxes))


@dataclass
class _Shot:
    decoded: Decoded
    turn: int
    due: bool
    changes: Floats | None  # as the motion gate gives them

    @cached_property
    def frame(self) -> Frame:
        return self.decoded.shown(self.turn)

    @property
    def changed(self) -> bool:
        return self.changes is None or bool(len(self.changes))


class _StretchWork:
    """A few seconds of sampled frames. Any thread may examine them, and they enter the record together."""

    def __init__(self, job: Job, encoder: Encoder, shots: list[_Shot], before: Callable[[], Boxes]) -> None:
        self.job, self.encoder, self.shots = job, encoder, shots
        # Holding on to an earlier stretch that is not needed would keep every frame of the video in memory.
        goes_on = next((shot.changes is not None for shot in shots if shot.due), False)
        self.before = before if goes_on else lambda: NOBODY
        self._lock, self._found = Lock(), list[Boxes]()

    def boxes(self) -> list[Boxes]:
        """In each frame. The next stretch may ask too, from another thread."""
        with self._lock:
            self._found = self._found or self._look()
            return self._found

    def _look(self) -> list[Boxes]:
        latest, found = None, []
        for shot in self.shots:
            if not shot.due:  # the record has it from a run at another rate
                found.append(NOBODY if self._is_done(shot) else look(self.encoder, shot.frame.pixels, None, NOBODY))
                continue
            latest = latest or self.before()
            latest = look(self.encoder, shot.frame.pixels, shot.changes, latest) if shot.changed else latest
            found.append(latest)
        return found

    def _is_done(self, shot: _Shot) -> bool:
        """One that the record has is examined again only if it is read otherwise now."""
        if not (earlier := self.job.done.get(shot.decoded.number)):
            return False
        return earlier.turn == shot.turn if earlier.checksum == UNSEEN else earlier.checksum == shot.frame.checksum

    def _bare(self, shot: _Shot, needed: bool) -> Found:
        """A frame with nobody and nothing new in it is never converted to RGB."""
        decoded, earlier = shot.decoded, self.job.done.get(shot.decoded.number)
        if needed or shot.changed or (earlier and earlier.checksum != UNSEEN):
            return _bare(shot.frame, earlier, shot.changed and shot.due)
        return Found(decoded.number, decoded.seconds, Mark(decoded.pts, UNSEEN, shot.turn), False, False)

    def examine(self) -> Stretch:
        new = [place for place, shot in enumerate(self.shots) if not self._is_done(shot)]
        boxes = {place: self.boxes()[place] for place in new}
        shots, glimpses = [self.shots[place] for place in new], []
        for shot, (own, _) in zip(shots, boxes.values(), strict=True):
            glimpses.append(Glimpse(shot.decoded.pace, own, [cut(shot.frame.pixels, box) for box in own]))
        embeddings, stand_ins = self._embed(shots, glimpses)
        found = [
            self._bare(shot, place in boxes and bool(len(boxes[place][0]))) for place, shot in enumerate(self.shots)
        ]
        for n, (place, glimpse) in enumerate(zip(new, glimpses, strict=True)):
            views = [(n, row) for row in range(len(glimpse.crops))]
            found[place] = replace(
                found[place],
                people=People(*boxes[place], np.array([embeddings[stand_ins.get(view, view)] for view in views])),
                thumbnails=tuple(b"" if view in stand_ins else compact(glimpse.crops[view[1]]) for view in views),
            )
        numbers = [shot.decoded.number for shot in shots]
        return Stretch(found, {(numbers[n], row): (numbers[m], other) for (n, row), (m, other) in stand_ins.items()})

    def _embed(self, shots: list[_Shot], glimpses: list[Glimpse]) -> tuple[dict[Place, Floats], dict[Place, Place]]:
        if not (self.job.examine_unchanged or self.encoder.single_pass):
            return embed_some(glimpses, self.encoder)
        everyone = (self.encoder.embed_boxes(s.frame.pixels, g.boxes) for s, g in zip(shots, glimpses, strict=True))
        return {(n, row): x for n, own in enumerate(everyone) for row, x in enumerate(own)}, {}


def _last_of(work: _StretchWork) -> Callable[[], Boxes]:
    """The people in its last frame that is due."""
    place = max(place for place, shot in enumerate(work.shots) if shot.due)
    return lambda: work.boxes()[place]


def _stretches(job: Job, sampled: Iterable[tuple[Decoded, bool]], settings: InferenceSettings) -> Iterator[list[_Shot]]:
    gate, slots, shots = MotionGate(settings, job.turn), Sampler(1 / REFRESH), list[_Shot]()
    for decoded, due in (pair for pair in sampled if job.admits(pair[0].pace)):
        if (
            afresh := due and (slots.takes(decoded.pace) or sum(shot.due for shot in shots) >= LONGEST_STRETCH)
        ) and shots:
            yield shots
            shots = []
        changes = gate.changes(decoded, afresh) if due and not job.examine_unchanged else None
        shots.append(_Shot(decoded, job.turn, due, changes))
    if shots:
        yield shots


def video_work(
    job: Job, sampled: Iterable[tuple[Decoded, bool]], encoder: Encoder
) -> Iterator[tuple[int, Callable[[], Stretch]]]:
    """Each stretch's pixels, with what examines it. Those calls may be made on any threads, in any order."""
    before: Callable[[], Boxes] = lambda: NOBODY  # noqa: E731
    for shots in _stretches(job, sampled, encoder.info.inference):
        work = _StretchWork(job, encoder, shots, before)
        before = _last_of(work) if any(shot.due and shot.changed for shot in shots) else before
        yield sum(shot.decoded.picture.width * shot.decoded.picture.height for shot in shots), work.examine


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
