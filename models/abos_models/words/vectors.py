"""The vocabulary's vectors: for each term, a linear probe on the built-in model's stored embedding. No torch.

Axes: N embeddings, T terms, D embedding size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from abos_models.pictures import Floats
from abos_models.words.description import Description
from abos_models.words.vocabulary import needs_colour

FILE = Path(__file__).parent.parent / "weights" / "words.npz"
STEP = 0.01  # of a logit, for a numerical gradient


@dataclass(frozen=True)
class WordVectors:
    terms: list[str]
    weights: Floats  # [T, D]
    biases: Floats  # [T]
    usual: Floats  # [T] the logit of an average person

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    def only(self, terms: Sequence[str]) -> "WordVectors":
        rows = [self.terms.index(term) for term in terms]
        return WordVectors(list(terms), self.weights[rows], self.biases[rows], self.usual[rows])

    def colour_blind(self) -> "WordVectors":
        """For grey footage: everyone gets the usual logit for each colour that it cannot show."""
        blind = np.array(list(map(needs_colour, self.terms)))
        return replace(self, weights=self.weights * ~blind[:, None], biases=np.where(blind, self.usual, self.biases))

    def logits(self, embeddings: Floats) -> Floats:
        """[N, T]"""
        return embeddings @ self.weights.T + self.biases

    def similarities(self, description: Description, embeddings: Floats) -> Floats:
        """[N] from 0 to 1: the geometric mean of the clauses' scores, so one that fails cannot be made up for."""
        return np.exp(self._log_scores(description, self.logits(embeddings)) / len(description.clauses))

    def query_vector(self, description: Description) -> Floats:
        """[D] for a vector index: the direction in which an average person's similarity rises fastest."""
        moved = self.usual + np.float32(STEP) * np.eye(len(self.terms), dtype=np.float32)
        slopes = self._log_scores(description, moved) - self._log_scores(description, self.usual[None])
        return slopes @ self.weights

    def _log_scores(self, description: Description, logits: Floats) -> Floats:
        """[N]. The terms count as independent."""
        chances = dict(zip(self.terms, 1 / (1 + np.exp(-logits.T.astype(np.float64).clip(-20, 20))), strict=True))
        total = np.zeros(len(logits))
        for clause in description.clauses:
            each = [np.prod([chances[term] for term in terms], axis=0) for terms in clause.alternatives]
            none = np.log1p(-np.array(each)).sum(0)
            total += none if clause.negated else np.log(-np.expm1(none))
        return total.astype(np.float32)


@cache
def word_vectors(path: Path = FILE) -> WordVectors:
    with np.load(path) as file:
        return WordVectors(**{**file, "terms": file["terms"].tolist()})
