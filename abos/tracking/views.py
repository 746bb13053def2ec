"""The tracker's input: one camera's detections in order of time, with the measures of them that every step uses.

Axes: N detections, D embedding size. A track is an array of indices into the N detections, in order of time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from abos_models.pictures import Floats, unit

FULL_HEIGHT = 128  # pixels; a shorter detection has a lower quality
MAX_ASPECT = 3.6  # height over width; a slimmer box is probably cut off at its side, and has a lower quality
AT_THE_EDGE = 0.03  # body heights; a box this near the picture's edge is cut off by it
BATCH = 4096  # embeddings that are in memory at a time

Track = NDArray[np.intp]
Fetch = Callable[[NDArray[np.intp]], Floats]


def grouped(labels: np.ndarray) -> list[Track]:
    """The indices of each label, in order of their first."""
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(labels) else []
    return sorted(groups, key=lambda track: track[0])


@dataclass(frozen=True)
class Views:
    """Embeddings are fetched by index, so that a long video's need not all be in memory."""

    frames: NDArray[np.int64]  # [N], rising; the same for the detections of one frame
    times: NDArray[np.float64]  # [N] seconds
    boxes: Floats  # [N, 4]
    confidences: Floats  # [N]
    frame_sizes: Floats  # [N, 2] width and height, NaN if they are not known
    occlusion: Floats  # [N]: the largest share of the box that another overlaps
    embeddings: Fetch  # unit vectors
    single_pass: Fetch  # the detector's own embeddings, or zeros

    @cached_property
    def by_frame(self) -> list[Track]:
        starts = np.flatnonzero(np.diff(self.frames)) + 1
        return np.split(np.arange(len(self.frames)), starts) if len(self.frames) else []

    @cached_property
    def margins(self) -> Floats:
        """[N, 4] from each box to the picture's left, top, right and bottom edge, in body heights."""
        pixels = np.hstack([self.boxes[:, :2], self.frame_sizes - self.boxes[:, 2:]])
        return pixels / (self.boxes[:, 3:] - self.boxes[:, 1:2]).clip(1)

    @cached_property
    def cut_at_side(self) -> NDArray[np.bool_]:
        """[N]. The top and the bottom edge do not count: many cameras cut off everyone's head or feet."""
        return self.margins[:, ::2].min(1) < AT_THE_EDGE

    @cached_property
    def quality(self) -> Floats:
        """[N] from 0 to 1: how much of the person a view shows, and how well."""
        width, height = (self.boxes[:, 2:] - self.boxes[:, :2]).clip(1).T
        visible = (1 - self.occlusion).clip(0.05) * (MAX_ASPECT * width / height).clip(max=1)
        return (self.confidences * visible) ** 2 * (height / FULL_HEIGHT).clip(max=1)

    def embedding(self, track: Track) -> Floats:
        """[D]: the mean of the track's embeddings, weighted by their quality."""
        batches = np.array_split(track, len(track) // BATCH + 1)
        return unit(np.sum([self.quality[batch] @ self.embeddings(batch) for batch in batches], axis=0))
