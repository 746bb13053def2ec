"""Copy-paste augmentation (Ghiasi et al. 2021): people are pasted over each other, to teach whose pixels are whose."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from abos_models.outlines.examples import UNKNOWN, Example
from abos_models.outlines.segmenter import BACKGROUND, HEIGHT, MARGIN, OTHER, OWN, WIDTH
from abos_models.pictures import Floats, Pixels, resize

SIZE = np.array([WIDTH, HEIGHT])
BOX = np.concatenate([MARGIN, 1 + MARGIN]) / np.tile(1 + 2 * MARGIN, 2) * np.tile(SIZE, 2)  # the box's place in a crop
JITTER = np.array([0.07, 0.025] * 2)  # a detector's error at each side, as shares of the box
NEIGHBOURS = 0.17, 0.48, 0.26, 0.09  # the chances of none, one, two and three
LEAST_VISIBLE = 0.25  # of the person who is meant
HEAD_VISIBLE = 0.3  # the least share of a head that shows, if it is to be found
# The share of samples whose people are blocks of two flat colours. They teach the network to follow an edge that no
# body has, and they let it serve the tests' toy world too.
BLOCKS = 0.05
OUTSIDE = UNKNOWN - 1  # the label beyond an example's edges
COLUMNS, ROWS = np.arange(WIDTH, dtype=np.float32), np.arange(HEIGHT, dtype=np.float32)[:, None]


class Sample(NamedTuple):
    pixels: Pixels
    labels: Pixels  # a class for each pixel
    heads: Floats  # a Gaussian at the middle of each head that shows, whoever's it is. -1 where that is not known


@dataclass(frozen=True)
class _Layer:
    pixels: Pixels
    labels: Pixels
    head: Floats  # each pixel's squared distance from the middle of the head, in radii


def _box_of(mask: np.ndarray) -> Floats:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([x, y, x + width, y + height], np.float32)


def head_in(mask: np.ndarray) -> Floats:
    """The x, y and radius of an outline's head: the largest circle inside it that stays near its top."""
    _, top, _, bottom = _box_of(mask).astype(int)
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[top + 1 : bottom + 1, 1:-1]
    below = np.arange(len(depth))
    row = int(np.argmax((depth.max(1) < 0.8 * below) & (below >= 0.06 * len(depth))))
    return np.array([depth[row].argmax(), top + row, max(depth[row].max(), 0.045 * len(depth))], np.float32)


def has_clear_head(example: Example) -> bool:
    """Whether the outline has a round top of a head's size, which the picture's edge does not cut off."""
    x, y, radius = head_in(mask := example.labels == OWN)
    rows, columns = np.indices(mask.shape)
    head, upper = (columns - x) ** 2 + ((rows - y) / 1.2) ** 2 < 1.15 * radius**2, rows <= y + 0.3 * radius
    is_round = (mask & head)[upper].sum() >= 0.75 * (mask | head)[upper].sum()
    return bool(is_round and radius <= 0.13 * mask.any(1).sum() and mask[0].sum() < 1.5 * radius)


