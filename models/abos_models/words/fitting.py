"""Fitting the word vectors: ridge regression from the stored embedding to the teacher's labels, then calibration.

The teacher sees each crop once. The embedder is far cheaper, and sees it many times: framed otherwise, coarser, and
on someone else's legs, where the labels of the lower bands go with the legs.

Axes: N crops, V views, T terms, D embedding size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from abos_models.pictures import Floats, Pixels
from abos_models.training.augment import colour_jitter, compressed, low_resolution
from abos_models.training.crops import WAIST, framed
from abos_models.words.questions import Labels
from abos_models.words.vectors import WordVectors

REPEATS = 3  # views of each crop; and as many again of each pedestrian on other legs
RIDGE = 0.1  # relative to the embeddings' mean variance
HELD_OUT = 5  # one person in so many, for the agreement with the teacher
FULL_LENGTH = "dress", "coat"  # terms that other legs would spoil


@dataclass(frozen=True)
class Views:
    embeddings: Floats  # [V, D]
    tops: NDArray[np.intp]  # [V] the crop that each view's upper half is from
    legs: NDArray[np.intp]


def _view(top: Pixels, legs: Pixels, rng: Generator) -> Pixels:
    height, width = top.shape[:2]
    down = np.linspace(0, 1, height, dtype=np.float32)[:, None, None]
    below = ((down - WAIST - rng.uniform(-0.04, 0.04)) / 0.04 + 0.5).clip(0, 1)
    crop = (top + below * (legs.astype(np.float32) - top)).astype(np.uint8)
    sides = rng.uniform((0.75, 0.93), (1.12, 1.06))
    corner = (1 - sides) / 2 + rng.uniform(-1, 1, 2) * (0.07, 0.025)
    box = np.hstack([corner, corner + sides]) * ((width, height) * 2)
    crop = colour_jitter(framed(crop, box.astype(np.float32), (128, 64)), 0.2, rng)
    crop = low_resolution(crop, rng.uniform(0.45, 1)) if rng.random() < 0.5 else crop
    crop = compressed(crop, rng) if rng.random() < 0.3 else crop
    return np.ascontiguousarray(crop[:, :: rng.choice([-1, 1])])


def views_of(crops: Pixels, upright: int, embed: Callable[[Sequence[Pixels]], Floats]) -> Views:
    """The first `upright` crops have their waists at one height, and so can swap legs."""
    rng, everyone = np.random.default_rng(0), np.arange(len(crops))
    passes = [(everyone, everyone)] * REPEATS + [(everyone[:upright], rng.permutation(upright)) for _ in range(REPEATS)]
    embeddings = [embed([_view(crops[a], crops[b], rng) for a, b in zip(*each, strict=True)]) for each in passes]
    return Views(np.concatenate(embeddings), *map(np.concatenate, zip(*passes, strict=True)))


def _targets(labels: Labels, views: Views) -> tuple[Floats, Floats]:
    """Each view's labels and their weights, both [V, T]."""
    lower = np.isin(labels.bands, ("lower", "feet"))
    values, weights = (np.where(lower, x[views.legs], x[views.tops]) for x in (labels.values, labels.weights))
    across = np.isin(labels.bands, ("whole", "hands")) | np.isin(labels.terms, FULL_LENGTH)
    return values, weights * ~np.outer(views.tops != views.legs, across)


def _ridge(embeddings: Floats, labels: Floats, weights: Floats) -> Floats:
    """[T, D]. Terms whose views are weighted alike are solved together."""
    vectors = np.empty((labels.shape[1], embeddings.shape[1]), np.float32)
    kinds = [column.tobytes() for column in weights.T]
    for kind in dict.fromkeys(kinds):
        terms = np.flatnonzero([each == kind for each in kinds])
        shares = weights[:, terms[0]] / weights[:, terms[0]].sum()
        mean = shares @ embeddings
        weighted = (embeddings - mean).T * shares
        covariance = weighted @ (embeddings - mean)
        covariance += RIDGE * covariance.diagonal().mean() * np.eye(len(mean))
        vectors[terms] = np.linalg.solve(covariance, weighted @ labels[:, terms]).T
    return vectors


def _calibration(scores: Floats, labels: Floats, weights: Floats) -> Floats:
    """Platt scaling: the slope and the offset that turn one term's scores into logits."""
    inputs, shares = np.stack([scores / scores.std(), np.ones_like(scores)]), weights / weights.sum()

    def loss(line: Floats) -> tuple[float, Floats]:
        logits = line @ inputs
        return shares @ (np.logaddexp(0, logits) - labels * logits), inputs @ (shares * (expit(logits) - labels))

    return minimize(loss, np.zeros(2), jac=True).x / (scores.std(), 1)


def _auc(scores: Floats, labels: Floats, weights: Floats) -> float:
    """The chance that someone who has the term scores above someone who has not. Sure labels count the most."""
    having, lacking = (x[np.argsort(scores)] for x in (weights * labels**2, weights * (1 - labels)))
    return float(having @ lacking.cumsum() / having.sum() / lacking.sum())


def agreement(labels: Labels, views: Views, people: NDArray[np.intp]) -> dict[str, float]:
    """Each term's AUC against the teacher, on people who are held out of a fit. `people` [N] says whom a crop shows."""
    embeddings, (targets, weights), held = views.embeddings, _targets(labels, views), people % HELD_OUT == 0
    trained, tested = ~held[views.tops] & ~held[views.legs], held[views.tops] & (views.tops == views.legs)
    scores = _ridge(embeddings[trained], targets[trained], weights[trained]) @ embeddings[tested].T
    return dict(zip(labels.terms, map(_auc, scores, targets[tested].T, weights[tested].T), strict=True))


def fit(labels: Labels, views: Views) -> WordVectors:
    embeddings, (targets, weights) = views.embeddings, _targets(labels, views)
    vectors = _ridge(embeddings, targets, weights)
    slopes, biases = np.array(list(map(_calibration, vectors @ embeddings.T, targets.T, weights.T)), np.float32).T
    vectors *= slopes[:, None]
    return WordVectors(labels.terms, vectors, biases, usual=vectors @ embeddings.mean(0) + biases)
