"""Frame-to-frame association, the tracker's first step: detections to tracklets, by motion and appearance.

It is conservative. An ambiguous match ends the tracklet, and `merging.py` may join the parts again.
"""

from dataclasses import dataclass

import lap
import numpy as np

from abos_models.boxes import iou
from abos_models.encoder import People
from abos_models.pictures import Floats, unit

# Distances are in body heights, so they hold near the camera and far from it.
MAX_AGE = 2.0  # seconds without a detection that end a tracklet
BOX_JITTER = 0.35  # how far a box may be from its predicted position
VELOCITY_ERROR = 0.9  # how much further it may be, for each second since the last detection
WALKING_SPEED = 1.5  # the same for a tracklet that has no velocity yet
APPEARANCE_MOMENTUM = 0.7  # of the moving average of a tracklet's embeddings
SINGLE_PASS_WEIGHT = 0.25  # the weight of the single pass's cosine, relative to the embedder's
MARGIN = 0.25  # by which an assignment must beat the best one without a match, for that match to be kept


def assigned(affinity: Floats) -> list[tuple[int, int]]:
    """The pairs of row and column with the greatest total affinity, by Jonker and Volgenant. None is negative."""
    if not affinity.size:
        return []
    columns = lap.lapjv(-affinity.astype(float), extend_cost=True, cost_limit=0.0, return_cost=False)[0]
    return [(row, column) for row, column in enumerate(columns.tolist()) if column >= 0]


def _appearances(people: People) -> Floats:
    """Unit vectors whose cosines blend those of the embedder and of the single pass."""
    if people.single_pass is None:
        return people.embeddings
    return unit(np.hstack([people.embeddings, SINGLE_PASS_WEIGHT**0.5 * people.single_pass]))


@dataclass
class _LiveTracklet:
    id: int
    time: float
    box: Floats
    appearance: Floats
    velocity: Floats | None = None  # of the box, in pixels a second

    def advance(self, time: float, box: Floats, embedding: Floats) -> None:
        moved = np.tile((box - self.box).reshape(2, 2).mean(0), 2) / max(time - self.time, 1e-3)
        weight = min(1, time - self.time) * 0.6  # a short step says little about the speed
        self.velocity = (
            moved * min(1, weight * 4) if self.velocity is None else self.velocity + (moved - self.velocity) * weight
        )
        self.appearance = APPEARANCE_MOMENTUM * self.appearance + (1 - APPEARANCE_MOMENTUM) * embedding
        self.time, self.box = time, box


class Associator:
    """Online association for one video. It holds only the tracklets that are still live."""

    def __init__(self, fps: float, same_sighting: float) -> None:
        self.max_age, self.threshold = max(MAX_AGE, 1.5 / fps), same_sighting
        self.tracklets: list[_LiveTracklet] = []
        self.count = 0

    def _affinity(self, time: float, people: People) -> Floats:
        """[tracklets, people]: how well each detection continues each tracklet; negative where it is gated out."""
        elapsed = np.array([[time - tracklet.time] for tracklet in self.tracklets])
        expected = np.array(
            [t.box + (0 if t.velocity is None else t.velocity * (time - t.time)) for t in self.tracklets]
        )
        speeds = np.array(
            [[WALKING_SPEED if tracklet.velocity is None else VELOCITY_ERROR] for tracklet in self.tracklets]
        )
        heights, before = people.boxes[:, 3] - people.boxes[:, 1], expected[:, 3:] - expected[:, 1:2]
        shift = (people.boxes - expected[:, None]).reshape(len(expected), -1, 2, 2).mean(2)
        distance = np.linalg.norm(shift, axis=2) / np.maximum(heights, before) / (BOX_JITTER + speeds * elapsed)
        similarity = unit(np.array([tracklet.appearance for tracklet in self.tracklets])) @ people.embeddings.T
        # IoU makes up for the lower similarity of someone who is partly occluded.
        appearance = similarity + 0.25 * iou(expected[:, None], people.boxes)
        possible = (
            (distance < 1) & (appearance > self.threshold) & (np.abs(np.log(heights / before)) < 0.5 + 0.2 * elapsed)
        )
        affinity = appearance - self.threshold + 0.3 * (1 - distance) - 0.05 * elapsed
        return np.where(possible, affinity.clip(1e-3), -1).astype(np.float32)

    @staticmethod
    def _is_ambiguous(affinity: Floats, tracklet: int, person: int, total: float) -> bool:
        """Whether an assignment without this pair is nearly as good."""
        if (affinity[tracklet] >= 0).sum() + (affinity[:, person] >= 0).sum() == 2:
            return False
        without = affinity.copy()
        without[tracklet, person] = -1
        return sum(without[pair] for pair in assigned(without)) > total - MARGIN

    def update(self, time: float, people: People) -> list[int]:
        """Associate the next frame's detections, and return each one's tracklet id. Ids count up from 0."""
        people = People(people.boxes, people.confidences, _appearances(people))
        self.tracklets = [tracklet for tracklet in self.tracklets if 0 <= time - tracklet.time <= self.max_age]
        continued: dict[int, _LiveTracklet] = {}
        if self.tracklets:
            affinity, ambiguous = self._affinity(time, people), set()
            pairs = assigned(affinity)
            total = sum(affinity[pair] for pair in pairs)
            for tracklet, person in pairs:
                if self._is_ambiguous(affinity, tracklet, person, total):
                    ambiguous.add(tracklet)
                else:
                    continued[person] = self.tracklets[tracklet]
            self.tracklets = [tracklet for number, tracklet in enumerate(self.tracklets) if number not in ambiguous]
        for row, (box, embedding) in enumerate(zip(people.boxes, people.embeddings, strict=True)):
            if row in continued:
                continued[row].advance(time, box, embedding)
            else:
                continued[row] = _LiveTracklet(self.count, time, box, embedding)
                self.tracklets.append(continued[row])
                self.count += 1
        return [continued[row].id for row in range(len(people.boxes))]
