"""Crop augmentation: box jitter, truncation, occlusion, lighting and low resolution."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from abos_models.corruptions import cover, darkened, greyed
from abos_models.pictures import Floats, Pixels, resize
from abos_models.training.augment import Cutout, colour_jitter, compressed, log_uniform, low_resolution
from abos_models.training.recipe import CropSettings

LOOSE = 0.15  # the probability of a wide margin
MOST_WIDENING = 1.3  # of a box's width
COARSE = 0.4  # of low resolution
COMPRESSED = 0.25  # of JPEG artefacts
DARK = 0.05  # of low light
GREY = 0.05  # of greyscale
HEAD, WAIST, FEET = 0.17, 0.52, 0.93  # shares of a crop's height


@dataclass(frozen=True)
class View:
    pixels: Pixels
    clear: Pixels  # the same framing, without occlusion or degradation
    visible: Floats  # [H, W]: 0 where something has been put in front of the person, else 1
    cut: float  # the share of their height that lies below it


def framed(picture: Pixels, box: Floats, size: tuple[int, int]) -> Pixels:
    """Crop a box and resize it. Beyond the picture, the edge pixels are repeated."""
    sides = box[2:] - box[:2]
    rows, columns = np.maximum(sides[::-1].round(), 1).astype(int)
    patch = cv2.getRectSubPix(picture, (columns, rows), ((box[:2] + box[2:]) / 2 - 0.5).tolist())
    return resize(np.asarray(patch, np.uint8), *size)


def _jittered_box(box: Floats, cut: float, rng: Generator) -> Floats:
    # Crop sets leave room at a person's sides. Our boxes do not, so the width is trimmed more than the height.
    zoom = rng.uniform((1, 1), (1.5, 1.2)) if rng.random() < LOOSE else rng.uniform((0.75, 0.93), (1.12, 1.06))
    sides = box[2:] - box[:2]
    corner = box[:2] + sides * ((1 - zoom) / 2 + rng.uniform(-1, 1, 2) * (0.07, 0.025))
    return np.hstack([corner, corner + sides * zoom * (1, 1 - cut)])


def _occlude(crop: Pixels, scene: Pixels, cutouts: list[Cutout], rng: Generator) -> Floats:
    """Occlude the crop in place, with a pasted person or a patch of a scene. Returns the visibility mask."""
    height, width = crop.shape[:2]
    if cutouts and rng.random() < 0.2:
        x = width * (0.5 + rng.choice([-1, 1]) * rng.uniform(0.4, 0.7))
        y, tall = height * rng.uniform(0.5, 0.95), height * rng.uniform(0.9, 1.25)
        return 1 - cutouts[rng.integers(len(cutouts))].paste(crop, x, y, tall, rng).mask.astype(np.float32)
    hidden, occluder = np.zeros((height, width), np.float32), crop.copy()
    if rng.random() < 0.75:
        hidden[cover(occluder, scene, rng.uniform(0.12, 0.45), rng, "edge" if rng.random() < 0.3 else "anywhere")] = 1
    else:
        cover(occluder, scene, 1, rng)
        corners = (rng.random(2) + rng.uniform(-1, 1, (7, 2)) * (0.7, 0.35)) * (width, height)
        cv2.fillConvexPoly(hidden, cv2.convexHull(corners.astype(np.int32)), [1])
    edge = cv2.GaussianBlur(hidden, (0, 0), rng.uniform(0.3, 1.8))[..., None]
    crop[:] = crop * (1 - edge) + low_resolution(occluder, rng.uniform(0.3, 1)) * edge
    return 1 - hidden


def _from_above(crop: Pixels, rng: Generator) -> Pixels:
    """Simulate a high camera: the head is nearer than the feet, and the body leans."""
    height, width = crop.shape[:2]
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    widening, lean = rng.uniform(0, 0.3), rng.uniform(-0.15, 0.15)
    taken = corners + np.outer([lean, lean, widening - lean, -widening - lean], (1, 0))
    before, after = ((x * (width, height)).astype(np.float32) for x in (taken, corners))
    move = cv2.getPerspectiveTransform(before, after)
    return np.asarray(cv2.warpPerspective(crop, move, (width, height), borderMode=cv2.BORDER_REPLICATE), np.uint8)


def _hazed(crop: Pixels, rng: Generator) -> Pixels:
    haze, share = rng.uniform(60, 230) * np.exp(rng.normal(0, 0.2, 3)), rng.uniform(0, 0.6)
    gains = np.exp(rng.normal(0, 0.13, 3))
    return (
        (crop * (gains * (1 - share)).astype(np.float32) + (haze * share).astype(np.float32))
        .clip(0, 255)
        .astype(np.uint8)
    )


def make_view(
    person: tuple[Pixels, Floats],
    size: tuple[int, int],
    scene: Pixels,
    cutouts: list[Cutout],
    settings: CropSettings,
    rng: Generator,
) -> View:
    """`person` is a picture and their box in it."""
    cut = rng.uniform(0.15, 0.65) if rng.random() < settings.cut else 0
    box = _jittered_box(person[1], cut, rng)
    if settings.widened and rng.random() < settings.widened:  # or a thin figure would be taken for a truncated one
        added, left = (box[2] - box[0]) * rng.uniform(0, MOST_WIDENING), rng.uniform(0.05, 0.95)
        box = box + added * np.array([-left, 0, 1 - left, 0])
    crop = framed(person[0], box, size)
    visible = np.ones(size, np.float32)
    if settings.harsh and rng.random() < settings.harsh / 2:
        crop = _from_above(crop, rng)
    clear = crop.copy()
    if rng.random() < settings.occluded * (1 - 1.5 * cut):
        visible = _occlude(crop, scene, cutouts, rng)
    crop = colour_jitter(_hazed(crop, rng) if settings.harsh and rng.random() < settings.harsh else crop, 0.25, rng)
    if rng.random() < COARSE:
        tall = min(log_uniform(44, 140, rng), size[0])  # the whole person, in the camera's pixels
        crop = resize(crop, round(tall * (1 - cut)), round(tall * size[1] / size[0]))
    if rng.random() < DARK:
        crop = darkened(crop, rng.uniform(0.25, 0.7), rng)
    if rng.random() < COMPRESSED:
        crop = compressed(crop, rng)
    crop = resize(greyed(crop) if rng.random() < GREY else crop, *size)
    across = slice(None, None, rng.choice([-1, 1]))
    return View(crop[:, across], clear[:, across], visible[:, across], cut)


def synthetic_person(
    person: tuple[Pixels, Floats], other: tuple[Pixels, Floats], rng: Generator
) -> tuple[Pixels, Floats]:
    """Synthesise a new identity: with the other person's legs, with recoloured clothes, or both."""
    picture, box = person[0].astype(np.float32), person[1]
    down = (np.arange(len(picture), dtype=np.float32)[:, None, None] - box[1]) / (box[3] - box[1])

    def band(top: float, bottom: float) -> Floats:
        return (np.minimum(down - top, bottom - down) / 0.04 + 0.5).clip(0, 1)

    waist = WAIST + rng.uniform(-0.05, 0.05)
    if rng.random() < 0.5:
        scale = np.tile((other[1][2:] - other[1][:2]) / (box[2:] - box[:2]), 2)
        around = (np.array([0, 0, *picture.shape[1::-1]]) - np.tile(box[:2], 2)) * scale + np.tile(other[1][:2], 2)
        picture += band(waist, 9) * (framed(other[0], around, picture.shape[:2]) - picture)
    for top, bottom, chance in (HEAD, waist, 0.7), (waist, FEET, 0.3):
        if rng.random() < chance:
            powers = np.exp(rng.normal(0, 0.3) + rng.normal(0, 0.2, 3)).astype(np.float32)
            picture += band(top, bottom) * (255 * (picture[..., rng.permutation(3)].clip(0) / 255) ** powers - picture)
    return picture.round().clip(0, 255).astype(np.uint8), box
