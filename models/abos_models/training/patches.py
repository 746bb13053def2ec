"""The detector's training inputs: whole scenes, as in the paper, or augmented patches, which are much cheaper."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from abos_models.corruptions import greyed
from abos_models.datasets.records import Person, Scene, read_rgb
from abos_models.pictures import Floats, Pixels, cut, resize
from abos_models.training.augment import Cutout, at_night, colour_jitter, compressed, log_uniform, low_resolution
from abos_models.training.recipe import SceneSettings

GREY = (124, 116, 104)
SHORT_SIDE = 0.6  # of a whole scene, at most, against the long one: AlignPS's 667x400 to 2000x1200
SMALLEST = 24  # pixels; a smaller person is ignored
MIN_VISIBLE = 0.3  # share of a box that has to be in the patch, and uncovered, for the person to be a target
MAX_UPSCALE = 2.2
NARROWEST_GAP = 64  # pixels; a wider one beside a small scene is filled from another
RANDOM_PLACEMENT = 0.15  # the probability that a patch is placed at random, for backgrounds far from people
COARSE, COMPRESSED, COLOURLESS = 0.25, 0.25, 0.1  # the probabilities of low resolution, JPEG and greyscale


@dataclass(frozen=True)
class Patch:
    pixels: Pixels
    people: list[Person]

    def moved(self, pixels: Pixels, move: Callable[[Floats], Floats]) -> "Patch":
        """`move` takes a box's two corners, as rows of x and y, to their places in the new pixels."""
        boxes = (np.sort(move(np.reshape(person.box, (2, 2))), axis=0).ravel().tolist() for person in self.people)
        return Patch(
            pixels,
            [replace(person, box=(b[0], b[1], b[2], b[3])) for person, b in zip(self.people, boxes, strict=True)],
        )

    def boxes(self) -> Tensor:
        return torch.tensor([person.box for person in self.people], dtype=torch.float32).view(-1, 4)

    def ignored(self) -> Tensor:
        return torch.tensor([person.ignored for person in self.people], dtype=torch.bool)

    def mirrored(self, rng: Generator) -> "Patch":
        flipped = self.moved(self.pixels[:, ::-1], lambda corners: corners * (-1, 1) + (self.pixels.shape[1], 0))
        return flipped if rng.random() < 0.5 else self


def _read(scene: Scene) -> Patch:
    """Read a scene, and clip its boxes to the picture."""
    pixels = read_rgb(scene.path)
    whole = Patch(pixels, list(scene.people)).moved(pixels, lambda corners: corners.clip(0, pixels.shape[1::-1]))
    return Patch(pixels, [p for p in whole.people if p.box[2] > p.box[0] and p.box[3] > p.box[1]])


def make_whole_scene(scene: Scene, long_side: tuple[int, int], rng: Generator) -> Patch:
    """The whole scene, resized at random (section 4.3)."""
    whole = _read(scene)
    size, longest = np.array(whole.pixels.shape[1::-1]), rng.uniform(min(long_side), max(long_side))
    scaled = (size * min(longest / size.max(), longest * SHORT_SIDE / size.min())).round().clip(min=1).astype(int)
    return whole.moved(resize(whole.pixels, scaled[1], scaled[0]), lambda x: x * scaled / size).mirrored(rng)


def _from_above(scene: Patch, rng: Generator) -> Patch:
    """A steep camera shortens people, and makes them lean."""
    (height, width), squash, lean = scene.pixels.shape[:2], rng.uniform(0.55, 0.85), rng.uniform(-0.25, 0.25)
    move = np.array([[1, lean * squash, -lean * squash * height / 2], [0, squash, 0]])
    pixels = cv2.warpAffine(scene.pixels, move, (width, max(1, round(height * squash))), borderValue=GREY)

    def moved(corners: Floats) -> Floats:
        (x, y), (wide, tall) = move @ [*corners.mean(0), 1], (corners[1] - corners[0]) * (1, squash)
        half = np.array([np.hypot(wide, 0.8 * lean * tall), tall]) / 2  # a body does not fill its box's corners
        return np.array([-half, half]) + np.array([x, y])

    return scene.moved(np.asarray(pixels, np.uint8), moved)


def _window(scene: Scene, room: Floats, settings: SceneSettings, rng: Generator) -> Patch:
    """A random window of a scene, at most `room` wide and high, usually scaled and placed around one person."""
    whole = _read(scene)
    if rng.random() < settings.lying:
        whole = whole.moved(whole.pixels.transpose(1, 0, 2), lambda corners: corners[:, ::-1])
    if rng.random() < settings.steep:
        whole = _from_above(whole, rng)
    size, (shortest, tallest) = np.array(whole.pixels.shape[1::-1]), settings.person_height
    boxes = np.array([person.box for person in whole.people if not person.ignored]).reshape(-1, 2, 2)
    if len(boxes) and rng.random() >= RANDOM_PLACEMENT:
        box = boxes[rng.integers(len(boxes))]
        extent = (box[1] - box[0]).max()
        if extent > 0.8 * tallest and rng.random() < settings.close:
            scale = min(MAX_UPSCALE, log_uniform(1.4, 3.5, rng) * tallest / extent)
            centre = rng.uniform(*box) * scale
        else:  # someone who fills a picture will never be met at the smallest scales
            least = np.clip(extent / 3.5, shortest, 0.3 * tallest + 0.7 * shortest)
            scale = min(MAX_UPSCALE, log_uniform(least, tallest, rng) / extent)
            slack = np.maximum(room - 0.8 * scale * (box[1] - box[0]), 0) / 2
            centre = box.mean(0) * scale + rng.uniform(-slack, slack)
    else:
        scale = log_uniform(0.2, 1.4, rng)
        centre = rng.uniform(0, size * scale)
    scales = scale * np.array([log_uniform(0.85, 1.18, rng), 1])
    span = np.minimum(size, room / scales).clip(min=1).astype(int)
    corner = np.clip(centre / scale - span / 2, 0, size - span).astype(int)
    shown = np.minimum(room, span * scales + 1).astype(int)
    pixels = resize(np.ascontiguousarray(cut(whole.pixels, [*corner, *corner + span])), shown[1], shown[0])
    return _clipped(whole.moved(pixels, lambda corners: (corners - corner) * shown / span), tallest).mirrored(rng)


