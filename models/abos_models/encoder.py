"""The product's door to a model: RGB arrays in; boxes, confidences and embeddings out. It imports no torch.

Axes: M people, R points of P1, D embedding size. Boxes are x1, y1, x2, y2 in the given picture's pixels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np

from abos_models.boxes import iou, least_vote, suppress, witnesses_for
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels, aligned, cut, pad, resize
from abos_models.settings import MOST_CUT, STRIDE, InferenceSettings, ModelInfo
from abos_models.tiling import first_scale, tiles

BATCH = 8  # crops at a time
NARROWEST = 4  # pixels; what is left of a box at the picture's edge may be no person's worth


class Runtime(Protocol):
    """The network, on ONNX Runtime or on torch."""

    info: ModelInfo

    def scene(self, picture: Pixels) -> Sequence[Floats]:
        """Each point's confidence [R], box [R, 4] and single-pass embedding [R, D]."""

    def crops(self, crops: Pixels) -> Floats:
        """[M, D] for [M, h, w, 3]."""


@dataclass(frozen=True)
class People:
    """By falling confidence."""

    boxes: Floats  # [M, 4]
    confidences: Floats  # [M]
    embeddings: Floats  # [M, D] unit vectors


class Encoder:
    def __init__(self, runtime: Runtime, single_pass: bool = False) -> None:
        """With `single_pass`, the detector's own embeddings stand in for those of the crop pass."""
        self.runtime, self.info = runtime, runtime.info
        self.single_pass = single_pass or self.info.network.embedding == "single-pass"

    def find_people(self, picture: Pixels) -> People:
        boxes, confidences, *embeddings = self._detect(picture, self.info.inference)
        return People(boxes, confidences, embeddings[0] if self.single_pass else self.embed_boxes(picture, boxes))

    def detect(self, picture: Pixels) -> tuple[Floats, Floats]:
        """Boxes and confidences alone. The picture may be a small crop, so it is not blown up to a scene's size."""
        return self.detect_at(picture, min(first_scale(len(picture), picture.shape[1], self.info.inference), 2))

    def detect_at(self, picture: Pixels, scale: float) -> tuple[Floats, Floats]:
        """The same for a frame or a part of one, at the whole frame's scale."""
        boxes, confidences, *_ = self._detect(
            picture, msgspec.structs.replace(self.info.inference, scale_limits=(scale, scale))
        )
        return boxes, confidences

    def embed_boxes(self, picture: Pixels, boxes: Floats) -> Floats:
        """The people at the given boxes, whether or not the detector would find them."""
        if not self.single_pass:
            return self.embed_crops([cut(picture, box) for box in boxes])
        (height, width), settings = picture.shape[:2], self.info.inference
        first = first_scale(height, width, settings)
        too_tall = (boxes[:, 3] - boxes[:, 1]) * first / (settings.tallest or np.inf)
        scales = first / settings.scale_step ** np.ceil(np.log(too_tall.clip(min=1)) / np.log(settings.scale_step))
        embeddings = np.empty((len(boxes), self.info.network.p1_channels), np.float32)
        for scale in np.unique(scales):
            scaled = resize(picture, round(height * scale), round(width * scale))
            embeddings[scales == scale] = self._read_points(scaled, boxes[scales == scale] * np.float32(scale))
        return embeddings

    def embed_crops(self, crops: Sequence[Pixels]) -> Floats:
        """Pictures that each show one person."""
        network = self.info.network
        parts = [np.empty((0, network.p1_channels if self.single_pass else network.dimensions), np.float32)]
        if not self.single_pass:
            for start in range(0, len(crops), BATCH):
                batch = np.stack([resize(crop, *network.close_up) for crop in crops[start : start + BATCH]])
                parts.append(self.runtime.crops(batch))
        else:
            parts += [self._embed_in_neutral_scene(crop) for crop in crops]
        return np.concatenate(parts)

    def _scene(self, picture: Pixels) -> Sequence[Floats]:
        if not self.info.detects:
            raise AbosError(f"the model {self.info.name} is an embedder alone: its detector has not been trained")
        return self.runtime.scene(pad(picture, self.info.network.mean))[: 3 if self.single_pass else 2]

    def _detect(self, picture: Pixels, settings: InferenceSettings) -> list[Floats]:
        found = []
        for tile in tiles(picture, settings):
            confidences, boxes, *embeddings = self._scene(tile.pixels)
            keep = (confidences >= least_vote(settings)) & tile.answers_for(boxes)
            needed = witnesses_for(boxes[keep], settings, finest=not tile.sizes[0])
            found.append([tile.to_picture(boxes[keep]), confidences[keep], needed, *(x[keep] for x in embeddings)])
        boxes, confidences, needed, *rest = (np.concatenate(column) for column in zip(*found, strict=True))
        limits = np.tile(picture.shape[1::-1], 2).astype(np.float32)
        rows, boxes, confidences = suppress(boxes.clip(0, limits), confidences, needed, settings)
        sides = boxes[:, 2:] - boxes[:, :2]
        whole, margins = (sides >= NARROWEST).all(1), sides * np.array(settings.margin, np.float32)
        boxes = (boxes + np.hstack([-margins, margins])).clip(0, limits)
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


class QueryEncoder(Encoder):
    """It can also tell a crop that shows only the upper part of someone."""

    def __init__(self, runtime: Runtime, cuts_and_embeddings: Callable[[Pixels], Sequence[Floats]]) -> None:
        super().__init__(runtime)
        self.cuts_and_embeddings = cuts_and_embeddings

    def embed_query(self, picture: Pixels, box: Floats, tight: bool) -> tuple[Floats, float]:
        """With the share of the person's height that lies below the box. A `tight` box is all of a crop."""
        if self.info.network.embedding != "embedder":
            return (self.embed_crops([cut(picture, box)]) if tight else self.embed_boxes(picture, box[None]))[0], 0
        cuts, embeddings = self.cuts_and_embeddings(resize(cut(picture, box), *self.info.network.close_up)[None])
        return embeddings[0], float(cuts[0].clip(0, MOST_CUT))
