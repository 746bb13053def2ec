"""Boxes from two teachers, DETR and Intel's detector, for pictures whose own labels are loose or missing.

DETR knows people in every posture; Intel's detector knows small pedestrians. A box is a target where DETR is sure, or
where two of DETR, Intel's detector and the labels agree. Any other guess is neither a target nor background.
"""

from pathlib import Path
from typing import Any

import numpy as np
import openvino
import torch
from PIL import Image
from transformers import AutoModelForObjectDetection

from abos_models.boxes import iou
from abos_models.pictures import Floats
from abos_models.training.trainer import pick_precision

Annotation = dict[str, Any]

DETR, DETR_PERSON, DETR_SIDE = "facebook/detr-resnet-50", 1, 640
MEAN, STD = np.array([123.675, 116.28, 103.53], np.float32), np.array([58.395, 57.12, 57.375], np.float32)
SURE, LIKELY, POSSIBLE = 0.95, 0.7, 0.4
PLAIN = 48  # pixels, from which DETR misses few people
SAME = 0.5  # IoU


class Teachers:
    def __init__(self, intel_graph: Path) -> None:
        self.detr = AutoModelForObjectDetection.from_pretrained(DETR).to(memory_format=torch.channels_last)
        backbone, precision = self.detr.model.backbone, pick_precision("auto", torch.device("cpu"))
        backbone.forward = torch.autocast("cpu", precision, precision != torch.float32)(backbone.forward)
        self.detr.model.input_projection.register_forward_pre_hook(lambda _, maps: maps[0].float())
        self.intel = openvino.Core().compile_model(intel_graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    @torch.inference_mode()
    def _ask_detr(self, picture: Image.Image) -> tuple[Floats, Floats]:
        width, height = (round(side * DETR_SIDE / max(picture.size)) for side in picture.size)
        pixels = (np.asarray(picture.resize((width, height))) - MEAN) / STD
        answer = self.detr(pixel_values=torch.from_numpy(pixels[None]).permute(0, 3, 1, 2))
        centres, sizes = np.hsplit(answer.pred_boxes[0].numpy(), 2)
        return np.hstack([centres - sizes / 2, centres + sizes / 2]), answer.logits[0].softmax(1)[
            :, DETR_PERSON
        ].numpy()

    def _ask_intel(self, picture: Image.Image) -> tuple[Floats, Floats]:
        height, width = list(self.intel.input().shape)[2:]
        bgr = np.asarray(picture.resize((width, height)), np.float32)[..., ::-1]
        rows = self.intel(bgr.transpose(2, 0, 1)[None].copy())[0][0, 0]
        rows = rows[np.cumprod(rows[:, 0] >= 0) > 0]  # a row of -1 ends them
        return rows[:, 3:], rows[:, 2]

    def without_look_alikes(self, picture: Image.Image, people: list[Annotation]) -> list[Annotation]:
        """From `label`, without the doubtful boxes that are Intel's alone though DETR could have seen them."""
        boxes, scores = self._ask_intel(picture.convert("RGB"))
        own = boxes[scores >= POSSIBLE].clip(0, 1) * np.tile(picture.size, 2)

        def is_look_alike(person: Annotation) -> bool:
            x, y, width, height = person["bbox"]
            intels = (iou(np.array([x, y, x + width, y + height]), own) > 0.9).any()
            return bool(person["iscrowd"] and intels and height * DETR_SIDE / max(picture.size) >= PLAIN)

        return [person for person in people if not is_look_alike(person)]

    def label(self, picture: Image.Image, given: list[Annotation]) -> list[Annotation]:
        """`given` are the picture's own boxes, which bear witness, but whose edges are not trusted."""
        picture = picture.convert("RGB")
        (detr, sureness), (intel, intel_sureness) = (
            (boxes[scores >= POSSIBLE].clip(0, 1) * np.tile(picture.size, 2), scores[scores >= POSSIBLE])
            for boxes, scores in (self._ask_detr(picture), self._ask_intel(picture))
        )
        labels = np.array([person["bbox"] for person in given], np.float32).reshape(-1, 4)
        labels[:, 2:] += labels[:, :2]

        def seen(box: Floats, among: Floats) -> bool:
            return bool((iou(box, among.reshape(-1, 4)) >= SAME).any())

        witnesses = np.concatenate([intel, labels])
        guesses = [
            (detr[i], sureness[i] >= (LIKELY if seen(detr[i], witnesses) else SURE)) for i in (-sureness).argsort()
        ]
        guesses += [
            (box, score >= LIKELY and seen(box, labels)) for box, score in zip(intel, intel_sureness, strict=True)
        ]
        guesses += [(box, False) for box in labels]
        kept: list[Floats] = []
        people = []
        for box, target in sorted(guesses, key=lambda guess: not guess[1]):
            if not seen(box, np.array(kept)):
                kept.append(box)
                bbox = np.append(box[:2], box[2:] - box[:2]).round(1).tolist()
                people.append({"bbox": bbox, "iscrowd": int(not target)})
        return people
