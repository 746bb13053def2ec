"""abos train"""

from pathlib import Path
from typing import Annotated

from typer import Option

import abos
from abos.text import inert
from abos_cli.commands.options import Dataset, DeviceOption, Exit, RootOption
from abos_cli.output.progress import progress_meter
from abos_models.errors import AbosError


def train(
    dataset: Annotated[Dataset | None, Option(help="Train by this set's own recipe.")] = None,
    recipe: Annotated[str | None, Option(metavar="NAME|FILE", help="A built-in recipe, or a TOML file.")] = None,
    root: RootOption = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run's folder. Default: runs/RECIPE")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint in the run's folder.")] = False,
    device: DeviceOption = "auto",
) -> Exit:
    """Train a model, and print the path of its file.

    For several GPUs or machines: torchrun --nproc-per-node 4 -m abos_cli train ...
    """
    if (dataset is None) == (recipe is None):
        raise AbosError("give --dataset NAME or --recipe NAME|FILE")
    with progress_meter("Training", "steps") as progress:
        model = abos.train(dataset or recipe or "", root, out=out, resume=resume, device=device, progress=progress)
    if model:
        print(inert(model))
    return Exit.DONE
