"""How often strangers reach a given similarity. Two people in one frame are strangers, so it needs no labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from abos_models.boxes import iou
from abos_models.pictures import Floats

SHARES = (0.95, 0.5, 0.05, 0.005)  # of the pairs
FEWEST_PAIRS = 300  # different ones


def apart(boxes: Floats) -> NDArray[np.bool_]:
    """The pairs of one frame's boxes that show two people. Boxes that overlap may show the same one."""
    return iou(boxes[:, None], boxes) == 0


def quantiles(similarities: Sequence[float] | Floats) -> tuple[float, ...]:
    """The similarity that each of SHARES of the pairs reaches."""
    return tuple(np.quantile(similarities, 1 - np.array(SHARES)).round(4).tolist())


def share_above(known: Sequence[float], similarity: float) -> float:
    """The share of strangers that are at least this similar, given their `quantiles`.

    After Fisher's transformation, the share falls exponentially from one known point to the next, and on past the last.
    The rarest pairs play no part: few look-alikes ever share a frame, so those say too little of how many there are.
    """
    *x, asked = np.arctanh(np.clip([-1, *known, similarity], -0.99999, 0.99999))
    logs = np.log([1, *SHARES])
    slope = (logs[-1] - logs[-2]) / max(x[-1] - x[-2], 1e-3)
    return float(np.exp(np.interp(asked, x, logs) + slope * max(0, asked - x[-1])))
