"""How often strangers reach a given similarity. Two people in one frame are strangers, so it needs no labels."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from abos_models.boxes import iou
from abos_models.pictures import Floats

LEVELS = (0.5, 0.9, 0.99, 0.999, 0.9999)  # the shares of pairs at which their similarity is kept
FEWEST_PAIRS = 300  # different ones
FEWEST_ABOVE = 4  # pairs above a level, or its similarity is mostly luck


def apart(boxes: Floats) -> NDArray[np.bool_]:
    """The pairs of one frame's boxes that show two people. Boxes that overlap may show the same one."""
    return iou(boxes[:, None], boxes) == 0


def quantiles(similarities: Sequence[float] | Floats) -> tuple[float, ...]:
    """At as many of LEVELS as so many pairs can tell."""
    levels = [level for level in LEVELS if (1 - level) * len(similarities) >= FEWEST_ABOVE]
    return tuple(np.quantile(similarities, levels).round(4).tolist())


def share_above(known: Sequence[float], similarity: float) -> float:
    """The share of strangers that are at least this similar, given at least two `quantiles`.

    Cosines are about normal after Fisher's transformation, so the curve runs straight between the known points on those
    scales. Beyond the last it keeps its slope from the 90% level on.
    """
    x = np.arctanh(np.clip([*known, similarity], -0.99999, 0.99999))
    z = [NormalDist().inv_cdf(level) for level in LEVELS[: len(known)]]
    first = min(1, len(known) - 2)
    slope = (z[-1] - z[first]) / max(x[-2] - x[first], 1e-3)
    beyond = x[-1] - np.clip(x[-1], x[0], x[-2])
    return math.erfc((np.interp(x[-1], x[:-1], z) + slope * beyond) / math.sqrt(2)) / 2
