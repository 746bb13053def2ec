"""Training a model by a recipe, after the models that it is made of. docs/training.md describes recipes."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path

from abos.model import Device, check_device
from abos.progress import Progress
from abos.text import notes
from abos_models.devices import pick_device
from abos_models.errors import require_extra
from abos_models.training.recipe import MODEL, plan


def train(
    recipe: str | os.PathLike[str],
    root: str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    device: Device = "auto",
    progress: Callable[[Progress], object] = lambda _: None,
) -> Path | None:
    """What `abos train` does. Returns the model's file; under torchrun, in the first process alone."""
    require_extra("torch", "training")
    require_extra("research", "training")
    runs = plan(os.fspath(recipe), Path(out) if out else None)
    check_device(device)

    from abos_models.training.distributed import join_processes
    from abos_models.training.run import is_finished, open_run

    made = count(1)
    with join_processes(pick_device(device, notes.info)) as processes:
        for chosen, folder, last in runs:
            if resume and is_finished(chosen, folder, last):
                notes.info(f"{folder} is finished.")
                continue
            with open_run(chosen, Path(root) if root else None, folder, processes, resume, notes.info) as run:
                first, left = run.step, run.recipe.steps - run.step
                for losses in run.steps(last):
                    loss = sum(value for name, value in losses.items() if name != "gradient")
                    detail = f"{chosen.name}, step {run.step:,} of {run.recipe.steps:,}, loss {loss:.3f}"
                    if processes.leads:
                        progress(Progress((run.step - first) / left, run.step - first, left, next(made), detail))
            processes.gather(None)  # the next run may start from the model that the first process is writing
    return folder / MODEL if processes.leads else None
