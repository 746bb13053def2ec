"""Following people from one sampled frame to the next, so that one walk past a camera is one sighting."""

from dataclasses import dataclass

import numpy as np

from abos_models.boxes import iou
from abos_models.encoder import People
from abos_models.pictures import Floats

# Distances are in body heights, so they hold near the camera and far from it.
LOST_AFTER = 3.0  # seconds out of sight that end a sighting
SLOP = 0.35  # how far a box may be from where it was expected, at once
DRIFT = 0.9  # and further for each second
WALK = 1.5  # a second; the reach of someone whose direction is not known yet
MEMORY = 0.7  # of a sighting's appearance, against its newest view


@dataclass
class _Track:
    sighting: int
    time: float
    box: Floats
    appearance: Floats
    velocity: Floats | None = None  # of the box, in pixels a second

    def affinity(self, time: float, people: People, least: float) -> Floats:
        """How well each person would continue the track; negative where they cannot."""
        elapsed = time - self.time
        expected = self.box if self.velocity is None else self.box + self.velocity * elapsed
        heights, height = people.boxes[:, 3] - people.boxes[:, 1], self.box[3] - self.box[1]
        shift = (people.boxes - expected).reshape(-1, 2, 2).mean(1)
        reach = SLOP + (WALK if self.velocity is None else DRIFT) * elapsed
        distance = np.linalg.norm(shift, axis=1) / np.maximum(heights, height) / reach
        similarity = people.embeddings @ self.appearance / np.linalg.norm(self.appearance)
        # Someone half hidden looks less like themselves, but is where they were expected.
        likeness = similarity + 0.25 * iou(expected, people.boxes)
        possible = (distance < 1) & (likeness > least) & (np.abs(np.log(heights / height)) < 0.5 + 0.2 * elapsed)
        return np.where(possible, likeness + 0.3 * (1 - distance) - 0.05 * elapsed, -1).astype(np.float32)

    def advance(self, time: float, box: Floats, embedding: Floats) -> None:
        moved = np.tile((box - self.box).reshape(2, 2).mean(0), 2) / max(time - self.time, 1e-3)
        weight = min(1, time - self.time) * 0.6  # a short step says little about the speed
        self.velocity = (
            moved * min(1, weight * 4) if self.velocity is None else self.velocity + (moved - self.velocity) * weight
        )
        self.appearance = MEMORY * self.appearance + (1 - MEMORY) * embedding
        self.time, self.box = time, box


class Tracker:
    """Give it one video's frames in order. It holds only the people still in sight."""

    def __init__(self, fps: float, least_similarity: float) -> None:
        self.patience, self.least = max(LOST_AFTER, 1.5 / fps), least_similarity
        self.tracks: list[_Track] = []

    def follow(self, time: float, keys: list[int], people: People) -> list[int]:
        """Each person's sighting, named by the key of its first detection."""
        self.tracks = [track for track in self.tracks if 0 <= time - track.time <= self.patience]
        continued: dict[int, _Track] = {}
        if keys and self.tracks:
            affinity = np.stack([track.affinity(time, people, self.least) for track in self.tracks])
            while affinity.max() >= 0:
                track, person = divmod(int(affinity.argmax()), len(keys))
                continued[person] = self.tracks[track]
                affinity[track], affinity[:, person] = -1, -1
        for row, (first, box, embedding) in enumerate(zip(keys, people.boxes, people.embeddings, strict=True)):
            if row in continued:
                continued[row].advance(time, box, embedding)
            else:
                continued[row] = _Track(first, time, box, embedding)
                self.tracks.append(continued[row])
        return [continued[row].sighting for row in range(len(keys))]
