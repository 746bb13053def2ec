"""Telling a time-lapse from rain and insects: things come and go in both, but only in one are they people."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from abos.store import Outcome, VideoDetections

TIME_LAPSE = "it is a time-lapse or like one, so its frames have no time"
SURE = 0.5  # the least confidence of a detection that counts
REACH, SPEED = 0.25, 2  # body heights by which a box may move: at once, and in a second
NEARBY = 0.6  # seconds within which someone should be seen again
FEWEST = 3  # frames with someone who is in no frame nearby


def _fleeting(people: VideoDetections) -> np.ndarray:
    """For each detection, whether nobody is within reach of it in the frames nearby."""
    centres, heights = (people.boxes[:, :2] + people.boxes[:, 2:]) / 2, people.boxes[:, 3] - people.boxes[:, 1]
    frames, fleeting = np.unique(people.frames), np.ones(len(heights), np.bool_)
    rows = np.split(np.arange(len(heights)), np.searchsorted(people.frames, frames[1:]))
    for a, b in pairwise(rows):
        if (step := abs(people.seconds[b[0]] - people.seconds[a[0]])) <= NEARBY:
            near = np.linalg.norm(centres[a, None] - centres[b], axis=2) <= heights[a, None] * (REACH + SPEED * step)
            fleeting[a[near.any(1)]] = fleeting[b[near.any(0)]] = False
    return fleeting


def judged(outcome: Outcome, people: VideoDetections) -> Outcome:
    """The outcome of a video with many transients: a time-lapse, if most people are fleeting and explain many."""
    sure = people.confidences >= SURE
    fleeting = _fleeting(people) & sure
    frames = len(np.unique(people.frames[fleeting]))
    if 2 * fleeting.sum() < sure.sum() or frames < max(FEWEST, outcome.transients / 3):
        return outcome
    return replace(
        outcome, lapse=True, untimed=TIME_LAPSE, reason="; ".join(filter(None, (outcome.reason, TIME_LAPSE)))
    )
