"""Whose pixels are whose around a person's box, on ONNX Runtime. It imports no torch."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from abos_models.pictures import Floats, Pixels, resize
from abos_models.runtimes.on_onnx import open_session, run

GRAPH = Path(__file__).parent.parent / "weights" / "outlines.onnx"
HEIGHT, WIDTH = 160, 96  # of the network's input
MARGIN = np.array([0.25, 0.08], np.float32)  # context at each side of the box, as shares of its width and height
BACKGROUND, OWN, OTHER = range(3)  # the classes: nobody, the box's person, and anyone else
HEADS = 3  # the output after those: a heat map that peaks at the middle of each head, whoever's it is
FAINTEST_HEAD = 0.08

Window = tuple[slice, slice]  # rows and columns of a picture


def with_context(box: Floats) -> Floats:
    """The region that the network sees. The box always has the same place in it, which says who is meant."""
    margin = (box[2:] - box[:2]) * MARGIN
    return np.concatenate([np.floor(box[:2] - margin), np.ceil(box[2:] + margin)])


def window_of(box: Floats, shape: tuple[int, ...]) -> Window:
    """The part of a box that lies in a picture of that shape. It may be empty."""
    x1, y1, x2, y2 = np.clip(np.round(box), 0, (shape[1], shape[0]) * 2).astype(int).tolist()
    return slice(y1, y2), slice(x1, x2)


@dataclass(frozen=True)
class Outline:
    """Probabilities for the pixels in a window of the picture."""

    window: Window
    own: Floats
    other: Floats
    heads: Floats  # [K, 3] the x and y in the picture, and the confidence, of each head in the window


def _peaks(heat: Floats) -> Floats:
    """[K, 3] the x and y, as shares of the map's sides, and the height of each peak, the highest first."""
    heat = np.asarray(cv2.GaussianBlur(heat, (3, 3), 0), np.float32)  # neighbouring outputs have weights of their own
    rows, columns = np.nonzero((heat >= FAINTEST_HEAD) & (heat == cv2.dilate(heat, np.ones((3, 3), np.uint8))))
    peaks = np.column_stack([(columns + 0.5) / heat.shape[1], (rows + 0.5) / len(heat), heat[rows, columns]])
    return peaks[np.argsort(-peaks[:, 2])].astype(np.float32)


class Segmenter:
    def __init__(self, graph: Path = GRAPH) -> None:
        self.session = open_session(graph.read_bytes(), threads=1)  # it is too small to gain from more

    def outline(self, picture: Pixels, box: Floats) -> Outline:
        """`box` must overlap the picture."""
        x1, y1, x2, y2 = (region := with_context(box)).astype(int).tolist()
        rows, columns = window = window_of(region, picture.shape)
        top, left = rows.start - y1, columns.start - x1
        padded = cv2.copyMakeBorder(picture[window], top, y2 - rows.stop, left, x2 - columns.stop, cv2.BORDER_CONSTANT)
        (classes,) = run(self.session, crops=resize(np.asarray(padded, np.uint8), HEIGHT, WIDTH)[None])
        inside = slice(top, rows.stop - y1), slice(left, columns.stop - x1)
        own, other = (np.asarray(cv2.resize(classes[0, x], (x2 - x1, y2 - y1)), np.float32) for x in (OWN, OTHER))
        heads = (_peaks(classes[0, HEADS]) * (x2 - x1, y2 - y1, 1) + (x1, y1, 0)).astype(np.float32)
        return Outline(window, own[inside], other[inside], heads)
