"""The tracker: one video's detections to tracks, by association and then by merging tracklets.

Axes: N detections, in order of frame; D embedding size. A track is an array of indices into the N detections.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from abos.tracking.association import Associator, occlusion
from abos.tracking.merging import MIN_STATIC_DETECTIONS, Tracklet, is_static, merge_tracklets
from abos_models.encoder import People
from abos_models.pictures import Floats, unit

FULL_HEIGHT = 128  # pixels; a shorter detection has a lower quality
MAX_ASPECT = 3.6  # height over width; a slimmer box is probably cut off at its side, and has a lower quality
STATIC_SHARE = 0.8  # of a video, for which a static object must be in view
MOST_CLEAREST, VIEWS_PER_CLEAREST = 3, 12
BATCH = 4096  # embeddings that are in memory at a time

Track = NDArray[np.intp]


class Tracker:
    """Tracks one video.

    `embeddings` fetches the unit vectors at given indices, so that a long video's need not all be in memory.

    `single_pass` fetches the detector's own embeddings in the same way, or zeros.
    """

    def __init__(
        self,
        *,
        frames: NDArray[np.int64],
        times: NDArray[np.float64],
        boxes: Floats,
        confidences: Floats,
        embeddings: Callable[[NDArray[np.intp]], Floats],
        single_pass: Callable[[NDArray[np.intp]], Floats] | None = None,
    ) -> None:
        self.frames, self.times, self.boxes, self.confidences = frames, times, boxes, confidences
        self.embeddings, self.single_pass = embeddings, single_pass
        self.by_frame = np.split(np.arange(len(frames)), np.flatnonzero(np.diff(frames)) + 1) if len(frames) else []
        self.occlusion = np.concatenate([boxes[:0, 0], *(occlusion(boxes[rows]) for rows in self.by_frame)])  # [N]
        width, height = (boxes[:, 2:] - boxes[:, :2]).clip(1).T
        visible = (1 - self.occlusion).clip(0.05) * (MAX_ASPECT * width / height).clip(max=1)
        self.quality = (confidences * visible) ** 2 * (height / FULL_HEIGHT).clip(max=1)  # [N]

    def tracks(self, fps: float, same_sighting: float) -> list[Track]:
        """`fps` is the sampling rate, and `same_sighting` the model's cosine threshold for one person."""
        associator, members, totals = Associator(fps, same_sighting), list[list[int]](), list[Floats]()
        for rows in self.by_frame:
            by_detector = self.single_pass(rows) if self.single_pass else None
            people = People(self.boxes[rows], self.confidences[rows], self.embeddings(rows), by_detector)
            assigned = associator.update(self.times[rows[0]], people)
            for row, tracklet, embedding in zip(rows.tolist(), assigned, people.embeddings, strict=True):
                if tracklet == len(members):
                    members.append([])
                    totals.append(np.zeros_like(embedding))
                members[tracklet].append(row)
                totals[tracklet] += self.quality[row] * embedding
        tracklets = [
            Tracklet(rows, self.times[rows], self.boxes[rows], self.occlusion[rows] > 0, total)
            for rows, total in zip(map(np.array, members), totals, strict=True)
        ]
        return [track.rows for track in merge_tracklets(tracklets, fps, same_sighting)]

    def embedding(self, track: Track) -> Floats:
        """[D]: the mean of the track's embeddings, weighted by their quality."""
        batches = np.array_split(track, len(track) // BATCH + 1)
        return unit(np.sum([self.quality[batch] @ self.embeddings(batch) for batch in batches], axis=0))

    def clearest(self, track: Track) -> Track:
        """The best view in each stretch of the track.

        A track of one view gets none, since it is often a false positive.
        """
        parts = min(MOST_CLEAREST, -(-(len(track) - 1) // VIEWS_PER_CLEAREST))
        chosen = [part[self.quality[part].argmax()] for part in np.array_split(track, parts)] if parts else []
        return np.array(chosen, np.intp)

    def is_static_object(self, track: Track, last_frame: int) -> bool:
        """Whether it stays in one place for nearly all of the video, as a poster does."""
        lasting = len(track) >= MIN_STATIC_DETECTIONS and np.ptp(self.frames[track]) >= STATIC_SHARE * last_frame
        return bool(lasting) and is_static(self.boxes[track])


def split_at_marks(track: Track, earlier_ids: NDArray[np.int64], marked: NDArray[np.bool_]) -> Iterator[Track]:
    """Split a new track so that a reviewer's mark does not spread beyond the track on which it was made.

    `earlier_ids` [N] is each detection's previous track, or 0 for a new one, which goes with the detection before it.
    `marked` [N] flags the detections that carry a mark.
    """
    before = earlier_ids[track]
    before = before[np.maximum.accumulate(np.where(before > 0, np.arange(len(track)), 0))]
    labels = np.where(np.isin(before, earlier_ids[track[marked[track]]]), before, 0)
    # The unmarked parts on either side of a marked one stay apart too.
    labels = np.where(labels > 0, labels, -np.cumsum(labels.clip(0, 1)))
    return (track[labels == label] for label in np.unique(labels))
