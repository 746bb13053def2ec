"""Re-ranking in a test. It sees pictures and embeddings, and never a label."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from abos_models.evaluation.metrics import Rows
from abos_models.pictures import Floats, Pixels
from abos_models.reranking import BATCH, Description, SecondLook, joined

AHEAD = 3  # added to a new score, which keeps the shortlist ahead of the rest


def describe_all(look: SecondLook, crops: Iterable[Pixels]) -> Description:
    crops, parts = iter(crops), []
    while batch := list(islice(crops, BATCH)):
        parts.append(look.describe(batch))
    return joined(parts)


@dataclass(frozen=True)
class Rescorer:
    """`description` and `embeddings` hold the gallery's rows, followed by the queries'."""

    look: SecondLook
    description: Description
    embeddings: Floats
    advance: Callable[[int], None]

    def __call__(self, query: int, similarities: Floats, rows: Rows) -> Floats:
        """The query's similarities to the whole gallery, with new ones for the best of `rows`."""
        rows = np.flatnonzero(np.bincount(rows))  # a scene may be listed twice
        shortlist = rows[np.argsort(-similarities[rows], kind="stable")[: self.look.candidates]]
        both = np.append(len(similarities) + query, shortlist)
        scores = self.look.score([x[both] for x in self.description], self.embeddings[both], range(len(both)), 1)
        rescored = similarities.copy()
        rescored[shortlist] = scores[1:] + AHEAD
        self.advance(1)
        return rescored
