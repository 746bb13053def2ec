"""Finding out that a camera is mounted on its side or upside down, from the way up in which its people stand best."""

from concurrent.futures import Executor

import numpy as np

from abos.media.frames import Mark
from abos.media.showing import turned
from abos.media.video import Video
from abos.store.writing import Found
from abos_models.encoder import Encoder
from abos_models.pictures import Floats, Pixels

TRIED = 3  # frames in which people stand best; and unless someone stands clear, as many in which something moves
UPRIGHT = 1.3  # times as tall as wide
DOUBTFUL, CLEAR = 0.45, 0.7  # confidences
BETTER, MORE = 1.25, 0.1  # another way up must score so many times as much, and this much more


def _standing(boxes: Floats, confidences: Floats) -> Floats:
    """The confidences of the boxes that are shaped like someone upright."""
    return confidences[boxes[:, 3] - boxes[:, 1] >= UPRIGHT * (boxes[:, 2] - boxes[:, 0])]


def _score(standing: Floats) -> float:
    return float((standing - DOUBTFUL).clip(0).sum())


class Witnesses:
    """Give it what one pass through a video found."""

    def __init__(self) -> None:
        self.marks: dict[int | None, Mark] = {}
        self.scores: dict[int, float] = {}  # of the frames in which something was new
        self.clear = False

    def add(self, found: Found) -> None:
        self.marks[found.number] = found.mark
        if found.changed and found.number is not None:
            people = found.people
            standing = _standing(people.boxes, people.confidences) if people else np.empty(0, np.float32)
            self.scores[found.number] = _score(standing)
            self.clear |= bool((standing >= CLEAR).any())

    def chosen(self) -> dict[int, Mark]:
        numbers = list(self.scores)
        best = [number for number in sorted(numbers, key=lambda n: -self.scores[n])[:TRIED] if self.scores[number]]
        spread = [numbers[(2 * n + 1) * len(numbers) // (2 * TRIED)] for n in range(TRIED) if numbers]
        return {number: self.marks[number] for number in best + ([] if self.clear else spread)}


def further_turn(video: Video, witnesses: Witnesses, encoder: Encoder, pool: Executor) -> int:
    """Clockwise quarters, beyond those at which it was read. Where someone stood clear, it is not on its side."""

    def score(pixels: Pixels, turn: int) -> float:
        return _score(_standing(*encoder.detect(turned(pixels, turn))))

    frames, turns = list(video.find(witnesses.chosen())), (0, 2) if witnesses.clear else range(4)
    known = {frame.number: witnesses.scores[frame.number or 0] for frame in frames}
    tried = {
        (turn, frame.number): pool.submit(score, frame.pixels, turn)
        for turn in turns
        for frame in frames
        if turn or not known[frame.number]
    }
    scores = {
        turn: sum(tried[turn, number].result() if (turn, number) in tried else known[number] for number in known)
        for turn in turns
    }
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > BETTER * scores[0] + MORE else 0
