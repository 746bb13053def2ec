"""The query of a cascade, in a search and in an evaluation alike."""

import numpy as np

from abos_models.pictures import Floats, unit

# More gains within one site, and loses between cameras of very different light, where the quick embedder is far behind.
QUICK_WEIGHT = 0.2


def query_embedding(full: Floats, quick: Floats) -> Floats:
    """A blend of both embedders, since most of what a query is compared with is the quick one's."""
    return unit(full + np.float32(QUICK_WEIGHT) * (quick - full))
