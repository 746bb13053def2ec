"""The door to a model's re-ranker: a shortlist's pictures and embeddings in, scores out. It imports no torch.

Axes: N pictures.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from abos_models.pictures import Floats, Pixels, resize
from abos_models.settings import RerankerSettings

BATCH = 64

Description = list[NDArray[np.float16]]  # of N pictures: arrays with N rows each
Rows = NDArray[np.int64]


class RerankerRuntime(Protocol):
    """`memory.reranker.Reranker` describes both methods."""

    settings: RerankerSettings

    def describe(self, crops: Pixels) -> Sequence[Floats]: ...

    def score(self, *shortlist_and_questions: Floats | Rows) -> Floats: ...


def joined(descriptions: Sequence[Description]) -> Description:
    return [np.concatenate(column) for column in zip(*descriptions, strict=True)]


class SecondLook:
    def __init__(self, runtime: RerankerRuntime) -> None:
        self.runtime, self.candidates = runtime, runtime.settings.candidates

    def describe(self, crops: Sequence[Pixels]) -> Description:
        """Of at least one crop. In half precision, since an evaluation holds a whole gallery's."""
        scaled = np.stack([resize(crop, *self.runtime.settings.crop) for crop in crops])
        parts = (self.runtime.describe(scaled[start : start + BATCH]) for start in range(0, len(scaled), BATCH))
        return joined([[column.astype(np.float16) for column in part] for part in parts])

    def score(self, description: Description, embeddings: Floats, groups: Sequence[int], questions: int) -> Floats:
        """[N], from -1 to 1, against the first `questions` pictures. Those in one group are views of one person."""
        columns = (np.asarray(column, np.float32) for column in (*description, embeddings))
        scores = self.runtime.score(*columns, np.array(groups, np.int64), np.arange(questions, dtype=np.int64))
        cosines = (embeddings[:questions] @ embeddings.T).mean(0)
        return (scores + self.runtime.settings.cosine_share * (cosines - scores)).clip(-1, 1)
