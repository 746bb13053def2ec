"""The training tasks, with a module for each."""

from collections.abc import Callable
from typing import Any

from abos_models.errors import AbosError
from abos_models.training.tasks.branch import BranchTask
from abos_models.training.tasks.detector import DetectorTask
from abos_models.training.tasks.distillation import DistillationTask
from abos_models.training.tasks.embedder import EmbedderTask
from abos_models.training.tasks.pooling import PoolingTask
from abos_models.training.tasks.reranker import RerankerTask
from abos_models.training.tasks.task import Task, TrainingContext
from abos_models.training.tasks.yolox import YoloxTask

Kind = Callable[[TrainingContext], Task[Any]]

ALONE: dict[str, Kind] = {
    "embedder": EmbedderTask,
    "quick": DistillationTask,
    "students": DistillationTask,
    "branch": BranchTask,
    "reranker": RerankerTask,
}
EMBEDS: dict[str, list[Kind]] = {"single-pass": [], "close-up": [PoolingTask], "embedder": [EmbedderTask]}
DETECTS = DetectorTask, YoloxTask


def tasks_of(context: TrainingContext) -> list[Task[Any]]:
    """The recipe's tasks. Training a whole network trains its embedders, and usually its detector.

    The detector is left out when a model is fine-tuned on crops alone. The distilled embedders follow the full one as
    it changes.
    """
    recipe, corpus, network = context.recipe, context.corpus, context.recipe.network
    detector: Kind = YoloxTask if network.family == "yolox" else DetectorTask
    embeds = EMBEDS[network.embedding] + [DistillationTask] * (network.cascade or network.samples_bodies)
    detects = [detector] if corpus.scenes or not recipe.start or not embeds else []
    kinds = [*detects, *embeds] if recipe.learns == "network" else [(ALONE | {"detector": detector})[recipe.learns]]
    if not corpus.scenes and (recipe.epochs or detector in kinds):
        raise AbosError("the recipe has no scenes to train the detector on; give a source a `scenes` share above 0")
    return [kind(context) for kind in kinds]
