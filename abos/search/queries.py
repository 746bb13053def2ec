"""From what a user gave to the embedding of one person."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from abos.media.pictures import Picture, label_of, read_picture
from abos.media.stills import thumbnail
from abos.store.embeddings import embeddings_of
from abos.store.reading import Box, Detection, Reader
from abos.text import format_box
from abos_models.boxes import iou
from abos_models.encoder import Encoder
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels, cut, unit

MOST = 0.6  # of the picture's height, or of its width
NARROW = 0.55  # width over height; such a picture has no room for two people who span its height
EDGE = 0.04  # of the width


@dataclass(frozen=True)
class View:
    """One picture of the person, and where it is from."""

    label: str  # as given
    embedding: Floats
    jpeg: bytes
    sha256: str | None
    frame: int | None
    box: Box
    sighting_id: int | None = None  # in the store

    def shows(self, detection: Detection) -> bool:
        """Whether the detection is this very picture, found in the gallery."""
        same = detection.file.sha256 == self.sha256 and detection.frame == self.frame
        return same and bool(iou(np.array(self.box), np.array(detection.box)) >= 0.5)

    def for_log(self) -> dict[str, Any]:
        return {"query": self.label, "sha256": self.sha256, "frame": self.frame, "box": self.box}


@dataclass(frozen=True)
class Query:
    views: Sequence[View]

    @property
    def label(self) -> str:
        return " + ".join(view.label for view in self.views)

    @property
    def embedding(self) -> Floats:
        return unit(np.sum([view.embedding for view in self.views], axis=0))

    @property
    def agreement(self) -> float:
        """A cosine with `embedding`, times this, is the mean of the cosines with the views."""
        return float(np.mean([view.embedding @ self.embedding for view in self.views]))


@dataclass(frozen=True)
class Pointer:
    """Where in a query file the person is, as far as the user says."""

    box: Box | None = None
    frame: int | None = None
    seconds: float | None = None

    @classmethod
    def of(cls, box: Sequence[float] | Floats | None, frame: int | None, seconds: float | None) -> "Pointer":
        if box is None:
            return cls(None, frame, seconds)
        typed = ",".join(f"{value:g}" for value in box)
        if len(box) != 4:
            raise AbosError(f"--box {typed}: give four numbers, X1,Y1,X2,Y2")
        x1, y1, x2, y2 = map(float, box)
        if not (all(map(math.isfinite, box)) and x2 - x1 >= 1 and y2 - y1 >= 1):
            raise AbosError(
                f"--box {typed}: give the top left corner and then the bottom right one, not a width and height"
            )
        return cls((x1, y1, x2, y2), frame, seconds)


def choose_person(boxes: Floats, sure: Sequence[bool], height: int, width: int) -> Floats | None:
    """The box of a scene's one person, or None for a picture that is itself a crop."""
    tall = boxes[:, 3] - boxes[:, 1] >= MOST * height
    wide = boxes[:, 2] - boxes[:, 0] >= MOST * width
    fills = tall | wide if width <= NARROW * height else tall & wide
    if not any(sure) or fills.any():
        return None
    boxes, tall = boxes[np.array(sure)], tall[np.array(sure)]
    central = (boxes[:, 0] < width / 2) & (boxes[:, 2] > width / 2)
    at_edge = (boxes[:, 0] <= EDGE * width) | (boxes[:, 2] >= (1 - EDGE) * width)
    bystander = at_edge & ~central & (tall & central).any()
    subjects = boxes[tall & ~bystander]
    # A wide picture with one tall person in it is mostly something else, and would make a poor crop.
    if len(subjects) == 1 and (width <= height or subjects[0, 2] - subjects[0, 0] >= width / 2):
        return None
    if len(people := boxes[~bystander]) == 1:
        return people[0]
    listed = "  ".join(f"--box {format_box(box)}" for box in boxes[boxes[:, 0].argsort()])
    raise AbosError(f"it shows {len(boxes)} people; from left to right, choose one with  {listed}")


def _locate(picture: Pixels, box: Box | None, encoder: Encoder) -> Box | None:
    height, width = picture.shape[:2]
    if box is None:
        boxes, confidences = encoder.detect(picture)
        sure = (confidences >= encoder.info.inference.sure_confidence).tolist()
        chosen = choose_person(boxes, sure, height, width)
        return None if chosen is None else tuple(round(value, 1) for value in chosen.tolist())
    if min(box) < 0 or box[2] > width or box[3] > height:
        raise AbosError(f"--box {format_box(box)} reaches outside the picture, which is {width} wide and {height} high")
    return box


def _view_of_picture(given: Picture, pointer: Pointer, encoder: Encoder) -> View:
    frame, sha256 = read_picture(given, pointer.frame, pointer.seconds)
    picture = frame.pixels
    if box := _locate(picture, pointer.box, encoder):
        embedding = encoder.embed_boxes(picture, np.array([box], np.float32))[0]
    else:
        box, embedding = (0, 0, picture.shape[1], picture.shape[0]), encoder.embed_crops([picture])[0]
    return View(label_of(given), embedding, thumbnail(cut(picture, box)), sha256, frame.number, box)


def _view_of_detection(reader: Reader, number: int) -> View:
    found = reader.detection(number)
    embedding, jpeg = embeddings_of(reader.store, [found.key])[0], reader.thumbnail(found.key)
    return View(f"--id {number}", embedding, jpeg, found.file.sha256, found.frame, found.box, found.sighting_id)


def views_of(
    reader: Reader, pictures: Sequence[Picture], pointer: Pointer, encoder: Encoder | None, ids: Sequence[int]
) -> tuple[list[View], list[tuple[str, str]]]:
    """The queries that can be used; and the others' labels, each with the cause. Pictures need the `encoder`."""
    makers: list[tuple[str, Callable[[], View]]] = []
    makers += [(label_of(given), partial(_view_of_picture, given, pointer, encoder)) for given in pictures if encoder]
    makers += [(f"--id {number}", partial(_view_of_detection, reader, number)) for number in ids]
    views, failed = [], []
    for label, make in makers:
        try:
            views.append(make())
        except AbosError as error:
            failed.append((label, str(error)))
    return views, failed
