"""Fine-tuning a YOLOX, with distillation from its starting weights so that it does not forget its pretraining.

The teacher gets each patch clean, and the student gets it degraded.

Axes: N pictures, R points, M people in a picture.
"""

import copy
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import generalized_box_iou_loss

from abos_models.network.head import Predictions
from abos_models.network.yolox import Outputs
from abos_models.training.detection_loss import BACKGROUND, assign
from abos_models.training.patches import degraded, make_patch
from abos_models.training.tasks.task import StepOutput, Task, TrainingContext

BOX_WEIGHT = 2


class Patches(NamedTuple):
    clean: Tensor  # [N, H, W, 3]
    degraded: Tensor
    boxes: list[Tensor]  # [M, 4] for each picture
    ignored: list[Tensor]  # [M]


def _score_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """The quality focal loss (Li et al. 2020), summed: a point counts by how far it is from its target."""
    entropy = F.binary_cross_entropy(scores.clamp(1e-6, 1 - 1e-6), targets, reduction="none")
    return (entropy * (scores - targets).abs()).sum()


class YoloxTask(Task[Patches]):
    parts = "network.backbone.", "network.pyramid.", "network.head."

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.teacher = copy.deepcopy(self.network).eval().requires_grad_(False)

    def batch(self, number: int, rng: Generator) -> Patches:
        settings, corpus = self.recipe.scenes, self.corpus
        patches = [
            make_patch(lambda: corpus.draw_scenes(1, rng)[0][1], self.context.cutouts, settings, rng)
            for _ in range(settings.per_step)
        ]
        return Patches(
            torch.from_numpy(np.stack([patch.pixels for patch in patches])),
            torch.from_numpy(np.stack([degraded(patch.pixels, settings, rng) for patch in patches])),
            [patch.boxes() for patch in patches],
            [patch.ignored() for patch in patches],
        )

    def training_step(self, batch: Patches, step: int) -> StepOutput:
        with self.context.autocast():
            student: Outputs = self.network.head(*self.network.stages_and_p1(batch.degraded))
            with torch.no_grad():
                teacher: Outputs = self.teacher.head(*self.teacher.stages_and_p1(batch.clean))
        scores, teacher_scores = student.scores, teacher.scores
        logits = scores[..., 0].detach().logit(1e-6)
        owners = assign(
            Predictions(student.points, logits, logits, student.boxes), batch.boxes, batch.ignored, best=True
        )
        positive = owners >= 0
        starts = torch.tensor(np.cumsum([0, *map(len, batch.boxes[:-1])]), device=owners.device)
        truth = torch.cat(batch.boxes)[(owners + starts[:, None])[positive]]
        giou_losses = generalized_box_iou_loss(student.boxes[positive], truth)

        # A person's score should be the IoU of their box. Where the labels are unsure, the teacher alone decides.
        labelled = teacher_scores[..., 0].masked_fill(owners == BACKGROUND, 0)
        labelled[positive] = quality = (1 - giou_losses.detach()).clamp(min=0)
        weight = self.recipe.loss.teacher_weight
        person = (labelled + weight * teacher_scores[..., 0]) / (1 + weight)
        person = person.maximum(labelled * positive)  # someone whom the teacher misses is still to be found
        targets = torch.cat([person[..., None], teacher_scores[..., 1:]], -1)
        sure = teacher_scores.amax(-1).square()
        sure_boxes = (generalized_box_iou_loss(student.boxes, teacher.boxes) * sure).sum() / sure.sum().clamp(min=1)
        return StepOutput(
            {
                "scores": _score_loss(scores, targets) / targets.sum().clamp(min=1),
                "giou": BOX_WEIGHT * (giou_losses * quality).sum() / quality.sum().clamp(min=1),
                "teacher_giou": BOX_WEIGHT * weight * sure_boxes,
            }
        )

    def average(self) -> None:
        self.move_towards(self.network.backbone, self.teacher.backbone)
        self.move_towards(self.network.head, self.teacher.head)
