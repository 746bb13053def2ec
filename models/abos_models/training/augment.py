"""Augmentations that scenes and crops share: colour jitter, blur, compression and copy-paste of people."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from abos_models.datasets.records import Scene, read_rgb
from abos_models.pictures import Pixels, cut, resize

TALLEST_CUTOUT = 256
LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Cutout:
    """A person without their background."""

    rgba: Pixels

    def paste(self, canvas: Pixels, x: float, y: float, height: float, rng: Generator) -> "Pasted":
        """Draw the person on `canvas`, `height` pixels tall and centred on x, y."""
        rows = max(2, round(height))
        columns = max(2, round(height * self.rgba.shape[1] / self.rgba.shape[0] * rng.uniform(0.85, 1.1)))
        left, top = x - columns / 2, y - rows / 2
        box = round(left), round(top), round(left) + columns, round(top) + rows
        mask = np.zeros(canvas.shape[:2], np.bool_)
        x1, y1, x2, y2 = np.clip(box, 0, np.tile(canvas.shape[1::-1], 2))
        if x2 > x1 and y2 > y1:
            layer = resize(mirrored(self.rgba, rng), rows, columns)[
                y1 - box[1] : y2 - box[1], x1 - box[0] : x2 - box[0]
            ]
            alpha = cv2.GaussianBlur(layer[..., 3], (3, 3), 0.6).astype(np.float32)[..., None] / 255
            alpha *= layer[..., 3:] > 0
            behind = canvas[y1:y2, x1:x2]
            behind[:] = behind * (1 - alpha) + layer[..., :3] * alpha * log_uniform(0.4, 1, rng)
            mask[y1:y2, x1:x2] = alpha[..., 0] > 0.5
        return Pasted(box, mask)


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


def colour_jitter(picture: Pixels, strength: float, rng: Generator) -> Pixels:
    """Jitter the exposure, contrast, saturation and white balance."""
    gain, contrast, saturation = np.exp(rng.uniform(-strength, strength, 3))
    gains = gain * np.exp(rng.uniform(-strength, strength, 3) / 6)
    mixed = contrast * (saturation * np.eye(3) + (1 - saturation) * LUMA)
    shift = np.full((3, 1), (1 - contrast) * (LUMA @ cv2.mean(picture)[:3]))
    return np.asarray(cv2.transform(picture, gains[:, None] * np.hstack([mixed, shift])), np.uint8)


def at_night(picture: Pixels, rng: Generator) -> Pixels:
    """Simulate night: a few coloured lamps, deep shadows, sensor noise and motion blur."""
    lamps = np.exp(rng.normal(0, 0.55, (4, 4, 1)) + rng.normal(0, 0.1, (4, 4, 3)) + rng.normal(0, 0.18, 3))
    light = cv2.resize((lamps * log_uniform(0.1, 0.55, rng)).astype(np.float32), picture.shape[1::-1])
    levels = (255 * np.linspace(0, 1, 256) ** rng.uniform(1, 1.7)).astype(np.float32)
    blurred = cv2.blur(picture, (int(rng.choice([1, 1, 3, 5])), 1))
    noise = rng.uniform(0.3, 3) * rng.standard_normal((*picture.shape[:2], 1), np.float32)
    return (cv2.LUT(blurred, levels) * light + noise + np.float32(rng.uniform(0, 8))).clip(0, 255).astype(np.uint8)


def compressed(picture: Pixels, rng: Generator) -> Pixels:
    _, packed = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR_RGB), np.uint8)


def low_resolution(picture: Pixels, scale: float) -> Pixels:
    """Simulate a lower resolution, by scaling down and up again."""
    height, width = picture.shape[:2]
    return resize(resize(picture, round(height * scale), round(width * scale)), height, width)
