"""The indexing loop: hash each file, hand it to the workers, and write their results to the store.

Work is started ahead, but results are written strictly in file order, so ids are the same on one core, on many and on a
cluster. Each still, and each chunk of a video, is one transaction.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from abos.index.growth import has_frames_of
from abos.index.moves import Moves
from abos.index.options import IndexOptions
from abos.index.processing import Job, check_unchanged
from abos.index.rules import FileRules
from abos.index.sightings import Embed, track_so_far, track_video
from abos.index.time_lapse import judged
from abos.index.workers import Rotated, Task, Workers, workloads
from abos.media import (
    FileListing,
    NotMediaError,
    Still,
    Unopened,
    UnreadableError,
    Video,
    begins_with,
    open_media,
    signature,
    size_in,
)
from abos.progress import Progress
from abos.store import (
    FORGOTTEN,
    Chunk,
    Content,
    FileRow,
    Files,
    Forgotten,
    FrameResult,
    Outcome,
    Pass,
    Rules,
    Sightings,
    Store,
    Writer,
    audit,
    full_shards,
    refresh_index,
)
from abos.text import notes, short_path
from abos_models.files import sha256_of

TRACK_EVERY = 240  # frames between provisional tracker runs. A video is tracked again as a whole at its end


@dataclass(frozen=True)
class _Hashed:
    signature: str
    sha256: str
    refusal: Unopened | None = None
    forgotten: bool = False
    grown: bool = False  # the file is the recording that its path held before, with more added
    continues: int | None = None  # that recording's content, if it takes the new hash and is read on
    how: Pass | None = None  # set only for a video that is to be read
    rotation: int = 0  # clockwise quarter turns


_Event = Unopened | _Hashed | FrameResult | Chunk | Rotated | Outcome


def _trouble(error: Exception) -> _Event:
    if isinstance(error, UnreadableError):
        return Outcome("failed", str(error))
    if isinstance(error, OSError):
        return Unopened("failed", f"cannot be read: {error.strerror or error}")
    return Unopened("failed", "too large for this machine's memory")


def _at_once(event: _Event) -> Task[_Event]:
    return Task(lambda: [event])


class _FileWriter:
    """Writes one file's events to the database, in order."""

    def __init__(
        self, store: Store, path: Path, file_rules: FileRules | None, moves: Moves, reason: str | None
    ) -> None:
        self.reason = reason
        self.store, self.path, self.file_rules, self.moves = store, path, file_rules, moves
        self.files, self.writer = Files(store), Writer(store)
        self.content, self.over = 0, False
        self.how: Pass | None = None  # for a video
        self.untracked: list[int] = []  # numbers of the frames written since the tracker last ran

    def events(self, task: Task[_Event]) -> Iterator[_Event]:
        """A task's results. A problem with the file becomes an event; only problems with the store are raised."""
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
            case Rotated(rotation):
                self._begin_video(rotation)
            case _Hashed():
                self._begin(event)
            case FrameResult():
                self.writer.add_frame(self.content, event)
                if event.outcome:
                    self.writer.finish(self.content, event.outcome)
            case Chunk() if self.how:
                self.writer.add_chunk(self.content, event, self.how)
                self.untracked += [found.number or 0 for found in event.frames]
            case Outcome():
                outcome = judged(event, Sightings(self.store).detections(self.content)) if event.transients else event
                self.writer.finish(self.content, outcome, self.how)

    def _begin(self, hashed: _Hashed) -> None:
        Forgotten(self.store).readmit(self.path, hashed.sha256)
        earlier, content = self.files.at(self.path), (self.path, hashed.signature, hashed.sha256)
        if earlier and hashed.continues:
            self.files.grow(hashed.continues, hashed.sha256, bool(hashed.how and hashed.how.window))
            sizes = {"earlier_size": size_in(earlier.signature) or None, "size": size_in(hashed.signature)}
            audit.append(self.store, "grow", self.reason, earlier_sha256=earlier.sha256, sha256=hashed.sha256, **sizes)
        same = earlier and (earlier.sha256 == hashed.sha256 or hashed.continues)
        moved = None if same else self.moves.origin(*content)
        if hashed.refusal:
            file = self.files.record_refused(*content, moved, hashed.refusal)
        else:
            file, self.content = self.files.attach(*content, moved)
        if earlier and hashed.grown and moved is None:
            self.files.inherit(earlier.id, file)
            Rules(self.store).transfer(earlier.sha256, hashed.sha256)
        if self.file_rules:
            self.file_rules.apply(self.store, file, self.path, None if hashed.refusal else hashed.sha256)
        self.how = hashed.how
        self._begin_video(hashed.rotation)

    def _begin_video(self, rotation: int) -> None:
        if self.how and self.how.again:
            self.writer.touch(self.content)
        elif self.how:
            self.writer.begin_video(self.content, self.how.fps, rotation)
        self.untracked = []

    def track(self, event: _Event, embed: Embed) -> None:
        """Run the tracker if it is due. Call it before `record`, so that no video is finished without sightings."""
        if self.how and isinstance(event, Unopened | Outcome):
            track_video(self.store, self.content, embed)
        elif len(self.untracked) >= TRACK_EVERY:
            track_so_far(self.store, self.content, self.untracked[0])
            self.untracked = []


