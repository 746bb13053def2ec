"""Training the crop embedding of a network without an embedder, which pools P1 of the crop."""

import numpy as np
from numpy.random import Generator
from torch import Tensor

from abos_models.training.corpus import draw, draw_views, with_context
from abos_models.training.tasks.task import StepOutput, Task, TrainingContext, stacked
from abos_models.training.toim import UNLABELLED, Toim

Crops = tuple[Tensor, Tensor]  # [N, H, W, 3], and their labels


class PoolingTask(Task[Crops]):
    # The layers shared with the detector are left to the detector's task, since crops alone would degrade them.
    parts: tuple[str, ...] = "network.pooling.", "network.branch.", "network.blend.", ".norms.1."
    toim: Toim

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.corpus.require_people(len(self.corpus.people))
        self.toim = Toim(len(self.corpus.people), self.recipe.network.dimensions, self.recipe.loss).to(context.device)

    def embed(self, crops: Tensor) -> Tensor:
        return self.network.embed(crops)

    def begin(self) -> None:
        if self.recipe.start:
            self.toim.fill(self.context.embed_people(self.embed))

    def batch(self, number: int, rng: Generator) -> Crops:
        corpus = self.corpus
        drawn = draw_views(corpus.people, corpus.people_weights, corpus.settings, rng)
        unlabelled_crops = [
            corpus.unknown[row] for row in draw(corpus.unknown_weights, corpus.settings.unlabelled, rng)
        ]
        people = [*map(with_context, [corpus.people[row][view] for row, view in drawn] + unlabelled_crops)]
        views = self.context.views(people, self.recipe.network.close_up, rng)
        labels = np.array([row for row, _ in drawn] + [UNLABELLED] * len(unlabelled_crops))
        return stacked([view.pixels for view in views]), stacked(list(labels))

    def training_step(self, batch: Crops, step: int) -> StepOutput:
        with self.context.autocast():
            features = self.embed(batch[0])
        return StepOutput(self.toim.losses(features, batch[1]), (features, batch[1]))
