"""The first step of tracking: following people from one sampled frame to the next, for as long as that is sure."""

from dataclasses import dataclass

import numpy as np

from abos_models.boxes import iou
from abos_models.encoder import People
from abos_models.pictures import Floats, unit

# Distances are in body heights, so they hold near the camera and far from it.
LOST_AFTER = 2.0  # seconds out of sight that end a piece
SLOP = 0.35  # how far a box may be from where it was expected, at once
DRIFT = 0.9  # and further for each second
WALK = 1.5  # a second; the reach of someone whose direction is not known yet
MEMORY = 0.7  # of a piece's appearance, against its newest view
STRICTER = 0.1  # than the model's `same_sighting`
MARGIN = 0.04  # by which a link must beat its rivals


@dataclass
class _Track:
    piece: int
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
        self.appearance = MEMORY * self.appearance + (1 - MEMORY) * embedding
        self.time, self.box = time, box


class Linker:
    """Give it one video's frames in order. It holds only the people still in sight."""

    def __init__(self, fps: float, same_sighting: float) -> None:
        self.patience, self.least = max(LOST_AFTER, 1.5 / fps), same_sighting + STRICTER
        self.tracks: list[_Track] = []
        self.pieces = 0

    def _affinity(self, time: float, people: People) -> Floats:
        """[tracks, people]: how well each person would continue each track; negative where they cannot."""
        elapsed = np.array([[time - track.time] for track in self.tracks])
        expected = np.array([t.box + (0 if t.velocity is None else t.velocity * (time - t.time)) for t in self.tracks])
        speeds = np.array([[WALK if track.velocity is None else DRIFT] for track in self.tracks])
        heights, before = people.boxes[:, 3] - people.boxes[:, 1], expected[:, 3:] - expected[:, 1:2]
        shift = (people.boxes - expected[:, None]).reshape(len(expected), -1, 2, 2).mean(2)
        distance = np.linalg.norm(shift, axis=2) / np.maximum(heights, before) / (SLOP + speeds * elapsed)
        similarity = unit(np.array([track.appearance for track in self.tracks])) @ people.embeddings.T
        # Someone half hidden looks less like themselves, but is where they were expected.
        likeness = similarity + 0.25 * iou(expected[:, None], people.boxes)
        possible = (distance < 1) & (likeness > self.least) & (np.abs(np.log(heights / before)) < 0.5 + 0.2 * elapsed)
        return np.where(possible, likeness + 0.3 * (1 - distance) - 0.05 * elapsed, -1).astype(np.float32)

    def follow(self, time: float, people: People) -> list[int]:
        """Each person's piece. Pieces are numbered from 0 as they begin."""
        self.tracks = [track for track in self.tracks if 0 <= time - track.time <= self.patience]
        continued: dict[int, _Track] = {}
        if self.tracks:
            affinity, doubted = self._affinity(time, people), set()
            while (best := affinity.max()) >= 0:
                track, person = divmod(int(affinity.argmax()), len(people.boxes))
                affinity[track, person] = -1
                if max(affinity[track].max(), affinity[:, person].max()) < best - MARGIN:
                    continued[person] = self.tracks[track]
                else:
                    doubted.add(track)
                affinity[track], affinity[:, person] = -1, -1
            self.tracks = [track for number, track in enumerate(self.tracks) if number not in doubted]
        for row, (box, embedding) in enumerate(zip(people.boxes, people.embeddings, strict=True)):
            if row in continued:
                continued[row].advance(time, box, embedding)
            else:
                continued[row] = _Track(self.pieces, time, box, embedding)
                self.tracks.append(continued[row])
                self.pieces += 1
        return [continued[row].piece for row in range(len(people.boxes))]
