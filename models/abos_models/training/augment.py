"""Random changes that scenes and crops share: light, blur, and people pasted in front."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from abos_models.datasets.records import Scene, read_rgb
from abos_models.pictures import Pixels, cut, resize

TALLEST_CUTOUT = 256


@dataclass(frozen=True)
class Cutout:
    """A person without their background."""

    rgba: Pixels

    def paste(self, canvas: Pixels, x: float, y: float, height: float, rng: Generator) -> "Pasted":
        """Draw the person on `canvas`, `height` pixels tall and centred on x, y."""
        rows = max(2, round(height))
        columns = max(2, round(height * self.rgba.shape[1] / self.rgba.shape[0] * rng.uniform(0.85, 1.1)))
        left, top = x - columns / 2, y - rows / 2
        shift = np.array([[1, 0, round(left)], [0, 1, round(top)]], np.float32)
        layer = cv2.warpAffine(resize(mirrored(self.rgba, rng), rows, columns), shift, canvas.shape[1::-1])
        alpha = cv2.GaussianBlur(layer[..., 3], (3, 3), 0.6).astype(np.float32)[..., None] / 255
        alpha *= layer[..., 3:] > 0
        canvas[:] = canvas * (1 - alpha) + layer[..., :3] * alpha * rng.uniform(0.6, 1)
        return Pasted((round(left), round(top), round(left) + columns, round(top) + rows), alpha[..., 0] > 0.5)


@dataclass(frozen=True)
class Pasted:
    box: tuple[int, int, int, int]
    mask: NDArray[np.bool_]


def cut_out_people(scenes: list[Scene], limit: int = 2000) -> list[Cutout]:
    """The outlined people who stand upright, whole and large enough to paste."""
    cutouts: list[Cutout] = []
    for scene in scenes:
        picture = None
        for person in scene.people:
            x1, y1, x2, y2 = person.box
            if person.ignored or not person.outline or y2 - y1 < max(100, 2 * (x2 - x1)) or len(cutouts) >= limit:
                continue
            picture = read_rgb(scene.path) if picture is None else picture
            mask = np.zeros(picture.shape[:2], np.uint8)
            cv2.fillPoly(
                mask, [np.array(polygon).reshape(-1, 2).round().astype(np.int32) for polygon in person.outline], [255]
            )
            rgba = cut(np.dstack([picture, mask]), person.box)
            if rgba[..., 3].mean() > 0.42 * 255:  # anything thinner is a person seen in part
                scale = min(1, TALLEST_CUTOUT / len(rgba))
                cutouts.append(Cutout(resize(rgba, round(len(rgba) * scale), round(rgba.shape[1] * scale))))
    return cutouts


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def mirrored(picture: Pixels, rng: Generator) -> Pixels:
    return np.ascontiguousarray(picture[:, ::-1]) if rng.random() < 0.5 else picture


def relit(picture: Pixels, strength: float, rng: Generator) -> Pixels:
    """Another exposure, contrast, saturation and white balance."""
    gain, contrast, saturation = np.exp(rng.uniform(-strength, strength, 3))
    x = picture.astype(np.float32)
    grey = cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)[..., None]
    x = (grey + (x - grey) * np.float32(saturation) - grey.mean()) * np.float32(contrast) + grey.mean()
    x *= (gain * np.exp(rng.uniform(-strength, strength, 3) / 6)).astype(np.float32)
    return x.clip(0, 255).astype(np.uint8)


def coarsened(picture: Pixels, scale: float) -> Pixels:
    """As a camera with fewer pixels would have seen it."""
    height, width = picture.shape[:2]
    return resize(resize(picture, round(height * scale), round(width * scale)), height, width)
