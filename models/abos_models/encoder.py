"""The inference API: RGB arrays in; boxes, confidences and embeddings out. It does not import torch.

Axes: M people, R points of P1, D embedding size. Boxes are x1, y1, x2, y2 in the given picture's pixels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np

from abos_models.boxes import iou, min_vote_score, suppress, votes_needed
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels, aligned, cut, pad, resize
from abos_models.settings import MAX_TRUNCATION, STRIDE, InferenceSettings, ModelInfo
from abos_models.tiling import Tile, first_scale, tiles

BATCH = 8  # crops at a time
NARROWEST = 4  # pixels; a narrower box, such as one clipped at the picture's edge, is dropped


class Runtime(Protocol):
    """The network, on ONNX Runtime or on torch."""

    info: ModelInfo

    def scene(self, picture: Pixels) -> Sequence[Floats]:
        """Each point's confidence [R] and box [R, 4], and the rest that `network.abos.Abos.forward` describes."""

    def bodies(self, colours: Floats, p1: Floats, boxes: Floats) -> Floats:
        """Single-pass embeddings [M, D], sampled at the boxes from a scene's two feature maps."""

    def crops(self, crops: Pixels, quick: bool = False) -> Floats:
        """Embeddings [M, D] of crops [M, h, w, 3]."""


@dataclass(frozen=True)
class People:
    """The detections in one picture, in descending order of confidence."""

    boxes: Floats  # [M, 4]
    confidences: Floats  # [M]
    embeddings: Floats  # [M, D] unit vectors
    single_pass: Floats | None = None  # [M, D] the detector's own embeddings, by which people are tracked


