"""Training patches: a small window of a scene, scaled around one person. A step on them costs a fraction of a frame."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from abos_models.datasets.records import Person
from abos_models.pictures import Pixels, resize
from abos_models.training.augment import Cutout, coarsened, log_uniform, relit
from abos_models.training.recipe import SceneSettings

GREY = (124, 116, 104)
SHORTEST = 20  # pixels; a smaller person is ignored
LEAST_SHOWN = 0.3  # share of a box that has to be in the patch, and uncovered, for the person to be a target
MOST_ENLARGED = 1.6
LEAST_FILLED = 0.8
AIMLESS = 0.1  # share of patches taken anywhere, for backgrounds far from people


@dataclass(frozen=True)
class Patch:
    pixels: Pixels
    people: list[Person]


def _window(picture: Pixels, people: tuple[Person, ...], settings: SceneSettings, rng: Generator) -> Patch:
    size, patch = np.array(picture.shape[1::-1]), np.array(settings.patch[::-1])  # x, y
    boxes = np.array([person.box for person in people if not person.ignored]).reshape(-1, 2, 2)
    if len(boxes) and rng.random() >= AIMLESS:
        box = boxes[rng.integers(len(boxes))]
        tall, (shortest, tallest) = box[1, 1] - box[0, 1], settings.person_height
        filling = tall * (patch / size).max() * LEAST_FILLED  # any smaller, and much of the patch is padding
        scale = min(MOST_ENLARGED, log_uniform(np.clip(filling, shortest, tallest), tallest, rng) / tall)
        slack = np.maximum(patch - 0.7 * scale * (box[1] - box[0]), 0) / 2
        centre = box.mean(0) * scale + rng.uniform(-slack, slack)
    else:
        scale = log_uniform(0.5, 1.5, rng)
        centre = rng.uniform(0, size * scale)
    stretch = log_uniform(0.87, 1.15, rng), 1
    scaled = np.maximum(1, size * scale * stretch).round().astype(int)
    spare = scaled - patch
    corner = np.clip(centre * stretch - patch / 2, np.minimum(spare, 0), np.maximum(spare, 0)).round().astype(int)
    (x, y), (left, top) = np.maximum(corner, 0), np.maximum(-corner, 0)
    shown = resize(picture, scaled[1], scaled[0])[y : corner[1] + patch[1], x : corner[0] + patch[0]]
    pixels = np.full((*settings.patch, 3), GREY, np.uint8)
    pixels[top : top + shown.shape[0], left : left + shown.shape[1]] = shown
    # A box may reach beyond its picture, into what is padding here.
    moved = [np.reshape(person.box, (2, 2)).clip(0, size) * scaled / size - corner for person in people]
    return Patch(pixels, [replace(person, box=tuple(box.ravel())) for person, box in zip(people, moved, strict=True)])


def _crowded(patch: Patch, cutouts: list[Cutout], settings: SceneSettings, rng: Generator) -> Patch:
    """Paste people in, half of them beside someone. Those behind keep their whole box, as street benchmarks have it."""
    people = list(patch.people)
    height, width = settings.patch
    covered = np.zeros((len(people) + settings.pasted, height, width), bool)
    for _ in range(rng.integers(settings.pasted + 1)):
        boxes = np.array([person.box for person in people if not person.ignored]).reshape(-1, 4)
        boxes = boxes[(boxes[:, 2:] > 0).all(1) & (boxes[:, :2] < (width, height)).all(1)]
        if len(boxes) and rng.random() < 0.5:
            x1, y1, x2, y2 = boxes[rng.integers(len(boxes))]
            tall = np.clip((y2 - y1) * rng.uniform(0.9, 1.25), *settings.person_height)
            x = (x1 + x2) / 2 + rng.choice([-1, 1]) * rng.uniform(0.1, 0.4) * tall
            y = (y1 + y2) / 2 + rng.uniform(-0.03, 0.25) * tall
        else:
            tall = log_uniform(settings.person_height[0], sum(settings.person_height) / 2, rng)
            x, y = rng.uniform(0, width), rng.uniform(0.15, 0.85) * height
        pasted = cutouts[rng.integers(len(cutouts))].paste(patch.pixels, x, y, tall, rng)
        covered[: len(people)] |= pasted.mask
        people.append(Person(pasted.box))
    for row, person in enumerate(people):
        x1, y1, x2, y2 = np.maximum(person.box, 0).round().astype(int)
        hidden = covered[row, y1:y2, x1:x2]
        if hidden.size and hidden.mean() > 1 - LEAST_SHOWN:
            people[row] = replace(person, ignored=True)
    return Patch(patch.pixels, people)


def make_patch(
    picture: Pixels, people: tuple[Person, ...], cutouts: list[Cutout], settings: SceneSettings, rng: Generator
) -> Patch:
    patch = _window(picture, people, settings, rng)
    if cutouts:
        patch = _crowded(patch, cutouts, settings, rng)
    pixels = relit(patch.pixels, 0.35, rng)
    if rng.random() < 0.25:
        pixels = coarsened(pixels, rng.uniform(0.5, 0.9))
    mirror = rng.random() < 0.5
    height, width = settings.patch
    kept = []
    for person in patch.people:
        whole = np.reshape(person.box, (2, 2))
        (x1, y1), (x2, y2) = whole.clip(0, (width, height))
        if x2 > x1 and y2 > y1:
            unfit = y2 - y1 < SHORTEST or (x2 - x1) * (y2 - y1) < LEAST_SHOWN * np.prod(whole[1] - whole[0])
            box = (width - x2, y1, width - x1, y2) if mirror else (x1, y1, x2, y2)
            kept.append(replace(person, box=box, ignored=bool(person.ignored or unfit)))
    return Patch(pixels[:, ::-1] if mirror else pixels, kept)
