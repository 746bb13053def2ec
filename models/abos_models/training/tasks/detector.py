"""Training the paper's detector, and its single-pass embedding."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from abos_models.datasets.records import Crop, Scene
from abos_models.errors import AbosError
from abos_models.network.abos import embed_points
from abos_models.pictures import aligned
from abos_models.training.corpus import draw
from abos_models.training.detection_loss import assign, detection_losses
from abos_models.training.patches import GREY, Patch, degraded, make_patch, make_whole_scene
from abos_models.training.tasks.task import StepOutput, Task, TrainingContext
from abos_models.training.toim import UNLABELLED, Toim

TEACHER_VIEWS = 3  # views of a person, whose mean teacher embedding is the single pass's target


class Scenes(NamedTuple):
    pictures: Tensor  # [N, H, W, 3]
    boxes: list[Tensor]  # [M, 4] for each picture
    ignored: list[Tensor]  # [M]
    labels: list[Tensor]  # [M]


class DetectorTask(Task[Scenes]):
    """If the network has an embedder, the single pass is distilled from it, so unlabelled people count too."""

    parts = "network.backbone.", "network.pyramid.", "network.head."

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        kind, size = self.recipe.network.embedding, self.recipe.network.p1_channels
        self.scenes = [self._with_unique_ids(source, scene) for source, scene in self.corpus.scenes]
        views: dict[str, list[Crop]] = {}
        for scene in self.scenes:
            for person in scene.people:
                if person.identity and (kind == "single-pass" or (kind == "embedder" and self.corpus.clear(person))):
                    views.setdefault(person.identity, []).append(Crop(scene.path, person.identity, person.box))
        self.rows: dict[str | None, int] = {identity: row for row, identity in enumerate(sorted(views))}
        self.memory = Toim(len(views), size, self.recipe.loss).to(context.device)
        if kind == "single-pass":
            if len(views) < 2:
                raise AbosError("the data has fewer than two people with an id")
            self.toim = self.memory
        elif views:
            self.memory.table.detach().copy_(
                self._teacher_targets([views[identity] for identity in sorted(views)], size)
            )

    def _with_unique_ids(self, source: int, scene: Scene) -> Scene:
        """The scene, with identities that are unique across the sources."""
        distilled = self.recipe.network.embedding == "embedder"
        people = (
            replace(p, identity=f"{source:04} {p.identity or (scene.path.name, row)}") if p.identity or distilled else p
            for row, p in enumerate(scene.people)
        )
        return replace(scene, people=tuple(people))

    def _teacher_targets(self, people: list[list[Crop]], size: int) -> Tensor:
        """Each person's mean teacher embedding, projected onto the top `size` principal directions."""
        chosen = [views[:: -(-len(views) // TEACHER_VIEWS)] for views in people]
        embeddings = self.context.embed([view for views in chosen for view in views], self.network.embed)
        means = torch.stack([own.mean(0) for own in embeddings.split([len(views) for views in chosen])]).cpu()
        directions = torch.linalg.svd(means.T @ means).U[:, :size]
        return F.normalize(F.pad(means @ directions, (0, size - directions.shape[1])))

    def _whole_scenes(self, number: int, long_side: tuple[int, int], rng: Generator) -> list[Patch]:
        """A batch of whole scenes. Each scene is used once in an epoch."""
        count, total = self.recipe.scenes.per_step, len(self.scenes)
        places = (divmod(place, total) for place in range(number * count, (number + 1) * count))
        rows = (np.random.default_rng([self.recipe.seed, epoch, 1]).permutation(total)[row] for epoch, row in places)
        return [make_whole_scene(self.scenes[row], long_side, rng) for row in rows]

    def batch(self, number: int, rng: Generator) -> Scenes:
        def scene() -> Scene:
            return self.scenes[draw(self.corpus.scene_weights, 1, rng)[0]]

        settings = self.recipe.scenes
        patches = (
            self._whole_scenes(number, settings.long_side, rng)
            if settings.long_side
            else [make_patch(scene, self.context.cutouts, settings, rng) for _ in range(settings.per_step)]
        )
        size = np.max([patch.pixels.shape[:2] for patch in patches], 0)
        canvas = np.full((len(patches), *map(aligned, size), 3), GREY, np.uint8)
        for place, patch in zip(canvas, patches, strict=True):
            place[: patch.pixels.shape[0], : patch.pixels.shape[1]] = (
                patch.pixels if settings.long_side else degraded(patch.pixels, settings, rng)
            )
        return Scenes(
            torch.from_numpy(canvas),
            [patch.boxes() for patch in patches],
            [patch.ignored() for patch in patches],
            [torch.tensor([self.rows.get(p.identity, UNLABELLED) for p in patch.people]).long() for patch in patches],
        )

    def training_step(self, batch: Scenes, step: int) -> StepOutput:
        with self.context.autocast():
            predicted, p1 = self.network.predict(batch.pictures)
        best = self.recipe.loss.points == "best"
        owners = assign(predicted, batch.boxes, batch.ignored, best)
        losses = detection_losses(predicted, owners, batch.boxes, best)
        if not self.rows:
            return StepOutput(losses)
        features = embed_points(p1)[owners >= 0]
        labels = torch.cat([known[rows[rows >= 0]] for known, rows in zip(batch.labels, owners, strict=True)])
        losses |= self.memory.losses(features, labels)
        if self.toim:
            return StepOutput(losses, (features, labels))
        distances = 1 - (features * self.memory.table.detach()[labels]).sum(1)[labels >= 0]
        return StepOutput(
            losses | {"taught": self.recipe.loss.teacher_weight * distances.sum() / max(1, len(distances))}
        )
