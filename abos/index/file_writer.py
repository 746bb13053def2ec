"""Writing what happens to one file to the database: its hash, its frames, its sightings and its final state."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from abos.index.moves import Moves
from abos.index.rules import FileRules
from abos.index.sightings import Embed, track_so_far, track_video
from abos.index.skimming import Held
from abos.index.time_lapse import judged
from abos.index.workers import Rotated, Task
from abos.media import (
    Unopened,
    UnreadableError,
    size_in,
)
from abos.store import (
    FORGOTTEN,
    Chunk,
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
)

TRACK_EVERY = 240  # frames between provisional tracker runs. A video is tracked again as a whole at its end


@dataclass(frozen=True)
class Hashed:
    """An event: what a file holds, and how it is going to be read."""

    signature: str
    sha256: str
    refusal: Unopened | None = None
    forgotten: bool = False
    grown: bool = False  # the file is the recording that its path held before, with more added
    continues: int | None = None  # that recording's content, if it takes the new hash and is read on
    how: Pass | None = None  # set only for a video that is to be read
    rotation: int = 0  # clockwise quarter turns


FileEvent = Unopened | Hashed | FrameResult | Chunk | Held | Rotated | Outcome


def trouble(error: Exception) -> FileEvent:
    if isinstance(error, UnreadableError):
        return Outcome("failed", str(error))
    if isinstance(error, OSError):
        return Unopened("failed", f"cannot be read: {error.strerror or error}")
    return Unopened("failed", "too large for this machine's memory")


class FileWriter:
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

    def events(self, task: Task[FileEvent]) -> Iterator[FileEvent]:
        """A task's results. A problem with the file becomes an event; only problems with the store are raised."""
        try:
            yield from () if self.over else task.wait()
        except (UnreadableError, OSError, MemoryError) as error:
            yield trouble(error)

    def record(self, event: FileEvent) -> None:
        self.over = isinstance(event, Unopened | Outcome)
        match event:
            case Unopened("skipped", reason):
                self.files.record_skipped(self.path, reason)
            case Unopened(_, reason):
                self.files.record_unopened(self.path, reason)
            case Hashed(forgotten=True):
                self.files.record_skipped(self.path, FORGOTTEN)
                Forgotten(self.store).remember(self.path, size_in(event.signature), event.sha256)
            case Rotated(rotation):
                self._begin_video(rotation)
            case Hashed():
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

    def _begin(self, hashed: Hashed) -> None:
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

    def track(self, event: FileEvent, embed: Embed) -> None:
        """Run the tracker if it is due. Call it before `record`, so that no video is finished without sightings."""
        if self.how and isinstance(event, Unopened | Outcome):
            if isinstance(event, Outcome) and event.state != "failed":
                with self.store.transaction():
                    self.writer.supersede_skim(self.content, self.how)
            track_video(self.store, self.content, None if self.how and self.how.skim else embed)
        elif len(self.untracked) >= TRACK_EVERY and self.how and not self.how.skim:  # a skim arrives all at once
            track_so_far(self.store, self.content, self.untracked[0])
            self.untracked = []
