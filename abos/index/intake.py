"""Intake: hashing a waiting file, deciding from what the store knows how to read it, and starting that work."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from abos.index.file_writer import FileEvent, Hashed, trouble
from abos.index.growth import has_frames_of
from abos.index.options import IndexOptions
from abos.index.processing import Job, check_unchanged
from abos.index.rules import FileRules
from abos.index.skimming import MOST_FPS, Skim, can_be_skimmed
from abos.index.workers import Task, Workers
from abos.media import (
    PICTURES,
    HashingReader,
    NotMediaError,
    Still,
    Unopened,
    UnreadableError,
    Video,
    begins_with,
    modified_in,
    open_media,
    signature,
    size_in,
)
from abos.store import (
    GATED,
    SKIM,
    Content,
    FileRow,
    Files,
    Forgotten,
    Pass,
    Skims,
    Store,
    Writer,
)
from abos.text import notes, short_path


def _at_once(event: FileEvent) -> Task[FileEvent]:
    return Task(lambda: [event])


def _size_and_date(signed: str | None) -> tuple[int, str | None]:
    return size_in(signed), modified_in(signed)


class Intake:
    """It runs ahead of the writing, so it remembers what the database does not show yet."""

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
        self.seen: set[str] = set()  # hashes of this run's files so far
        self.handed_out: set[str] = set()  # those whose contents are being read whole
        self.outgrown: set[str] = set()  # hashes that a grown recording's is about to replace
        self.familiar = set(map(_size_and_date, Files(store).video_signatures() if options.skim else ()))

    def tasks(self, path: Path, listed: str | Unopened) -> Iterator[Task[FileEvent]]:
        if isinstance(listed, Unopened):
            yield _at_once(listed)
            return
        try:
            with path.open("rb") as file:
                signed = signature(os.fstat(file.fileno()))
                try:
                    yield from self._tasks_of(file, path, signed)
                except UnreadableError:
                    check_unchanged(file, signed)  # if the file changed meanwhile, the hashed content is not at fault
                    raise
        except (UnreadableError, OSError, MemoryError) as error:
            yield _at_once(trouble(error))

    def _tasks_of(self, file: BinaryIO, path: Path, signed: str) -> Iterator[Task[FileEvent]]:
        reader, skim = HashingReader(file), None
        if video := self._to_skim_unhashed(reader, path, signed):  # type: ignore[arg-type]
            skim = Skim(self.workers, self._job(path, Hashed(signed, ""), None, None)[0], self.store.folder)
            yield from skim.tasks(video)
        hashed, job, media = self._decide(file, path, Hashed(signed, reader.sha256()), video)
        if not (job and media):
            yield _at_once(hashed)
        elif hashed.how and hashed.how.skim and isinstance(media, Video):
            if not skim or skim.job != job:
                yield from (skim := Skim(self.workers, job, self.store.folder)).tasks(media)
                check_unchanged(file, signed)
            yield Task(partial(_skimmed, skim, hashed, hashed.how), 1)
        else:
            yield _at_once(hashed)
            yield from self.workers.tasks(job, media)

    def _to_skim_unhashed(self, file: BinaryIO, path: Path, signed: str) -> Video | None:
        """A video to skim while it is hashed. One that the store may know is hashed first, which is far quicker."""
        if not self.options.skim or Files(self.store).at(path) or Forgotten(self.store).had(path):
            return None
        if path.suffix.lower() in PICTURES or _size_and_date(signed) in self.familiar:
            return None
        self.familiar.add(_size_and_date(signed))
        with suppress(NotMediaError, UnreadableError):  # `_decide` records why
            if can_be_skimmed(media := open_media(file, path)):
                return media
        return None

    def _is_left_out(self, file: BinaryIO, path: Path, hashed: Hashed) -> bool:
        forgotten = Forgotten(self.store)
        if self.options.include_forgotten or not size_in(hashed.signature):
            return False
        if not (covered := forgotten.covers(file, path, hashed.sha256)) and forgotten.had(path):
            notes.info(f"{short_path(path)} was forgotten, but holds other content now, which is indexed.")
        return covered

    def _has_grown(self, file: BinaryIO, media: Still | Video | None, earlier: FileRow, hashed: Hashed) -> bool:
        size, content = size_in(earlier.signature), Files(self.store).content(earlier.sha256)
        if earlier.sha256 == hashed.sha256 or size > size_in(hashed.signature):
            return False
        if size < size_in(hashed.signature) and begins_with(file, size, earlier.sha256):
            return True
        if not (content and content.fps and isinstance(media, Video)):
            return False
        return has_frames_of(media, content, Writer(self.store).frame_refs(content, SKIM, content.rotation))

    def _to_continue(self, earlier: FileRow, sha256: str) -> Content | None:
        """The content that a grown video takes over. There is none if another path holds it, or holds the new one."""
        files = Files(self.store)
        if self.seen & {earlier.sha256, sha256} or files.content(sha256) or len(files.holders(earlier.sha256)) > 1:
            return None
        content = files.content(earlier.sha256)
        return replace(content, finished=False, skimmed=False) if content and content.fps else None

    def _decide(
        self, file: BinaryIO, path: Path, hashed: Hashed, media: Still | Video | None
    ) -> tuple[Hashed, Job | None, Still | Video | None]:
        """What to record of a file, and the job of reading it, if it needs one. `media` is given if it is open."""
        files = Files(self.store)
        earlier, known = files.at(path), None if hashed.sha256 in self.outgrown else files.content(hashed.sha256)
        hashed = replace(hashed, forgotten=self._is_left_out(file, path, hashed))
        try:
            media = None if hashed.forgotten else media or open_media(file, path)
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
        stated = self._stated_rotation(path, hashed, earlier)
        read = known and not known.needs_reading(self.options.fps, self.options.depth, stated)
        if not media or read or hashed.sha256 in self.handed_out:
            return hashed, None, None
        job, how = self._job(path, hashed, earlier, known, can_be_skimmed(media))
        if not job.window:
            self.handed_out.add(hashed.sha256)
        return hashed if isinstance(media, Still) else replace(hashed, how=how, rotation=job.rotation), job, media

    def _stated_rotation(self, path: Path, hashed: Hashed, earlier: FileRow | None) -> int | None:
        if path in self.file_rules and (rotation := self.file_rules[path].stated_rotation()) is not None:
            return rotation
        return earlier.stated_rotation if earlier and (earlier.sha256 == hashed.sha256 or hashed.grown) else None

    def _job(
        self, path: Path, hashed: Hashed, earlier: FileRow | None, known: Content | None, skimmable: bool = True
    ) -> tuple[Job, Pass]:
        options, stated = self.options, self._stated_rotation(path, hashed, earlier)
        before = (known and known.rotation) or 0
        rotation = before if stated is None else stated
        # A finished video is here only to be rotated, and a skim would leave most of its frames as they were.
        skim = options.skim and skimmable and not (known and known.finished)
        whole = bool(known and (known.finished or known.skimmed))
        window = None if whole and rotation != before else self.windows.get(path)
        fps = min(options.fps, MOST_FPS) if skim else options.fps
        if known and known.fps and not (skim or window or known.in_periods or Skims(self.store).coarseness(known.id)):
            fps = max(fps, known.fps)
        how = Pass(fps, SKIM if skim else max(GATED, options.depth), window, again=whole and bool(window))
        done = Writer(self.store).frame_refs(known, how.depth, rotation) if known else {}
        settled = stated is not None or how.again or bool(skim and known and known.examined)
        boxes = options.given_boxes.get(path)
        return Job(path, hashed.signature, fps, options.examine_unchanged, done, rotation, settled, window, boxes), how


def _skimmed(skim: Skim, hashed: Hashed, how: Pass) -> Iterator[FileEvent]:
    skim = skim.finish()
    yield replace(hashed, how=replace(how, fps=skim.fps), rotation=skim.job.rotation)
    yield from skim.results()