class Indexer:
    def __init__(
        self,
        store: Store,
        workers: Workers,
        options: IndexOptions,
        file_rules: dict[Path, FileRules],
        windows: dict[Path, tuple[float, float]],
    ) -> None:
        """`windows` has the seconds to examine of each video that --after or --before cuts."""
        self.store, self.workers, self.options = store, workers, options
        self.file_rules, self.windows = file_rules, windows
        self.handed_out: set[str] = set()  # hashes of contents under way, which the database may not show as read yet
        self.seen: set[str] = set()  # hashes of all this run's files so far
        self.outgrown: set[str] = set()  # hashes that the database is about to replace
        self.shards = full_shards(store)

    def run(self, waiting: FileListing, progress: Callable[[Progress], object]) -> int:
        """Returns the number of frames that were examined."""
        self.store.commit_lazily()  # a power cut may lose the last frames, which the next run adds again
        work = workloads(waiting, self.options.fps, self.store.info().inference)
        before, frames, erasures = list(accumulate(work, initial=0)), 0, self.store.get("erasures")
        progress(Progress(share := 0.0, 0, len(work), 0))
        for (number, file_writer), task in self.workers.ahead(self._all_tasks(waiting)):
            taken = (before[number] + work[number] * task.share) / before[-1]
            for event in file_writer.events(task):
                file_writer.track(event, self.workers.embed_fully)
                with self.store.transaction():
                    file_writer.record(event)
                entered = event.frames if isinstance(event, Chunk) else [event]
                frames += sum(isinstance(found, FrameResult) and found.people is not None for found in entered)
                share = min(1, max(share, taken * self.workers.timer.lead()))
                progress(Progress(share, number + 1, len(work), frames))
            if (full := full_shards(self.store)) > self.shards:
                refresh_index(self.store, self.shards)
                self.shards = full
        if self.store.get("erasures") != erasures:  # re-examined frames have new embeddings
            refresh_index(self.store)
        return frames

    def _all_tasks(self, waiting: FileListing) -> Iterator[tuple[tuple[int, _FileWriter], Task[_Event]]]:
        moves = Moves(self.store, waiting)
        for number, (name, listed) in enumerate(waiting.items()):
            path = Path(os.fsdecode(name))
            file_writer = _FileWriter(self.store, path, self.file_rules.get(path), moves, self.options.reason)
            for task in [_at_once(listed)] if isinstance(listed, Unopened) else self._tasks(path):
                yield (number, file_writer), task
                if file_writer.over:
                    break

    def _tasks(self, path: Path) -> Iterator[Task[_Event]]:
        try:
            with path.open("rb") as file:
                signed = signature(os.fstat(file.fileno()))
                try:
                    yield from self._tasks_of(file, path, _Hashed(signed, sha256_of(file)))
                except UnreadableError:
                    check_unchanged(file, signed)  # if the file changed meanwhile, the hashed content is not at fault
                    raise
        except (UnreadableError, OSError, MemoryError) as error:
            yield _at_once(_trouble(error))

    def _is_left_out(self, file: BinaryIO, path: Path, hashed: _Hashed) -> bool:
        forgotten = Forgotten(self.store)
        if self.options.include_forgotten or not size_in(hashed.signature):
            return False
        if not (covered := forgotten.covers(file, path, hashed.sha256)) and forgotten.had(path):
            notes.info(f"{short_path(path)} was forgotten, but holds other content now, which is indexed.")
        return covered

    def _has_grown(self, file: BinaryIO, media: Still | Video | None, earlier: FileRow, hashed: _Hashed) -> bool:
        size, content = size_in(earlier.signature), Files(self.store).content(earlier.sha256)
        if earlier.sha256 == hashed.sha256 or size > size_in(hashed.signature):
            return False
        if size < size_in(hashed.signature) and begins_with(file, size, earlier.sha256):
            return True
        if not (content and content.fps and isinstance(media, Video)):
            return False
        return has_frames_of(media, content, Writer(self.store).frame_refs(content, thorough=False))

    def _to_continue(self, earlier: FileRow, sha256: str) -> Content | None:
        """The content that a grown video takes over. There is none if another path holds it, or holds the new one."""
        files = Files(self.store)
        if self.seen & {earlier.sha256, sha256} or files.content(sha256) or len(files.holders(earlier.sha256)) > 1:
            return None
        content = files.content(earlier.sha256)
        return replace(content, finished=False) if content and content.fps else None

    def _tasks_of(self, file: BinaryIO, path: Path, hashed: _Hashed) -> Iterator[Task[_Event]]:
        files, file_rules = Files(self.store), self.file_rules.get(path)
        earlier, known = files.at(path), None if hashed.sha256 in self.outgrown else files.content(hashed.sha256)
        hashed = replace(hashed, forgotten=self._is_left_out(file, path, hashed))
        try:
            media = None if hashed.forgotten else open_media(file, path)
            if media and media.own:
                raise NotMediaError("made by abos")
        except (NotMediaError, UnreadableError) as error:
            refusal = Unopened("skipped" if isinstance(error, NotMediaError) else "failed", str(error))
            media, hashed = None, replace(hashed, refusal=refusal)
        if earlier and self._has_grown(file, media, earlier, hashed):
            hashed = replace(hashed, grown=True)
            if isinstance(media, Video) and (content := self._to_continue(earlier, hashed.sha256)):
                known, hashed = content, replace(hashed, continues=content.id)
        check_unchanged(file, hashed.signature)
        self.seen.add(hashed.sha256)
        if earlier and hashed.continues:
            self.outgrown.add(earlier.sha256)
        kept = earlier.stated_rotation if earlier and (earlier.sha256 == hashed.sha256 or hashed.grown) else None
        stated_rotation = (
            kept if not file_rules or file_rules.stated_rotation() is None else file_rules.stated_rotation()
        )
        fps, thorough = self.options.fps, self.options.examine_unchanged
        read = hashed.sha256 in self.handed_out or (known and not known.needs_reading(fps, thorough, stated_rotation))
        if not media or read:
            yield _at_once(hashed)
            return
        rotation = (known and known.rotation) or 0 if stated_rotation is None else stated_rotation
        finished = bool(known and known.finished)
        window = None if known and finished and rotation != (known.rotation or 0) else self.windows.get(path)
        if not window:
            self.handed_out.add(hashed.sha256)
            fps = max(fps, (known and not known.in_periods and known.fps) or 0)
        how = Pass(fps, thorough, window, again=finished and bool(window))
        done = Writer(self.store).frame_refs(known, thorough) if known else {}
        yield _at_once(hashed if isinstance(media, Still) else replace(hashed, how=how, rotation=rotation))
        job = Job(
            path, hashed.signature, fps, thorough, done, rotation, stated_rotation is not None or how.again, window
        )
        yield from self.workers.tasks(replace(job, boxes=self.options.given_boxes.get(path)), media)
