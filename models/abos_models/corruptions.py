"""Image corruptions for training and evaluation: occlusion, low light and greyscale."""

from typing import Literal

import cv2
import numpy as np

from abos_models.pictures import Pixels, resize

NOISE = 3  # the standard deviation of sensor noise, on a scale of 0-255

Place = Literal["anywhere", "edge"]  # a rectangle of any shape that fits, or a band along one of the four edges


def cover(
    crop: Pixels, scene: Pixels, share: float, rng: "np.random.Generator", place: Place = "anywhere"
) -> tuple[slice, slice]:
    """Occlude `share` of the crop, in place, with a patch of the scene. Returns the hidden rows and columns."""
    height, width = crop.shape[:2]
    columns = max(1, round(width * share ** (rng.random() if place == "anywhere" else rng.integers(2))))
    rows = int(np.clip(round(share * height * width / columns), 1, height))
    if place == "anywhere":
        top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
    else:
        top, left = rng.integers(2) * np.array([height - rows, width - columns])
    # The patch has the scale at which the person would be a fifth to a half as tall as the scene.
    size = np.clip(np.array([rows, columns]) * rng.uniform(0.2, 0.5) * len(scene) / height, 1, scene.shape[:2])
    tall, wide = size.astype(int)
    y, x = rng.integers(scene.shape[0] - tall + 1), rng.integers(scene.shape[1] - wide + 1)
    hidden = slice(top, top + rows), slice(left, left + columns)
    crop[hidden] = resize(scene[y : y + tall, x : x + wide], rows, columns)
    return hidden


def darkened(picture: Pixels, gain: float, rng: "np.random.Generator") -> Pixels:
    noise = NOISE * rng.standard_normal(picture.shape, np.float32)
    return (picture * np.float32(gain) + noise).round().clip(0, 255).astype(np.uint8)


def greyed(picture: Pixels) -> Pixels:
    return np.repeat(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None], 3, 2).astype(np.uint8)
