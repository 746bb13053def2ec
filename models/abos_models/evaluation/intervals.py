"""How far a score might move with other people and other pictures of the same site: a percentile bootstrap.

One person's queries succeed and fail together, so people are drawn, and not queries. The draws are seeded, so two
models meet the same ones, and the interval of their difference is much narrower than their own two suggest.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

DRAWS = 1000
COVERED = 0.95

Interval = tuple[float, float]
Resampled = dict[str, NDArray[np.float64]]  # each figure, in each draw


def resample(groups: Sequence[object], figures: Callable[[NDArray[np.float64]], dict[str, float]]) -> Resampled:
    """`figures` is given each item's weight: how often its group has been drawn. One group allows no draws."""
    _, group = np.unique(list(map(str, groups)), return_inverse=True)
    if (count := group.max() + 1) < 2:
        return {}
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS)
    draws = [figures(times[group].astype(float)) for times in drawn]
    return {name: np.array([draw[name] for draw in draws]) for name in draws[0]}


def intervals(resampled: Resampled, less: Resampled | None = None) -> dict[str, Interval]:
    ends = (1 - COVERED) / 2, (1 + COVERED) / 2
    return {
        name: tuple(np.quantile(values - (less[name] if less else 0), ends).round(4).tolist())
        for name, values in resampled.items()
    }
