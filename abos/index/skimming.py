"""Skimming: examining only a video's keyframes, and taking the cameras side by side.

One thread reads the file, and the workers decode and examine its keyframes. A content is known by its hash, which is
complete only at the file's end, so the results wait until then.
"""

import os
import pickle
import re
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TypeGuard

from abos.index.processing import Job, chunk_work, opened
from abos.index.rotation import RotationEvidence
from abos.index.rules import FileRules
from abos.index.workers import SPAN, Task, Workers
from abos.media import (
    FileListing,
    Keyframe,
    KeyframeReader,
    MotionPhoto,
    SkimSampler,
    UnreadableError,
    Video,
    open_video,
    size_in,
)
from abos.store import SKIMMED, Chunk, Outcome
from abos.text import counted

MOST_FPS = 1
MOST_IN_MEMORY = 64_000_000  # bytes of one file's results. More go into a nameless file in the store's folder
DECODED_WHOLE = "its keyframes cannot be read alone, so all of it was decoded"


def side_by_side(waiting: FileListing, file_rules: dict[Path, FileRules]) -> FileListing:
    """The same files, in an order in which every camera advances through its footage at the same pace.

    Where no table gives a camera, it is guessed from the folder, and from the name up to its date or serial number.
    """

    def camera_of(path: Path) -> object:
        rule = file_rules[path].rules.get("camera") if path in file_rules else None
        return rule.value if rule else (path.parent, re.sub(r"\d{4}.*|\d+$", "", path.stem))

    cameras, sizes, before = {name: camera_of(Path(os.fsdecode(name))) for name in waiting}, Counter[object](), {}
    for name, camera in cameras.items():
        before[name] = sizes[camera]
        sizes[camera] += size_in(waiting[name])
    return {name: waiting[name] for name in sorted(waiting, key=lambda x: before[x] / (sizes[cameras[x]] or 1))}


@dataclass(frozen=True)
class Held:
    """An event: so many frames were examined, and wait for their file's hash."""

    frames: int


class Skim:
    """The skim of one video. Wait for all of its `tasks`, call `finish`, and then take its `results`."""

    def __init__(self, workers: Workers, job: Job, folder: Path) -> None:
        self.workers, self.job, self.folder = workers, job, folder
        self.held = SpooledTemporaryFile(MOST_IN_MEMORY, dir=str(folder))  # noqa: SIM115
        weakref.finalize(self, self.held.close)  # the results are never taken if the store has that content already
        self.sampler, self.evidence = SkimSampler(job.fps), RotationEvidence()
        self.outcome, self.decoded_whole, self.lost = Outcome("failed", None), False, 0
        self.moved = False  # anything, between two keyframes

    @property
    def fps(self) -> float:
        """One over the longest time between the examined frames."""
        return 1 / self.sampler.spacing

    def tasks(self, video: Video) -> Iterator[Task[Held]]:
        try:
            for pixels, count, work in self._work(video):
                wait = partial(self._hold, count, partial(self.workers.timer.take, self.workers.timer.start(work)))
                yield Task(wait, video.file.tell() / size_in(self.job.signature), pixels)
            remark = f"{SKIMMED}, at frames up to {self.sampler.spacing:.3g} s apart; run `abos index` to fill it in"
            self.outcome = self.job.outcome_of(video, remark + f"; {DECODED_WHOLE}" * self.decoded_whole)
        except UnreadableError as error:
            self.outcome = Outcome("failed", str(error))

    def _work(self, video: Video) -> Iterator[tuple[int, int, Callable[[], list[Chunk]]]]:
        """For each task: the pixels that it holds, the keyframes that it should give, and its function."""
        if video.tracks == 1:
            with video.decoding() as decoding:
                if decoder := (reader := KeyframeReader(video, decoding)).decoder:
                    for keyframes in self._spans(reader.keyframes(self.sampler)):
                        job = self.job.only(each.number for each in keyframes)
                        yield 0, len(keyframes), partial(self.workers.examine_keyframes, job, decoder, keyframes)
                    return
        self.decoded_whole = True
        sampled = ((decoded, True) for decoded in video.decoded() if self.sampler.takes(decoded.sample_time))
        for pixels, work in chunk_work(self.job, sampled, self.workers.encoder()):
            yield pixels, 0, partial(lambda examine: [examine()], work)

    def _spans(self, keyframes: Iterable[Keyframe]) -> Iterator[list[Keyframe]]:
        admitted = (each for each in keyframes if self.job.admits(each.sample_time))
        return (list(span) for _, span in groupby(admitted, lambda each: each.sample_time // SPAN))

    def _hold(self, keyframes: int, result: Callable[[], list[Chunk]]) -> Iterator[Held]:
        frames = [found for chunk in result() for found in chunk.frames]
        self.lost += max(0, keyframes - len(frames))
        self.moved |= any(found.changed for found in frames[1:])  # a task's first frame always counts as changed
        for found in frames:
            self.evidence.add(found)
        pickle.dump(Chunk(frames), self.held)
        yield Held(sum(found.people is not None for found in frames))

    def finish(self) -> "Skim":
        """This skim; or if the video proves to be rotated, a second one. The trial needs motion, and doubt."""
        doubted = self.moved and not (self.job.stated or self.evidence.clear or self.outcome.state == "failed")
        if not (doubted and (rotation := self.workers.detect_rotation(self.job, self.evidence))):
            return self
        again = Skim(self.workers, replace(self.job, rotation=(self.job.rotation + rotation) % 4), self.folder)
        with opened(self.job) as file:
            for _, task in self.workers.ahead(enumerate(again.tasks(open_video(file, self.job.path)))):
                list(task.wait())
        return again

    def results(self) -> Iterator[Chunk | Outcome]:
        with self.held as held:
            end = held.tell()
            held.seek(0)
            while held.tell() < end:
                yield pickle.load(held)
        damage = f"{counted(self.lost, 'keyframe')} damaged; " if self.lost else ""
        yield replace(self.outcome, reason=f"{damage}{self.outcome.reason}")


def can_be_skimmed(media: object) -> TypeGuard[Video]:
    """A still or a motion photo is examined whole."""
    return isinstance(media, Video) and not isinstance(media, MotionPhoto) and not media.own
