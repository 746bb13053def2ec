"""Cropping, resizing and padding, shared by training and inference so that both preprocess alike."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from abos_models.settings import ALIGNMENT

Pixels = NDArray[np.uint8]  # [H, W, 3] RGB
Floats = NDArray[np.float32]


def unit(vectors: Floats) -> Floats:
    """L2-normalise along the last axis."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def resize(picture: Pixels, height: int, width: int) -> Pixels:
    shrinks = height < picture.shape[0] and width < picture.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(picture, (max(1, width), max(1, height)), interpolation=method), np.uint8)


def cut(picture: Pixels, box: Sequence[float] | Floats) -> Pixels:
    """The part of `box` that lies in the picture, never less than one pixel."""
    height, width = picture.shape[:2]
    x1, y1 = min(max(0, round(box[0])), width - 1), min(max(0, round(box[1])), height - 1)
    return picture[y1 : max(y1 + 1, round(box[3])), x1 : max(x1 + 1, round(box[2]))]


def aligned(side: int) -> int:
    """Round a side up to a multiple of the network's largest stride."""
    return math.ceil(side / ALIGNMENT) * ALIGNMENT


def pad(picture: Pixels, colour: Sequence[float]) -> Pixels:
    """Pad on the right and at the bottom, until both sides are `aligned`."""
    height, width = picture.shape[:2]
    margins = 0, aligned(height) - height, 0, aligned(width) - width
    return np.asarray(cv2.copyMakeBorder(picture, *margins, cv2.BORDER_CONSTANT, value=np.round(colour).tolist()))
