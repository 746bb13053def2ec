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
RARE = 0.1  # above this rate, the estimate from all pairs is better than that from same-frame pairs
# The highest scores of same-frame pairs are often those of two look-alikes who keep company. Other queries reach them
# this many times less often.
COMPANIONS = 3
LOOK_ALIKE_SPREAD = 0.15  # in z: from the look-alike whom one search in two meets, to the one whom one in five does
ENOUGH_PEOPLE = 50  # from so many on, the footage begins to show its own look-alikes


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


def _logistic_share(similarity: float, median: float, spread: float, tail: float) -> float:
    """Above a similarity, in a logistic distribution of z that has the share `tail` above `median` + `spread`."""
    widths = (float(_fisher(similarity)) - median) / spread
    return float(np.exp(-np.logaddexp(0, np.log(1 / tail - 1) * widths)))


def unseen_look_alikes(similarity: float, look_alike: float, people: float) -> float:
    """The least number of strangers to expect at a similarity, however unlike each other a site's own people are.

    A few people make too few pairs to show how alike two can be, and the query may be the look-alike of one of them.
    One search in five then has a stranger at the similarity `look_alike`.
    """
    median = float(_fisher(look_alike)) - LOOK_ALIKE_SPREAD
    return _logistic_share(similarity, median, LOOK_ALIKE_SPREAD, 0.2) * min(1, ENOUGH_PEOPLE / people) ** 2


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
        share = _logistic_share(similarity, self.median, self.spread, 0.1)
        if not self.pairs:
            return share
        median, high = _fisher(self.pairs[1:3]).tolist()
        in_one_frame = _logistic_share(similarity, median, max(high - median, 1e-3), SHARES[2])
        return max(share, min(RARE, in_one_frame), min(RARE, share_above(self.pairs, similarity)) / COMPANIONS)
