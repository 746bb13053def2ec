"""Previews for the review page: thumbnails, whole frames and playback. Each is asked for by id, never by path."""

import base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from abos.casework import Listed, as_listed, route_of
from abos.export.clips import write_clip
from abos.export.hidden_regions import HiddenRegion, put_regions, regions_of
from abos.export.interpolation import InterpolatedTrack
from abos.export.redactor import Networks, Redactor
from abos.media import Picture, read_picture, thumbnail
from abos.model import StoredModel
from abos.progress import Progress
from abos.store import (
    Detection,
    Files,
    Marks,
    Reader,
    SourceError,
    audit,
    marks_of,
    open_store,
    opened_source,
    original_frames,
)
from abos.text import Row
from abos_models.errors import AbosError
from abos_models.pictures import Pixels

SCENE, MOVING = (2560, 2560), (1280, 1280)  # the largest sizes at which a frame is sent
AFTER = 0.5  # seconds of playback after a sighting ends


def _frame(pixels: Pixels, size: tuple[int, int]) -> Row:
    picture = "data:image/jpeg;base64," + base64.b64encode(thumbnail(pixels, size)).decode()
    return {"picture": picture, "width": pixels.shape[1], "height": pixels.shape[0]}


def _gone(cause: object) -> AbosError:
    return AbosError(f"the source file is {cause}, so only the store's thumbnails can be shown")


class Previews:
    def __init__(self, folder: Path) -> None:
        self.folder, self._model = folder, StoredModel()

    @contextmanager
    def _reading(self) -> Iterator[Reader]:
        with open_store(self.folder) as store, store.transaction("DEFERRED"):
            yield Reader(store)

    def log_opening(self, reason: str | None) -> None:
        """Log that the page is served, since it shows any of the store's pictures, unredacted."""
        with open_store(self.folder, log=True) as store:
            audit.append_soon(store, "review", reason)

    def cameras(self) -> list[str]:
        with self._reading() as reader:
            return Files(reader.store).cameras()

    def marks(self, subject: str) -> dict[int, bool]:
        """Whether each reviewed row is accepted."""
        with self._reading() as reader:
            return {mark.row: mark.accepted for mark in marks_of(reader.store, subject)}

    def thumbnail(self, number: int) -> bytes:
        with self._reading() as reader:
            return reader.thumbnail(reader.detection(number).rowid)

    def subject_picture(self, number: int) -> bytes:
        with self._reading() as reader:
            for picture in Marks(reader.store).pictures():
                if picture.id == number:
                    return picture.jpeg
        raise AbosError(f"no subject has the picture {number}")

    @staticmethod
    def picture(given: Picture) -> Row:
        """A preview of a picture that is not in the store, as abos reads it."""
        return _frame(read_picture(given)[0].pixels, MOVING)

    def rejected(self, subject: str) -> list[Listed]:
        with self._reading() as reader:
            return route_of(reader, subject, accepted=False)

    def sighting(self, number: int) -> tuple[Listed, list[Detection]]:
        """A detection as a row, and all of its sighting's views."""
        with self._reading() as reader:
            return as_listed(reader, found := reader.detection(number)), reader.views_of(found)

    def scene(self, number: int) -> tuple[Row, list[Detection]]:
        """A detection's whole frame, and everyone in it."""
        with self._reading() as reader:
            ((found, pixels),) = original_frames(reader, [reader.detection(number)], rehash=False)
            if isinstance(pixels, str):
                raise _gone(pixels)
            return _frame(pixels, SCENE), reader.beside(found)

    def redacted_clip(self, number: int, progress: Callable[[Progress], object]) -> tuple[bytes, Row]:
        """A detection's clip as an export writes it, and what a player needs to know about it."""
        with self._reading() as reader, TemporaryDirectory() as scratch:
            if (found := reader.detection(number)).frame is None:
                raise AbosError("a still picture has no clip")
            redactor, path = Redactor(Networks(self._model.encoder(reader.store)), reader, found), Path(scratch, "mp4")
            try:
                clip = write_clip(reader, found, path, redactor, lambda share: progress(Progress(share, 1, 1, 0)))
            except SourceError as error:
                raise _gone(error) from error
            facts: Row = {"frames": list(clip.times), "seconds": list(clip.times.values()), "size": clip.size}
            return path.read_bytes(), facts | {"doubts": list(map(vars, clip.doubts)), "hidden": len(redactor.regions)}

    def hide(self, number: int, region: HiddenRegion | None, reason: str | None) -> None:
        """Hide a region of a detection's video in every export; or with None, take back the latest such region."""
        with open_store(self.folder, log=True) as store, store.transaction():
            regions = regions_of(store, found := Reader(store).detection(number))
            if not (region or regions):
                raise AbosError("no region of this video has been hidden by hand")
            put_regions(store, found, [*regions, region] if region else regions[:-1])
            facts = msgspec.to_builtins(region or regions[-1])
            audit.append(store, "hide" if region else "unhide", reason, sha256=found.file.sha256, **facts)

    def play(self, number: int) -> Iterator[Row]:
        """Every frame from a detection's to the end of its sighting. The store is closed meanwhile."""
        with self._reading() as reader:
            if (found := reader.detection(number)).frame is None:
                raise AbosError("a still picture cannot be played")
            track = InterpolatedTrack(reader, found, AFTER, since=found.frame)
        try:
            with opened_source(found.file, rehash=False) as source:
                for shown in track.frames(source):
                    moment = {"frame": shown.frame.number, "seconds": shown.frame.seconds}
                    yield (
                        _frame(shown.frame.pixels, MOVING)
                        | moment
                        | {"box": None if shown.box is None else shown.box.tolist()}
                    )
        except SourceError as error:
            raise _gone(error) from error
