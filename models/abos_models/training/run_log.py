"""A training run's logs: `run.json`, `metrics.jsonl` and `losses.png`."""

import json
import platform
from importlib.metadata import version
from pathlib import Path

import cv2
import msgspec
import numpy as np
import torch

from abos_models.charts import line_charts
from abos_models.files import write_atomically
from abos_models.training.distributed import Processes
from abos_models.training.recipe import Recipe

POINTS = 200  # of a curve; each is the mean of its steps


class RunLog:
    def __init__(self, out: Path) -> None:
        self.out, self.metrics = out, out / "metrics.jsonl"

    def begin(self, recipe: Recipe, step: int, processes: Processes) -> None:
        """Write `run.json`, and drop the metrics of steps after the checkpoint, which will be repeated."""
        lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
        write_atomically(self.metrics, b"".join(line + b"\n" for line in lines[:step]))
        versions = {"python": platform.python_version(), "opencv": cv2.__version__}
        description = {
            "recipe": msgspec.to_builtins(recipe),
            "seed": recipe.seed,
            "versions": versions | {name: version(name) for name in ("abos", "torch", "numpy")},
            "device": torch.cuda.get_device_name(processes.device)
            if processes.device.type == "cuda"
            else processes.device.type,
            "processes": processes.size,
            "threads": torch.get_num_threads(),
        }
        write_atomically(self.out / "run.json", json.dumps(description, indent=1).encode())

    def add(self, step: int, losses: dict[str, float]) -> None:
        with self.metrics.open("a") as file:
            file.write(json.dumps({"step": step, **losses}) + "\n")

    def draw(self, title: str) -> None:
        rows = [json.loads(line) for line in self.metrics.read_bytes().splitlines()]
        points = min(POINTS, len(rows))
        means = {
            name: [part.mean() for part in np.array_split([row.get(name, np.nan) for row in rows], points)]
            for name in rows[-1]
        }
        steps = means.pop("step")
        write_atomically(
            self.out / "losses.png", line_charts({name: (steps, y) for name, y in means.items()}, "step", title)
        )
