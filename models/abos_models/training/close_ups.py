"""Training close-ups: one view of a person, framed as loosely or tightly as a detector or a user might."""

import cv2
import numpy as np
from numpy.random import Generator

from abos_models.hardships import cover, darkened, greyed
from abos_models.pictures import Pixels, resize
from abos_models.training.augment import Cutout, coarsened, mirrored, relit

CUT_SHORT = 0.05  # shares of the close-ups: legs beyond the picture's edge,
COARSE = 0.2  # few pixels,
DARK = 0.05  # little light,
GREY = 0.03  # and no colour


def _reframed(crop: Pixels, rng: Generator) -> Pixels:
    height, width = crop.shape[:2]
    # Crop sets leave room at a person's sides. Our boxes do not, so the width is trimmed more than the height.
    zoom = rng.uniform((0.72, 0.9), (1.1, 1.07))
    shift = (1 - zoom) / 2 + rng.uniform(-1, 1, 2) * (0.07, 0.03)
    if rng.random() < CUT_SHORT:
        zoom[1] *= rng.uniform(0.6, 0.9)
    matrix = np.array([[zoom[0], 0, shift[0] * width], [0, zoom[1], shift[1] * height]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(crop, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE))


def _occlude(crop: Pixels, scene: Pixels, cutouts: list[Cutout], rng: Generator) -> None:
    """Put a passer-by at one side, or a piece of a scene along an edge or anywhere."""
    height, width = crop.shape[:2]
    if cutouts and rng.random() < 0.25:
        x = width * (0.5 + rng.choice([-1, 1]) * rng.uniform(0.42, 0.7))
        y, tall = height * rng.uniform(0.5, 0.85), height * rng.uniform(0.9, 1.25)
        cutouts[rng.integers(len(cutouts))].paste(crop, x, y, tall, rng)
    else:
        cover(crop, scene, rng.uniform(0.12, 0.42), rng, "edge" if rng.random() < 0.3 else "anywhere")


def make_close_up(
    crop: Pixels, size: tuple[int, int], scene: Pixels, cutouts: list[Cutout], occluded: float, rng: Generator
) -> Pixels:
    crop = _reframed(mirrored(resize(crop, *size), rng), rng)
    if rng.random() < occluded:
        _occlude(crop, scene, cutouts, rng)
    if rng.random() < COARSE:
        crop = coarsened(crop, rng.uniform(0.4, 0.8))
    crop = relit(crop, 0.15, rng)
    if rng.random() < DARK:
        crop = darkened(crop, rng.uniform(0.25, 0.7), rng)
    return greyed(crop) if rng.random() < GREY else crop
