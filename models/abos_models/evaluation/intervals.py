"""Confidence intervals for scores, by a percentile bootstrap.

One person's queries are correlated, so identities are resampled, not queries. The draws are seeded, so two models get
the same ones, and the interval of their paired difference is much narrower than their own intervals suggest.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

DRAWS = 1000
CONFIDENCE_LEVEL = 0.95

Interval = tuple[float, float]
Resampled = dict[str, NDArray[np.float64]]  # each figure, in each draw


def resample(groups: Sequence[object], figures: Callable[[NDArray[np.float64]], dict[str, float]]) -> Resampled:
    """Bootstrap by group. `figures` gets each item's weight: how often its group was drawn. It needs two groups."""
    _, group = np.unique(list(map(str, groups)), return_inverse=True)
    if (count := group.max() + 1) < 2:
        return {}
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS)
    draws = [figures(times[group].astype(float)) for times in drawn]
    return {name: np.array([draw[name] for draw in draws]) for name in draws[0]}


def intervals(resampled: Resampled, less: Resampled | None = None) -> dict[str, Interval]:
    ends = (1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2
    return {
        name: tuple(np.quantile(values - (less[name] if less else 0), ends).round(4).tolist())
        for name, values in resampled.items()
    }
