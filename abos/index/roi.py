"""Region-of-interest (ROI) detection: running the detector only on the parts of a frame that have changed.

An ROI has a core, which holds the motion and every earlier box that touches it, and a window around the core, which the
detector is given. Cores never overlap; windows may. Constants are in pixels at the detector's scale.
"""

import numpy as np

from abos_models.boxes import area, intersection
from abos_models.encoder import Encoder
from abos_models.pictures import Floats, Pixels, cut
from abos_models.settings import ALIGNMENT
from abos_models.tiling import first_scale

MARGIN, EDGE = 12, 2  # pixels: around a core, at least; and within which a box may be cut off
CONTEXT = 0.12  # of a core's height, which is its margin if that is more
CALL = 80 * 80  # the overhead of one detector pass, as pixels
MOST_OF_FRAME, MOST_CHANGES = 0.7, 100  # beyond which the parts are not worth it
SAME = 0.5  # the share of a box in a window's margin that has to lie in another, for it to be that person again
GRID = 16  # on which a window begins, so that the detector answers much as it does in the whole frame
UNSEEN = np.array([0, -0.5, 0, 0.5], np.float32)  # of a change's height: part of a newcomer may look like the ground
OUTWARD = np.array([-1, -1, 1, 1], np.float32)

Detected = tuple[Floats, Floats, Floats]  # boxes, confidences and single-pass embeddings


def _hull(a: Floats, b: Floats) -> Floats:
    return np.concatenate([np.minimum(a[..., :2], b[..., :2]), np.maximum(a[..., 2:], b[..., 2:])], -1)


def _window(cores: Floats, size: Floats) -> Floats:
    """Of a size that needs no padding, within a frame of that `size`."""
    margin = np.maximum(MARGIN, CONTEXT * (cores[..., 3:] - cores[..., 1:2]))
    low, high = (cores[..., :2] - margin).clip(0) // GRID * GRID, np.minimum(cores[..., 2:] + margin, size)
    sides = np.ceil((high - low) / ALIGNMENT) * ALIGNMENT
    low = np.minimum(low - (sides - high + low) // (2 * GRID) * GRID, np.ceil((size - sides) / GRID) * GRID).clip(0)
    return np.concatenate([low, np.minimum(low + sides, size)], -1)


def _cost(cores: Floats, size: Floats) -> Floats:
    return area(_window(cores, size)) + CALL


def _cores(changes: Floats, earlier: Floats, size: Floats) -> Floats:
    """The ROIs' cores. Two are merged if they overlap, or if one pass over both is cheaper."""
    new = ~(intersection(changes[:, None], earlier) > 0).any(1, keepdims=True)
    cores = (changes + new * (changes[:, 3:] - changes[:, 1:2]) * UNSEEN).clip(0, np.tile(size, 2))
    while True:
        touched = (intersection(earlier[:, None], cores) > 0).any(1)
        cores, earlier = np.vstack([cores, earlier[touched]]), earlier[~touched]
        joined, costs = _hull(cores[:, None], cores), _cost(cores, size)
        saved = np.where(intersection(cores[:, None], cores) > 0, np.inf, costs[:, None] + costs - _cost(joined, size))
        np.fill_diagonal(saved, -1)
        if saved.max() < 0:
            return cores
        pair = divmod(int(saved.argmax()), len(cores))
        cores = np.vstack([np.delete(cores, pair, 0), joined[pair]])


def _roi_pass(encoder: Encoder, pixels: Pixels, scale: float, changes: Floats, earlier: Detected) -> Detected | None:
    """Detect in the ROIs alone. None if a whole-frame pass is needed."""
    size = np.array(pixels.shape[1::-1], np.float32) * scale
    cores = _cores(changes * scale, earlier[0] * scale, size)
    if _cost(cores, size).sum() > MOST_OF_FRAME * (size.prod() + CALL):
        return None
    kept = (intersection(earlier[0][:, None] * scale, cores) == 0).all(1)
    found = [[column[kept] for column in earlier]] if kept.any() else []
    beside: list[tuple[list[Floats], bool]] = []  # people in a window's margin, each with whether it cuts them off
    windows = OUTWARD * np.floor(OUTWARD * _window(cores, size) / scale + 0.01)  # a pixel more would need padding
    for core, window in zip(cores / scale, windows, strict=True):
        boxes, *rest = encoder.detect_for_tracking(cut(pixels, window), scale)
        boxes = (boxes + np.tile(window[:2], 2)).round(1).astype(np.float32)
        inner = (window > 0) & (window < np.tile(pixels.shape[1::-1], 2))
        cut_off = ((np.abs(boxes - window) < EDGE / scale) & inner).any(1)
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        own = ((centres >= core[:2]) & (centres < core[2:])).all(1) & ~cut_off
        found.append([column[own] for column in (boxes, *rest)])
        for row in np.flatnonzero(~own & (intersection(boxes, core) > 0)):
            beside.append(([column[[row]] for column in (boxes, *rest)], cut_off[row]))
    for person, is_cut in beside:
        if not (intersection(person[0], np.vstack([each[0] for each in found])) >= SAME * area(person[0])).any():
            if is_cut:
                return None
            found.append(person)
    boxes, confidences, embeddings = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(-confidences, kind="stable")
    return boxes[order], confidences[order], embeddings[order]


def detect_in_rois(encoder: Encoder, pixels: Pixels, changes: Floats | None, earlier: Detected) -> Detected:
    """Everyone in the frame: as found now where it has changed, and as they were `earlier` elsewhere."""
    scale = first_scale(len(pixels), pixels.shape[1], encoder.info.inference)
    if changes is None or len(changes) > MOST_CHANGES:
        return encoder.detect_for_tracking(pixels, scale)
    return _roi_pass(encoder, pixels, scale, changes, earlier) or encoder.detect_for_tracking(pixels, scale)
