"""Distilling the full embedder into the two cheaper ones: the quick embedder and the body sampler.

It needs no labels. A few thousand people are too few to train on, so each batch mixes them into synthetic people, which
the teacher embeds.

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
REPLAYED = 8192  # crops in the replay buffer, with the teacher's outputs
CACHED = 4  # crops whose maps fit in a CPU's cache together
FIRST_BATCHES = 8  # from which the statistics of the teacher's map are taken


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
    crops: Tensor  # [N, 3, H, W] for the student
    front: Tensor  # the teacher's map before its last stage, if it is wanted as a hint
    embeddings: Tensor  # [N, D] the teacher's


class _Distillation(Task[Pairs]):
    hints = False

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self.people, self.weights = self.corpus.everyone()
        self.corpus.require_people(len(self.people))
        self.replay_buffer: deque[TeacherBatch] = deque(maxlen=REPLAYED // self.recipe.close_ups.people + 1)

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
        teacher, fronts = self.network.embedder.omniscale, []
        with self.context.autocast():
            for x in self.network.normalised(large).split(len(large) if large.is_cuda else CACHED):
                x = x.to(self.context.precision, memory_format=torch.channels_last)
                fronts.append(teacher.front(x, torch.ones_like(x[:, :1])))
            embeddings = teacher.end(front := torch.cat(fronts))
        return TeacherBatch(hard.to(torch.uint8), front[:, : None if self.hints else 0], embeddings)

    def replayed(self, batch: Pairs) -> TeacherBatch:
        """The batch, plus some from the replay buffer, since the teacher costs far more than the student.

        The buffer is not saved in a checkpoint, so a resumed run differs a little from an uninterrupted one.
        """
        fresh, rng = self.run_teacher(batch), np.random.default_rng(batch.seed)
        earlier = rng.permutation(len(self.replay_buffer))[: self.recipe.close_ups.views - 1]
        chosen = [fresh, *(self.replay_buffer[number] for number in earlier)]
        self.replay_buffer.append(fresh)
        return TeacherBatch(*map(torch.cat, zip(*chosen, strict=True)))


class QuickTask(_Distillation):
    """The teacher's feature map is a hint (FitNets, Romero et al. 2015): a far richer target than its embedding."""

    parts, hints = ("network.quick.",), True

    def begin(self) -> None:
        if not self.recipe.start:
            device = self.context.device
            batches = (self.batch(0, np.random.default_rng(seed)) for seed in range(FIRST_BATCHES))
            fronts = [
                self.run_teacher(Pairs(clear.to(device), hard.to(device), seed)).front for clear, hard, seed in batches
            ]
            self.network.quick.copy_end(self.network.embedder.omniscale, torch.cat(fronts).float())

    def training_step(self, batch: Pairs, step: int) -> StepOutput:
        crops, target_front, targets = self.replayed(batch)
        quick, settings = self.network.quick, self.recipe.loss
        with self.context.autocast():
            front = quick.front(crops.float().contiguous(memory_format=torch.channels_last))
        hints = {
            "hints": settings.hint_weight
            * F.mse_loss(front, target_front.float())
            / quick.get_buffer("level").square().mean()
        }
        if step < self.recipe.optimiser.backbone_waits:  # the last stage is slow, and its input is not useful yet
            return StepOutput(hints)
        with self.context.autocast():
            features = quick.end(front[: (count := max(len(batch.clear), len(front) // 2))])
        return StepOutput(hints | teacher_losses(features, targets[:count], targets, settings, "quick_"))


class SinglePassTask(_Distillation):
    """Each crop is pasted into a small synthetic scene. TOIM's table holds the teacher's embeddings of the batch."""

    parts = ("network.sampler.",)

    def training_step(self, batch: Pairs, step: int) -> StepOutput:
        crops, _, targets = self.replayed(batch)
        crops = crops.float()
        rng, network, settings = np.random.default_rng(batch.seed), self.network, self.recipe.loss
        height = round(log_uniform(*PERSON_HEIGHT, rng))
        width = round(height * rng.uniform(0.33, 0.5))
        size = aligned(height + 16), aligned(width + 32)
        top, left = (int(rng.integers(8, room - 7)) for room in (size[0] - height, size[1] - width))
        scenes = F.interpolate(crops.roll(1, 0).transpose(2, 3), size, mode="bilinear")  # clutter, with nobody upright
        scenes[::4] = scenes.new_tensor(network.settings.mean).view(3, 1, 1)  # as a cropped query is shown
        person = F.interpolate(crops, (height, width), mode="bilinear", antialias=True)
        scenes[..., top : top + height, left : left + width] = person
        scenes, boxes = scenes.permute(0, 2, 3, 1), scenes.new_tensor([left, top, left + width, top + height])
        network.pyramid.eval()
        with self.context.autocast():
            with torch.no_grad():
                _, p1 = network.stages_and_p1(scenes)
            features = network.sampler(network.colours(scenes), p1, boxes.expand(len(scenes), 1, 4))
        toim = Toim(len(targets), targets.shape[1], settings).to(targets.device)
        toim.fill(targets[:, None])
        identity = toim.losses(features, torch.arange(len(targets), device=targets.device))
        losses = {f"single_pass_{name}": loss for name, loss in identity.items()}
        return StepOutput(losses | teacher_losses(features, targets, targets, settings, "single_pass_"))
