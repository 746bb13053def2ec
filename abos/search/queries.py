"""From what a user gave to the embedding of one person."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from abos.media.pictures import Picture, label_of, read_picture
from abos.media.showing import is_grey, turned
from abos.media.stills import pixels_of, thumbnail
from abos.search.overlays import inside_bars, without_boxes
from abos.search.subjects import DoubtError, choose_person
from abos.store.embeddings import embeddings_of, is_grey_key
from abos.store.reading import Reader
from abos.store.records import Box, Detection
from abos.store.sightings import Sightings
from abos.text import checked_box, format_box
from abos_models.boxes import iou
from abos_models.encoder import Encoder, QueryEncoder
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels, cut

SOME_VIEWS = 8
HALF = 0.25  # a query that lacks this share of the person's height is compared with the same part of others


@dataclass(frozen=True)
class View:
    """One picture of the person, and where it is from."""

    label: str  # as given
    embedding: Floats
    jpeg: bytes
    sha256: str | None
    frame: int | None
    box: Box
    grey: bool = False
    cut: float = 0  # the share of the person's height that lies below it
    crop: Pixels | None = None
    # Of a detection in the store:
    found: Detection | None = None
    place: int | None = None  # its camera
    whole: Floats | None = None  # its sighting's embedding,
    frames: Floats | None = None  # and those of some of its views

    @property
    def walk(self) -> int | None:
        return self.found.walk if self.found else None

    def pixels(self) -> Pixels:
        return pixels_of(self.jpeg) if self.crop is None else self.crop

    def shows(self, detection: Detection) -> bool:
        """Whether the detection is this very picture, found in the gallery."""
        same = detection.file.sha256 == self.sha256 and detection.frame == self.frame
        return same and bool(iou(np.array(self.box), np.array(detection.box)) >= 0.5)

    def for_log(self) -> dict[str, Any]:
        return {"query": self.label, "sha256": self.sha256, "frame": self.frame, "box": self.box}


@dataclass(frozen=True)
class Query:
    views: Sequence[View]
    subject: str | None = None
    rejected: Sequence[View] = ()
    reviewed: frozenset[int] = frozenset()  # rows that are not listed

    @property
    def label(self) -> str:
        return f"--subject {self.subject}" if self.subject else " + ".join(view.label for view in self.views)

    @property
    def grey(self) -> bool:
        return all(view.grey for view in self.views)

    @property
    def cut(self) -> float:
        return min(view.cut for view in self.views)


@dataclass(frozen=True)
class Pointer:
    """Where in a query file the person is, as far as the user says."""

    box: Box | None = None
    frame: int | None = None
    seconds: float | None = None

    @classmethod
    def of(cls, box: Sequence[float] | Floats | None, frame: int | None, seconds: float | None) -> "Pointer":
        return cls(None if box is None else checked_box(box, "--box"), frame, seconds)


@dataclass(frozen=True)
class Doubt:
    """A query picture with several people to choose from."""

    label: str
    jpeg: bytes
    choices: list[tuple[bytes, Box]]


def _rounded(box: Floats) -> Box:
    x1, y1, x2, y2 = (round(value, 1) for value in box.tolist())
    return x1, y1, x2, y2


def _locate(picture: Pixels, frame: Floats, drawn: Floats, encoder: Encoder) -> Box | None:
    boxes, confidences = encoder.detect(cut(picture, frame))
    chosen = choose_person(
        boxes + np.tile(frame[:2], 2), confidences, encoder.info.inference.sure_confidence, frame, drawn
    )
    return None if chosen is None else _rounded(chosen)


def view_of(reader: Reader, number: int) -> View:
    """A detection, with the whole of its sighting."""
    found, store = reader.detection(number), reader.store
    embedding, jpeg = embeddings_of(store, [found.key])[0], reader.thumbnail(found.key)
    whole = Sightings(store).embeddings([found.walk]).get(found.row)
    frames = None if whole is None else embeddings_of(store, reader.spread_over(found.row, SOME_VIEWS))
    where = found.file.sha256, found.frame, found.box
    grey = is_grey_key(store, found.key)
    return View(f"--id {number}", embedding, jpeg, *where, grey, 0, None, found, found.file.place, whole, frames)


class Asking:
    """Makes views of what a user gave, and notes what could not be used."""

    def __init__(self, reader: Reader, pointer: Pointer, encoder: Callable[[], QueryEncoder]) -> None:
        self.reader, self.pointer, self.encoder = reader, pointer, encoder
        self.failed: list[tuple[str, str]] = []  # each label, with the cause
        self.doubts: list[Doubt] = []

    def views(self, pictures: Sequence[Picture], ids: Sequence[int]) -> list[View]:
        makers: list[tuple[str, Callable[[], View]]] = []
        makers += [(label_of(given), partial(self.of_picture, given)) for given in pictures]
        makers += [(f"--id {number}", partial(view_of, self.reader, number)) for number in ids]
        views = []
        for label, make in makers:
            try:
                views.append(make())
            except AbosError as error:
                self.failed.append((label, str(error)))
        return views

    def of_picture(self, given: Picture) -> View:
        frame, sha256 = read_picture(given, self.pointer.frame, self.pointer.seconds)
        picture, drawn = without_boxes(turned(frame.pixels, self.reader.turn_of(sha256)))
        (height, width), box, encoder = picture.shape[:2], self.pointer.box, self.encoder()
        if box and (min(box) < 0 or box[2] > width or box[3] > height):
            raise AbosError(
                f"--box {format_box(box)} reaches outside the picture, which is {width} wide and {height} high"
            )
        inside = np.array(inside_bars(picture), np.float32)
        try:
            box = box or _locate(picture, inside, drawn, encoder)
        except DoubtError as doubt:
            choices = [(thumbnail(cut(picture, each)), _rounded(each)) for each in doubt.boxes]
            self.doubts.append(Doubt(label_of(given), thumbnail(picture), choices))
            raise
        crop = cut(picture, box or inside)
        embedding, lacks = encoder.embed_query(picture, np.array(box or inside, np.float32), tight=not box)
        grey = is_grey(cut(picture, inside))
        place = sha256, frame.number, box or _rounded(inside)
        return View(label_of(given), embedding, thumbnail(crop), *place, grey, lacks * (lacks >= HALF), crop)
