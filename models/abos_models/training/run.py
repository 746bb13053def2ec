"""A training run: starting, checkpointing, resuming and finishing."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import torch
from filelock import FileLock, Timeout
from safetensors.torch import load_file

from abos_models.checkpoint import read_levels, read_weights, save_checkpoint, save_model
from abos_models.devices import pick_device
from abos_models.encoder import Encoder
from abos_models.errors import AbosError
from abos_models.files import sha256_of
from abos_models.model_file import find_model, read_info, read_metadata
from abos_models.network.abos import Abos
from abos_models.runtimes.eight_bit import Levels
from abos_models.runtimes.on_torch import TorchRuntime
from abos_models.settings import ModelInfo
from abos_models.training.batches import Batch, Batches, Embed
from abos_models.training.journal import Journal
from abos_models.training.measuring import fit_blend, measure_levels, measure_strangers
from abos_models.training.pretrained import load_backbone, load_start, set_filters
from abos_models.training.recipe import Recipe
from abos_models.training.team import Team, join_team
from abos_models.training.trainer import Trainer

MAY_CHANGE = ("steps", "epochs", "checkpoint_every", "inference", "branch_share")  # between a run and its resumption
LOADERS = 8  # threads that make batches ahead, for a GPU
FILTER_BATCHES, FILTER_CROPS = 40, 12  # what the deconvolution network learns from


def _network_identity(model: Path) -> str | None:
    """What `ModelInfo.embeds_as` is for a re-ranker on top of it. A checkpoint's weights change as they are rounded."""
    return None if "recipe" in read_metadata(model) else read_info(model).embeds_as or sha256_of(model)


