"""Distilling the full embedder into the two cheaper ones: the quick embedder and the body sampler.

It needs no labels. A few thousand people are too few to train on, so each batch mixes them into synthetic people, which
the teacher embeds. Its feature maps are hints (FitNets, Romero et al. 2015): far richer targets than its embeddings.

Axes: N crops, H x W pixels, D embedding size.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from abos_models.pictures import aligned
from abos_models.training.augment import log_uniform
from abos_models.training.corpus import draw, with_context
from abos_models.training.crops import FEET, HEAD, WAIST
from abos_models.training.tasks.task import StepOutput, Task, TrainingContext, teacher_losses
from abos_models.training.toim import Toim

PERSON_HEIGHT = 48, 170  # pixels, in the single pass's scenes
REPLAYED = 6144  # crops in the replay buffer, with the teacher's outputs
CACHED = 4  # crops whose maps fit in a CPU's cache together
FIRST_CROPS = 128  # from which the statistics of the teacher's maps are taken
JITTER = 0.03  # of a box's sides: how far each edge may lie from the crop's, as a detector's does


class Pairs(NamedTuple):
    clear: Tensor  # [N, H, W, 3] for the teacher
    hard: Tensor  # for the student: the same framing, but occluded, coarse or dark
    seed: int


def remixed(crops: Tensor, generator: torch.Generator) -> Tensor:
    """Mix crops [V, N, 3, H, W], on a scale of 0-255, into synthetic people. The V views of a crop change alike.

    Each gets other people's heads and legs, garments of another colour or pattern, or a blend with someone else.
    """
    _, count, _, height, width = crops.shape

    def uniform(low: float, high: float, channels: int = 1) -> Tensor:
        return low + (high - low) * torch.rand((count, channels, 1, 1), generator=generator, device=crops.device)

    def chance(share: float) -> Tensor:
        return uniform(0, 1) < share

    down = torch.linspace(0, 1, height, device=crops.device)[:, None]
    across = torch.linspace(-0.5, 0.5, width, device=crops.device)

    def band(top: Tensor | float, bottom: Tensor | float) -> Tensor:
        return (torch.minimum(down - top, bottom - down) / 0.03 + 0.5).clamp(0, 1)

    x, neck, waist = crops / 255, HEAD + uniform(-0.03, 0.02), WAIST + uniform(-0.06, 0.1)
    x = x.lerp(x.roll(1, 1), chance(0.45) * band(waist, 2))
    x = x.lerp(x.roll(2, 1), chance(0.25) * band(-1, neck))
    for shift, top, bottom in (3, neck, waist), (4, waist, FEET + uniform(-0.2, 0.03)):
        body = band(top, bottom) * ((uniform(0.25, 0.42) - (across - uniform(-0.05, 0.05)).abs()) / 0.06).clamp(0, 1)
        mean = (x[:1] * body).sum((-2, -1), keepdim=True) / body.sum((-2, -1), keepdim=True)
        # Most clothes are dark and dull, and some are vivid.
        colour = uniform(0.15, 1) ** 2 * (1 - uniform(0, 1) ** 2 * uniform(0, 1, 3))
        dyed = colour + (x - mean) * uniform(0.25, 1)
        pattern = x[:1].roll(shift, 1).transpose(-1, -2).repeat(1, 1, 1, 2, 1)[..., width // 2 : width // 2 + width]
        dyed = dyed + chance(0.2) * (pattern - pattern.mean((-2, -1), keepdim=True))
        x = x.lerp(dyed, chance(0.45) * body)
    x = x.lerp(x.roll(5, 1), chance(0.15) * uniform(0, 0.5)).clamp(0, 1)
    return 255 * x ** (uniform(-0.4, 0.3) + uniform(-0.12, 0.12, 3)).exp()


class TeacherBatch(NamedTuple):
    crops: Tensor  # [N, 3, H, W] for the students
    front: Tensor  # the teacher's map before its last stage
    cells: Tensor  # and after it
    embeddings: Tensor  # [N, D] the teacher's


class Scenes(NamedTuple):
    """Crops in small synthetic scenes, one in each, for the single pass."""

    pixels: Tensor  # [N, H, W, 3]
    p1: Tensor
    box: Tensor  # [4], the same in all


class Lesson(NamedTuple):
    taught: TeacherBatch
    scenes: Scenes | None


class DistillationTask(Task[Pairs]):
    """The students share the teacher's outputs, which cost far more than their own steps."""

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.people, self.weights = self.corpus.everyone()
        self.corpus.require_people(len(self.people))
        self.replay_buffer: deque[Lesson] = deque(maxlen=REPLAYED // self.recipe.close_ups.people + 1)
        self.quick = self.recipe.network.cascade
        self.single_pass = self.recipe.network.samples_bodies and self.recipe.learns != "quick"
        self.parts = ("network.quick.",) * self.quick + ("network.sampler.",) * self.single_pass

    def begin(self) -> None:
        """A student that has never been trained starts from the teacher's last layers."""
        network, device = self.network, self.context.device
        new_quick = self.quick and not network.quick.get_buffer("mean").any()
        new_sampler = self.single_pass and not network.sampler.get_buffer("mean").any()
        if not new_quick and not new_sampler:
            return
        seeds = range(-(-FIRST_CROPS // self.recipe.close_ups.people))
        batches = (self.batch(0, np.random.default_rng(seed)) for seed in seeds)
        taught = (self.run_teacher(Pairs(clear.to(device), hard.to(device), seed)) for clear, hard, seed in batches)
        _, fronts, cells, _ = map(torch.cat, zip(*taught, strict=True))
        if new_quick:
            network.quick.copy_end(network.embedder.omniscale, fronts.float())
        if new_sampler:
            network.sampler.copy_end(network.embedder.omniscale, cells.float())

    def batch(self, number: int, rng: Generator) -> Pairs:
        settings = self.recipe.close_ups
        chosen = (self.people[row] for row in draw(self.weights, settings.people, rng, replace=True))
        people = [with_context(views[rng.integers(len(views))]) for views in chosen]
        views = self.context.views(people, self.recipe.network.quick_crop, rng)
        clear, hard = (torch.from_numpy(np.stack(x)) for x in zip(*((v.clear, v.pixels) for v in views), strict=True))
        return Pairs(clear, hard, int(rng.integers(2**31)))

    @torch.no_grad()
    def run_teacher(self, batch: Pairs) -> TeacherBatch:
        generator = torch.Generator(self.context.device).manual_seed(batch.seed)
        clear, hard = remixed(torch.stack([batch.clear, batch.hard]).permute(0, 1, 4, 2, 3).float(), generator)
        large = F.interpolate(clear, self.recipe.network.close_up, mode="bilinear").permute(0, 2, 3, 1)
        teacher = self.network.embedder.omniscale
        x = self.network.normalised(large).to(self.context.precision, memory_format=torch.channels_last)
        with self.context.autocast():
            front = torch.cat([teacher.front(part) for part in x.split(len(x) if x.is_cuda else CACHED)])
            cells = teacher.stages[-1](front)
        return TeacherBatch(hard.to(torch.uint8), front, cells, teacher.pool(cells))

    @torch.no_grad()
    def staged(self, crops: Tensor, rng: Generator) -> Scenes:
        height = round(log_uniform(*PERSON_HEIGHT, rng))
        width = round(height * rng.uniform(0.33, 0.5))
        size = aligned(height + 16), aligned(width + 32)
        top, left = (int(rng.integers(8, room - 7)) for room in (size[0] - height, size[1] - width))
        scenes = F.interpolate(crops.roll(1, 0).transpose(2, 3), size, mode="bilinear")  # clutter, with nobody upright
        scenes[::4] = scenes.new_tensor(self.network.settings.mean).view(3, 1, 1)  # as a cropped query is shown
        person = F.interpolate(crops, (height, width), mode="bilinear", antialias=True)
        scenes[..., top : top + height, left : left + width] = person
        pixels = scenes.permute(0, 2, 3, 1).to(torch.uint8).contiguous()
        self.network.pyramid.eval()
        with self.context.autocast():
            _, p1 = self.network.stages_and_p1(pixels)
        return Scenes(pixels, p1, scenes.new_tensor([left, top, left + width, top + height]))

    def training_step(self, batch: Pairs, step: int) -> StepOutput:
        """Train on the batch, and on some from the replay buffer.

        The buffer is not saved in a checkpoint, so a resumed run differs a little from an uninterrupted one.
        """
        fresh, rng, settings = self.run_teacher(batch), np.random.default_rng(batch.seed), self.recipe.close_ups
        earlier = [self.replay_buffer[number] for number in rng.permutation(len(self.replay_buffer))]
        self.replay_buffer.append(Lesson(fresh, self.staged(fresh.crops.float(), rng) if self.single_pass else None))
        lessons = [self.replay_buffer[-1], *earlier[: settings.views - 1]]
        taught = TeacherBatch(*map(torch.cat, zip(*(lesson.taught for lesson in lessons), strict=True)))
        ranked = earlier[len(lessons) - 1 :][: self.recipe.loss.ranked // settings.people]
        others = torch.cat([taught.embeddings, *(lesson.taught.embeddings for lesson in ranked)])
        # Only the quick embedder's first hint, which is cheap, is taken on all the crops.
        half = lessons[: (len(lessons) + 1) // 2]
        losses = self._quick_losses(taught, len(half) * settings.people, others, step) if self.quick else {}
        if scenes := [lesson.scenes for lesson in half if lesson.scenes]:
            losses |= self._single_pass_losses(taught, scenes, others, rng)
        return StepOutput(losses)

    def _end_losses(
        self, name: str, cells: Tensor, features: Tensor, taught: TeacherBatch, others: Tensor
    ) -> dict[str, Tensor]:
        """The losses on a student's last map and embeddings, which are of the batch's first crops."""
        settings, wanted = self.recipe.loss, taught.cells[: len(cells)].float()
        variance = F.mse_loss(wanted, wanted.roll(1, 0)) / 2  # between crops; `var` is many times slower
        hints = settings.cell_weight * F.mse_loss(cells.float(), wanted) / variance
        targets = taught.embeddings[: len(cells)]
        return {f"{name}_cells": hints} | teacher_losses(features, targets, others, settings, f"{name}_")

    def _quick_losses(self, taught: TeacherBatch, count: int, others: Tensor, step: int) -> dict[str, Tensor]:
        quick = self.network.quick
        with self.context.autocast():
            front = quick.front(taught.crops.float().contiguous(memory_format=torch.channels_last))
        error = F.mse_loss(front, taught.front.float()) / quick.get_buffer("level").square().mean()
        losses = {"hints": self.recipe.loss.hint_weight * error}
        if step < self.recipe.optimiser.backbone_waits:  # the last stage is slow, and its input is not useful yet
            return losses
        with self.context.autocast():
            cells = quick.stage(front[:count])
        return losses | self._end_losses("quick", cells, quick.pool(cells), taught, others)

    def _single_pass_losses(
        self, taught: TeacherBatch, scenes: list[Scenes], others: Tensor, rng: Generator
    ) -> dict[str, Tensor]:
        """TOIM's table holds the teacher's embeddings."""
        sampler, samples = self.network.sampler, []
        for pixels, p1, box in scenes:
            errors = box.new_tensor(rng.uniform(-JITTER, JITTER, (len(pixels), 1, 4))) * (box[2:] - box[:2]).repeat(2)
            samples.append(sampler.sample(self.network.colours(pixels), p1, box + errors))
        with self.context.autocast():
            cells = sampler.cells(torch.cat(samples))
        features = sampler.pool(cells)
        toim = Toim(len(others), others.shape[1], self.recipe.loss).to(others.device)
        toim.fill(others[:, None])
        identity = toim.losses(features, torch.arange(len(features), device=others.device))
        losses = {f"single_pass_{name}": loss for name, loss in identity.items()}
        return losses | self._end_losses("single_pass", cells, features, taught, others)
