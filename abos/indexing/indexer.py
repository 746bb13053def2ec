"""Files through the workers into the store. Each picture and each few seconds of video is one transaction.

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
from abos.indexing.moves import Moves
from abos.indexing.rules import Said
from abos.indexing.tracking import track, track_so_far
from abos.indexing.workers import Task, Turned, Workers
from abos.indexing.workload import workloads
from abos.media.frames import NotMediaError, UnreadableError
from abos.media.opening import open_media
from abos.media.stills import Still
from abos.media.walking import Listing, Unopened, begins_with, signature, size_in
from abos.progress import Progress
from abos.store.files import FORGOTTEN, Files
from abos.store.forgotten import Forgotten
from abos.store.rules import Rules
from abos.store.store import Store
from abos.store.vectors import full_shards, refresh_index
from abos.store.writing import Found, Outcome, Stretch, Writer
from abos.text import notes, short_path
from abos_models.files import sha256_of

UNTRACKED = 240  # frames. A long video has sightings this far behind its reading, and is tracked as a whole at its end


@dataclass(frozen=True)
class Choices:
    fps: float
    examine_unchanged: bool
    include_forgotten: bool
    said: dict[Path, Said]
    windows: dict[Path, tuple[float, float]]  # the seconds to examine, of the videos that a period cuts


@dataclass(frozen=True)
class _Hashed:
    signature: str
    sha256: str
    refusal: Unopened | None = None
    forgotten: bool = False
    grown: bool = False  # it begins with what its path held before
    fps: float | None = None  # of a video that is to be read,
    turn: int = 0  # and its way up


_Event = Unopened | _Hashed | Found | Stretch | Turned | Outcome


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

    def __init__(self, store: Store, path: Path, said: Said | None, moves: Moves) -> None:
        self.store, self.path, self.said, self.moves = store, path, said, moves
        self.files, self.writer = Files(store), Writer(store)
        self.content, self.fps, self.over = 0, 0.0, False
        self.untracked: list[int] = []  # a video's latest frames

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
            case _Hashed(forgotten=True):
                self.files.record_skipped(self.path, FORGOTTEN)
                Forgotten(self.store).remember(self.path, size_in(event.signature), event.sha256)
            case Turned(turn):
                self._begin_video(turn)
            case _Hashed():
                self._begin(event)
            case Found():
                self.writer.add_frame(self.content, event)
                if event.outcome:
                    self.writer.finish(self.content, event.outcome)
            case Stretch():
                self.writer.add_stretch(self.content, event)
                self.untracked += [found.number or 0 for found in event.frames]
            case Outcome():
                self.writer.finish(self.content, event)

    def _begin(self, hashed: _Hashed) -> None:
        Forgotten(self.store).readmit(self.path, hashed.sha256)
        earlier, content = self.files.at(self.path), (self.path, hashed.signature, hashed.sha256)
        moved = None if earlier and earlier.sha256 == hashed.sha256 else self.moves.origin(*content)
        if hashed.refusal:
            file = self.files.record_refused(*content, moved, hashed.refusal)
        else:
            file, self.content = self.files.attach(*content, moved)
        if earlier and hashed.grown and moved is None:
            self.files.inherit(earlier.id, file)
            Rules(self.store).hand_on(earlier.sha256, hashed.sha256)
        if self.said:
            self.said.apply(self.store, file, self.path, None if hashed.refusal else hashed.sha256)
        if hashed.fps:
            self.fps = hashed.fps
            self._begin_video(hashed.turn)

    def _begin_video(self, turn: int) -> None:
        self.writer.begin_video(self.content, self.fps, turn)
        self.untracked = []

    def track(self, event: _Event) -> None:
        """Before the event is recorded, so that no video is finished without its sightings."""
        if self.fps and isinstance(event, Unopened | Outcome):
            track(self.store, self.content)
        elif len(self.untracked) >= UNTRACKED:
            track_so_far(self.store, self.content, self.untracked[0])
            self.untracked = []


class Indexer:
    def __init__(self, store: Store, workers: Workers, choices: Choices) -> None:
        self.store, self.workers, self.choices = store, workers, choices
        self.handed_out: set[str] = set()  # hashes; the record may not show them as read yet
        self.shards = full_shards(store)

    def run(self, waiting: Listing, progress: Callable[[Progress], object]) -> int:
        """Returns the number of frames that were examined."""
        self.store.commit_lazily()  # the next run makes up for frames that a power cut costs
        work = workloads(waiting, self.choices.fps, self.store.info().inference)
        before, frames, erasures = list(accumulate(work, initial=0)), 0, self.store.get("erasures")
        progress(Progress(share := 0.0, 0, len(work), 0))
        for (number, entering), task in self.workers.ahead(self._all_tasks(waiting)):
            taken = (before[number] + work[number] * task.share) / before[-1]
            for event in entering.events(task):
                entering.track(event)
                with self.store.transaction():
                    entering.record(event)
                entered = event.frames if isinstance(event, Stretch) else [event]
                frames += sum(isinstance(found, Found) and found.people is not None for found in entered)
                share = min(1, max(share, taken * self.workers.effort.lead()))
                progress(Progress(share, number + 1, len(work), frames))
            if (full := full_shards(self.store)) > self.shards:
                refresh_index(self.store, self.shards)
                self.shards = full
        if self.store.get("erasures") != erasures:  # frames that were examined again have other embeddings
            refresh_index(self.store)
        return frames

    def _all_tasks(self, waiting: Listing) -> Iterator[tuple[tuple[int, _Entering], Task[_Event]]]:
        moves = Moves(self.store, waiting)
        for number, (name, listed) in enumerate(waiting.items()):
            path = Path(os.fsdecode(name))
            entering = _Entering(self.store, path, self.choices.said.get(path), moves)
            for task in [_at_once(listed)] if isinstance(listed, Unopened) else self._tasks(path):
                yield (number, entering), task
                if entering.over:
                    break

    def _tasks(self, path: Path) -> Iterator[Task[_Event]]:
        try:
            with path.open("rb") as file:
                signed = signature(os.fstat(file.fileno()))
                try:
                    yield from self._tasks_of(file, path, _Hashed(signed, sha256_of(file)))
                except UnreadableError:
                    check_unchanged(file, signed)  # or the blame would fall on the content that was hashed
                    raise
        except (UnreadableError, OSError, MemoryError) as error:
            yield _at_once(_trouble(error))

    def _is_left_out(self, file: BinaryIO, path: Path, hashed: _Hashed) -> bool:
        forgotten = Forgotten(self.store)
        if self.choices.include_forgotten or not size_in(hashed.signature):
            return False
        if not (covered := forgotten.covers(file, path, hashed.sha256)) and forgotten.had(path):
            notes.info(f"{short_path(path)} was forgotten, but holds other content now, which is indexed.")
        return covered

    def _tasks_of(self, file: BinaryIO, path: Path, hashed: _Hashed) -> Iterator[Task[_Event]]:
        files, said = Files(self.store), self.choices.said.get(path)
        earlier, known = files.at(path), files.content(hashed.sha256)
        if earlier and size_in(earlier.signature) < size_in(hashed.signature):
            hashed = replace(hashed, grown=begins_with(file, size_in(earlier.signature), earlier.sha256))
        hashed = replace(hashed, forgotten=self._is_left_out(file, path, hashed))
        try:
            media = None if hashed.forgotten else open_media(file, path)
            if media and media.own:
                raise NotMediaError("made by abos")
        except (NotMediaError, UnreadableError) as error:
            refusal = Unopened("skipped" if isinstance(error, NotMediaError) else "failed", str(error))
            media, hashed = None, replace(hashed, refusal=refusal)
        check_unchanged(file, hashed.signature)
        kept = earlier.rotation if earlier and (earlier.sha256 == hashed.sha256 or hashed.grown) else None
        rotation = kept if not said or said.rotation() is None else said.rotation()
        read = hashed.sha256 in self.handed_out or (known and not known.needs_reading(self.choices.fps, rotation))
        if not media or read:
            yield _at_once(hashed)
            return
        window = None if known and known.whole else self.choices.windows.get(path)
        if not window:
            self.handed_out.add(hashed.sha256)
        fps = max(self.choices.fps, (known and known.fps) or 0)
        turn = (known and known.turn) or 0 if rotation is None else rotation
        done = Writer(self.store).marks_of(known) if known else {}
        yield _at_once(hashed if isinstance(media, Still) else replace(hashed, fps=fps, turn=turn))
        job = Job(path, hashed.signature, fps, self.choices.examine_unchanged, done, turn, rotation is not None)
        yield from self.workers.tasks(replace(job, window=window), media)