class Run:
    def __init__(self, recipe: Recipe, batches: Batches, out: Path, team: Team) -> None:
        """It goes on from the folder's checkpoint, if there is one."""
        if recipe.epochs:
            scenes = recipe.scenes.per_step * recipe.accumulate * team.size
            recipe = msgspec.structs.replace(
                recipe, steps=math.ceil(recipe.epochs * len(batches.scenes) / scenes), epochs=0
            )
        self.recipe, self.batches, self.team = recipe, batches, team
        self.checkpoint, self.model = out / "checkpoint.safetensors", out / "model.safetensors"
        self.journal = Journal(out)
        self.trained_on, self.footage = [source.name for source in recipe.sources], set(batches.footage)
        torch.manual_seed(recipe.seed)
        network = Abos(recipe.network)
        self.step, earlier = 0, None
        if self.checkpoint.exists():
            self._check_same_run()
            earlier = read_info(self.checkpoint)
            self.step = earlier.steps
            network.load_state_dict(read_weights(self.checkpoint))
        elif recipe.start:
            earlier = read_info(find_model(recipe.start))
            load_start(network, find_model(recipe.start), recipe.learns)
            if recipe.learns == "reranker":
                unlabelled = (batches[number].close_ups for number in range(FILTER_BATCHES))
                set_filters(network, recipe.filters, (x[:: -(-len(x) // FILTER_CROPS)] for x in unlabelled))
        elif recipe.backbone:
            load_backbone(network.backbone, recipe.backbone)
        self.measured: dict[str, Any] = {}  # parts of the model's info
        self.levels: Levels = []
        if earlier and recipe.learns == "reranker":
            same = earlier.embeds_as if self.step else _network_identity(find_model(recipe.start or ""))
            self.measured = {"strangers": earlier.strangers, "embeds_as": same}
            self.levels = read_levels(self.checkpoint if self.step else find_model(recipe.start or ""))
        if earlier:
            self.trained_on[:0] = earlier.trained_on
            self.footage.update(earlier.footage)
        if len(set(team.gather(self.step))) > 1:
            raise AbosError(f"the processes do not all see the same {self.checkpoint}; put --out on a shared disk")
        self.trainer = Trainer(network, recipe, len(batches.rows), team)
        if self.step:
            self.trainer.restore(load_file(self.checkpoint))
        elif earlier and batches.views and earlier.network == recipe.network and recipe.learns != "reranker":
            self.trainer.fill_table(list(batches.views.values()))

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
        if (processes := int(metadata.get("processes", 1))) != self.team.size:
            raise AbosError(f"{self.checkpoint} was made by {processes} processes; resume it with as many")

    def steps(self) -> Iterator[dict[str, float]]:
        """Train to the end, and yield each step's losses."""
        if self.team.leads:
            self.journal.begin(self.recipe, self.step, self.team)
        for batches in self._batches_ahead():
            try:
                losses = self.trainer.step(self.step, batches)
            except AbosError as error:
                kept = (
                    f"{self.checkpoint} holds step {read_info(self.checkpoint).steps}"
                    if self.checkpoint.exists()
                    else None
                )
                raise AbosError(f"{error}; try a lower rate. {kept or 'No checkpoint was due yet'}") from error
            except torch.OutOfMemoryError as error:
                raise AbosError("the GPU is out of memory; lower scenes.per_step, and raise accumulate") from error
            self.step += 1
            if self.team.leads:
                self._record(losses)
            yield losses
        if self.team.leads:
            self._finish()

    def _finish(self) -> None:
        network = self.trainer.network.eval()
        if self.recipe.learns == "branch":
            self._blend()
        if self.recipe.learns != "reranker":
            scenes = [scene for _, scene in self.batches.scenes]
            encoder = Encoder(TorchRuntime(network, self._info(), self.team.device))
            self.measured["strangers"] = measure_strangers(encoder, scenes)
            crops = [crop for views in self.batches.views.values() for crop in views]
            self.levels = measure_levels(network, self._info(), scenes, crops)
        save_model(self.model, network, self._info(), self.levels)

    def _blend(self) -> None:
        """The checkpoint gets the blend too, since it may serve as a model."""
        fit_blend(self.trainer.network, list(self.batches.views.values()), self.recipe.branch_share)
        self._save_checkpoint()

    def _batches_ahead(self) -> Iterator[list[Batch]]:
        """Batches are numbered so that two processes learn from what one would with twice the accumulation."""
        count = self.recipe.accumulate

        def make(step: int) -> list[Batch]:
            first = (step * self.team.size + self.team.rank) * count
            return [self.batches[number] for number in range(first, first + count)]

        threads = 1 if self.team.device.type == "cpu" else LOADERS
        with ThreadPoolExecutor(threads) as pool:
            coming = (pool.submit(make, step) for step in range(self.step, self.recipe.steps))
            ahead = deque(islice(coming, threads))
            while ahead:
                ahead.extend(islice(coming, 1))
                yield ahead.popleft().result()

    def _record(self, losses: dict[str, float]) -> None:
        self.journal.add(self.step, losses)
        if self.step % self.recipe.checkpoint_every == 0 or self.step == self.recipe.steps:
            self._save_checkpoint()
            self.journal.draw(self.recipe.name)

    def _save_checkpoint(self) -> None:
        run = {"recipe": msgspec.json.encode(self.recipe).decode(), "processes": str(self.team.size)}
        save_checkpoint(self.checkpoint, self.trainer.network, self._info(), self.trainer.state(), run, self.levels)

    def _info(self) -> ModelInfo:
        return ModelInfo(
            name=self.recipe.name,
            network=self.recipe.network,
            inference=self.recipe.inference,
            trained_on=tuple(dict.fromkeys(self.trained_on)),
            footage=tuple(sorted(self.footage)),
            steps=self.step,
            **self.measured,
        )


@contextmanager
def open_run(
    recipe: Recipe, root: Path | None, out: Path, device: str, resume: bool, say: Callable[[str], None], embed: Embed
) -> Iterator[Run]:
    with ExitStack() as stack:
        team = stack.enter_context(join_team(pick_device(device)))
        if not resume and any(out.glob("*.safetensors")):
            raise AbosError(f"{out} holds a run already; add --resume, or give another --out")
        if (out / "model.safetensors").exists() and not (out / "checkpoint.safetensors").exists():
            raise AbosError(f"{out} holds a finished model but no checkpoint to resume from; give another --out")
        batches = Batches(recipe, root, embed)
        if team.leads:
            for line in batches.counts:
                say(line)
            out.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(out / ".lock", timeout=0))
            except Timeout as error:
                raise AbosError(f"another abos is training in {out}") from error
            for part in out.glob(".*.safetensors.*.part"):  # left by a run that was killed
                part.unlink()
        run = Run(recipe, batches, out, team)
        if team.leads and resume:
            say(
                f"Resuming after step {run.step:,}."
                if run.step
                else f"{out} has no checkpoint yet, so the run starts afresh."
            )
        yield run
