"""abos train"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from abos.text import inert
from abos_cli.commands.options import Dataset, DeviceOption, Exit, RootOption
from abos_cli.output.terminal import say
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from abos_models.datasets.records import Crop
    from abos_models.pictures import Floats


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
    from abos_cli.output.progress import Meter
    from abos_models.training.recipe import load_recipe

    if (dataset is None) == (recipe is None):
        raise AbosError("give --dataset NAME or --recipe NAME|FILE")
    chosen = load_recipe(dataset or recipe or "")

    from abos.model import Checkpoint
    from abos_cli.features import features_of
    from abos_models.training.run import open_run

    def embed(crops: "Sequence[Crop]") -> "Floats":
        with features_of(Checkpoint.find(chosen.start or ""), device, len(crops)) as features:
            return features.of_crops(crops)

    with open_run(chosen, root, out or Path("runs", chosen.name), device, resume, say, embed) as run:
        if not run.team.leads:
            for _ in run.steps():
                pass
            return Exit.DONE
        first = run.step
        with Meter("Training", run.recipe.steps - first, "steps") as meter:
            for losses in run.steps():
                loss = sum(value for name, value in losses.items() if name != "gradient")
                meter.update(run.step - first, f"step {run.step:,} of {run.recipe.steps:,}, loss {loss:.3f}")
    if not run.levels:
        say("This model would answer otherwise in 8 bits, so on a CPU it will run in float32, which is slower.")
    print(inert(run.model))
    return Exit.DONE
