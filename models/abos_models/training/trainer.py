"""One step of training, and the state that it changes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from abos_models.datasets.records import Crop
from abos_models.errors import AbosError
from abos_models.network.abos import Abos, embed_points
from abos_models.training.batches import Batch
from abos_models.training.detection_loss import assign, detection_losses
from abos_models.training.measuring import embed_people
from abos_models.training.optimiser import Optimiser
from abos_models.training.recipe import Recipe
from abos_models.training.team import Team
from abos_models.training.toim import Toim

CLOSE_UP_ALONE = "pooling.", "branch.", "blend.", "reranker."


def _precision(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        return getattr(torch, name)
    if device.type != "cuda":
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


class Trainer:
    def __init__(self, network: Abos, recipe: Recipe, people: int, team: Team) -> None:
        self.recipe, self.team, self.device = recipe, team, team.device
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        size = network.reranker.encoder.size if recipe.learns == "reranker" else recipe.network.dimensions
        self.toim = Toim(people, size, recipe.loss).to(self.device)
        self.parameters: dict[str, Tensor] = dict([*network.named_parameters(), *self.toim.named_parameters("toim")])
        self.optimiser = Optimiser(self.parameters, recipe.optimiser, recipe.steps)
        self.precision = _precision(recipe.precision, self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == torch.float16)

    def step(self, step: int, batches: Sequence[Batch]) -> dict[str, float]:
        """Learn from this process's batches and the other processes'. Returns their mean losses."""
        self._prepare(step, has_scenes=bool(len(batches[0].scenes)))
        own = [self._backward(batch, share=1 / len(batches)) for batch in batches]
        losses, features, labels = zip(*(part for parts in self.team.gather(own) for part in parts), strict=True)
        means = {name: sum(each[name] for each in losses) / len(losses) for name in losses[0]}
        self.team.average([p.grad for p in self.parameters.values() if p.grad is not None])
        self.scaler.unscale_(self.optimiser.inner)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.recipe.optimiser.clip).item()
        # In float16 an overflowing gradient is routine: the scaler skips the step and scales less.
        means["gradient"] = 0 if self.scaler.is_enabled() and not math.isfinite(norm) else norm
        if broken := [name for name, value in means.items() if not math.isfinite(value)]:
            pictures = ", ".join(path.name for batch in batches for path in batch.paths)
            raise AbosError(f"step {step + 1} gave a non-finite {', '.join(broken)} (scenes: {pictures or 'none'})")
        self.scaler.step(self.optimiser.inner)
        self.scaler.update()
        self.optimiser.inner.zero_grad()
        # Every process remembers everyone's features in the same order, so their memories stay the same.
        self.toim.remember(torch.cat(features).to(self.device), torch.cat(labels).to(self.device))
        return means

    def _prepare(self, step: int, has_scenes: bool) -> None:
        settings = self.recipe.optimiser
        self.network.train()
        # Scenes and close-ups share the backbone, and a step's few pictures would give it poor statistics.
        self.network.backbone.eval()
        self.network.backbone.freeze(4 if step < settings.backbone_waits else settings.frozen_stages)
        if not has_scenes:  # nothing would keep the detector from decaying, so change nothing that it uses
            for name, parameter in self.network.named_parameters():
                parameter.requires_grad_(name.startswith(CLOSE_UP_ALONE) or ".norms.1." in name)
        self.optimiser.set_rates(step)

    def _backward(self, batch: Batch, share: float) -> tuple[dict[str, float], Tensor, Tensor]:
        """Add the batch's gradient. Returns its losses, and the features and labels to remember."""
        losses: dict[str, Tensor] = {}
        if len(batch.scenes):
            losses, features, labels = self._scene_losses(batch)
        if len(batch.close_ups):
            labels = batch.close_up_labels.to(self.device)
            if self.recipe.learns == "reranker":
                losses, features = self._answer_losses(batch, labels)
            else:
                features = self._embed(batch.close_ups)
        identity = self.toim.losses(features, labels)
        total = torch.stack(
            [*losses.values(), *(self.recipe.loss.identity_weight * x for x in identity.values())]
        ).sum()
        self.scaler.scale(total * share).backward()
        return {name: loss.item() for name, loss in (losses | identity).items()}, features.detach().cpu(), labels.cpu()

    def _answer_losses(self, batch: Batch, labels: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Every close-up is a question, and the others are its memory and its candidates. Also returns the readings."""
        reranker, each = self.network.reranker, torch.arange(len(labels), device=self.device)
        with self._autocast():
            described = reranker.describe(batch.close_ups.to(self.device))
        encoded = reranker.encode(*described, batch.embeddings.to(self.device), each)
        right = (labels[:, None] == labels) & (each[:, None] != each)
        return {"answer": reranker.decoder.loss(encoded, right)}, described[0]

    def fill_table(self, people: Sequence[Sequence[Crop]]) -> None:
        """From the network as it is. Against empty or random rows, the first steps would undo what it has learned."""
        self.network.eval()
        views = embed_people(self._embed, people, 2, self.recipe.network.close_up)
        self.toim.table.detach().copy_(F.normalize(views.mean(1)))

    def _embed(self, close_ups: Tensor) -> Tensor:
        with self._autocast():
            if self.recipe.learns == "branch":
                return self.network.branch(*self.network.stages(close_ups.to(self.device), depth=2))
            return self.network.embed_close_ups(close_ups.to(self.device))

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.precision, enabled=self.precision != torch.float32)

    def _scene_losses(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """The detection losses, and the single pass's feature and label at each positive point."""
        with self._autocast():
            predicted, p1 = self.network.detect(batch.scenes.to(self.device))
        boxes = [people.to(self.device) for people in batch.boxes]
        owners = torch.stack(
            [assign(predicted.points, b, i.to(self.device)) for b, i in zip(boxes, batch.ignored, strict=True)]
        )
        labels = [known.to(self.device)[rows[rows >= 0]] for known, rows in zip(batch.labels, owners, strict=True)]
        return detection_losses(predicted, owners, boxes), embed_points(p1)[owners >= 0], torch.cat(labels)

    def state(self) -> dict[str, Tensor]:
        """Both TOIM memories and the optimiser's moments, for a checkpoint."""
        tensors = {f"toim.{name}": tensor for name, tensor in self.toim.state_dict().items()}
        tensors |= {f"scaler.{name}": torch.tensor(value) for name, value in self.scaler.state_dict().items()}
        return tensors | self.optimiser.state()

    def restore(self, tensors: dict[str, Tensor]) -> None:
        if tensors["toim.table"].shape != self.toim.table.shape:
            raise AbosError(
                f"the run began with {len(tensors['toim.table'])} people, and the data has {len(self.toim.table)}"
            )
        self.toim.load_state_dict({name: tensors[f"toim.{name}"] for name in self.toim.state_dict()})
        if self.scaler.is_enabled() and "scaler.scale" in tensors:
            self.scaler.load_state_dict({name: tensors[f"scaler.{name}"].item() for name in self.scaler.state_dict()})
        self.optimiser.restore(tensors)
