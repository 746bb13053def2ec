"""Teaching the crop pass of a network without an embedder, which pools P1 of a crop."""

import numpy as np
from numpy.random import Generator
from torch import Tensor

from abos_models.training.corpus import draw, draw_views, with_surroundings
from abos_models.training.tasks.task import Course, Lesson, Task, stacked
from abos_models.training.toim import UNLABELLED, Toim

Crops = tuple[Tensor, Tensor]  # [N, H, W, 3], and their labels


class PoolingTask(Task[Crops]):
    # The layers that it shares with the detector learn only while a detector's task keeps them from decaying.
    parts: tuple[str, ...] = "network.pooling.", "network.branch.", "network.blend.", ".norms.1."
    toim: Toim

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        self.corpus.require_people(len(self.corpus.people))
        self.toim = Toim(len(self.corpus.people), self.recipe.network.dimensions, self.recipe.loss).to(course.device)

    def embed(self, crops: Tensor) -> Tensor:
        return self.network.embed(crops)

    def begin(self) -> None:
        if self.recipe.start:
            self.toim.fill(self.course.embed_people(self.embed))

    def batch(self, number: int, rng: Generator) -> Crops:
        corpus = self.corpus
        drawn = draw_views(corpus.people, corpus.people_weights, corpus.settings, rng)
        strangers = [corpus.unknown[row] for row in draw(corpus.unknown_weights, corpus.settings.unlabelled, rng)]
        people = [*map(with_surroundings, [corpus.people[row][view] for row, view in drawn] + strangers)]
        views = self.course.views(people, self.recipe.network.close_up, rng)
        labels = np.array([row for row, _ in drawn] + [UNLABELLED] * len(strangers))
        return stacked([view.pixels for view in views]), stacked(list(labels))

    def learn(self, batch: Crops, step: int) -> Lesson:
        with self.course.autocast():
            features = self.embed(batch[0])
        return Lesson(self.toim.losses(features, batch[1]), (features, batch[1]))
