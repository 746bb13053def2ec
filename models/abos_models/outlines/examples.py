"""People with outlines to train on: COCO's own, and model-labelled ones that SAM draws from boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from abos_models.datasets.records import Scene
from abos_models.outlines.segmenter import OTHER, OWN, window_of
from abos_models.pictures import Pixels, resize

TEACHER = "facebook/sam-vit-base"
SIDE, CELL = 1024, 16  # of SAM's input, and of a cell of its embedding
TILE = 256, 128  # many crops are tiled into one input, since its encoder takes seconds on a CPU
BORDER = 16  # pixels around a crop within its tile, so that SAM does not take the tile for the object
TORSO = [(0.5, 0.3), (0.5, 0.55)]  # point prompts, as shares of a crop's width and height
SHORTEST, TALLEST = 70, 200  # pixels. Shorter people are left out, and taller ones are scaled down
UPRIGHT = 1.2  # the least ratio of height to width
LEAST_QUALITY = 0.82  # SAM's own estimate of its mask's IoU
UNKNOWN = 255  # the label of pixels in a crowd, or in the box of someone without an outline


@dataclass
class Example:
    pixels: Pixels
    labels: Pixels  # [H, W], a class for each pixel


def read_scene(scene: Scene) -> Pixels:
    return np.asarray(Image.open(scene.path).convert("RGB"))


def examples_in(scene: Scene) -> Iterator[Example]:
    """Each upright person who has an outline, with their surroundings."""
    picture, boxes = read_scene(scene), np.array([person.box for person in scene.people], np.float32)
    for person, box in zip(scene.people, boxes, strict=True):
        width, height = box[2:] - box[:2]
        if not person.outline or height < SHORTEST or height < UPRIGHT * width:
            continue
        labels = np.zeros(picture.shape[:2], np.uint8)
        for each, its_box in sorted(zip(scene.people, boxes, strict=True), key=lambda x: bool(x[0].outline)):
            if not each.outline:
                labels[window_of(its_box, labels.shape)] = UNKNOWN
            for polygon in each.outline:
                points = np.reshape(polygon, (-1, 2)).round().astype(np.int32)
                cv2.fillPoly(labels, [points], [OWN if each is person else OTHER])
        window = window_of(box + np.array([-0.4, -0.12, 0.4, 0.12]) * ((width, height) * 2), labels.shape)
        scale = min(1, TALLEST / height)
        size = [round(side * scale) for side in labels[window].shape]
        labels = np.asarray(cv2.resize(labels[window], size[::-1], interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
        yield Example(resize(picture[window], *size), labels)


def _largest_part(mask: NDArray[np.bool_]) -> Pixels:
    """Without specks and holes."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray(cv2.fillPoly(np.zeros(mask.shape, np.uint8), [max(contours, key=cv2.contourArea)], [1]), np.uint8)


def _is_whole_person(mask: NDArray[np.bool_]) -> bool:
    """Whether a crop's mask has a head, a torso and legs, and leaves the corners beside the head free."""
    bands = np.array([band.mean() for band in np.array_split(mask, 10)])
    head, beside = mask[: len(mask) // 8], mask.shape[1] // 6
    corners = (head[:, :beside].mean() + head[:, -beside:].mean()) / 2
    return bool(0.04 < bands[0] < 0.45 and bands[2:6].min() > 0.3 and bands[1:9].min() > 0.13 and corners < 0.08)


class Teacher:
    def __init__(self) -> None:
        from transformers import SamModel

        self.sam = SamModel.from_pretrained(TEACHER).eval()
        self.sam.vision_encoder.bfloat16()
        self.places = [(top, left) for top in range(0, SIDE, TILE[0]) for left in range(0, SIDE, TILE[1])]

    @torch.inference_mode()
    def label(self, crops: Sequence[Pixels]) -> Iterator[Example]:
        """Outline the person in each crop, and yield those of which SAM is sure."""
        inner = [resize(crop, TILE[0] - 2 * BORDER, TILE[1] - 2 * BORDER) for crop in crops]
        for start in range(0, len(crops), len(self.places)):
            mosaic = np.zeros((SIDE, SIDE, 3), np.uint8)
            for crop, (top, left) in zip(inner[start:], self.places, strict=False):
                tile = mosaic[top : top + TILE[0], left : left + TILE[1]]
                tile[:] = np.median(crop[:, [0, -1]], (0, 1)).round()
                tile[BORDER:-BORDER, BORDER:-BORDER] = crop
            scaled = (torch.from_numpy(mosaic) - torch.tensor([123.7, 116.3, 103.5])) / torch.tensor([58.4, 57.1, 57.4])
            embedding = self.sam.get_image_embeddings(scaled.permute(2, 0, 1)[None].bfloat16()).float()
            for crop, place in zip(crops[start:], self.places, strict=False):
                size = [round(side * min(1, TALLEST / len(crop))) for side in crop.shape[:2]]
                masks = (cv2.resize(logits, size[::-1]) > 0 for logits in self._decode(embedding, *place))
                if (mask := next(filter(_is_whole_person, masks), None)) is not None:
                    yield Example(resize(crop, *size), _largest_part(mask) * np.uint8(OWN))

    def _decode(self, embedding: torch.Tensor, top: int, left: int) -> list[np.ndarray]:
        """Run SAM's decoder on one tile's cells alone. Returns the logits of its good masks, the best first."""
        corner, size = np.array([left, top]) + BORDER, np.array(TILE[::-1]) - 2 * BORDER
        points = torch.tensor(corner + size * np.array(TORSO)).float()[None, None]
        box = torch.tensor([*corner, *corner + size]).float()[None, None]
        sparse, dense = self.sam.prompt_encoder(points, torch.ones(1, 1, len(TORSO)), box, None)
        cells = ..., slice(top // CELL, (top + TILE[0]) // CELL), slice(left // CELL, (left + TILE[1]) // CELL)
        positions = self.sam.get_image_wide_positional_embeddings()
        masks, quality = self.sam.mask_decoder(embedding[cells], positions[cells], sparse, dense[cells], True)[:2]
        edge, quality = BORDER // 4, quality[0, 0]  # the masks have a stride of 4
        good = [n for n in quality.argsort(descending=True) if quality[n] >= LEAST_QUALITY]
        return [masks[0, 0, n, edge:-edge, edge:-edge].numpy() for n in good]
