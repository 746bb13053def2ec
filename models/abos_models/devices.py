"""Choosing where a network runs."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from abos_models.errors import AbosError, require_extra

if TYPE_CHECKING:
    import torch


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _fault_of(device: str) -> str | None:
    """Why a device that torch lists cannot be used: its build may lack that GPU's kernels, or have wrong ones."""
    import torch
    from torch.nn import functional as F

    x = torch.linspace(-9, 9, 4096).sin().view(8, 8, 8, 8)
    try:
        answers = [F.conv2d(x.to(where), x[..., :3, :3].to(where)).sigmoid().cpu() for where in (device, "cpu")]
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0]
    return None if torch.allclose(answers[0], answers[1], atol=0.02) else "it answers otherwise than the CPU"


def pick_device(name: str, say: Callable[[str], object] = lambda _: None) -> "torch.device":
    """`auto` is the first of CUDA, MPS and the CPU that works. `say` is told of one that is there and does not."""
    require_extra("torch", f"--device {name}")
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name != "auto" and not present.get(name, True):
        raise AbosError(f"--device {name}: torch finds no such device on this machine")
    for device in (each for each in present if present[each] and name in ("auto", each)):
        if not (fault := _fault_of(device)):
            return torch.device(device)
        if name != "auto":
            raise AbosError(f"--device {name} does not work with this torch: {fault}")
        say(f"The CPU is used, since {device} does not work with this torch: {fault}")
    return torch.device("cpu")
