"""A training run: starting, checkpointing, resuming and finishing."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import msgspec
import torch
from filelock import FileLock, Timeout
from safetensors.torch import load_file
from torch.utils.data import DataLoader

from abos_models.checkpoint import read_weights, save_checkpoint, save_model
from abos_models.datasets.catalogue import data_folder
from abos_models.devices import cores
from abos_models.errors import AbosError
from abos_models.model_file import holds_graphs, read_info, read_metadata
from abos_models.network.abos import Abos
from abos_models.settings import ModelInfo
from abos_models.training.corpus import Corpus
from abos_models.training.distributed import Processes
from abos_models.training.finishing import finish
from abos_models.training.pretrained import load_starting_weights
from abos_models.training.recipe import MODEL, Recipe
from abos_models.training.run_log import RunLog
from abos_models.training.tasks import DETECTS
from abos_models.training.tasks.task import TrainingContext
from abos_models.training.trainer import Batch, Trainer, pick_precision

CHECKPOINT = "checkpoint.safetensors"
MAY_CHANGE = (
    "steps",
    "epochs",
    "checkpoint_every",
    "inference",
    "branch_share",
    "start_share",
)  # between a run and its resumption
LOADERS = 8  # processes that make batches ahead, for a GPU


@dataclass(frozen=True)
class _Steps:
    """A data set whose items are the steps' batches."""

    make: Callable[[int], list[Batch]]

    def __getitem__(self, step: int) -> list[Batch]:
        return self.make(step)


