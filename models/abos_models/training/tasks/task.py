"""The interface of a training task, and the context that all tasks share."""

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
from abos_models.training.corpus import Corpus, with_context
from abos_models.training.crops import View, make_view
from abos_models.training.recipe import LossSettings, Recipe
from abos_models.training.toim import Toim

Batch = TypeVar("Batch")
Person = tuple[Pixels, Floats]  # a picture, and their box in it

RANKING_WEIGHT = 0.15  # relative to the cosine loss


def stacked(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(arrays))


def teacher_losses(
    features: Tensor, targets: Tensor, others: Tensor, settings: LossSettings, prefix: str = ""
) -> dict[str, Tensor]:
    """Distillation losses: cosine distance to the teacher's embeddings, and KL divergence on ranking `others`.

    The cosine loss alone would pull an occluded person toward the mean embedding, which is similar to everyone.
    """
    own, wanted = ((x @ others.T / settings.temperature).log_softmax(1) for x in (features, targets))
    ranking = F.kl_div(own, wanted, reduction="batchmean", log_target=True)
    return {
        f"{prefix}cosine": settings.teacher_weight * (1 - (features * targets).sum(1)).mean(),
        f"{prefix}ranking": settings.teacher_weight * RANKING_WEIGHT * ranking,
    }


@dataclass(frozen=True)
class TrainingContext:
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
        """Embed crops with the function `by`. With `rng`, they are augmented first."""
        self.network.eval()
        parts, size = [], self.recipe.network.close_up
        for start in range(0, len(crops), BATCH):
            people = [with_context(crop) for crop in crops[start : start + BATCH]]
            batch = [v.pixels for v in self.views(people, size, rng)] if rng else [cut(*person) for person in people]
            with self.autocast():
                parts.append(by(stacked([resize(crop, *size) for crop in batch]).to(self.device)))
        return torch.cat(parts).float()

    def embed_people(self, by: Callable[[Tensor], Tensor]) -> Tensor:
        """[people, 2, D], from two views of each that lie far apart."""
        crops = [views[row] for views in self.corpus.people for row in (0, len(views) // 2)]
        return self.embed(crops, by).unflatten(0, (-1, 2))

    def views(self, people: Sequence[Person], size: tuple[int, int], rng: Generator) -> list[View]:
        """Augment crops. Without scenes, the people themselves serve as occluders."""
        corpus, settings = self.corpus, self.recipe.scenes
        scenes = [read_rgb(scene.path) for _, scene in corpus.draw_scenes(settings.per_step, rng)]
        occluders = scenes or [picture for picture, _ in people]
        return [
            make_view(person, size, occluders[rng.integers(len(occluders))], self.cutouts, self.recipe.close_ups, rng)
            for person in people
        ]


class StepOutput(NamedTuple):
    """The result of one forward pass."""

    losses: dict[str, Tensor]
    memory_update: tuple[Tensor, Tensor] | None = None  # features and labels, to update the task's TOIM memory


class Task(ABC, Generic[Batch]):
    parts: tuple[str, ...]  # it trains the parameters whose names contain one of these
    toim: Toim | None = None  # the memory that checkpoints keep

    def __init__(self, context: TrainingContext) -> None:
        self.context, self.recipe, self.corpus, self.network = context, context.recipe, context.corpus, context.network

    def begin(self) -> None:
        """A hook before a run's first step."""
        return

    @abstractmethod
    def batch(self, number: int, rng: Generator) -> Batch:
        """Build a batch on the CPU, from the arguments alone, so that a resumed run gets the same batches."""

    @abstractmethod
    def training_step(self, batch: Batch, step: int) -> StepOutput: ...

    def finish(self) -> None:
        """A hook after the last step."""
        return

    @torch.no_grad()
    def move_towards(self, trained: torch.nn.Module, start: torch.nn.Module) -> None:
        """Weights between the start and the end keep most of the gain, and forget less (Wortsman et al. 2022)."""
        for name, parameter in trained.named_parameters():
            parameter.lerp_(start.get_parameter(name), self.recipe.start_share)

    def average(self) -> None:
        """A hook for weight averaging. It runs after the last checkpoint, so only the finished model changes."""
        return
