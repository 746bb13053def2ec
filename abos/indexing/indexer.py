"""Files through the workers into the store. Each picture and each video frame is one transaction.

Files are hashed and handed out ahead of their turn, but the record changes in their order alone. So its ids are the
same on one core, on many and on a cluster.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from abos.indexing.examining import Job, check_unchanged
from abos.indexing.tracking import Tracker
from abos.indexing.workers import Task, Workers
from abos.media.clocks import Source
from abos.media.frames import NotMediaError, UnreadableError, pace
from abos.media.opening import expected_frames, open_media
from abos.media.stills import Still
from abos.media.walking import Listing, Unopened, signature, size_in
from abos.progress import Progress
from abos.store.erasing import is_forgotten, readmit
from abos.store.files import FORGOTTEN, Files
from abos.store.store import Store
from abos.store.vectors import full_shards, refresh_index
from abos.store.writing import Found, Outcome, Writer
from abos_models.files import sha256_of


@dataclass(frozen=True)
class Choices:
    fps: float
    examine_unchanged: bool
    include_forgotten: bool
    sources: dict[Path, Source]


@dataclass(frozen=True)
class _Hashed:
    signature: str
    sha256: str
    refusal: Unopened | None = None
    fps: float | None = None  # of a video that is to be read


_Event = Unopened | _Hashed | Found | Outcome


def _trouble(error: Exception) -> _Event:
    if isinstance(error, UnreadableError):
        return Outcome("failed", str(error))
    if isinstance(error, OSError):
        return Unopened("failed", f"cannot be read: {error.strerror or error}")
    return Unopened("failed", "too large for this machine's memory")


def _at_once(event: _Event) -> Task[_Event]:
    return Task(lambda: [event])


class _Entering:
    """One file's way into the record."""

    def __init__(self, store: Store, path: Path, source: Source | None) -> None:
        self.store, self.path, self.source = store, path, source
        self.files, self.writer = Files(store), Writer(store)
        self.content, self.over = 0, False
        self.tracker: Tracker | None = None

    def events(self, task: Task[_Event]) -> Iterator[_Event]:
        """Whatever is wrong with the file ends up in the record. Only trouble with the store is raised."""
        try:
            yield from () if self.over else task.wait()
        except (UnreadableError, OSError, MemoryError) as error:
            yield _trouble(error)

    def record(self, event: _Event) -> None:
        self.over = isinstance(event, Unopened | Outcome)
        match event:
            case Unopened("skipped", reason):
                self.files.record_skipped(self.path, reason)
            case Unopened(_, reason):
                self.files.record_unopened(self.path, reason)
            case _Hashed():
                self._begin(event)
            case Found():
                self._add(event)
            case Outcome():
                self.writer.finish(self.content, event)

    def _begin(self, hashed: _Hashed) -> None:
        readmit(self.store, hashed.sha256)
        if refusal := hashed.refusal:
            self.files.record_refused(self.path, hashed.signature, hashed.sha256, refusal.state, refusal.reason)
            return
        self.content = self.files.attach(self.path, hashed.signature, hashed.sha256).id
        if self.source:
            self.files.set_source(self.path, self.source)
        if hashed.fps:
            self.writer.begin_video(self.content, hashed.fps)
            self.tracker = Tracker(hashed.fps, self.store.info().inference.same_sighting)

    def _add(self, found: Found) -> None:
        """Frames examined before, by a broken-off run or at a lower rate, are only followed."""
        if found.people:
            self.writer.add_frame(self.content, found)
        if found.outcome:
            self.writer.finish(self.content, found.outcome)
        if self.tracker and found.number is not None:
            keys, people = self.writer.people_in(self.content, found.number)
            self.writer.set_sightings(keys, self.tracker.follow(pace(found.number, found.seconds), keys, people))


class Indexer:
    def __init__(self, store: Store, workers: Workers, choices: Choices) -> None:
        self.store, self.workers, self.choices = store, workers, choices
        self.handed_out: set[str] = set()  # hashes; the record may not show them as read yet
        self.shards = full_shards(store)

    def run(self, waiting: Listing, progress: Callable[[Progress], object]) -> int:
        """Returns the number of frames that were examined."""
        self.store.commit_lazily()  # the next run makes up for frames that a power cut costs
        work = [
            expected_frames(Path(os.fsdecode(path)), size_in(listed), self.choices.fps)
            for path, listed in waiting.items()
        ]
        before, frames = list(accumulate(work, initial=0)), 0
        progress(Progress(0, 0, len(work), 0))
        for (number, entering), task in self.workers.ahead(self._all_tasks(waiting)):
            share = min(1, (before[number] + work[number] * task.share) / before[-1])
            for event in entering.events(task):
                with self.store.transaction():
                    entering.record(event)
                frames += isinstance(event, Found) and event.people is not None
                progress(Progress(share, number + 1, len(work), frames))
            if (full := full_shards(self.store)) > self.shards:
                refresh_index(self.store, self.shards)
                self.shards = full
        return frames

    def _all_tasks(self, waiting: Listing) -> Iterator[tuple[tuple[int, _Entering], Task[_Event]]]:
        for number, (name, listed) in enumerate(waiting.items()):
            path = Path(os.fsdecode(name))
            entering = _Entering(self.store, path, self.choices.sources.get(path))
            for task in [_at_once(listed)] if isinstance(listed, Unopened) else self._tasks(path):
                yield (number, entering), task
                if entering.over:
                    break

    def _tasks(self, path: Path) -> Iterator[Task[_Event]]:
        try:
            with path.open("rb") as file:
                yield from self._tasks_of(file, path)
        except (UnreadableError, OSError, MemoryError) as error:
            yield _at_once(_trouble(error))

    def _tasks_of(self, file: BinaryIO, path: Path) -> Iterator[Task[_Event]]:
        status = os.fstat(file.fileno())
        hashed = _Hashed(signature(status), sha256_of(file))
        check_unchanged(file, hashed.signature)
        if status.st_size and not self.choices.include_forgotten and is_forgotten(self.store, hashed.sha256):
            yield _at_once(Unopened("skipped", FORGOTTEN))
            return
        try:
            media = open_media(file, path)
            if isinstance(media, Still) and media.own:
                raise NotMediaError("made by abos")
        except (NotMediaError, UnreadableError) as error:
            refusal = Unopened("skipped" if isinstance(error, NotMediaError) else "failed", str(error))
            yield _at_once(replace(hashed, refusal=refusal))
            return
        known = Files(self.store).content(hashed.sha256)
        if hashed.sha256 in self.handed_out or (known and not known.needs_reading(self.choices.fps)):
            yield _at_once(hashed)
            return
        self.handed_out.add(hashed.sha256)
        fps = max(self.choices.fps, (known and known.fps) or 0)
        done = Writer(self.store).frames_of(known.id) if known else frozenset()
        yield _at_once(hashed if isinstance(media, Still) else replace(hashed, fps=fps))
        yield from self.workers.tasks(Job(path, hashed.signature, fps, self.choices.examine_unchanged, done), media)
