"""The looks that a detector takes at a picture: which scales, and which tiles at each.

The default network knows people up to a few hundred pixels tall. Taller ones are found in a smaller copy of the
picture, which costs little. A large picture is not shrunk until its distant people vanish; it is read in tiles.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from abos_models.pictures import Floats, Pixels, resize
from abos_models.settings import InferenceSettings

STEP = 2.5  # between one scale and the next
SHARED = 0.7  # the next scale answers from this share of `tallest`, so nobody falls between two
TILE = 1280  # the longest side that the network is given, which bounds its memory


@dataclass(frozen=True)
class Look:
    pixels: Pixels
    scale: Floats  # x, y: look pixels per picture pixel
    corner: tuple[int, int]  # x, y of the tile in the scaled picture
    core: tuple[float, float, float, float]  # it answers for boxes centred here; the rest is overlap
    heights: tuple[float, float]  # and for boxes this tall

    def answers_for(self, boxes: Floats) -> NDArray[np.bool_]:
        centres, heights = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 3] - boxes[:, 1]
        central = ((centres >= self.core[:2]) & (centres < self.core[2:])).all(1)
        return central & (heights >= self.heights[0]) & (heights <= self.heights[1])

    def to_picture(self, boxes: Floats) -> Floats:
        return ((boxes + np.tile(self.corner, 2)) / np.tile(self.scale, 2)).astype(np.float32)


def first_scale(height: int, width: int, settings: InferenceSettings) -> float:
    fitting = min(settings.fit[0] / max(height, width), settings.fit[1] / min(height, width))
    return float(np.clip(fitting, *settings.scale_limits))


def _spans(length: int, overlap: int) -> list[tuple[int, int, float, float]]:
    """Along one axis: each tile's start and end, and its core's start and end within it."""
    if not overlap or length <= TILE:
        return [(0, length, -math.inf, math.inf)]
    count = math.ceil((length - overlap) / (TILE - overlap))
    pitch = math.ceil((length - overlap) / count)
    margin = overlap / 2 - 8  # cores overlap a little, since two tiles never place one centre quite alike
    return [
        (
            i * pitch,
            (i + 1) * pitch + overlap,
            margin if i else -math.inf,
            pitch + overlap - margin if i < count - 1 else math.inf,
        )
        for i in range(count)
    ]


def looks(picture: Pixels, settings: InferenceSettings) -> Iterator[Look]:
    height, width = picture.shape[:2]
    scale, shortest = first_scale(height, width, settings), 0.0
    while True:
        picture = resize(picture, round(height * scale), round(width * scale))
        rows, columns = picture.shape[:2]
        last = not settings.tallest or rows <= settings.tallest
        heights = shortest, math.inf if last else settings.tallest
        exact = np.array([columns / width, rows / height], np.float32)
        overlap = min(settings.tallest, TILE // 2)
        for (top, bottom, y1, y2), (left, right, x1, x2) in product(_spans(rows, overlap), _spans(columns, overlap)):
            yield Look(picture[top:bottom, left:right], exact, (left, top), (x1, y1, x2, y2), heights)
        if last:
            return
        scale, shortest = scale / STEP, settings.tallest * SHARED / STEP
