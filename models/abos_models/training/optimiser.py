"""The optimiser, its schedule, and its state as plain tensors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product

import torch
from torch import Tensor

from abos_models.reranker.quickprop import Quickprop
from abos_models.training.recipe import OptimiserSettings

# These learn at the backbone's rate.
PRETRAINED = (
    "backbone.",
    "head.neck.",
    "head.levels.",
    "branch.stage.",
    "embedder.omniscale.",
    "quick.stage.",
    "quick.cell_",
    "quick.project.",
    "sampler.cell_",
    "sampler.project.",
)
SMALLEST_BIAS = 0.05  # the least magnitude that a relative rate assumes, so that zero biases can move
MUON_WIDTH = 16  # the fewest channels, in and out, of a convolution that Muon trains
KINDS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, betas=(0.9, 0.99), fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "quickprop": partial(Quickprop, momentum=0.9),
}


def lr_factor(step: int, steps: int, settings: OptimiserSettings, waits: int = 0) -> float:
    """The learning rate's factor: warm-up, a plateau, then tenfold `drops` or a linear decay to zero."""
    rising = settings.warm_from + (1 - settings.warm_from) * max(0, step + 1 - waits) / max(1, settings.warm_up)
    if settings.drops:
        return min(1, rising) * 0.1 ** sum(step >= round(drop * steps) for drop in settings.drops)
    return min(1, rising, (steps - step) / max(1, settings.decay * steps))


class Optimiser:
    def __init__(self, parameters: dict[str, Tensor], settings: OptimiserSettings, steps: int) -> None:
        self.parameters, self.settings, self.steps = parameters, settings, steps
        # torch's Muon takes only matrices, so it gets views of the filters, which are stored channels last.
        self.matrices = {
            name: p.detach().permute(0, 2, 3, 1).view(len(p), -1)
            for name, p in parameters.items()
            if settings.muon_rate and p.ndim == 4 and min(p.shape[:2]) >= MUON_WIDTH and not name.startswith(PRETRAINED)
        }
        others = {name: p for name, p in parameters.items() if name not in self.matrices}
        groups = [
            {
                "params": [p for name, p in others.items() if (name.startswith(PRETRAINED), p.ndim > 1) == kind],
                "peak": (settings.backbone_rate if kind[0] else settings.rate)
                * (1 if kind[1] else settings.bias_factor),
                "waits": settings.backbone_waits if kind[0] else 0,
                "weight_decay": settings.weight_decay if kind[1] else 0,
            }
            for kind in product((True, False), repeat=2)  # in the backbone? a weight, and not a bias or a norm's scale?
        ]
        self.inner = KINDS[settings.kind](groups)
        self.muon: torch.optim.Optimizer | None = None
        if self.matrices:
            # With no rate of its own, this group only has its gradients unscaled and cleared with the others'.
            self.inner.add_param_group({"params": [parameters[name] for name in self.matrices], "peak": 0, "waits": 0})
            matrices = {"params": [*self.matrices.values()], "peak": settings.muon_rate, "waits": 0}
            self.muon = torch.optim.Muon([matrices], weight_decay=settings.weight_decay, momentum=0.9)

    def step_muon(self) -> None:
        if self.muon:
            for name, matrix in self.matrices.items():
                gradient = self.parameters[name].grad
                matrix.grad = None if gradient is None else gradient.permute(0, 2, 3, 1).reshape(matrix.shape)
            self.muon.step()

    @contextmanager
    def scaling(self) -> Iterator[None]:
        """Wrap an optimiser step. With relative rates, each pretrained filter's update is scaled by its magnitude."""
        named = self.parameters.items() if self.settings.relative else ()
        moving = [(p.detach(), p.detach().clone()) for n, p in named if n.startswith(PRETRAINED) and p.grad is not None]
        yield
        for now, before in moving:
            filters = before.squeeze().ndim > 1
            size = before.square().mean(tuple(range(filters, before.ndim)), keepdim=True).sqrt()
            now.copy_(before.lerp(now, size if filters else size.clamp(min=SMALLEST_BIAS)))

    def set_rates(self, step: int) -> None:
        for group in self.inner.param_groups + (self.muon.param_groups if self.muon else []):
            group["lr"] = group["peak"] * lr_factor(step, self.steps, self.settings, group["waits"])

    def _owner(self, name: str) -> tuple[torch.optim.Optimizer, Tensor]:
        """The optimiser that trains a parameter, and the tensor by which it knows it."""
        if self.muon and name in self.matrices:
            return self.muon, self.matrices[name]
        return self.inner, self.parameters[name]

    def state(self) -> dict[str, Tensor]:
        return {
            f"optimiser.{name}/{key}": tensor
            for name in self.parameters
            for owner, parameter in [self._owner(name)]
            for key, tensor in owner.state.get(parameter, {}).items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for label, saved in tensors.items():
            if label.startswith("optimiser."):
                name, key = label.removeprefix("optimiser.").split("/")
                owner, parameter = self._owner(name)
                # The fused optimiser needs each moment laid out in memory as its parameter is.
                like = torch.empty_like(parameter) if saved.ndim else parameter.new_empty(())
                owner.state[parameter][key] = like.copy_(saved)
