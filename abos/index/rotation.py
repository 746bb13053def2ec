"""Rotation detection: whether a camera is mounted on its side or upside down, judged by people who move."""

from concurrent.futures import Executor

import cv2
import numpy as np

from abos.media import FrameRef, Video, rotated
from abos.store import FrameResult
from abos_models.encoder import Encoder
from abos_models.pictures import Floats, Pixels, cut

TRIED = 3  # frames that are tried: so many with the best detections, and without a clear one, as many with motion
UPRIGHT = 1.3  # the least height over width of someone standing
# Confidences: below the first a box counts for nothing; above the second it rules out a quarter turn.
DOUBTFUL, CLEAR = 0.45, 0.7
ALIKE = 0.8  # the correlation of a box's pixels in two frames, from which nothing there has moved
BETTER, MORE = 1.25, 0.1  # another rotation must score BETTER times the present one's, plus MORE


def _standing(boxes: Floats, confidences: Floats) -> Floats:
    """The confidences of the boxes that are shaped like someone standing."""
    return confidences[boxes[:, 3] - boxes[:, 1] >= UPRIGHT * (boxes[:, 2] - boxes[:, 0])]


def _score(standing: Floats) -> float:
    return float((standing - DOUBTFUL).clip(0).sum())


def _has_moved(box: Floats, pixels: Pixels, others: list[Pixels]) -> bool:
    """Whether another frame shows something else in the box, and not just the same in another light."""
    own = cut(pixels, box)
    return any(cv2.matchTemplate(cut(other, box), own, cv2.TM_CCOEFF_NORMED).item() < ALIKE for other in others)


class RotationEvidence:
    """Collects, during one pass through a video, the frames on which to try other rotations."""

    def __init__(self) -> None:
        self.refs: dict[int | None, FrameRef] = {}
        self.scores: dict[int, float] = {}  # by frame number, for frames with motion
        self.clear = False

    def add(self, found: FrameResult) -> None:
        self.refs[found.number] = found.ref
        if found.changed and found.number is not None:
            people = found.people
            standing = _standing(people.boxes, people.confidences) if people else np.empty(0, np.float32)
            self.scores[found.number] = _score(standing)
            self.clear |= bool((standing >= CLEAR).any())

    def chosen(self) -> dict[int, FrameRef]:
        """The frames to try."""
        numbers = list(self.scores)
        best = [number for number in sorted(numbers, key=lambda n: -self.scores[n])[:TRIED] if self.scores[number]]
        spread = [numbers[(2 * n + 1) * len(numbers) // (2 * TRIED)] for n in range(TRIED) if numbers]
        return {number: self.refs[number] for number in best + ([] if self.clear else spread)}


def detect_rotation(video: Video, evidence: RotationEvidence, encoder: Encoder, pool: Executor) -> int:
    """The clockwise quarter turns to add to the rotation at which the video was read. Usually 0."""

    def score(pixels: Pixels, rotation: int) -> float:
        boxes, confidences = encoder.detect(turned := rotated(pixels, rotation))
        others = [rotated(frame.pixels, rotation) for frame in frames if frame.pixels.shape == pixels.shape]
        moving = np.array([_has_moved(box, turned, others) for box in boxes], np.bool_)
        return _score(_standing(boxes[moving], confidences[moving]))

    if len(chosen := evidence.chosen()) < 2:  # nothing has moved
        return 0
    frames, rotations = list(video.find(chosen)), (0, 2) if evidence.clear else range(4)
    known = {frame.number: evidence.scores[frame.number or 0] for frame in frames}
    tried = {
        (rotation, frame.number): pool.submit(score, frame.pixels, rotation)
        for rotation in rotations
        for frame in frames
        if rotation or not known[frame.number]
    }
    scores = {
        rotation: sum(
            tried[rotation, number].result() if (rotation, number) in tried else known[number] for number in known
        )
        for rotation in rotations
    }
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > BETTER * scores[0] + MORE else 0
