"""The paper's optimiser (section 2.2): second derivatives without a Hessian, as in Quickprop (Fahlman 1988)."""

from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import Optimizer, ParamsT


class Quickprop(Optimizer):
    """Each weight's last two gradients give a parabola, and the weight jumps to its lowest point.

    A jump may be at most `momentum` times as long as the step before it. Where it would be longer, or the parabola has
    no lowest point, the weight goes that far downhill and takes a plain gradient step too. So no step is longer than
    `momentum * |last step| + lr * |gradient|`. Fahlman's 1.75 suits whole batches; minibatches need less than 1.
    """

    def __init__(self, params: ParamsT, lr: float = 1e-3, momentum: float = 0.9, weight_decay: float = 0) -> None:
        if min(lr, momentum, weight_decay) < 0:
            raise ValueError("lr, momentum and weight_decay cannot be negative")
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                gradient, state = weight.grad.add(weight, alpha=group["weight_decay"]), self.state[weight]
                step = -group["lr"] * gradient
                if state:
                    curvature = (gradient - state["gradient"]) / state["move"]
                    jump, bound = -gradient / curvature, group["momentum"] * state["move"].abs()
                    trusted = (curvature > 0) & (jump.abs() <= bound) & (bound > 0)
                    step = torch.where(trusted, jump, step - bound * gradient.sign())
                weight += step
                state.update(gradient=gradient, move=step)
        return loss
