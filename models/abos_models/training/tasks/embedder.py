"""Teaching the crop embedder. It sees a person as cameras leave them, and learns what it said of the clear view before
the run began, which needs no labels. Where there are labels, TOIM can teach it as well.

Axes: N crops, H x W pixels.
"""

import copy
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from abos_models.training.corpus import draw, with_surroundings
from abos_models.training.crops import View, framed, invented
from abos_models.training.tasks.task import Course, Lesson, Person, Task, stacked, teacher_losses
from abos_models.training.toim import UNLABELLED, Toim

CUT_WEIGHT = 2


class Views(NamedTuple):
    clear: Tensor  # [N, H, W, 3]
    hard: Tensor  # [N, H, W, 3]
    seen: Tensor  # [N, H, W]
    cut: Tensor  # [N]
    labels: Tensor  # [N]


class EmbedderTask(Task[Views]):
    parts = ("network.embedder.",)
    toim: Toim

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        corpus, loss = self.corpus, self.recipe.loss
        self.people, self.weights = corpus.everyone()
        self.known = len(corpus.people) if loss.identity_weight else 0
        corpus.require_people(self.known if loss.identity_weight else len(self.people))
        self.toim = Toim(self.known, self.recipe.network.embedding_size, loss).to(course.device)
        self.teacher = copy.deepcopy(self.network.embedder).eval().requires_grad_(False)

    def begin(self) -> None:
        if self.known:
            self.toim.fill(self.course.embed_people(self.network.embed))

    def batch(self, number: int, rng: Generator) -> Views:
        settings, size = self.recipe.close_ups, self.recipe.network.close_up
        people: list[Person] = []
        labels = []
        for row in draw(self.weights, settings.people, rng):
            for view in np.resize(rng.permutation(len(self.people[row])), settings.views if row < self.known else 1):
                people.append(with_surroundings(self.people[row][view]))
                labels.append(row if row < self.known else UNLABELLED)
        people = [
            invented(person, people[row - 1], rng) if label < 0 and rng.random() < settings.invented else person
            for row, (person, label) in enumerate(zip(people, labels, strict=True))
        ]
        views = self.course.views(people, size, rng)
        clear = [framed(*person, size)[:, :: rng.choice([-1, 1])] for person in people]
        for row in np.flatnonzero(rng.random(len(views)) < settings.untouched).tolist():
            views[row] = View(clear[row], clear[row], np.ones(size, np.float32), 0)
        columns = clear, *zip(*((view.pixels, view.seen, np.float32(view.cut)) for view in views), strict=True)
        return Views(*map(stacked, (*columns, labels)))

    def learn(self, batch: Views, step: int) -> Lesson:
        embedder, settings, hard = self.network.embedder, self.recipe.loss, self.network.normalised(batch.hard)
        with self.course.autocast():
            visibility = embedder.visibility(hard)
        losses = {
            "seen": F.binary_cross_entropy_with_logits(visibility.seen, F.avg_pool2d(batch.seen[:, None], 8)),
            # A whole person may seem to lack less than nothing.
            "cut": CUT_WEIGHT * F.l1_loss(visibility.cut.where((batch.cut > 0) | (visibility.cut > 0), 0), batch.cut),
        }
        if step < self.recipe.optimiser.backbone_waits:  # until it can be trusted with what is hidden
            return Lesson(losses)
        with self.course.autocast():
            features, taught = embedder.describe(hard, visibility), self.teacher(self.network.normalised(batch.clear))
        losses |= teacher_losses(features, taught, torch.cat([taught, self.toim.queue]), settings)
        losses |= self.toim.losses(features, batch.labels) if self.known else {}
        return Lesson(losses, (features.where(batch.labels[:, None] >= 0, taught), batch.labels))
