"""Choosing where a network runs."""

import os
from typing import TYPE_CHECKING

from abos_models.errors import AbosError

if TYPE_CHECKING:
    import torch


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def pick_device(name: str) -> "torch.device":
    """`auto` is CUDA, then MPS, then the CPU."""
    import torch

    usable = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(name for name, present in usable.items() if present)
    elif not usable[name]:
        raise AbosError(f"--device {name}: torch finds no such device on this machine")
    return torch.device(name)
