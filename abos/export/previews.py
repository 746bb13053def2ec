"""Previews for the review page: thumbnails, whole frames and playback. Each is asked for by id, never by path."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import msgspec

from abos.export.clips import LEAD, write_clip
from abos.export.hidden_regions import HiddenRegion, put_regions, regions_of
from abos.export.redactor import Networks, Redactor
from abos.export.sequence import FrameSequence
from abos.media import Frame, media_type, read_picture, rotated, thumbnail
from abos.model import StoredModel
from abos.progress import Progress
from abos.search import AmbiguousQueryError, QueryBuilder, QueryLocation, subject_query
from abos.store import (
    Detection,
    File,
    Marks,
    Reader,
    SourceError,
    audit,
    open_store,
    opened_source,
    original_frames,
)
from abos.text import Row, clock, position
from abos_models.errors import AbosError
from abos_models.pictures import Pixels

SCENE, MOVING = (2560, 2560), (1280, 1280)  # the largest sizes at which a frame is sent
OTHER_CAMERA = 0.05  # a picture from elsewhere may be this much less alike than the views of one sighting are


def _data_url(picture: bytes) -> str:
    return f"data:{media_type(picture)};base64," + base64.b64encode(picture).decode()


def _frame(pixels: Pixels, size: tuple[int, int]) -> Row:
    return {"picture": _data_url(thumbnail(pixels, size)), "width": pixels.shape[1], "height": pixels.shape[0]}


def _moment(file: File, frame: Frame) -> Row:
    at = None if frame.number is None else position(frame.number, frame.seconds)
    when: Row = {"seconds": frame.seconds, "at": at, "time": clock(file.time_at(frame.seconds))}
    return when | {"file": file.id, "frame": frame.number}


def _gone(cause: object) -> AbosError:
    return AbosError(f"the source file is {cause}, so only the store's thumbnails can be shown")


def _moving_parts(reader: Reader, found: Detection) -> list[list[Detection]]:
    if len(parts := reader.parts_of(found)) < 2 and found.frame is None:
        raise AbosError("a single still has no clip")
    return parts


class Previews:
    def __init__(self, folder: Path) -> None:
        self.folder, self._model = folder, StoredModel()

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        with open_store(self.folder) as store, store.transaction("DEFERRED"):
            yield Reader(store)

    def log_opening(self, reason: str | None) -> None:
        """Log that the page is served, since it shows any of the store's pictures, unredacted."""
        with open_store(self.folder, log=True) as store:
            audit.append_soon(store, "review", reason)

    @staticmethod
    def file(reader: Reader, number: int) -> File:
        for file in reader.with_copies([number]) if number < 2**63 else ():
            if file.id == number:
                return file
        raise AbosError("the store no longer has that file")

    @staticmethod
    def thumbnail_url(reader: Reader, found: Detection) -> str:
        return _data_url(reader.thumbnail(found.rowid))

    def subject_picture(self, number: int) -> bytes:
        with self.reading() as reader:
            for picture in Marks(reader.store).pictures():
                if picture.id == number:
                    return picture.jpeg
        raise AbosError(f"no subject has the picture {number}")

    def inspect(self, given: BinaryIO, box: Sequence[float] | None, at: float | None, subject: str | None) -> Row:
        """A picture that is not in the store, with the people in it and the one who would be taken.

        `unlike` says that this person resembles none of the subject's pictures and accepted sightings.
        """
        with self.reading() as reader:
            encoder, (frame, sha256) = self._model.encoder(reader.store), read_picture(given, None, at)
            pixels, settings = rotated(frame.pixels, reader.rotation_of(sha256)), encoder.info.inference
            boxes, confidences = encoder.detect(pixels)
            people = sorted(boxes[confidences >= settings.sure_confidence].tolist())
            facts = _frame(pixels, MOVING) | {"people": people, "box": None, "unlike": False}
            given.seek(0)
            try:
                view = QueryBuilder(reader, QueryLocation.of(box, None, at), lambda: encoder).of_picture(given)
            except AmbiguousQueryError:
                return facts
            known = subject_query(reader, subject).views if subject else []
            likeness = max((float(each.embedding @ view.embedding) for each in known), default=1)
            return facts | {"box": view.box, "unlike": likeness < settings.same_sighting - OTHER_CAMERA}

    def frame(self, number: int, seconds: float | None) -> Row:
        """A file's picture, or its frame at some second, whether or not anyone was detected there."""
        with self.reading() as reader:
            file = self.file(reader, number)
        try:
            with opened_source(file, rehash=False):
                frame = read_picture(file.path, None, seconds)[0]
        except SourceError as error:
            raise _gone(error) from error
        return _frame(rotated(frame.pixels, file.rotation or 0), SCENE) | _moment(file, frame)

    def scene(self, number: int) -> tuple[Row, list[Detection]]:
        """A detection's whole frame, and everyone in it."""
        with self.reading() as reader:
            ((found, pixels),) = original_frames(reader, [reader.detection(number)], rehash=False)
            if isinstance(pixels, str):
                raise _gone(pixels)
            return _frame(pixels, SCENE), reader.beside(found)

    def redacted_clip(self, number: int, progress: Callable[[Progress], object]) -> tuple[bytes, Row]:
        """A sighting's clip as an export writes it. For each of its frames, `sources` has a detection in that file."""
        with self.reading() as reader, TemporaryDirectory() as scratch:
            parts = _moving_parts(reader, found := reader.detection(number))
            networks = Networks.of(reader.store, self._model.encoder(reader.store))
            redactor, path = Redactor(networks, reader, found), Path(scratch, "mp4")
            try:
                clip = write_clip(reader, found, path, redactor, lambda x: progress(Progress(x, 1, 1, 0)), parts)
            except SourceError as error:
                raise _gone(error) from error
            ids = {part[0].file.content: part[0].id for part in parts}
            return path.read_bytes(), {
                "sources": [ids[content] for content, _ in clip.frames],
                "frames": [frame for _, frame in clip.frames],
                "seconds": list(clip.frames.values()),
                "size": clip.size,
                "doubts": list(map(vars, clip.doubts)),
                "hidden": any(regions_of(reader.store, part[0]) for part in parts),
            }

    def hide(self, regions: Mapping[int, HiddenRegion], reason: str | None) -> None:
        """Hide a region in every export of each of these detections' files."""
        with open_store(self.folder, log=True) as store, store.transaction():
            for number, region in regions.items():
                found = Reader(store).detection(number)
                put_regions(store, found, [*regions_of(store, found), region])
                audit.append(store, "hide", reason, sha256=found.file.sha256, **msgspec.to_builtins(region))

    def unhide(self, numbers: Sequence[int], reason: str | None) -> None:
        """Take back the latest region in these detections' files. One box may have been hidden in several of them."""
        with open_store(self.folder, log=True) as store, store.transaction():
            box = None
            for found in map(Reader(store).detection, numbers):
                if (regions := regions_of(store, found)) and regions[-1].box == (box := box or regions[-1].box):
                    put_regions(store, found, regions[:-1])
                    audit.append(store, "unhide", reason, sha256=found.file.sha256, **msgspec.to_builtins(regions[-1]))
            if not box:
                raise AbosError("no region of this clip has been hidden by hand")

    def play(self, number: int, whole: bool) -> Iterator[Row]:
        """Every frame from a detection's to the end of its sighting; or the `whole` sighting, with a lead-in.

        The store is closed meanwhile.
        """
        with self.reading() as reader:
            parts = _moving_parts(reader, found := reader.detection(number))
            if not whole:
                own, *later = dropwhile(lambda part: part[0].file.content != found.file.content, parts)
                parts = [list(dropwhile(lambda view: view.rowid != found.rowid, own)), *later]
            sequence = FrameSequence(reader, found, parts, LEAD)
        try:
            for _, shown in dropwhile(lambda pair: not (whole or pair[1].within), sequence.frames()):
                where: Row = {"box": None if shown.box is None else shown.box.tolist(), "elapsed": shown.time}
                yield _frame(shown.frame.pixels, MOVING) | _moment(shown.file, shown.frame) | where
        except SourceError as error:
            raise _gone(error) from error
