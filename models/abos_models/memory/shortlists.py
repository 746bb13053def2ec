"""What a re-ranker trains on: batches that are like the top of a search, with look-alikes seen a few times or many."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from abos_models.pictures import Floats, unit
from abos_models.training.recipe import CloseUpSettings


class Shortlists:
    def __init__(self, embeddings: list[Floats], odds: NDArray[np.float64], settings: CloseUpSettings) -> None:
        """`embeddings` has the model's embedding of each view of each person."""
        self.odds, self.settings = odds, settings
        self.centres = unit(np.stack([views.mean(0) for views in embeddings]))
        # The model has been trained on these people, so it knows them better than it will ever know a query.
        self.embeddings = [
            unit(views + (settings.scatter - 1) * (views - views.mean(0))).astype(np.float32) for views in embeddings
        ]

    def draw(self, rng: Generator) -> list[tuple[int, int]]:
        """Each picture's person and view."""
        wanted = self.settings.people * self.settings.views
        likeness = self.centres @ self.centres[rng.choice(len(self.centres), p=self.odds)]
        drawn: list[tuple[int, int]] = []
        for person in np.argsort(-likeness - 0.05 * rng.gumbel(size=len(likeness)))[:wanted].tolist():
            count = min(rng.geometric(1 / self.settings.views), max(2, wanted // 4))
            drawn += [(person, view) for view in rng.permutation(len(self.embeddings[person]))[:count].tolist()]
        return drawn[:wanted]
