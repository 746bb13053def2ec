"""Keyframe embedding: choosing which detections in a chunk of video get an embedding and a thumbnail of their own.

Detections are linked into short tracklets by position and colour. Both ends of each are embedded. If the two agree, the
detections between borrow the nearer one's embedding. If not, the tracklet is halved.

Axes: M people in a frame, N in the one before.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from abos.tracking.association import occlusion
from abos_models.pictures import Floats, Pixels, resize

LONGEST_STEP = 0.75  # seconds
SLOP, SPEED, GROWTH = 0.15, 1.5, 0.25  # body heights that a box may move, at once and in a second; and grow by
UNLIKE, RIVAL = 24, 1.4  # the most that colours may differ, in CIELAB; and how many times more a rival's must
MAX_OCCLUSION = 0.6
THRESHOLD_OFFSET = 0.05  # than the model's `same_sighting`

ViewIndex = tuple[int, int]  # a frame's index in the chunk, and a detection's in the frame


def _colours(crop: Pixels) -> Floats:
    """Down the middle of the person, from head to shins."""
    stripes = np.median(resize(crop, 24, 10)[1:21, 3:7].reshape(5, -1, 3), axis=1).astype(np.float32)
    return np.asarray(cv2.cvtColor(stripes[None] / 255, cv2.COLOR_RGB2Lab)[0] * (1, 2, 2), np.float32)


@dataclass(frozen=True)
class FrameCrops:
    """One frame's people."""

    sample_time: float
    boxes: Floats
    crops: list[Pixels]


def _sure_links(before: FrameCrops, now: FrameCrops, colours: Sequence[Floats]) -> dict[int, int]:
    """The unambiguous matches, from a detection's index `now` to its index `before`."""
    if not (0 < (step := now.sample_time - before.sample_time) <= LONGEST_STEP and before.crops and now.crops):
        return {}
    heights, earlier = now.boxes[:, 3:] - now.boxes[:, 1:2], before.boxes[:, 3] - before.boxes[:, 1]
    moved = np.linalg.norm((now.boxes[:, None] - before.boxes).reshape(len(heights), -1, 2, 2).mean(2), axis=2)
    reach, grown = moved / np.maximum(heights, earlier) / (SLOP + SPEED * step), np.abs(np.log(heights / earlier))
    unlike = np.linalg.norm(colours[1][:, None] - colours[0], axis=3).mean(2)  # [M, N]
    costs = np.where((reach < 1.3) & (grown < 2 * GROWTH), unlike + UNLIKE * (0.2 + 0.5 * reach + grown), np.inf)
    clear = (occlusion(now.boxes) < MAX_OCCLUSION)[:, None] & (occlusion(before.boxes) < MAX_OCCLUSION)
    links = {}
    for row, column in np.argwhere((unlike < UNLIKE) & (reach < 1) & (grown < GROWTH) & clear).tolist():
        rivals = np.append(np.delete(costs[row], column), np.delete(costs[:, column], row))
        if (rivals > RIVAL * costs[row, column]).all():
            links[row] = column
    return links


def _tracklets(frames: Sequence[FrameCrops]) -> list[list[ViewIndex]]:
    """Each person's detections, for as long as the matches are unambiguous."""
    colours = [np.array([_colours(crop) for crop in frame.crops]) for frame in frames]
    tracklets: list[list[ViewIndex]] = []
    ending: dict[int, list[ViewIndex]] = {}
    for index, now in enumerate(frames):
        links = _sure_links(frames[index - 1], now, colours[index - 1 : index + 1]) if index else {}
        ending = {row: ending[links[row]] if row in links else [] for row in range(len(now.crops))}
        for row, tracklet in ending.items():
            tracklets += [] if tracklet else [tracklet]
            tracklet.append((index, row))
    return tracklets


def embed_keyframes(
    frames: Sequence[FrameCrops], embed: Callable[[list[Pixels]], Floats], same_sighting: float
) -> tuple[dict[ViewIndex, Floats], dict[ViewIndex, ViewIndex]]:
    """The keyframes' embeddings, and for each other detection the keyframe from which it borrows."""
    least, tracklets = same_sighting + THRESHOLD_OFFSET, _tracklets(frames)
    embeddings, borrowed = dict[ViewIndex, Floats](), dict[ViewIndex, ViewIndex]()
    while tracklets:
        ends = list(
            dict.fromkeys(
                view for tracklet in tracklets for view in (tracklet[0], tracklet[-1]) if view not in embeddings
            )
        )
        embeddings.update(zip(ends, embed([frames[n].crops[row] for n, row in ends]), strict=True))
        tracklets, judged = [], [tracklet for tracklet in tracklets if len(tracklet) > 2]
        for tracklet in judged:
            if embeddings[tracklet[0]] @ embeddings[tracklet[-1]] >= least:
                borrowed |= {view: tracklet[-(2 * n >= len(tracklet))] for n, view in enumerate(tracklet[1:-1], 1)}
            else:
                tracklets += [tracklet[: len(tracklet) // 2 + 1], tracklet[len(tracklet) // 2 :]]
    return embeddings, borrowed
