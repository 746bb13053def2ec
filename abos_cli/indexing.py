"""Files through the encoder into the store. Each picture and each video frame is one transaction."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import BinaryIO

from abos_cli.media.clocks import Source
from abos_cli.media.frames import NotMediaError, UnreadableError
from abos_cli.media.opening import open_media
from abos_cli.media.stills import Still
from abos_cli.media.video import Sampler, Video, pace
from abos_cli.media.walking import Entry, signature
from abos_cli.sightings import Tracker
from abos_cli.store.erasing import is_forgotten, readmit
from abos_cli.store.store import Store
from abos_cli.store.writing import Content, Writer
from abos_models.encoder import Encoder
from abos_models.files import sha256_of

FORGOTTEN = "forgotten earlier; `abos index --include-forgotten` brings it back"
CHANGING = "changed while it was being read"

Progress = Callable[[float], None]  # called for each frame examined, with the share of its file that is done


class Indexer:
    def __init__(self, store: Store, load_encoder: Callable[[], Encoder], fps: float, include_forgotten: bool) -> None:
        self.store, self.writer = store, Writer(store)
        self.encoder = cache(load_encoder)
        self.fps, self.include_forgotten = fps, include_forgotten
        self.sources: dict[Path, Source] = {}

    def plan(self, roots: list[Path], entries: list[Entry], sources: dict[Path, Source]) -> list[Entry]:
        """The new and changed files, which the record marks as waiting."""
        settled = self.writer.settled(self.fps)
        waiting = [entry for entry in entries if entry.signature is None or settled.get(entry.path) != entry.signature]
        with self.store.transaction():
            self.writer.drop_entered_folders(roots, {entry.path for entry in entries})
            for entry in waiting:
                self.writer.expect(entry.path)
            # A changed file gets its source once it is read. Until then its row describes the earlier content.
            for path in sources.keys() - {entry.path for entry in waiting}:
                self.writer.set_source(path, sources[path])
        self.sources = sources
        return waiting

    def examine(self, entry: Entry, progress: Progress) -> None:
        """Whatever is wrong with the file ends up in the record. Only trouble with the store is raised."""
        if entry.state == "skipped":
            self._skip(entry.path, entry.reason or "")
            return
        reason = entry.reason
        if reason is None:
            try:
                with entry.path.open("rb") as file:
                    self._examine(file, entry.path, progress)
                return
            except OSError as error:
                reason = f"cannot be read: {error.strerror or error}"
            except MemoryError:
                reason = "too large for this machine's memory"
        with self.store.transaction():
            self.writer.record_unopened(entry.path, reason)

    def _skip(self, path: Path, reason: str) -> None:
        with self.store.transaction():
            self.writer.record_skipped(path, reason)

    def _examine(self, file: BinaryIO, path: Path, progress: Progress) -> None:
        status = os.fstat(file.fileno())
        stamp, sha256 = signature(status), sha256_of(file)

        def unchanged() -> None:
            if signature(os.fstat(file.fileno())) != stamp:
                raise OSError(CHANGING)

        unchanged()
        if status.st_size and not self.include_forgotten and is_forgotten(self.store, sha256):
            self._skip(path, FORGOTTEN)
            return
        try:
            media = open_media(file, path)
            if isinstance(media, Still) and media.own:
                raise NotMediaError("made by abos")
        except (NotMediaError, UnreadableError) as error:
            with self.store.transaction():
                readmit(self.store, sha256)
                state = "skipped" if isinstance(error, NotMediaError) else "failed"
                self.writer.record_refused(path, stamp, sha256, state, str(error))
            return
        with self.store.transaction():
            readmit(self.store, sha256)
            content = self.writer.attach(path, stamp, sha256)
            if path in self.sources:
                self.writer.set_source(path, self.sources[path])
        if not content.needs_reading(self.fps):
            return
        try:
            if isinstance(media, Still):
                self._read_still(media, content, unchanged)
                progress(1)
            else:
                self._read_video(media, content, unchanged, progress)
        except UnreadableError as error:
            with self.store.transaction():
                self.writer.finish(content.id, "failed", str(error))

    def _read_still(self, still: Still, content: Content, unchanged: Callable[[], None]) -> None:
        taken, frame = still.taken(), still.read()
        unchanged()
        people = self.encoder().find_people(frame.pixels)
        with self.store.transaction():
            self.writer.add_frame(content.id, frame, people)
            self.writer.finish(content.id, "partial" if still.gap else "indexed", still.gap, taken)

    def _read_video(self, video: Video, content: Content, unchanged: Callable[[], None], progress: Progress) -> None:
        """Frames examined before, by a broken-off run or at a lower rate, are not embedded again, only followed."""
        fps = max(self.fps, content.fps or 0)
        sampler, tracker = Sampler(fps), Tracker(fps, self.store.info().inference.same_sighting)
        size = os.fstat(video.file.fileno()).st_size
        with self.store.transaction():
            self.writer.begin_video(content.id, fps)

        def follow(number: int, seconds: float | None) -> None:
            ids, people = self.writer.people_in(content.id, number)
            self.writer.set_sightings(ids, tracker.follow(pace(number, seconds), ids, people))

        def wanted(number: int, seconds: float | None) -> bool:
            due = sampler.takes(number, seconds)
            if content.fps and self.writer.has_frame(content.id, number):
                with self.store.transaction():
                    follow(number, seconds)
                return False
            return due

        for frame in video.frames(wanted):
            assert frame.number is not None
            unchanged()
            people = self.encoder().find_people(frame.pixels)
            with self.store.transaction():
                self.writer.add_frame(content.id, frame, people)
                follow(frame.number, frame.seconds)
            progress(video.file.tell() / size)
        with self.store.transaction():
            self.writer.finish(content.id, "partial" if video.gap else "indexed", video.gap)
