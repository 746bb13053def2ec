"""What every task is given, and what the trainer asks of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from abos_models.datasets.records import Crop, read_rgb
from abos_models.encoder import BATCH
from abos_models.network.abos import Abos
from abos_models.pictures import Floats, Pixels, cut, resize
from abos_models.training.augment import Cutout
from abos_models.training.corpus import Corpus, with_surroundings
from abos_models.training.crops import View, make_view
from abos_models.training.recipe import LossSettings, Recipe
from abos_models.training.toim import Toim

Batch = TypeVar("Batch")
Person = tuple[Pixels, Floats]  # a picture, and their box in it

RANKING_WEIGHT = 0.15  # against the cosine


def stacked(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(arrays))


def teacher_losses(
    features: Tensor, taught: Tensor, others: Tensor, settings: LossSettings, prefix: str = ""
) -> dict[str, Tensor]:
    """Be near the teacher's embeddings, and rank the `others` as those do.

    The cosine alone would pull a half-seen person toward the average one, who is near everybody.
    """
    own, wanted = ((x @ others.T / settings.temperature).log_softmax(1) for x in (features, taught))
    ranking = F.kl_div(own, wanted, reduction="batchmean", log_target=True)
    return {
        f"{prefix}cosine": settings.teacher_weight * (1 - (features * taught).sum(1)).mean(),
        f"{prefix}ranking": settings.teacher_weight * RANKING_WEIGHT * ranking,
    }


@dataclass(frozen=True)
class Course:
    recipe: Recipe
    corpus: Corpus
    network: Abos  # with the weights that the run starts from, while the tasks are made
    device: torch.device
    precision: torch.dtype

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.precision, enabled=self.precision != torch.float32)

    @property
    def cutouts(self) -> list[Cutout]:
        return self.corpus.cutouts if self.recipe.scenes.pasted else []

    @torch.no_grad()
    def embed(self, crops: Sequence[Crop], by: Callable[[Tensor], Tensor], rng: Generator | None = None) -> Tensor:
        """As they are; or with `rng`, as training sees them."""
        self.network.eval()
        parts, size = [], self.recipe.network.close_up
        for start in range(0, len(crops), BATCH):
            people = [with_surroundings(crop) for crop in crops[start : start + BATCH]]
            batch = [v.pixels for v in self.views(people, size, rng)] if rng else [cut(*person) for person in people]
            with self.autocast():
                parts.append(by(stacked([resize(crop, *size) for crop in batch]).to(self.device)))
        return torch.cat(parts).float()

    def embed_people(self, by: Callable[[Tensor], Tensor]) -> Tensor:
        """[people, 2, D], from two views of each that lie far apart."""
        crops = [views[row] for views in self.corpus.people for row in (0, len(views) // 2)]
        return self.embed(crops, by).unflatten(0, (-1, 2))

    def views(self, people: Sequence[Person], size: tuple[int, int], rng: Generator) -> list[View]:
        """Without scenes, the people themselves serve as occluders."""
        corpus, settings = self.corpus, self.recipe.scenes
        scenes = [read_rgb(scene.path) for _, scene in corpus.draw_scenes(settings.per_step, rng)]
        occluders = scenes or [picture for picture, _ in people]
        return [
            make_view(person, size, occluders[rng.integers(len(occluders))], self.cutouts, self.recipe.close_ups, rng)
            for person in people
        ]


class Lesson(NamedTuple):
    """What came of a batch."""

    losses: dict[str, Tensor]
    seen: tuple[Tensor, Tensor] | None = None  # features and labels, for the task's TOIM to remember


class Task(ABC, Generic[Batch]):
    parts: tuple[str, ...]  # it may change the parameters whose names hold one of these
    toim: Toim | None = None  # the memory that checkpoints keep

    def __init__(self, course: Course) -> None:
        self.course, self.recipe, self.corpus, self.network = course, course.recipe, course.corpus, course.network

    def begin(self) -> None:
        """Before a run's first step."""
        return

    @abstractmethod
    def batch(self, number: int, rng: Generator) -> Batch:
        """On the CPU, and from the arguments alone, so that a resumed run sees what an unbroken one would."""

    @abstractmethod
    def learn(self, batch: Batch, step: int) -> Lesson: ...

    def finish(self) -> None:
        """After the last step."""
        return

    def average(self) -> None:
        """After the last checkpoint, so that it changes the finished model and not what a run resumes from."""
        return
