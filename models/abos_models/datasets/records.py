"""What every reader returns. Boxes are x1, y1, x2, y2 in the picture's pixels."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from abos_models.corruptions import Place, cover
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels, cut

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Person:
    box: Box
    identity: str | None = None  # unique within its source
    ignored: bool = False  # a crowd, or someone almost hidden: neither a target nor background
    occluded: bool = False  # a target, but too hidden to show what the person looks like
    outline: tuple[tuple[float, ...], ...] = ()  # polygons, as x, y, x, y, ...


@dataclass(frozen=True)
class Scene:
    path: Path
    people: tuple[Person, ...]
    camera: str | None = None  # or sequence
    seconds: float | None = None  # within its sequence


@dataclass(frozen=True)
class Cover:
    """A synthetic occluder: a patch of a scene that hides part of a query."""

    scene: Path
    sha256: str  # of the scene, so that cached features are not reused after it changes
    share: float
    place: Place
    seed: tuple[int, int]

    def put_on(self, crop: Pixels) -> None:
        cover(crop, read_rgb(self.scene), self.share, np.random.default_rng(self.seed), self.place)


@dataclass(frozen=True)
class Crop:
    """One view of a known person: a whole file, a box in a scene, or an array in an HDF5 file."""

    path: Path
    identity: str
    box: Box | None = None
    camera: str | None = None
    array: str | None = None
    cover: Cover | None = None
    shown: float = 1  # the share of its height, from the top, that is kept

    def read(self) -> Pixels:
        pixels = self._uncovered()
        pixels = pixels[: max(1, round(self.shown * len(pixels)))]
        if self.cover:
            self.cover.put_on(pixels)
        return pixels

    def _uncovered(self) -> Pixels:
        if self.array:
            import h5py

            with h5py.File(self.path) as file:
                return np.ascontiguousarray(file[self.array][()].T, np.uint8)  # MATLAB stores the axes in reverse
        return read_rgb(self.path) if self.box is None else cut(read_rgb(self.path), self.box)


@dataclass(frozen=True)
class Query:
    """A query of a person-search test, with its own gallery."""

    path: Path
    box: Box
    gallery: NDArray[np.int32]  # rows of the test's scenes; one that is listed twice is scored twice
    target_places: NDArray[np.intp]  # where in `gallery` the person is
    target_boxes: Floats
    identity: str = ""  # set where one person may have several queries
    cover: Cover | None = None

    @property
    def crop(self) -> Crop:
        return Crop(self.path, "", self.box, cover=self.cover)

    def read_scene(self) -> Pixels:
        pixels = read_rgb(self.path)
        if self.cover:
            self.cover.put_on(cut(pixels, self.box))
        return pixels


@dataclass(frozen=True)
class SearchTest:
    protocol: str
    scenes: list[Scene]
    queries: list[Query]


@dataclass(frozen=True)
class CropTest:
    protocol: str
    queries: list[Crop]
    gallery: list[Crop]


def read_rgb(path: Path) -> Pixels:
    """A data set's picture as [H, W, 3]."""
    data = np.fromfile(path, np.uint8)  # cv2.imread cannot open non-ASCII paths on Windows
    picture = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB) if data.size else None
    if picture is None:
        raise AbosError(f"{path} cannot be decoded as a picture")
    return np.asarray(picture, np.uint8)


def describe(scenes: list[Scene], crops: list[Crop]) -> str:
    """A split's counts, to compare with the published ones."""
    if not scenes:
        return f"{len(crops):,} crops of {len({crop.identity for crop in crops}):,} people"
    people = [person for scene in scenes for person in scene.people if not person.ignored]
    labelled = [person.identity for person in people if person.identity]
    known = f", {len(labelled):,} of them of {len(set(labelled)):,} known people" if labelled else ""
    return f"{len(scenes):,} scenes, {len(people):,} boxes{known}"
