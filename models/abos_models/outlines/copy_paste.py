"""Copy-paste augmentation (Ghiasi et al. 2021): people are pasted over each other, to teach whose pixels are whose."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from abos_models.outlines.examples import UNKNOWN, Example
from abos_models.outlines.segmenter import BACKGROUND, HEIGHT, MARGIN, OTHER, OWN, WIDTH
from abos_models.pictures import Floats, Pixels, resize

SIZE = np.array([WIDTH, HEIGHT])
BOX = np.concatenate([MARGIN, 1 + MARGIN]) / np.tile(1 + 2 * MARGIN, 2) * np.tile(SIZE, 2)  # the box's place in a crop
JITTER = np.array([0.07, 0.025] * 2)  # a detector's error at each side, as shares of the box
NEIGHBOURS = 0.25, 0.45, 0.22, 0.08  # the chances of none, one, two and three
LEAST_VISIBLE = 0.3  # of the person who is meant
# The share of samples whose people are blocks of two flat colours. They teach the network to follow an edge that no
# body has, and they let it serve the tests' toy world too.
BLOCKS = 0.06
OUTSIDE = UNKNOWN - 1  # the label beyond an example's edges


def _box_of(mask: np.ndarray) -> Floats:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([x, y, x + width, y + height], np.float32)


class CopyPaste:
    def __init__(self, examples: Sequence[Example], backgrounds: Sequence[Pixels], seed: int) -> None:
        self.examples, self.backgrounds, self.random = examples, backgrounds, np.random.default_rng(seed)
        self.boxes = [_box_of(example.labels == OWN) for example in examples]

    def _background(self) -> Pixels:
        picture = self.backgrounds[int(self.random.integers(len(self.backgrounds)))]
        height = int(self.random.uniform(0.2, 1) * min(picture.shape[:2]))
        top, left = (self.random.integers(side - height + 1) for side in picture.shape[:2])
        return resize(picture[top : top + height, left : left + height * 2 // 3], HEIGHT, WIDTH)

    def _block(self) -> tuple[Example, Floats]:
        colours = self.random.choice(np.array([25, 40, 210, 240], np.uint8), (2, 1, 3))
        pixels = np.pad(colours.repeat(28, 0).repeat(22, 1), ((8, 8), (8, 8), (0, 0)), constant_values=125)
        labels = np.pad(np.full((56, 22), OWN, np.uint8), 8)
        return Example(pixels, labels), _box_of(labels)

    def _placed(self, box: np.ndarray, dark: bool, block: bool) -> tuple[Pixels, Pixels]:
        """A random example, warped so that its person fills the box."""
        index = int(self.random.integers(len(self.examples)))
        example, own = self._block() if block else (self.examples[index], self.boxes[index])
        scale = (box[2:] - box[:2]) / (own[2:] - own[:2]) * (self.random.choice([-1, 1]), 1)
        warp = np.column_stack([np.diag(scale), (box[:2] + box[2:]) / 2 - scale * (own[:2] + own[2:] - 1) / 2 - 0.5])
        gain = self.random.uniform(0.2, 0.55) if dark else self.random.uniform(0.7, 1.2)
        pixels = cv2.warpAffine(example.pixels, warp, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)
        labels = cv2.warpAffine(example.labels, warp, (WIDTH, HEIGHT), flags=cv2.INTER_NEAREST, borderValue=[OUTSIDE])
        return np.asarray(cv2.convertScaleAbs(pixels, alpha=gain), np.uint8), np.asarray(labels, np.uint8)

    def _neighbour(self, box: np.ndarray, in_front: bool) -> np.ndarray:
        """A box beside the person's. Someone in front is mostly larger, and stands lower in the picture."""
        size = box[2:] - box[:2]
        scale = self.random.uniform(0.9, 1.4) if in_front else self.random.uniform(0.6, 1.08)
        across = self.random.choice([-1, 1]) * self.random.uniform(0.22 if in_front else 0.08, 0.95)
        down = self.random.uniform(-0.04, 0.45) if in_front else self.random.uniform(-0.3, 0.1)
        head = np.array([box[::2].mean(), box[1]]) + size * (across, down * self.random.uniform(0.2, 1))
        width, height = size * scale * (self.random.uniform(0.75, 1.25), 1)
        return np.array([head[0] - width / 2, head[1], head[0] + width / 2, head[1] + height])

    def _degraded(self, pixels: Pixels) -> Pixels:
        """As a surveillance camera would show it: tinted, small, noisy and compressed."""
        random, shown = self.random, pixels.astype(np.float32)
        grey = shown.mean(2, keepdims=True)
        shown = grey + (shown - grey) * (0 if random.random() < 0.1 else random.uniform(0.4, 1.3))
        shown = shown * (random.uniform(0.6, 1.4) * random.uniform(0.92, 1.08, 3)).astype(np.float32)
        shown += random.uniform(-10, 25) + random.standard_normal(grey.shape, np.float32) * random.exponential(3)
        scale = min(1, random.uniform(0.3, 1.5))
        small = resize(shown.clip(0, 255).astype(np.uint8), round(HEIGHT * scale), round(WIDTH * scale))
        _, jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 100))])
        return resize(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8), HEIGHT, WIDTH)

    def sample(self) -> tuple[Pixels, Pixels]:
        """A crop, and its labels."""
        random, size = self.random, np.tile(BOX[2:] - BOX[:2], 2)
        box, dark = BOX + random.normal(0, JITTER) * size, random.random() < 0.3
        block = random.random() < BLOCKS
        if cut_off := random.random() < 0.15:  # by the picture's lower edge
            box[3] += random.uniform(0, 0.9) * size[1]
        own, own_labels = self._placed(box, dark, block)
        pixels, labels = self._background(), np.full((HEIGHT, WIDTH), BACKGROUND, np.uint8)
        pixels = pixels // 8 + 110 if block else pixels
        if random.random() < 0.55:  # in their own surroundings
            inside = own_labels != OUTSIDE
            pixels[inside], labels[inside] = own[inside], own_labels[inside]
        sides = sorted(random.random(random.choice(len(NEIGHBOURS), p=NEIGHBOURS)) < 0.45)
        layers = [(*self._placed(self._neighbour(box, in_front), dark, block), OTHER) for in_front in sides]
        layers.insert(sides.count(np.False_), (own, own_labels, OWN))
        for layer, layer_labels, label in layers:
            alpha = np.asarray(cv2.GaussianBlur((layer_labels == OWN).astype(np.float32), (3, 3), 0.6))
            pixels = np.asarray(cv2.blendLinear(layer, pixels, alpha, 1 - alpha), np.uint8)
            labels[layer_labels == OWN] = label
        if (labels == OWN).sum() < LEAST_VISIBLE * (own_labels == OWN).sum():
            return self.sample()
        pixels = self._degraded(pixels)
        edges: tuple[Any, ...] = (
            np.s_[round(BOX[3]) :],
            np.s_[:, : round(BOX[0])],
            np.s_[:, round(BOX[2]) :],
            np.s_[: round(BOX[1])],
        )
        for edge, beyond_the_picture in zip(edges, [cut_off, *(random.random(3) < 0.04)], strict=True):
            if beyond_the_picture:
                pixels[edge], labels[edge] = 0, BACKGROUND
        return pixels, labels
