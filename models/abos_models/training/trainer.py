"""One step of training, whatever the tasks, and the state that it changes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from abos_models.errors import AbosError
from abos_models.training.distributed import Processes
from abos_models.training.optimiser import Optimiser
from abos_models.training.tasks import tasks_of
from abos_models.training.tasks.task import Course

Batch = list[Any]  # each task's


def pick_precision(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def _moved(batch: Any, device: torch.device) -> Any:
    """With every tensor of its tuples and lists on the device."""
    if isinstance(batch, list | tuple):
        return getattr(batch, "_make", type(batch))(_moved(part, device) for part in batch)
    return batch.to(device) if isinstance(batch, Tensor) else batch


class Trainer:
    def __init__(self, course: Course, processes: Processes) -> None:
        self.recipe, self.network, self.processes = course.recipe, course.network, processes
        self.tasks = tasks_of(course)
        self.toim = next((task.toim for task in self.tasks if task.toim), None)
        table = self.toim.named_parameters("toim") if self.toim else ()
        self.parameters: dict[str, Tensor] = dict([*self.network.named_parameters(), *table])
        parts = [part for task in self.tasks for part in task.parts]
        self.fixed = [p for name, p in self.network.named_parameters("network") if not any(x in name for x in parts)]
        self.optimiser = Optimiser(self.parameters, self.recipe.optimiser, self.recipe.steps)
        self.scaler = torch.amp.GradScaler(course.device.type, enabled=course.precision == torch.float16)

    def batch(self, number: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, number])
        return [task.batch(number, rng) for task in self.tasks]

    def step(self, step: int, batches: Sequence[Batch]) -> dict[str, float]:
        """Learn from this process's batches and the other processes'. Returns their mean losses."""
        self._prepare(step)
        own = [self._backward(batch, step, share=1 / len(batches)) for batch in batches]
        losses, seen = zip(*(part for parts in self.processes.gather(own) for part in parts), strict=True)
        means = {name: sum(each[name] for each in losses) / len(losses) for name in losses[0]}
        self.processes.average([p.grad for p in self.parameters.values() if p.grad is not None])
        self.scaler.unscale_(self.optimiser.inner)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.recipe.optimiser.clip).item()
        # In float16 an overflowing gradient is routine: the scaler skips the step and scales less.
        means["gradient"] = 0 if self.scaler.is_enabled() and not math.isfinite(norm) else norm
        if broken := [name for name, value in means.items() if not math.isfinite(value)]:
            raise AbosError(f"step {step + 1} gave a non-finite {', '.join(broken)}")
        with self.optimiser.scaling():
            self.scaler.step(self.optimiser.inner)
        self.scaler.update()
        self.optimiser.inner.zero_grad()
        if self.toim and all(seen):
            # Every process remembers everyone's features in the same order, so their memories stay the same.
            self.toim.remember(*(torch.cat(column).to(self.processes.device) for column in zip(*seen, strict=True)))
        return means

    def _prepare(self, step: int) -> None:
        settings = self.recipe.optimiser
        self.network.train()
        self.network.backbone.eval()  # a step's few pictures would give it poor statistics
        self.network.freeze(4 if step < settings.backbone_waits else settings.frozen_stages)
        for parameter in self.fixed:
            parameter.requires_grad_(False)
        self.optimiser.set_rates(step)

    def _backward(self, batch: Batch, step: int, share: float) -> tuple[dict[str, float], list[Tensor]]:
        """Add the batch's gradient. Returns its losses, and the features and labels to remember."""
        losses: dict[str, float] = {}
        seen = []
        for task, own in zip(self.tasks, batch, strict=True):
            lesson = task.learn(_moved(own, self.processes.device), step)
            self.scaler.scale(torch.stack([*lesson.losses.values()]).sum() * share).backward()
            losses |= {name: losses.get(name, 0) + loss.item() for name, loss in lesson.losses.items()}
            seen += [column.detach().cpu() for column in lesson.seen or ()]
        return losses, seen

    def state(self) -> dict[str, Tensor]:
        """Both TOIM memories and the optimiser's moments, for a checkpoint."""
        tensors = {f"scaler.{name}": torch.tensor(value) for name, value in self.scaler.state_dict().items()}
        return tensors | (self.toim.state_dict(prefix="toim.") if self.toim else {}) | self.optimiser.state()

    def restore(self, tensors: dict[str, Tensor]) -> None:
        if self.toim:
            if (began := len(tensors["toim.table"])) != len(self.toim.table):
                raise AbosError(f"the run began with {began} people, and the data has {len(self.toim.table)}")
            self.toim.load_state_dict({name: tensors[f"toim.{name}"] for name in self.toim.state_dict()})
        if self.scaler.is_enabled() and "scaler.scale" in tensors:
            self.scaler.load_state_dict({name: tensors[f"scaler.{name}"].item() for name in self.scaler.state_dict()})
        self.optimiser.restore(tensors)
