"""The vocabulary's vectors: for each term, a linear probe on the built-in model's stored embedding. No torch.

Axes: N embeddings, T terms, D embedding size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from abos_models.pictures import Floats, unit
from abos_models.words.description import Description
from abos_models.words.vocabulary import VAGUE, WEAK, needs_colour

FILE = Path(__file__).parent.parent / "weights" / "words.npz"
FLOOR = 0.25  # the least score of a weak or vague term, so that it cannot overrule the others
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
        return np.exp(self._log_scores(description, self.logits(embeddings), (*WEAK, *VAGUE)))

    def query_vectors(self, description: Description) -> list[Floats]:
        """Each [D], for a vector index: the direction in which an average person's similarity rises fastest.

        "Red or blue" has one for each colour, since their mean would point at neither. A vague term has no floor
        here: it is flat for an average person, and the index would then ignore the term.
        """
        moved = self.usual + np.float32(STEP) * np.eye(len(self.terms), dtype=np.float32)
        return [
            unit((self._log_scores(each, moved) - self._log_scores(each, self.usual[None])) @ self.weights)
            for each in description.readings()
        ]

    def _log_scores(self, description: Description, logits: Floats, floored: Sequence[str] = WEAK) -> Floats:
        """[N]. The terms count as independent."""
        chances = dict(zip(self.terms, 1 / (1 + np.exp(-logits.T.astype(np.float64).clip(-20, 20))), strict=True))
        chances |= {term: FLOOR + (1 - FLOOR) * chances[term] for term in floored if term in chances}
        total = np.zeros(len(logits))
        for clause in description.clauses:
            each = [np.prod([chances[term] for term in terms], axis=0) for terms in clause.alternatives]
            none = np.log1p(-np.array(each)).sum(0)
            total += none if clause.negated else np.log(-np.expm1(none))
        return (total / len(description.clauses)).astype(np.float32)


@cache
def word_vectors(path: Path = FILE) -> WordVectors:
    with np.load(path) as file:
        return WordVectors(**{**file, "terms": file["terms"].tolist()})