class Run:
    def __init__(self, recipe: Recipe, corpus: Corpus, root: Path, out: Path, processes: Processes) -> None:
        """Resumes from the folder's checkpoint, if there is one."""
        if recipe.epochs:
            scenes = recipe.scenes.per_step * recipe.accumulate * processes.size
            steps = max(1, math.ceil(recipe.epochs * len(corpus.scenes) / scenes))
            recipe = msgspec.structs.replace(recipe, steps=steps, epochs=0)
        self.recipe, self.corpus, self.processes = recipe, corpus, processes
        self.checkpoint, self.model, self.log = out / CHECKPOINT, out / MODEL, RunLog(out)
        self.step = 0
        torch.manual_seed(recipe.seed)
        network, device = Abos(recipe.network), processes.device
        if self.checkpoint.exists():
            self._check_same_run()
            self.step = read_info(self.checkpoint).steps
        if len(set(processes.gather(self.step))) > 1:
            raise AbosError(f"the processes do not all see the same {self.checkpoint}; put --out on a shared disk")
        # A resumed run still needs its starting model, as a teacher and for its graphs. It does not need a backbone.
        self.earlier = (
            load_starting_weights(network, recipe, root)
            if not self.step or recipe.start or recipe.embedder or recipe.network.samples_bodies
            else []
        )
        self.history = [read_info(model) for model in self.earlier]
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.context = TrainingContext(recipe, corpus, network, device, pick_precision(recipe.precision, device))
        self.trainer = Trainer(self.context, processes)
        if self.step:
            network.load_state_dict(read_weights(self.checkpoint))
            self.trainer.restore(load_file(self.checkpoint))
        else:
            for task in self.trainer.tasks:
                task.begin()

    def _check_same_run(self) -> None:
        metadata = read_metadata(self.checkpoint)
        if "recipe" not in metadata:
            raise AbosError(f"{self.checkpoint} is a finished model, which holds nothing to resume from")
        before = msgspec.json.decode(metadata["recipe"], type=Recipe)
        changed = [
            k for k in Recipe.__struct_fields__ if getattr(before, k) != getattr(self.recipe, k) and k not in MAY_CHANGE
        ]
        if changed:
            raise AbosError(f"{self.checkpoint} was made with another recipe: {', '.join(changed)} changed")
        if (count := int(metadata.get("processes", 1))) != self.processes.size:
            raise AbosError(f"{self.checkpoint} was made by {count} processes; resume it with as many")

    def steps(self, last: bool = True) -> Iterator[dict[str, float]]:
        """Train to the end, and yield each step's losses. Only a recipe's `last` run needs to make graphs."""
        if self.processes.leads:
            self.log.begin(self.recipe, self.step, self.processes)
        for batches in self._batches_ahead():
            try:
                losses = self.trainer.step(self.step, batches)
            except AbosError as error:
                kept = (
                    f"{self.checkpoint} holds step {read_info(self.checkpoint).steps}"
                    if self.checkpoint.exists()
                    else "No checkpoint was due yet"
                )
                raise AbosError(f"{error}; try a lower rate. {kept}") from error
            except torch.OutOfMemoryError as error:
                raise AbosError("the GPU is out of memory; lower scenes.per_step, and raise accumulate") from error
            self.step += 1
            if self.processes.leads:
                self._record(losses)
            yield losses
        if self.processes.leads:
            self._finish(last)

    def _finish(self, last: bool) -> None:
        for task in self.trainer.tasks:
            task.finish()
        self._save_checkpoint()  # it may serve as a model too
        for task in self.trainer.tasks:
            task.average()
        recipe = msgspec.json.encode(self.recipe).decode()
        if last:
            finish(self.model, self.context.network, self._info(), self.corpus, self.earlier, recipe)
        else:
            save_model(self.model, self.context.network, self._info(), {}, recipe)

    def _batches_ahead(self) -> Iterator[list[Batch]]:
        """Batches are numbered so that two processes learn from what one would with twice the accumulation."""
        count = self.recipe.accumulate

        def make(step: int) -> list[Batch]:
            first = (step * self.processes.size + self.processes.rank) * count
            return [self.trainer.batch(number) for number in range(first, first + count)]

        # A GPU is fed by forked workers, since threads would contend for the GIL.
        workers = min(LOADERS, cores() - 1) if self.processes.device.type == "cuda" and sys.platform == "linux" else 0
        if workers:
            cv2.setNumThreads(0)
        batches: Any = _Steps(make)
        steps, start_method = range(self.step, self.recipe.steps), "fork" if workers else None
        return iter(
            DataLoader(
                batches, None, sampler=steps, num_workers=workers, collate_fn=list, multiprocessing_context=start_method
            )
        )

    def _record(self, losses: dict[str, float]) -> None:
        self.log.add(self.step, losses)
        if self.step % self.recipe.checkpoint_every == 0 or self.step == self.recipe.steps:
            self._save_checkpoint()
            self.log.draw(self.recipe.name)

    def _save_checkpoint(self) -> None:
        run = {"recipe": msgspec.json.encode(self.recipe).decode(), "processes": str(self.processes.size)}
        save_checkpoint(self.checkpoint, self.context.network, self._info(), self.trainer.state(), run)

    def _info(self) -> ModelInfo:
        sets = [*(name for info in self.history for name in info.trained_on), *(s.name for s in self.recipe.sources)]
        detects = any(isinstance(task, DETECTS) for task in self.trainer.tasks)
        return ModelInfo(
            name=self.recipe.name,
            network=self.recipe.network,
            inference=self.recipe.inference,
            trained_on=tuple(dict.fromkeys(sets)),
            footage=tuple(sorted(self.corpus.footage.union(*(info.footage for info in self.history)))),
            steps=self.step,
            detects=detects or bool(self.recipe.start and self.history[0].detects),
        )


def is_finished(recipe: Recipe, out: Path, last: bool) -> bool:
    """Whether the folder holds the model that this very recipe makes."""
    if not (out / MODEL).exists() or (last and not holds_graphs(out / MODEL)):
        return False
    return recipe == msgspec.json.decode(read_metadata(out / MODEL).get("made_by", "null"), type=Recipe | None)


@contextmanager
def open_run(
    recipe: Recipe, root: Path | None, out: Path, processes: Processes, resume: bool, say: Callable[[str], None]
) -> Iterator[Run]:
    with ExitStack() as stack:
        if not resume and any(out.glob("*.safetensors")):
            raise AbosError(f"{out} holds a run already; add --resume, or give another --out")
        if (out / MODEL).exists() and not (out / CHECKPOINT).exists():
            raise AbosError(f"{out} holds a finished model but no checkpoint to resume from; give another --out")
        corpus = Corpus(recipe, root)
        if processes.leads:
            for line in corpus.counts:
                say(line)
            out.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(out / ".lock", timeout=0))
            except Timeout as error:
                raise AbosError(f"another abos is training in {out}") from error
            for part in out.glob(".*.safetensors.*.part"):  # left by a run that was killed
                part.unlink()
        run = Run(recipe, corpus, root or data_folder(), out, processes)
        if processes.leads and resume:
            afresh = f"{out} has no checkpoint yet, so the run starts afresh."
            say(f"Resuming after step {run.step:,}." if run.step else afresh)
        yield run
