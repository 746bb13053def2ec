"""From what a user typed to the embedding of one person."""

import io
import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from abos_cli.media.frames import Frame, NotMediaError, UnreadableError
from abos_cli.media.opening import open_media
from abos_cli.media.sampling import pace
from abos_cli.media.stills import Still
from abos_cli.media.thumbnails import thumbnail
from abos_cli.output.terminal import format_box
from abos_cli.store.embeddings import embeddings_of
from abos_cli.store.reading import Detection, Reader
from abos_models.boxes import iou
from abos_models.encoder import Encoder
from abos_models.errors import AbosError
from abos_models.files import sha256_of
from abos_models.pictures import Floats, Pixels, cut, unit

if TYPE_CHECKING:
    from abos_cli.media.video import Video

MOST = 0.6  # of the picture's height, or of its width
NARROW = 0.55  # width over height; such a picture has no room for two people who span its height
EDGE = 0.04  # of the width
LARGEST_PIPED = 500_000_000  # bytes

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class View:
    """One picture of the person, and where it is from."""

    label: str  # as typed
    embedding: Floats
    jpeg: bytes
    sha256: str | None
    frame: int | None
    box: Box
    sighting: int | None = None  # in the store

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


def parse_box(text: str) -> Box:
    try:
        x1, y1, x2, y2 = map(float, re.split(r"\s*[,;\s]\s*", text.strip().strip("[]()").strip()))
    except ValueError as error:
        raise AbosError(f"--box {text}: give four numbers, X1,Y1,X2,Y2") from error
    if not (all(map(math.isfinite, (x1, y1, x2, y2))) and x2 - x1 >= 1 and y2 - y1 >= 1):
        raise AbosError(f"--box {text}: give the top left corner and then the bottom right one, not a width and height")
    return x1, y1, x2, y2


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


def _video_frame(video: "Video", pointer: Pointer) -> Frame:
    if pointer.frame is None and pointer.seconds is None:
        raise AbosError("it is a video; choose a frame with --at SECONDS or --frame N")

    def wanted(number: int, seconds: float | None) -> bool:
        return number == pointer.frame if pointer.seconds is None else pace(number, seconds) >= pointer.seconds - 1e-6

    for frame in video.frames(wanted):
        return frame
    raise AbosError("the video ends before that frame")


def _read(file: BinaryIO, name: str, pointer: Pointer) -> tuple[Frame, str]:
    if not file.seekable() or name == "-":
        file = io.BytesIO(piped := file.read(LARGEST_PIPED + 1))
        if len(piped) > LARGEST_PIPED:
            raise AbosError(
                f"it is over the limit of {LARGEST_PIPED // 1_000_000} MB for a pipe; name the file instead"
            )
    try:
        media = open_media(file, Path(name))
        if isinstance(media, Still):
            if pointer.frame is not None or pointer.seconds is not None:
                raise AbosError("it is a still picture; --at and --frame are for video")
            frame = media.read()
            if media.damaged:
                raise AbosError(f"it is {media.gap}")
        else:
            frame = _video_frame(media, pointer)
    except NotMediaError as error:
        raise AbosError(f"it is not a picture, but {error}") from error
    except UnreadableError as error:
        raise AbosError(f"it is {error}") from error
    return frame, sha256_of(file)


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


def view_of_file(name: str, pointer: Pointer, encoder: Encoder) -> View:
    """`name` is a picture, a video, or - for stdin."""
    if name == "-":
        if sys.stdin.isatty():
            raise AbosError("pipe a picture in, or name a file")
        frame, sha256 = _read(sys.stdin.buffer, name, pointer)
    else:
        try:
            with open(name, "rb") as file:
                frame, sha256 = _read(file, name, pointer)
        except OSError as error:
            raise AbosError(f"cannot read it: {error.strerror}") from error
    picture = frame.pixels
    if box := _locate(picture, pointer.box, encoder):
        embedding = encoder.embed_boxes(picture, np.array([box], np.float32))[0]
    else:
        box, embedding = (0, 0, picture.shape[1], picture.shape[0]), encoder.embed_crops([picture])[0]
    return View(name, embedding, thumbnail(cut(picture, box)), sha256, frame.number, box)


def view_of_detection(reader: Reader, number: int) -> View:
    found = reader.detection(number)
    embedding, jpeg = embeddings_of(reader.store, [found.person])[0], reader.thumbnail(found.person)
    return View(f"--id {number}", embedding, jpeg, found.file.sha256, found.frame, found.box, found.sighting)
