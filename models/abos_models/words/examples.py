"""The crops that the word vectors are fitted on: real people, and copies of them in dyed clothes.

Most people wear black, grey, white or blue. Dyeing supplies the rare colours and patterns, and keeps a colour from
being learnt together with the kind of garment that usually has it.
"""

import colorsys
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from abos_models.datasets.coco import read_coco
from abos_models.datasets.records import read_rgb
from abos_models.outlines.segmenter import Segmenter
from abos_models.pictures import Floats, Pixels, cut, resize

SIZE = 192, 80  # at which crops are kept
PEDESTRIANS, SCENES = "pa-100k", ("coco-part", "coco-model-labelled", "coco-small")
SHORTEST, UPRIGHT = 100, 1.6  # the least height of a person in a scene, in pixels and as a multiple of their width
MARGIN = 0.08, 0.02  # shares of a box's width and height, so that people from scenes are framed as PA-100K's are
# The garments that are dyed: the rows that each may cover and those that show its colour, as shares of the height.
GARMENTS = ((0.15, 0.56), (0.25, 0.42)), ((0.48, 0.93), (0.55, 0.66))
PATTERNED = 0.12  # the share of dyed tops that get stripes or checks


def pedestrians(data: Path) -> list[Pixels]:
    return [resize(read_rgb(scene.path), *SIZE) for scene in read_coco(data / PEDESTRIANS)]


def people_in_scenes(data: Path) -> list[Pixels]:
    crops = []
    for scene in (scene for name in SCENES for scene in read_coco(data / name)):
        picture = read_rgb(scene.path)
        for box in (np.array(person.box) for person in scene.people if not person.ignored):
            width, height = sides = box[2:] - box[:2]
            if height >= max(SHORTEST, UPRIGHT * width):
                crops.append(resize(cut(picture, box + np.hstack([-sides * MARGIN, sides * MARGIN])), *SIZE))
    return crops


def _dye(rng: Generator) -> Floats:
    """An RGB colour on a scale of 0-1: mostly any hue, and sometimes a neutral or an earth colour."""
    hue, saturation, value = rng.random(), rng.uniform(0.15, 0.85), rng.uniform(0.2, 0.9)
    if (kind := rng.random()) < 0.18:
        saturation, value = rng.uniform(0, 0.07), rng.uniform(0.3, 1)
    elif kind < 0.36:
        hue = rng.uniform(0.03, 0.16)
    return np.array(colorsys.hsv_to_rgb(hue, saturation, value), np.float32)


def _pattern(rng: Generator) -> Floats:
    """[H, W, 1]: 1 where stripes or checks have their second colour."""
    period = rng.uniform(6, 16)
    rows, columns = ((np.arange(side) / period % 1 < 0.45).astype(np.float32) for side in SIZE)
    pattern = (rows[:, None] + (columns if rng.random() < 0.4 else rows[:, None] + 0 * columns)) / 2
    return np.asarray(cv2.GaussianBlur(pattern, (0, 0), 0.8), np.float32)[..., None]


def dyed(crop: Pixels, segmenter: Segmenter, rng: Generator) -> Pixels:
    """The person with their top and their lower garment dyed. Skin and bags differ in colour, and mostly keep it."""
    height, width = SIZE
    outline = segmenter.outline(crop, np.array([0.1 * width, 0, 0.9 * width, height], np.float32))
    own = np.zeros(SIZE, np.float32)
    own[outline.window] = outline.own
    pixels, down = crop.astype(np.float32) / 255, np.linspace(0, 1, height, dtype=np.float32)[:, None]
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab)
    smooth = cv2.GaussianBlur(lab, (0, 0), 1)
    for number, ((top, bottom), (first, last)) in enumerate(GARMENTS):
        if not (sample := (own > 0.5) & (down > first) & (down < last)).any() or rng.random() < 0.15:
            continue
        usual = np.median(lab[sample], axis=0)
        alike = (2.2 - np.linalg.norm((smooth - usual) * (1 / 18, 1 / 7, 1 / 7), axis=2)).clip(0, 1)
        mask = own * alike * (np.minimum(down - top, bottom - down) / 0.03).clip(0, 1)
        colour = _dye(rng)
        if number == 0 and rng.random() < PATTERNED:
            colour = colour + _pattern(rng) * (rng.choice([0.08, 0.9]) - colour)
        shading = 1 + (lab[..., :1] - usual[0]) / (usual[0] + 30)
        pixels += (mask[..., None] * (colour * shading - pixels)).astype(np.float32)
    return (255 * pixels.clip(0, 1)).round().astype(np.uint8)


def examples(data: Path) -> Pixels:
    """[N, H, W, 3]: the pedestrians, their dyed copies in the same order, and then the people from scenes."""
    real, segmenter, rng = pedestrians(data), Segmenter(), np.random.default_rng(0)
    return np.array([*real, *(dyed(crop, segmenter, rng) for crop in real), *people_in_scenes(data)])
