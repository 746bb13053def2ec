"""What a run can teach, with a module for each task."""

from collections.abc import Callable
from typing import Any

from abos_models.errors import AbosError
from abos_models.training.tasks.branch import BranchTask
from abos_models.training.tasks.detector import DetectorTask
from abos_models.training.tasks.embedder import EmbedderTask
from abos_models.training.tasks.pooling import PoolingTask
from abos_models.training.tasks.reranker import RerankerTask
from abos_models.training.tasks.task import Course, Task

Kind = Callable[[Course], Task[Any]]

ALONE: dict[str, Kind] = {
    "detector": DetectorTask,
    "embedder": EmbedderTask,
    "branch": BranchTask,
    "reranker": RerankerTask,
}
EMBEDS: dict[str, list[Kind]] = {"single-pass": [], "close-up": [PoolingTask], "embedder": [EmbedderTask]}


def tasks_of(course: Course) -> list[Task[Any]]:
    """A whole network learns to detect, if there are scenes or it has never learned, and to embed crops."""
    recipe, corpus = course.recipe, course.corpus
    embeds = EMBEDS[recipe.network.embedding]
    detects = [DetectorTask] if corpus.scenes or not recipe.start or not embeds else []
    kinds = [ALONE[recipe.learns]] if recipe.learns in ALONE else [*detects, *embeds]
    if not corpus.scenes and (recipe.epochs or DetectorTask in kinds):
        raise AbosError("the recipe has no scenes to train the detector on; give a source a `scenes` share above 0")
    return [kind(course) for kind in kinds]
