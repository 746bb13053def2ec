"""The product's door to a model: RGB arrays in; boxes, confidences and embeddings out. It imports no torch.

Axes: M people, R points of P1, D embedding size. Boxes are x1, y1, x2, y2 in the given picture's pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np

from abos_models.boxes import iou, least_vote, suppress
from abos_models.looks import first_scale, looks
from abos_models.pictures import Floats, Pixels, aligned, cut, pad, resize
from abos_models.settings import STRIDE, InferenceSettings, ModelInfo

BATCH = 16  # close-ups at a time
NARROWEST = 4  # pixels; what is left of a box at the picture's edge may be no person's worth


class Runtime(Protocol):
    """The network, on ONNX Runtime or on torch."""

    info: ModelInfo

    def scene(self, picture: Pixels) -> Sequence[Floats]:
        """Each point's confidence [R] and box [R, 4]; from a single-pass network also its embedding [R, D]."""

    def close_ups(self, crops: Pixels) -> Floats:
        """[M, D] for [M, h, w, 3]."""


@dataclass(frozen=True)
class People:
    """By falling confidence."""

    boxes: Floats  # [M, 4]
    confidences: Floats  # [M]
    embeddings: Floats  # [M, D] unit vectors


class Encoder:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.info = runtime.info
        self.close_up = self.info.network.embedding == "close-up"

    def find_people(self, picture: Pixels) -> People:
        boxes, confidences, *embeddings = self._detect(picture, self.info.inference)
        return People(boxes, confidences, self.embed_boxes(picture, boxes) if self.close_up else embeddings[0])

    def detect(self, picture: Pixels) -> tuple[Floats, Floats]:
        """Boxes and confidences alone. The picture may be a small crop, so it is not blown up to a scene's size."""
        least, most = self.info.inference.scale_limits
        settings = msgspec.structs.replace(self.info.inference, scale_limits=(min(least, 2), min(most, 2)))
        boxes, confidences, *_ = self._detect(picture, settings)
        return boxes, confidences

    def embed_boxes(self, picture: Pixels, boxes: Floats) -> Floats:
        """The people at the given boxes, whether or not the detector would find them."""
        if self.close_up:
            return self.embed_crops([cut(picture, box) for box in boxes])
        height, width = picture.shape[:2]
        scale = first_scale(height, width, self.info.inference)
        scaled = resize(picture, round(height * scale), round(width * scale))
        return self._read_points(scaled, boxes * np.float32(scale))

    def embed_crops(self, crops: Sequence[Pixels]) -> Floats:
        """Pictures that each show one person."""
        network = self.info.network
        parts = [np.empty((0, network.dimensions), np.float32)]
        if self.close_up:
            for start in range(0, len(crops), BATCH):
                batch = np.stack([resize(crop, *network.close_up) for crop in crops[start : start + BATCH]])
                parts.append(self.runtime.close_ups(batch))
        else:
            parts += [self._embed_in_neutral_scene(crop) for crop in crops]
        return np.concatenate(parts)

    def _scene(self, picture: Pixels) -> Sequence[Floats]:
        return self.runtime.scene(pad(picture, self.info.network.mean))

    def _detect(self, picture: Pixels, settings: InferenceSettings) -> list[Floats]:
        found = []
        for look in looks(picture, settings):
            confidences, boxes, *embeddings = self._scene(look.pixels)
            keep = (confidences >= least_vote(settings)) & look.answers_for(boxes)
            found.append([look.to_picture(boxes[keep]), confidences[keep], *(x[keep] for x in embeddings)])
        boxes, confidences, *rest = (np.concatenate(column) for column in zip(*found, strict=True))
        boxes = boxes.clip(0, np.tile(picture.shape[1::-1], 2).astype(np.float32))
        rows, boxes, confidences = suppress(boxes, confidences, settings)
        whole = (boxes[:, 2:] - boxes[:, :2] >= NARROWEST).all(1)
        return [boxes[whole].round(1), confidences[whole], *(column[rows[whole]] for column in rest)]

    def _read_points(self, picture: Pixels, boxes: Floats) -> Floats:
        """The single pass's embedding for each box: at the point that detects it best, or else at its centre."""
        height, width = picture.shape[:2]
        confidences, guesses, embeddings = self._scene(picture)
        x, y = (((boxes[:, :2] + boxes[:, 2:]) / 2).clip(0, (width - 1, height - 1)) // STRIDE).astype(int).T
        centres = y * (aligned(width) // STRIDE) + x
        overlap = iou(boxes[:, None], guesses)  # [M, R]
        merit = np.where(overlap >= 0.5, overlap * confidences, 0)
        return embeddings[np.where(merit.any(1), merit.argmax(1), centres)]

    def _embed_in_neutral_scene(self, crop: Pixels) -> Floats:
        height = self.info.inference.usual_height
        width = int(np.clip(round(height * crop.shape[1] / crop.shape[0]), 1, 2 * height))
        scene = np.full((2 * height, 2 * height, 3), self.info.network.mean).astype(np.uint8)
        top, left = height // 2, height - width // 2
        scene[top : top + height, left : left + width] = resize(crop, height, width)
        return self._read_points(scene, np.array([[left, top, left + width, top + height]], np.float32))
