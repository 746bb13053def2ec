"""Training the crop embedder by self-distillation, which needs no labels, and by TOIM where there are labels.

The student gets an augmented crop. Its target is the embedding of the clean crop by the weights before the run.

Axes: N crops, H x W pixels.
"""

import copy
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from abos_models.training.corpus import draw, with_context
from abos_models.training.crops import View, framed, synthetic_person
from abos_models.training.tasks.task import Person, StepOutput, Task, TrainingContext, stacked, teacher_losses
from abos_models.training.toim import UNLABELLED, Toim

CUT_WEIGHT = 2


class Views(NamedTuple):
    clear: Tensor  # [N, H, W, 3]
    hard: Tensor  # [N, H, W, 3]
    visible: Tensor  # [N, H, W]
    cut: Tensor  # [N]
    labels: Tensor  # [N]


class EmbedderTask(Task[Views]):
    parts = ("network.embedder.",)
    toim: Toim

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        corpus, loss = self.corpus, self.recipe.loss
        self.people, self.weights = corpus.everyone()
        self.known = len(corpus.people) if loss.identity_weight else 0
        corpus.require_people(self.known if loss.identity_weight else len(self.people))
        self.toim = Toim(self.known, self.recipe.network.embedding_size, loss).to(context.device)
        self.teacher = copy.deepcopy(self.network.embedder).eval().requires_grad_(False)

    def begin(self) -> None:
        if self.known:
            self.toim.fill(self.context.embed_people(self.network.embed))

    def average(self) -> None:
        self.move_towards(self.network.embedder.omniscale, self.teacher.omniscale)

    def batch(self, number: int, rng: Generator) -> Views:
        settings, size = self.recipe.close_ups, self.recipe.network.close_up
        people: list[Person] = []
        labels = []
        for row in draw(self.weights, settings.people, rng):
            for view in np.resize(rng.permutation(len(self.people[row])), settings.views if row < self.known else 1):
                people.append(with_context(self.people[row][view]))
                labels.append(row if row < self.known else UNLABELLED)
        people = [
            synthetic_person(person, people[row - 1], rng) if label < 0 and rng.random() < settings.invented else person
            for row, (person, label) in enumerate(zip(people, labels, strict=True))
        ]
        views = self.context.views(people, size, rng)
        clear = [framed(*person, size)[:, :: rng.choice([-1, 1])] for person in people]
        for row in np.flatnonzero(rng.random(len(views)) < settings.untouched).tolist():
            views[row] = View(clear[row], clear[row], np.ones(size, np.float32), 0)
        columns = clear, *zip(*((view.pixels, view.visible, np.float32(view.cut)) for view in views), strict=True)
        return Views(*map(stacked, (*columns, labels)))

    def training_step(self, batch: Views, step: int) -> StepOutput:
        embedder, settings, hard = self.network.embedder, self.recipe.loss, self.network.normalised(batch.hard)
        with self.context.autocast():
            visibility = embedder.visibility(hard)
        losses = {
            "seen": F.binary_cross_entropy_with_logits(visibility.seen, F.avg_pool2d(batch.visible[:, None], 8)),
            # A negative prediction for a whole person is not penalised.
            "cut": CUT_WEIGHT * F.l1_loss(visibility.cut.where((batch.cut > 0) | (visibility.cut > 0), 0), batch.cut),
        }
        if step < self.recipe.optimiser.backbone_waits:  # train the visibility network alone until its mask is usable
            return StepOutput(losses)
        with self.context.autocast():
            features, targets = embedder.describe(hard, visibility), self.teacher(self.network.normalised(batch.clear))
        losses |= teacher_losses(features, targets, torch.cat([targets, self.toim.queue]), settings)
        losses |= self.toim.losses(features, batch.labels) if self.known else {}
        return StepOutput(losses, (features.where(batch.labels[:, None] >= 0, targets), batch.labels))