def _clipped(patch: Patch, tallest: float) -> Patch:
    """Clip the boxes to the patch. Part of a person who is too tall for this scale counts as background."""
    kept = []
    for person in patch.people:
        whole = np.reshape(person.box, (2, 2))
        box = whole.clip(0, patch.pixels.shape[1::-1])
        sides, true_sides = box[1] - box[0], whole[1] - whole[0]
        headless = whole[0, 1] < -0.15 * true_sides[1]
        part = true_sides.max() > 1.3 * tallest and (headless or sides.max() > 1.15 * tallest)
        if sides.min() > 0 and (person.ignored or not part):
            unfit = not SMALLEST <= sides.max() <= 1.1 * tallest or sides.prod() < MIN_VISIBLE * true_sides.prod()
            kept.append(replace(person, box=tuple(box.ravel()), ignored=bool(person.ignored or unfit)))
    return Patch(patch.pixels, kept)


def _crowded(patch: Patch, cutouts: list[Cutout], settings: SceneSettings, rng: Generator) -> Patch:
    """Paste people in, half of them beside someone. Occluded people keep their whole box, as in street benchmarks."""
    people = list(patch.people)
    height, width = settings.patch
    covered = np.zeros((len(people) + settings.pasted, height, width), bool)
    for _ in range(rng.integers(settings.pasted + 1) if rng.random() < 0.6 else 0):
        boxes = np.array([person.box for person in people if not person.ignored]).reshape(-1, 4)
        cutout = cutouts[rng.integers(len(cutouts))]
        if len(boxes) and rng.random() < 0.5:
            x1, y1, x2, y2 = boxes[rng.integers(len(boxes))]
            tall = np.clip((y2 - y1) * rng.uniform(0.9, 1.25), *settings.person_height)
            x = (x1 + x2) / 2 + rng.choice([-1, 1]) * rng.uniform(0.1, 0.4) * tall
            y = (y1 + y2) / 2 + rng.uniform(-0.03, 0.25) * tall
        else:
            tall = log_uniform(settings.person_height[0], sum(settings.person_height) / 2, rng)
            x, y = rng.uniform(0, width), rng.uniform(0.15, 0.85) * height
            if rng.random() < 2 * settings.lying:
                cutout, tall = Cutout(cutout.rgba.transpose(1, 0, 2)), tall * cutout.rgba.shape[1] / len(cutout.rgba)
        pasted = cutout.paste(patch.pixels, x, y, tall, rng)
        covered[: len(people)] |= pasted.mask
        people.append(Person(pasted.box))
    for row, person in enumerate(people):
        x1, y1, x2, y2 = np.maximum(person.box, 0).round().astype(int)
        hidden = covered[row, y1:y2, x1:x2]
        if hidden.size and hidden.mean() > 1 - MIN_VISIBLE:
            people[row] = replace(person, ignored=True)
    return _clipped(Patch(patch.pixels, people), settings.person_height[1])


def make_patch(draw: Callable[[], Scene], cutouts: list[Cutout], settings: SceneSettings, rng: Generator) -> Patch:
    """A window of one scene. If that does not fill the patch, windows of others are added as a mosaic."""
    patch = Patch(np.full((*settings.patch, 3), GREY, np.uint8), [])
    gaps = [(np.zeros(2, int), np.array(settings.patch[::-1]))]  # corner and size, as x and y
    while gaps:
        corner, room = gaps.pop()
        window = _window(draw(), room, settings, rng)
        shown = np.array(window.pixels.shape[1::-1])
        cut(patch.pixels, [*corner, *corner + shown])[:] = window.pixels
        patch.people.extend(window.moved(window.pixels, corner.__add__).people)
        beside = corner + shown * (1, 0), room - shown * (1, 0)
        below = corner + shown * (0, 1), np.array([shown[0], room[1] - shown[1]])
        gaps += [gap for gap in (beside, below) if gap[1].min() >= NARROWEST_GAP]
    if cutouts:
        patch = _crowded(patch, cutouts, settings, rng)
    return patch.mirrored(rng)


def degraded(pixels: Pixels, settings: SceneSettings, rng: Generator) -> Pixels:
    """Photometric augmentation: colour jitter, and at random low resolution, night, JPEG and greyscale."""
    pixels = colour_jitter(pixels, 0.4, rng)
    if rng.random() < COARSE:
        pixels = low_resolution(pixels, rng.uniform(0.45, 0.9))
    if rng.random() < settings.night:
        pixels = at_night(pixels, rng)
    if rng.random() < COMPRESSED:
        pixels = compressed(pixels, rng)
    return greyed(pixels) if rng.random() < COLOURLESS else pixels