class Encoder:
    def __init__(self, runtime: Runtime, single_pass: bool = False) -> None:
        """With `single_pass`, the detector's own embeddings are used instead of embedding each crop."""
        self.runtime, self.info = runtime, runtime.info
        self.single_pass = single_pass or self.info.network.embedding == "single-pass"
        self.cascade = self.info.network.cascade and not self.single_pass

    def find_people(self, picture: Pixels, quick: bool = True) -> People:
        """Detect and embed everyone. A cascade uses its quick embedder, unless `quick` is False."""
        boxes, confidences, *embeddings = self._detect(picture, self.info.inference, embed=self.single_pass)
        return People(boxes, confidences, embeddings[0] if embeddings else self.embed_boxes(picture, boxes, quick))

    def detect(self, picture: Pixels) -> tuple[Floats, Floats]:
        """Boxes and confidences only. The picture may be a small crop, so it is enlarged at most twofold."""
        return self.detect_at(picture, min(first_scale(len(picture), picture.shape[1], self.info.inference), 2))

    def detect_at(self, picture: Pixels, scale: float) -> tuple[Floats, Floats]:
        """Boxes and confidences at a given scale, so that a region of a frame is scaled as the whole frame is."""
        boxes, confidences = self._detect(picture, self._at(scale))
        return boxes, confidences

    def detect_for_tracking(self, picture: Pixels, scale: float) -> tuple[Floats, Floats, Floats]:
        """As `detect_at`, plus single-pass embeddings [M, D]; or [M, 0] if the network has no body sampler."""
        boxes, confidences, *embeddings = self._detect(picture, self._at(scale), self.info.network.samples_bodies)
        return boxes, confidences, embeddings[0] if embeddings else boxes[:, :0]

    def detect_objects(self, picture: Pixels) -> Floats:
        """The boxes of vehicles and screens, which may identify someone. Only a YOLOX model detects them."""
        if self.info.network.family != "yolox":
            return np.empty((0, 4), np.float32)
        return self._detect(picture, self.info.inference, objects=True)[0]

    def embed_boxes(self, picture: Pixels, boxes: Floats, quick: bool = False) -> Floats:
        """Embed the people at the given boxes, whether or not the detector would find them."""
        if not self.single_pass:
            return self.embed_crops([cut(picture, box) for box in boxes], quick)
        (height, width), settings = picture.shape[:2], self.info.inference
        first = first_scale(height, width, settings)
        too_tall = (boxes[:, 3] - boxes[:, 1]) * first / (settings.tallest or np.inf)
        scales = first / settings.scale_step ** np.ceil(np.log(too_tall.clip(min=1)) / np.log(settings.scale_step))
        embeddings = self._no_embeddings(len(boxes), single_pass=True)
        for scale in np.unique(scales):
            scaled = resize(picture, round(height * scale), round(width * scale))
            embeddings[scales == scale] = self._embed_single_pass(scaled, boxes[scales == scale] * np.float32(scale))
        return embeddings

    def embed_crops(self, crops: Sequence[Pixels], quick: bool = False) -> Floats:
        """Embed crops of one person each. `quick` selects the quick embedder, if the model has one."""
        network, parts = self.info.network, [self._no_embeddings(0, self.single_pass)]
        if self.single_pass:
            return np.concatenate([*parts, *map(self._embed_in_neutral_scene, crops)])
        quick &= self.cascade
        size = network.quick_crop if quick else network.close_up
        for start in range(0, len(crops), BATCH):
            batch = np.stack([resize(crop, *size) for crop in crops[start : start + BATCH]])
            parts.append(self.runtime.crops(batch, quick))
        return np.concatenate(parts)

    def embed_views(self, crops: Sequence[Pixels]) -> Floats:
        """Embed crops as indexing does: with the quick embedder, if the model has one."""
        return self.embed_crops(crops, quick=True)

    def _no_embeddings(self, count: int, single_pass: bool) -> Floats:
        network = self.info.network
        from_p1 = single_pass and not network.samples_bodies
        return np.empty((count, network.p1_channels if from_p1 else network.dimensions), np.float32)

    def _at(self, scale: float) -> InferenceSettings:
        return msgspec.structs.replace(self.info.inference, scale_limits=(scale, scale))

    def _scene(self, picture: Pixels) -> Sequence[Floats]:
        if not self.info.detects:
            raise AbosError(f"the model {self.info.name} is an embedder alone: its detector has not been trained")
        return self.runtime.scene(pad(picture, self.info.network.mean))

    def _detect(
        self, picture: Pixels, settings: InferenceSettings, embed: bool = False, objects: bool = False
    ) -> list[Floats]:
        """Run the detector on every tile, then NMS. Returns boxes, confidences and, with `embed`, embeddings."""
        found, tile_outputs = [], list[tuple[Tile, Sequence[Floats]]]()
        for number, tile in enumerate(tiles(picture, settings)):
            confidences, boxes, *rest = self._scene(tile.pixels)
            confidences = rest[0].max(1) if objects else confidences
            points = np.flatnonzero(confidences >= min_vote_score(settings))
            points = points[tile.owns(boxes[points])]
            needed = votes_needed(boxes[points], settings, finest=not tile.sizes[0])
            boxes, confidences = tile.to_picture(boxes[points]), confidences[points]
            if settings.small_side and not objects:
                confidences = confidences * ((boxes[:, 2:] - boxes[:, :2]).max(1) / settings.small_side).clip(max=1)
            found.append([boxes, confidences, needed, points * 0 + number, points])
            tile_outputs.append((tile, rest if embed else []))
        boxes, confidences, needed, *origins = (np.concatenate(column) for column in zip(*found, strict=True))
        limits = np.tile(picture.shape[1::-1], 2).astype(np.float32)
        rows, boxes, confidences = suppress(boxes.clip(0, limits), confidences, needed, settings)
        sides = boxes[:, 2:] - boxes[:, :2]
        whole, margins = (sides >= NARROWEST).all(1), sides * np.array(settings.margin, np.float32)
        boxes = (boxes + np.hstack([-margins, margins])).clip(0, limits)[whole].round(1)
        if not embed:
            return [boxes, confidences[whole]]
        embeddings = self._no_embeddings(len(boxes), single_pass=True)
        numbers, points = (column[rows[whole]] for column in origins)
        for number in np.unique(numbers):
            (tile, outputs), own = tile_outputs[number], numbers == number
            if self.info.network.samples_bodies:
                embeddings[own] = self.runtime.bodies(outputs[-2], outputs[-1], tile.from_picture(boxes[own]))
            else:
                embeddings[own] = outputs[0][points[own]]
        return [boxes, confidences[whole], embeddings]

    def _embed_single_pass(self, picture: Pixels, boxes: Floats) -> Floats:
        """The single-pass embedding of each box.

        Without a body sampler, it is P1 at the point that best predicts the box, or else at the box's centre.
        """
        height, width = picture.shape[:2]
        confidences, predicted, embeddings, *maps = self._scene(picture)
        if self.info.network.samples_bodies:
            return self.runtime.bodies(maps[0], maps[1], boxes)
        x, y = (((boxes[:, :2] + boxes[:, 2:]) / 2).clip(0, (width - 1, height - 1)) // STRIDE).astype(int).T
        centres = y * (aligned(width) // STRIDE) + x
        overlap = iou(boxes[:, None], predicted)  # [M, R]
        quality = np.where(overlap >= 0.5, overlap * confidences, 0)
        return embeddings[np.where(quality.any(1), quality.argmax(1), centres)]

    def _embed_in_neutral_scene(self, crop: Pixels) -> Floats:
        height = self.info.inference.usual_height
        width = int(np.clip(round(height * crop.shape[1] / crop.shape[0]), 1, 2 * height))
        scene = np.full((2 * height, 2 * height, 3), self.info.network.mean).astype(np.uint8)
        top, left = height // 2, height - width // 2
        scene[top : top + height, left : left + width] = resize(crop, height, width)
        return self._embed_single_pass(scene, np.array([[left, top, left + width, top + height]], np.float32))


class QueryEncoder(Encoder):
    """An encoder that also estimates how much of a person is truncated below a crop."""

    def __init__(self, runtime: Runtime, cuts_and_embeddings: Callable[[Pixels], Sequence[Floats]]) -> None:
        super().__init__(runtime)
        self.cuts_and_embeddings = cuts_and_embeddings

    def embed_query(self, picture: Pixels, box: Floats, tight: bool) -> tuple[Floats, float]:
        """The embedding, and the share of the person's height below the box. `tight` means the picture is a crop."""
        if self.info.network.embedding != "embedder":
            return (self.embed_crops([cut(picture, box)]) if tight else self.embed_boxes(picture, box[None]))[0], 0
        cuts, embeddings = self.cuts_and_embeddings(resize(cut(picture, box), *self.info.network.close_up)[None])
        return embeddings[0], float(cuts[0].clip(0, MAX_TRUNCATION))
