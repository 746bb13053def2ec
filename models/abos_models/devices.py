"""Choosing where torch runs."""

import torch

from abos_models.errors import AbosError


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA, then MPS, then the CPU."""
    usable = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(name for name, present in usable.items() if present)
    elif not usable[name]:
        raise AbosError(f"--device {name}: torch finds no such device on this machine")
    return torch.device(name)
