"""The optimiser, its schedule, and its state as plain tensors."""

from itertools import product

import torch
from torch import Tensor

from abos_models.network.abos import Abos
from abos_models.training.recipe import OptimiserSettings


def rate_share(step: int, steps: int, settings: OptimiserSettings, waits: int = 0) -> float:
    """Rise, hold, then fall: tenfold at each of `drops`, or else straight to zero."""
    rising = settings.warm_from + (1 - settings.warm_from) * max(0, step + 1 - waits) / max(1, settings.warm_up)
    if settings.drops:
        return min(1, rising) * 0.1 ** sum(step >= round(drop * steps) for drop in settings.drops)
    return min(1, rising, (steps - step) / max(1, settings.decay * steps))


class Optimiser:
    def __init__(self, network: Abos, settings: OptimiserSettings, steps: int, device: torch.device) -> None:
        self.settings, self.steps, self.device = settings, steps, device
        self.parameters = dict(network.named_parameters())
        groups = [
            {
                "params": [
                    p for name, p in self.parameters.items() if (name.startswith("backbone."), p.ndim > 1) == kind
                ],
                "peak": (settings.backbone_rate if kind[0] else settings.rate)
                * (1 if kind[1] else settings.bias_factor),
                "waits": settings.backbone_waits if kind[0] else 0,
                "weight_decay": settings.weight_decay if kind[1] else 0,
            }
            for kind in product((True, False), repeat=2)  # in the backbone? a weight, and not a bias or a norm's scale?
        ]
        self.inner = (
            torch.optim.SGD(groups, momentum=0.9)
            if settings.kind == "sgd"
            else torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        )

    def set_rates(self, step: int) -> None:
        for group in self.inner.param_groups:
            group["lr"] = group["peak"] * rate_share(step, self.steps, self.settings, group["waits"])

    def state(self) -> dict[str, Tensor]:
        return {
            f"optimiser.{name}/{key}": tensor
            for name, parameter in self.parameters.items()
            for key, tensor in self.inner.state.get(parameter, {}).items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for label, saved in tensors.items():
            if label.startswith("optimiser."):
                name, key = label.removeprefix("optimiser.").split("/")
                parameter = self.parameters[name]
                # The fused optimiser needs each moment laid out in memory as its parameter is.
                like = torch.empty_like(parameter) if saved.ndim else torch.empty((), device=self.device)
                self.inner.state[parameter][key] = like.copy_(saved)
