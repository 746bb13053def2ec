"""The pictures behind a store's rows, for the review page. Each is asked for by an id, and never by a path."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abos.handover.following import Course
from abos.media.pictures import Picture, read_picture
from abos.media.stills import thumbnail
from abos.search.listing import Listed, as_listed
from abos.search.marking import marks_of, route_of
from abos.store.files import Files
from abos.store.marks import Marks
from abos.store.originals import SourceError, opened_source, original_frames
from abos.store.reading import Reader
from abos.store.records import Detection
from abos.store.store import open_store
from abos.text import Row
from abos_models.errors import AbosError
from abos_models.pictures import Pixels

SCENE, MOVING = (2560, 2560), (1280, 1280)  # the largest sizes at which a frame is sent
AFTER = 0.5  # seconds that a sighting is played on for


def _frame(pixels: Pixels, size: tuple[int, int]) -> Row:
    picture = "data:image/jpeg;base64," + base64.b64encode(thumbnail(pixels, size)).decode()
    return {"picture": picture, "width": pixels.shape[1], "height": pixels.shape[0]}


def _gone(cause: object) -> AbosError:
    return AbosError(f"the source file is {cause}, so only the store's small pictures can be shown")


class Viewer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def _reading(self) -> Iterator[Reader]:
        with open_store(self.folder) as store, store.transaction("DEFERRED"):
            yield Reader(store)

    def cameras(self) -> list[str]:
        with self._reading() as reader:
            return Files(reader.store).cameras()

    def marks(self, subject: str) -> dict[int, bool]:
        """Whether each reviewed row is accepted."""
        with self._reading() as reader:
            return {mark.row: mark.accepted for mark in marks_of(reader.store, subject)}

    def small_picture(self, number: int) -> bytes:
        with self._reading() as reader:
            return reader.thumbnail(reader.detection(number).key)

    def subject_picture(self, number: int) -> bytes:
        with self._reading() as reader:
            for picture in Marks(reader.store).pictures():
                if picture.id == number:
                    return picture.jpeg
        raise AbosError(f"no subject has the picture {number}")

    @staticmethod
    def picture(given: Picture) -> Row:
        """One that is not in the store, as abos reads it."""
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

    def play(self, number: int) -> Iterator[Row]:
        """Every frame from a detection's to the end of its sighting. The store is closed meanwhile."""
        with self._reading() as reader:
            if (found := reader.detection(number)).frame is None:
                raise AbosError("a still picture cannot be played")
            course = Course(reader, found, AFTER, since=found.frame)
        try:
            with opened_source(found.file, rehash=False) as source:
                for shown in course.frames(source):
                    place = {"frame": shown.frame.number, "seconds": shown.frame.seconds}
                    yield (
                        _frame(shown.frame.pixels, MOVING)
                        | place
                        | {"box": None if shown.box is None else shown.box.tolist()}
                    )
        except SourceError as error:
            raise _gone(error) from error
