"""From the tracker's findings to sightings: its parts are linked across files, and a reviewer's corrections applied.

Axes: N detections, in order of time.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from abos.tracking.views import Track, grouped


def corrected(
    parts: NDArray[np.int64], links: Iterable[tuple[int, int]], corrections: Iterable[tuple[int, int | None]]
) -> list[Track]:
    """`parts` [N] labels the tracks within files, and each link is a view of two that are one.

    A correction is two views whose sightings are joined; or one that begins a new sighting, and None. They are applied
    in order, since each was made on the result of those before.
    """
    names, labels = np.unique(parts, return_inverse=True)
    owners = list(range(len(names)))

    def owner(label: int) -> int:
        while owners[label] != label:
            owners[label] = label = owners[owners[label]]
        return label

    for earlier, later in links:
        owners[owner(labels[later])] = owner(labels[earlier])
    labels = np.array([owner(label) for label in range(len(names))], np.intp)[labels]
    for new, (view, other) in enumerate(corrections, len(names)):
        if other is None:
            labels[view:][labels[view:] == labels[view]] = new
        else:
            labels[labels == labels[view]] = labels[other]
    return grouped(labels)
