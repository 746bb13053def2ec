"""Choosing where a network runs."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from abos_models.errors import AbosError, require_extra

if TYPE_CHECKING:
    import torch

CGROUP = Path("/sys/fs/cgroup")
QUOTAS = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")  # in cgroup v2 and v1: quota, then period


def cores() -> int:
    """The number of CPU cores that this process may use, within a container's CPU quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in QUOTAS:
        with suppress(OSError, ValueError):  # without a limit, the quota is "max" or -1
            quota, period = (int(word) for name in names for word in (CGROUP / name).read_text().split())
            return min(count, math.ceil(quota / period)) if quota > 0 else count
    return count


def _device_problem(device: str) -> str | None:
    """Test a device against the CPU, and return the problem, if any. A torch build may lack a GPU's kernels."""
    import torch
    from torch.nn import functional as F

    x = torch.linspace(-9, 9, 4096).sin().view(8, 8, 8, 8)
    try:
        outputs = [F.conv2d(x.to(where), x[..., :3, :3].to(where)).sigmoid().cpu() for where in (device, "cpu")]
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0]
    return None if torch.allclose(outputs[0], outputs[1], atol=0.02) else "its outputs differ from the CPU's"


def pick_device(name: str, say: Callable[[str], object] = lambda _: None) -> "torch.device":
    """`auto` is the first of CUDA, MPS and the CPU that works. `say` gets a message for each that fails its test."""
    require_extra("torch", f"--device {name}")
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name != "auto" and not present.get(name, True):
        raise AbosError(f"--device {name}: torch finds no such device on this machine")
    for device in (each for each in present if present[each] and name in ("auto", each)):
        if not (problem := _device_problem(device)):
            return torch.device(device)
        if name != "auto":
            raise AbosError(f"--device {name} does not work with this torch: {problem}")
        say(f"The CPU is used, since {device} does not work with this torch: {problem}")
    return torch.device("cpu")
