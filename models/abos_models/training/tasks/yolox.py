"""Training a YOLOX further. The weights that the run starts from stay on as a teacher, so that what they learned from
far more pictures is kept. The teacher sees each patch clean, and the student sees it as a poor camera would.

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
from abos_models.training.tasks.task import Course, Lesson, Task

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

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        self.teacher = copy.deepcopy(self.network).eval().requires_grad_(False)

    def batch(self, number: int, rng: Generator) -> Patches:
        settings, corpus = self.recipe.scenes, self.corpus
        patches = [
            make_patch(lambda: corpus.draw_scenes(1, rng)[0][1], self.course.cutouts, settings, rng)
            for _ in range(settings.per_step)
        ]
        return Patches(
            torch.from_numpy(np.stack([patch.pixels for patch in patches])),
            torch.from_numpy(np.stack([degraded(patch.pixels, settings, rng) for patch in patches])),
            [patch.boxes() for patch in patches],
            [patch.ignored() for patch in patches],
        )

    def learn(self, batch: Patches, step: int) -> Lesson:
        with self.course.autocast():
            own: Outputs = self.network.head(*self.network.stages_and_p1(batch.degraded))
            with torch.no_grad():
                taught: Outputs = self.teacher.head(*self.teacher.stages_and_p1(batch.clean))
        scores, wanted = own.scores, taught.scores
        logits = scores[..., 0].detach().logit(1e-6)
        owners = assign(Predictions(own.points, logits, logits, own.boxes), batch.boxes, batch.ignored, best=True)
        positive = owners >= 0
        starts = torch.tensor(np.cumsum([0, *map(len, batch.boxes[:-1])]), device=owners.device)
        truth = torch.cat(batch.boxes)[(owners + starts[:, None])[positive]]
        misses = generalized_box_iou_loss(own.boxes[positive], truth)

        # A person's score should be the IoU of their box. Where the labels are unsure, the teacher alone decides.
        labelled = wanted[..., 0].masked_fill(owners == BACKGROUND, 0)
        labelled[positive] = quality = (1 - misses.detach()).clamp(min=0)
        weight = self.recipe.loss.teacher_weight
        person = (labelled + weight * wanted[..., 0]) / (1 + weight)
        person = person.maximum(labelled * positive)  # someone whom the teacher misses is still to be found
        targets = torch.cat([person[..., None], wanted[..., 1:]], -1)
        sure = wanted.amax(-1).square()
        sure_boxes = (generalized_box_iou_loss(own.boxes, taught.boxes) * sure).sum() / sure.sum().clamp(min=1)
        return Lesson(
            {
                "scores": _score_loss(scores, targets) / targets.sum().clamp(min=1),
                "giou": BOX_WEIGHT * (misses * quality).sum() / quality.sum().clamp(min=1),
                "teacher_giou": BOX_WEIGHT * weight * sure_boxes,
            }
        )

    @torch.no_grad()
    def average(self) -> None:
        """Weights between the start and the end keep most of the gain, and forget less (Wortsman et al. 2022)."""
        for name, parameter in self.network.named_parameters():
            if name.startswith(("backbone.", "head.")):
                parameter.lerp_(self.teacher.get_parameter(name), self.recipe.start_share)
