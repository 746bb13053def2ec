"""The inference API of a model's re-ranker, for search and evaluation. It does not import torch.

Axes: N pictures.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import msgspec
import numpy as np
from numpy.typing import NDArray

from abos_models.model_file import SCORE_INPUTS, RerankerGraphs
from abos_models.pictures import Floats, Pixels, resize
from abos_models.runtimes.on_onnx import open_session, run

BATCH = 64

Description = list[NDArray[np.float16]]  # of N pictures: arrays with N rows each


class Reranker:
    """`reranker.system.MemoryAttention` describes its two graphs."""

    def __init__(self, packed: bytes, graph_of: Callable[[str], bytes]) -> None:
        graphs = msgspec.msgpack.decode(packed, type=RerankerGraphs)
        self.settings, self.candidates = graphs.settings, graphs.settings.candidates
        describer = graphs.describer_with(graph_of("embedder")) if graphs.borrowed else graphs.describe
        self.describer, self.scorer = open_session(describer), open_session(graphs.score)

    def describe(self, crops: Iterable[Pixels]) -> Description:
        """The features of one or more crops. They are float16, since an evaluation holds a whole gallery's."""
        scaled, parts = (resize(crop, *self.settings.crop) for crop in crops), []
        while batch := list(islice(scaled, BATCH)):
            parts.append([column.astype(np.float16) for column in run(self.describer, crops=np.stack(batch))])
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def score(self, description: Description, embeddings: Floats, groups: Sequence[int], queries: int) -> Floats:
        """Scores [N] from -1 to 1, against the first `queries` pictures. Pictures in one group show one person."""
        columns = (np.asarray(column, np.float32) for column in (*description, embeddings))
        given: list[np.ndarray] = [*columns, np.array(groups, np.int64), np.arange(queries, dtype=np.int64)]
        scores = run(self.scorer, **dict(zip(SCORE_INPUTS, given, strict=True)))[0]
        cosines = (embeddings[:queries] @ embeddings.T).mean(0)
        return (scores + self.settings.cosine_share * (cosines - scores)).clip(-1, 1)


def rerank(cosines: Floats, scores: Floats) -> tuple[NDArray[np.intp], Floats]:
    """A ranking's new order and similarities, from its falling `cosines` and the new `scores` of its first rows.

    Those rows stay ahead of the rest, and similarity still falls with rank.
    """
    count = len(scores)
    order = np.concatenate([np.argsort(-scores, kind="stable"), np.arange(count, len(cosines))])
    return order, np.concatenate([scores.clip(min=cosines[count:].max(initial=-1)), cosines[count:]])[order]
