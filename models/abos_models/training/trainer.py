"""One optimiser step over all tasks, and the training state."""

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
from abos_models.training.tasks.task import TrainingContext

Batch = list[Any]  # each task's


def pick_precision(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def _to_device(batch: Any, device: torch.device) -> Any:
    """Move every tensor in nested tuples and lists to the device."""
    if isinstance(batch, list | tuple):
        return getattr(batch, "_make", type(batch))(_to_device(part, device) for part in batch)
    return batch.to(device) if isinstance(batch, Tensor) else batch


class Trainer:
    def __init__(self, context: TrainingContext, processes: Processes) -> None:
        self.recipe, self.network, self.processes = context.recipe, context.network, processes
        self.tasks = tasks_of(context)
        self.toim = next((task.toim for task in self.tasks if task.toim), None)
        table = self.toim.named_parameters("toim") if self.toim else ()
        self.parameters: dict[str, Tensor] = dict([*self.network.named_parameters(), *table])
        parts = [part for task in self.tasks for part in task.parts]
        self.frozen = [p for name, p in self.network.named_parameters("network") if not any(x in name for x in parts)]
        self.optimiser = Optimiser(self.parameters, self.recipe.optimiser, self.recipe.steps)
        self.scaler = torch.amp.GradScaler(context.device.type, enabled=context.precision == torch.float16)

    def batch(self, number: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, number])
        return [task.batch(number, rng) for task in self.tasks]

    def step(self, step: int, batches: Sequence[Batch]) -> dict[str, float]:
        """One step on this process's batches, with gradients averaged over all processes. Returns the mean losses."""
        self._prepare(step)
        own = [self._backward(batch, step, share=1 / len(batches)) for batch in batches]
        losses, updates = zip(*(part for parts in self.processes.gather(own) for part in parts), strict=True)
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
        if math.isfinite(norm):
            self.optimiser.step_muon()
        self.scaler.update()
        self.optimiser.inner.zero_grad()
        if self.toim and all(updates):
            # Every process applies all updates in the same order, so their TOIM memories stay equal.
            self.toim.update(*(torch.cat(column).to(self.processes.device) for column in zip(*updates, strict=True)))
        return means

    def _prepare(self, step: int) -> None:
        settings = self.recipe.optimiser
        self.network.train()
        self.network.backbone.eval()  # a small batch would give its batch norms poor statistics
        self.network.freeze(4 if step < settings.backbone_waits else settings.frozen_stages)
        for parameter in self.frozen:
            parameter.requires_grad_(False)
        self.optimiser.set_rates(step)

    def _backward(self, batch: Batch, step: int, share: float) -> tuple[dict[str, float], list[Tensor]]:
        """Accumulate the batch's gradient. Returns its losses, and the features and labels for TOIM's memory."""
        losses: dict[str, float] = {}
        updates = []
        for task, own in zip(self.tasks, batch, strict=True):
            output = task.training_step(_to_device(own, self.processes.device), step)
            self.scaler.scale(torch.stack([*output.losses.values()]).sum() * share).backward()
            losses |= {name: losses.get(name, 0) + loss.item() for name, loss in output.losses.items()}
            updates += [column.detach().cpu() for column in output.memory_update or ()]
        return losses, updates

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
