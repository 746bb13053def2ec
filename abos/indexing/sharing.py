"""Which views of a few seconds of video are worth an embedding and a picture of their own.

Someone who is plainly the same from one sampled frame to the next, by place and colours alone, is embedded at both ends
of that chain. If the two agree, each view between takes the nearer. If not, the chain is halved.

Axes: M people in a frame, N in the one before.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from abos_models.boxes import area, intersection
from abos_models.encoder import Encoder
from abos_models.pictures import Floats, Pixels, resize

LONGEST_STEP = 0.75  # seconds
SLOP, SPEED, GROWTH = 0.15, 1.5, 0.25  # body heights that a box may move, at once and in a second; and grow by
UNLIKE, RIVAL = 24, 1.4  # the most that colours may differ, in CIELAB; and how many times more a rival's must
MOST_COVERED = 0.6
STRICTER = 0.05  # than the model's `same_sighting`

Place = tuple[int, int]  # a frame's place in the run, and a person's in the frame


def covered(boxes: Floats) -> Floats:
    """The largest share of each of a frame's boxes that another overlaps."""
    shared = intersection(boxes[:, None], boxes)
    np.fill_diagonal(shared, 0)
    return shared.max(1, initial=0) / area(boxes).clip(1)


def _colours(crop: Pixels) -> Floats:
    """Down the middle of the person, from head to shins."""
    stripes = np.median(resize(crop, 24, 10)[1:21, 3:7].reshape(5, -1, 3), axis=1).astype(np.float32)
    return np.asarray(cv2.cvtColor(stripes[None] / 255, cv2.COLOR_RGB2Lab)[0] * (1, 2, 2), np.float32)


@dataclass(frozen=True)
class Glimpse:
    """One frame's people."""

    pace: float
    boxes: Floats
    crops: list[Pixels]


def _sure_links(before: Glimpse, now: Glimpse, colours: Sequence[Floats]) -> dict[int, int]:
    """For people now, who they were."""
    if not (0 < (step := now.pace - before.pace) <= LONGEST_STEP and before.crops and now.crops):
        return {}
    heights, earlier = now.boxes[:, 3:] - now.boxes[:, 1:2], before.boxes[:, 3] - before.boxes[:, 1]
    moved = np.linalg.norm((now.boxes[:, None] - before.boxes).reshape(len(heights), -1, 2, 2).mean(2), axis=2)
    reach, grown = moved / np.maximum(heights, earlier) / (SLOP + SPEED * step), np.abs(np.log(heights / earlier))
    unlike = np.linalg.norm(colours[1][:, None] - colours[0], axis=3).mean(2)  # [M, N]
    costs = np.where((reach < 1.3) & (grown < 2 * GROWTH), unlike + UNLIKE * (0.2 + 0.5 * reach + grown), np.inf)
    clear = (covered(now.boxes) < MOST_COVERED)[:, None] & (covered(before.boxes) < MOST_COVERED)
    links = {}
    for row, column in np.argwhere((unlike < UNLIKE) & (reach < 1) & (grown < GROWTH) & clear).tolist():
        rivals = np.append(np.delete(costs[row], column), np.delete(costs[:, column], row))
        if (rivals > RIVAL * costs[row, column]).all():
            links[row] = column
    return links


def _chains(glimpses: Sequence[Glimpse]) -> list[list[Place]]:
    """Each person's views, for as long as the links between them are sure."""
    colours = [np.array([_colours(crop) for crop in glimpse.crops]) for glimpse in glimpses]
    chains: list[list[Place]] = []
    ending: dict[int, list[Place]] = {}
    for place, now in enumerate(glimpses):
        links = _sure_links(glimpses[place - 1], now, colours[place - 1 : place + 1]) if place else {}
        ending = {row: ending[links[row]] if row in links else [] for row in range(len(now.crops))}
        for row, chain in ending.items():
            chains += [] if chain else [chain]
            chain.append((place, row))
    return chains


def embed_some(glimpses: Sequence[Glimpse], encoder: Encoder) -> tuple[dict[Place, Floats], dict[Place, Place]]:
    """The embeddings that were made, and for each other view the one that stands for it."""
    least, chains = encoder.info.inference.same_sighting + STRICTER, _chains(glimpses)
    embeddings, stand_ins = dict[Place, Floats](), dict[Place, Place]()
    while chains:
        ends = list(dict.fromkeys(view for chain in chains for view in (chain[0], chain[-1]) if view not in embeddings))
        embeddings.update(zip(ends, encoder.embed_crops([glimpses[n].crops[row] for n, row in ends]), strict=True))
        chains, judged = [], [chain for chain in chains if len(chain) > 2]
        for chain in judged:
            if embeddings[chain[0]] @ embeddings[chain[-1]] >= least:
                stand_ins |= {view: chain[-(2 * n >= len(chain))] for n, view in enumerate(chain[1:-1], 1)}
            else:
                chains += [chain[: len(chain) // 2 + 1], chain[len(chain) // 2 :]]
    return embeddings, stand_ins