class CopyPaste:
    def __init__(self, examples: Sequence[Example], backgrounds: Sequence[Pixels], seed: int) -> None:
        self.examples, self.backgrounds, self.random = examples, backgrounds, np.random.default_rng(seed)
        self.shapes = [(_box_of(example.labels == OWN), head_in(example.labels == OWN)) for example in examples]

    def _background(self) -> Pixels:
        picture = self.backgrounds[int(self.random.integers(len(self.backgrounds)))]
        height = int(self.random.uniform(0.2, 1) * min(picture.shape[:2]))
        top, left = (self.random.integers(side - height + 1) for side in picture.shape[:2])
        part = picture[top : top + height, left : left + height * 2 // 3]
        return np.asarray(cv2.resize(part, (WIDTH, HEIGHT)), np.uint8)

    def _block(self) -> tuple[Example, tuple[Floats, Floats]]:
        """It has no head, so that is put far away."""
        colours = self.random.choice(np.array([25, 40, 210, 240], np.uint8), (2, 1, 3))
        pixels = np.pad(colours.repeat(28, 0).repeat(22, 1), ((8, 8), (8, 8), (0, 0)), constant_values=125)
        labels = np.pad(np.full((56, 22), OWN, np.uint8), 8)
        return Example(pixels, labels), (_box_of(labels), np.array([0, -1000, 1], np.float32))

    def _placed(self, box: np.ndarray, coat: Floats | None, block: bool) -> _Layer:
        """A random example, warped so that its person fills the box. Their clothes fade to the colour `coat`."""
        random = self.random
        index = int(random.integers(len(self.examples)))
        example, (own, head) = self._block() if block else (self.examples[index], self.shapes[index])
        scale = (box[2:] - box[:2]) / (own[2:] - own[:2]) * (random.choice([-1, 1]), 1)
        warp = np.column_stack([np.diag(scale), (box[:2] + box[2:]) / 2 - scale * (own[:2] + own[2:] - 1) / 2 - 0.5])
        pixels = cv2.warpAffine(example.pixels, warp, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)
        labels = cv2.warpAffine(example.labels, warp, (WIDTH, HEIGHT), flags=cv2.INTER_NEAREST, borderValue=[OUTSIDE])
        (x, y), (across, down) = (warp @ (*head[:2], 1)).tolist(), (scale * head[2] * (1, 1.2)).tolist()
        pixels = cv2.convertScaleAbs(pixels, alpha=random.uniform(0.65, 1.25))
        if coat is not None:
            hem = box[3] if random.random() < 0.5 else box[1] + random.uniform(0.5, 0.7) * (box[3] - box[1])
            clothes = (labels == OWN) & (y + down < ROWS) & (hem >= ROWS)
            fade = cv2.blur(clothes * np.float32(random.uniform(0.7, 0.92)), (3, 3))
            flat = np.tile((coat * random.uniform(0.7, 1.3)).clip(0, 255).astype(np.uint8), (HEIGHT, WIDTH, 1))
            pixels = cv2.blendLinear(flat, pixels, fade, 1 - fade)
        distance = ((COLUMNS - x) / across) ** 2 + ((ROWS - y) / down) ** 2
        return _Layer(np.asarray(pixels, np.uint8), np.asarray(labels, np.uint8), distance)

    def _neighbour(self, box: np.ndarray, in_front: bool) -> np.ndarray:
        """A box beside the person's. Someone in front is mostly larger, and stands lower in the picture."""
        size, random = box[2:] - box[:2], self.random
        scale = 0.9 + random.exponential(0.3) if in_front else random.uniform(0.6, 1.08)
        near = random.random() < 0.5  # the hard case, in which the two heads touch
        across = random.choice([-1, 1]) * random.uniform(0.2 if in_front else 0.08, 0.45 if near else 0.95)
        down = random.uniform(-0.04, 0.45) if in_front else random.uniform(-0.09 if near else -0.3, 0.07)
        head = np.array([box[::2].mean(), box[1]]) + size * (across, down * random.uniform(0.2, 1))
        width, height = size * scale * (random.uniform(0.75, 1.25), 1)
        return np.array([head[0] - width / 2, head[1], head[0] + width / 2, head[1] + height])

    def _boxes(self, cut_off: bool) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """The person's box in the crop, and those of the people behind and in front."""
        random, size = self.random, np.tile(BOX[2:] - BOX[:2], 2)
        box = BOX + random.normal(0, JITTER) * size
        box[3] += cut_off * random.uniform(0, 0.9) * size[1]
        sides = random.random(random.choice(len(NEIGHBOURS), p=NEIGHBOURS)) < 0.4
        boxes = np.array([box, *(self._neighbour(box, in_front) for in_front in sorted(sides))])
        behind = int((~sides).sum())
        if behind and random.random() < 0.5:  # a detector's box tends to take in part of someone who is just behind
            taken = (boxes[1] - box).clip(-size * (0.4, 0.1, 0, 0), size * (0, 0, 0.4, 0)) * random.uniform(0.3, 1)
            corner, stretch = np.tile(box[:2], 2), size / np.tile(size[:2] + taken[2:] - taken[:2], 2)
            boxes = (boxes - corner - np.tile(taken[:2], 2)) * stretch + corner
        return boxes[0], list(boxes[1 : 1 + behind]), list(boxes[1 + behind :])

    def _degraded(self, pixels: Pixels) -> Pixels:
        """As a surveillance camera would show it: tinted, small, noisy and compressed."""
        random = self.random
        saturation = 0 if random.random() < 0.1 else random.uniform(0.4, 1.3)
        gains = random.uniform(0.6, 1.4) * random.uniform(0.92, 1.08, (3, 1))
        tint = np.column_stack([gains * (saturation * np.eye(3) + (1 - saturation) / 3), [random.uniform(-10, 25)] * 3])
        scale = min(1, random.uniform(0.3, 1.5))
        small = cv2.transform(resize(pixels, round(HEIGHT * scale), round(WIDTH * scale)), tint)
        noise = random.standard_normal((*small.shape[:2], 1), np.float32) * random.exponential(2.5)
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 100))]
        _, jpeg = cv2.imencode(".jpg", (small + noise).clip(0, 255).astype(np.uint8), quality)
        return resize(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8), HEIGHT, WIDTH)

    def sample(self) -> Sample:
        random = self.random
        block, cut_off = random.random(2) < (BLOCKS, 0.15)  # the second is by the picture's lower edge
        shade = random.uniform(10, 60) if random.random() < 0.8 else random.uniform(60, 200)
        coat = (shade * random.uniform(0.85, 1.15, 3)).astype(np.float32) if random.random() < 0.45 else None
        box, behind, in_front = self._boxes(cut_off)
        layers = [self._placed(each, None if block else coat, block) for each in (*behind, box, *in_front)]
        own, pixels, labels = layers[len(behind)], self._background(), np.full((HEIGHT, WIDTH), BACKGROUND, np.uint8)
        pixels = pixels // 8 + 110 if block else pixels
        # Anyone may be in their own surroundings, or a pasted edge would tell who is meant.
        if random.random() < 0.6:
            native = own if random.random() < 0.7 else layers[0]
            inside = native.labels != OUTSIDE
            for source, target in (native.pixels, pixels), (native.labels, labels):
                cv2.copyTo(source, inside.view(np.uint8), target)
        heads, shown = np.where(labels > OWN, np.float32(-1), np.float32(0)), np.full(labels.shape, -1, np.int8)
        for number, layer in enumerate(layers):
            alpha = np.asarray(cv2.GaussianBlur((body := layer.labels == OWN).astype(np.float32), (3, 3), 0.6))
            pixels = np.asarray(cv2.blendLinear(layer.pixels, pixels, alpha, 1 - alpha), np.uint8)
            labels[body], shown[body], heads[body] = OWN if layer is own else OTHER, number, 0
        if (labels == OWN).sum() < LEAST_VISIBLE * (own.labels == OWN).sum():
            return self.sample()
        for number, layer in enumerate(layers):
            if (head := layer.head < 1).any() and (shown[head] == number).mean() >= HEAD_VISIBLE:
                heads = np.where(layer.head < 3, np.maximum(heads, np.exp(-2 * np.minimum(layer.head, 3))), heads)
        pixels = self._degraded(pixels)
        edges: tuple[Any, ...] = (
            np.s_[round(BOX[3]) :],
            np.s_[:, : round(BOX[0])],
            np.s_[:, round(BOX[2]) :],
            np.s_[: round(BOX[1])],
        )
        for edge, beyond_the_picture in zip(edges, [cut_off, *(random.random(3) < 0.05)], strict=True):
            if beyond_the_picture:
                pixels[edge], labels[edge], heads[edge] = 0, BACKGROUND, 0
        return Sample(pixels, labels, heads)
