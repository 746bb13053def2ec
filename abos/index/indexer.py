"""The indexing loop: hash each file, hand it to the workers, and write their results to the store.

Work is started ahead, but results are written strictly in file order, so ids are the same on one core, on many and on a
cluster. Each still, and each chunk of a video, is one transaction.
"""

import os
import time
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path

from abos.index.file_writer import FileEvent, FileWriter
from abos.index.intake import Intake
from abos.index.moves import Moves
from abos.index.options import IndexOptions
from abos.index.rules import FileRules
from abos.index.skimming import Held, side_by_side
from abos.index.workers import Task, Workers, is_mostly_video, workloads
from abos.media import (
    FileListing,
)
from abos.progress import Progress
from abos.store import (
    Chunk,
    FrameResult,
    Pass,
    Store,
    full_shards,
    refresh_index,
)
from abos.text import duration, notes

ESTIMATE_AFTER, LONG_RUN = 8, 60  # seconds: of work before the time left is estimated, and left in a run that says so


def _note_time_left(seconds: float, mostly_video: bool) -> None:
    advice = " For a first answer much sooner, stop it and add --skim; a plain run fills that in later."
    rounded = round(seconds / (step := 600 if seconds > 3600 else 60)) * step
    notes.info(f"At this pace, the rest takes about {duration(rounded)}.{advice * mostly_video}")


def _examined_in(event: FileEvent, how: Pass | None) -> int:
    if isinstance(event, Held):
        return event.frames
    entered = event.frames if isinstance(event, Chunk) and not (how and how.skim) else [event]
    return sum(isinstance(found, FrameResult) and found.people is not None for found in entered)


class Indexer:
    def __init__(
        self,
        store: Store,
        workers: Workers,
        options: IndexOptions,
        file_rules: dict[Path, FileRules],
        windows: dict[Path, tuple[float, float]],
    ) -> None:
        self.store, self.workers, self.options, self.file_rules = store, workers, options, file_rules
        self.intake = Intake(store, workers, options, file_rules, windows)
        self.shards = full_shards(store)

    def run(self, waiting: FileListing, progress: Callable[[Progress], object]) -> int:
        """Returns the number of frames that were examined."""
        self.store.commit_lazily()  # a power cut may lose the last frames, which the next run adds again
        waiting = side_by_side(waiting, self.file_rules) if self.options.skim else waiting
        work = workloads(waiting, None if self.options.skim else self.options.fps, self.store.info().inference)
        before, frames = list(accumulate(work, initial=0)), 0
        progress(Progress(share := 0.0, 0, len(work), 0))
        began, estimated = time.monotonic(), False
        for (number, file_writer), task in self.workers.ahead(self._all_tasks(waiting)):
            taken = (before[number] + work[number] * task.share) / before[-1]
            for event in file_writer.events(task):
                file_writer.track(event, self.workers.embed_fully)
                with self.store.transaction():
                    file_writer.record(event)
                frames += _examined_in(event, file_writer.how)
                share = min(1, max(share, taken * self.workers.timer.lead()))
                progress(Progress(share, number + 1, len(work), frames))
            spent = time.monotonic() - began
            if not estimated and spent >= ESTIMATE_AFTER and 0 < share < spent / (spent + LONG_RUN):
                _note_time_left(spent / share - spent, not self.options.skim and is_mostly_video(waiting, work))
                estimated = True
            if (full := full_shards(self.store)) > self.shards:
                refresh_index(self.store, self.shards)
                self.shards = full
        return frames

    def _all_tasks(self, waiting: FileListing) -> Iterator[tuple[tuple[int, FileWriter], Task[FileEvent]]]:
        moves = Moves(self.store, waiting)
        for number, (name, listed) in enumerate(waiting.items()):
            path = Path(os.fsdecode(name))
            file_writer = FileWriter(self.store, path, self.file_rules.get(path), moves, self.options.reason)
            for task in self.intake.tasks(path, listed):
                yield (number, file_writer), task
                if file_writer.over:
                    break
