"""Multi-scale, tiled inference: the scales at which a picture is run, and the tiles at each.

The default network detects people up to a few hundred pixels tall. Taller ones are found in a downscaled copy, which
costs little. A large picture is split into tiles, since shrinking it would lose its distant people.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from abos_models.pictures import Floats, Pixels, resize
from abos_models.settings import InferenceSettings

SCALE_OVERLAP = 0.7  # the next scale starts at this share of `tallest`, so that nobody falls between two
LONGEST = 1280  # the longest side that the network is given, which bounds its memory


@dataclass(frozen=True)
class Tile:
    pixels: Pixels
    scale: Floats  # x, y: its pixels per picture pixel
    corner: tuple[int, int]  # x, y of the tile in the scaled picture
    core: tuple[float, float, float, float]  # it owns the boxes centred here; the rest is overlap
    limits: tuple[float, float]  # a box's size is its greater share of this width and height
    sizes: tuple[float, float]  # it owns the boxes whose size is in this range

    def owns(self, boxes: Floats) -> NDArray[np.bool_]:
        centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, ((boxes[:, 2:] - boxes[:, :2]) / self.limits).max(1)
        central = ((centres >= self.core[:2]) & (centres < self.core[2:])).all(1)
        return central & (sizes >= self.sizes[0]) & (sizes <= self.sizes[1])

    def to_picture(self, boxes: Floats) -> Floats:
        return ((boxes + np.tile(self.corner, 2)) / np.tile(self.scale, 2)).astype(np.float32)

    def from_picture(self, boxes: Floats) -> Floats:
        return (boxes * np.tile(self.scale, 2) - np.tile(self.corner, 2)).astype(np.float32)


def first_scale(height: int, width: int, settings: InferenceSettings) -> float:
    fitting = min(settings.fit[0] / max(height, width), settings.fit[1] / min(height, width))
    return float(np.clip(fitting, *settings.scale_limits))


def _spans(length: int, overlap: int) -> list[tuple[int, int, float, float]]:
    """Along one axis: each tile's start and end, and its core's start and end within it."""
    if not overlap or length <= LONGEST:
        return [(0, length, -math.inf, math.inf)]
    count = math.ceil((length - overlap) / (LONGEST - overlap))
    pitch = math.ceil((length - overlap) / count)
    margin = overlap / 2 - 8  # cores overlap a little, since two tiles predict slightly different centres
    return [
        (
            i * pitch,
            (i + 1) * pitch + overlap,
            margin if i else -math.inf,
            pitch + overlap - margin if i < count - 1 else math.inf,
        )
        for i in range(count)
    ]


def tiles(picture: Pixels, settings: InferenceSettings) -> Iterator[Tile]:
    height, width = picture.shape[:2]
    scale, least = first_scale(height, width, settings), 0.0
    limits = settings.widest or math.inf, settings.tallest or math.inf
    while True:
        picture = resize(picture, round(height * scale), round(width * scale))
        rows, columns = picture.shape[:2]
        last = columns <= limits[0] and rows <= limits[1]
        sizes = least, math.inf if last else 1
        exact = np.array([columns / width, rows / height], np.float32)
        overlap = min(settings.tallest, LONGEST // 2)
        for (top, bottom, y1, y2), (left, right, x1, x2) in product(_spans(rows, overlap), _spans(columns, overlap)):
            yield Tile(picture[top:bottom, left:right], exact, (left, top), (x1, y1, x2, y2), limits, sizes)
        if last:
            return
        scale, least = scale / settings.scale_step, SCALE_OVERLAP / settings.scale_step
