"""Clothing colours, by fixed rules on a crop's pixels. No model is needed, so it works on any store.

Axes: K colours, P pixels.
"""

from typing import Literal

import cv2
import numpy as np

from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels, resize

Part = Literal["upper", "lower"]

NAMES = "black", "grey", "white", "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown"
OTHER_NAMES = {"gray": "grey", "navy": "blue", "violet": "purple", "beige": "brown", "khaki": "brown", "tan": "brown"}
NEAR = (
    "black-grey grey-white black-blue grey-blue red-orange red-pink orange-yellow orange-brown purple-pink purple-blue"
)
SIZE, PARTS = (32, 16), {"upper": np.s_[6:15, 4:12], "lower": np.s_[17:23, 5:11]}
# The hues at which red, orange, yellow, green, blue, purple and pink end, and the chroma from which each is a colour.
HUES, CHROMAS = (14, 36, 80, 192, 250, 322, 335), (12, 12, 12, 6, 12, 12, 12, 12)
BLACK, WHITE = 26, 58  # lightness, from 0 to 100
# A weight for each colour. They offset shadows, which turn white and coloured clothes darker.
WEIGHTS = np.array([1, 0.9, 1.5, *[1.2] * 8], np.float32)


def colour_named(given: str) -> str:
    name = given.strip().lower()
    if (name := OTHER_NAMES.get(name, name)) not in NAMES:
        raise AbosError(f'"{given}" is not a colour that abos knows; give one of {", ".join(NAMES)}')
    return name


def _above(x: np.ndarray, level: float | Floats, softness: float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh((x - level) / (2 * softness))


def colours_of(crop: Pixels, part: Part) -> Floats:
    """[K]: how much of that part of the person has each colour, from 0 to about 1."""
    patch = resize(crop, *SIZE)[PARTS[part]].astype(np.float32) / 255
    light, a, b = cv2.cvtColor(patch, cv2.COLOR_RGB2Lab).reshape(-1, 3).T
    chroma, sector = np.hypot(a, b), np.digitize(cv2.cvtColor(patch, cv2.COLOR_RGB2HSV)[..., 0], HUES).ravel()
    coloured = _above(chroma, np.array(CHROMAS, np.float32)[sector], 2)
    black, white = 1 - _above(light, BLACK, 3), _above(light, WHITE, 3)
    red, orange, yellow, green, blue, purple, rose = (sector % len(HUES) == n for n in range(len(HUES)))
    pale, bright, vivid = _above(light, 66, 3), _above(light, 42, 3), _above(chroma, 36, 3)
    brown = orange * (1 - vivid * bright) + yellow * (1 - bright)
    hues = [red * (1 - pale) + rose * (1 - bright), orange * vivid * bright, yellow * bright, green, blue, purple]
    hues += [red * pale + rose * bright, brown]
    shares = np.vstack([(1 - coloured) * [black, 1 - black - white, white], coloured * np.array(hues)])  # [K, P]
    return (shares.mean(1) * WEIGHTS).astype(np.float32)


def colour_score(shares: Floats, name: str) -> float:
    """How well the colour `shares` fit one colour. Colours that are easily confused with it count a little."""
    near = [other for pair in NEAR.split() if name in (both := pair.split("-")) for other in both if other != name]
    return float(shares[NAMES.index(name)] + 0.15 * sum(shares[NAMES.index(other)] for other in near))
