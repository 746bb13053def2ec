"""The false-match rate: how often different people ("strangers") reach a given similarity.

It needs no labels, since two people in one frame are different people.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from abos_models.boxes import iou
from abos_models.pictures import Floats

SHARES = (0.95, 0.5, 0.05, 0.005)  # of the pairs
FEWEST_PAIRS = 300
TAIL, FEW = 1.23, 5.5  # the upper half of the scores is wider than the lower by TAIL + FEW / people
RARE = 0.03  # above this rate, the estimate from all pairs is better than that from same-frame pairs
ONE_FRAME = 1.17  # same-frame pairs share their lighting, so they reach a similarity this many times as often


def _fisher(similarities: ArrayLike) -> NDArray[np.float64]:
    return np.arctanh(np.clip(similarities, -0.99999, 0.99999))


def apart(boxes: Floats) -> NDArray[np.bool_]:
    """The pairs of one frame's boxes that show two people. Boxes that overlap may show the same one."""
    return iou(boxes[:, None], boxes) == 0


def quantiles(similarities: Sequence[float] | Floats) -> tuple[float, ...]:
    """The similarity that each of SHARES of the pairs reaches."""
    return tuple(np.quantile(similarities, 1 - np.array(SHARES)).round(4).tolist())


def share_above(known: Sequence[float], similarity: float) -> float:
    """The share of strangers that are at least this similar, given their `quantiles`.

    After Fisher's z-transformation, the share is interpolated exponentially between the quantiles, and extrapolated
    beyond the last. The extreme tail is not used: few look-alikes ever share a frame, so it would underestimate them.
    """
    *x, asked = _fisher([-1, *known, similarity])
    logs = np.log([1, *SHARES])
    slope = (logs[-1] - logs[-2]) / max(x[-1] - x[-2], 1e-3)
    return float(np.exp(np.interp(asked, x, logs) + slope * max(0, asked - x[-1])))


class Strangers(Struct, frozen=True):
    """The distribution of similarities between different people at one site, after Fisher's z-transformation.

    The lower half of all pairs are different people, however often someone reappears. The upper half is modelled as
    logistic, and somewhat wider. That misses groups who dress alike, which the same-frame pairs reveal.
    """

    median: float
    spread: float  # from the median to the highest tenth
    pairs: tuple[float, ...]  # the `quantiles` of people who share a frame, if there are enough

    @classmethod
    def of(cls, anyone: Floats, pairs: Sequence[float], people: float) -> "Strangers":
        low, median = _fisher(np.quantile(anyone, [0.1, 0.5])).tolist()
        spread = max(median - low, 1e-3) * (TAIL + FEW / people)
        return cls(round(median, 4), round(spread, 4), quantiles(pairs) if pairs else ())

    def share_above(self, similarity: float) -> float:
        widths = (float(_fisher(similarity)) - self.median) / self.spread
        share = float(np.exp(-np.logaddexp(0, np.log(9) * widths)))
        return max(share, min(RARE, share_above(self.pairs, similarity) / ONE_FRAME) if self.pairs else 0)
