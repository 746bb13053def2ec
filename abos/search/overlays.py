"""What a recorder, a player or a person has added to a query picture: bars around it, and boxes drawn on it."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from abos_models.pictures import Floats, Pixels

FLAT, RINGING = 2.5, 14  # levels of 255 by which a bar may vary on average, and in places
BLACK = 6  # a bar at one side alone is no brighter
SMALLEST = 10, 20  # the width and height of a drawn box
VIVID, WHITE = 70, 235  # the chroma of a pen, or its every channel


def _bar(pixels: Pixels) -> tuple[int, NDArray[np.int16]]:
    """How many of the first rows are of one colour, and which."""
    colour, step = np.median(pixels[0], axis=0).astype(np.int16), pixels.shape[1] // 256 + 1
    differences = np.abs(pixels[:, ::step] - colour).max(2)
    flat = (differences.mean(1) <= FLAT) & ((differences <= RINGING).mean(1) >= 0.97)
    return int(flat.argmin()), colour


def _within_bars(pixels: Pixels) -> tuple[int, int]:
    (first, one), (last, other) = _bar(pixels), _bar(pixels[::-1])
    if not (first and last and np.abs(one - other).max() <= FLAT):
        first, last = (count * (colour.max() <= BLACK) for count, colour in ((first, one), (last, other)))
    return (int(first), int(len(pixels) - last)) if len(pixels) - first - last >= 8 else (0, len(pixels))


def inside_bars(pixels: Pixels) -> tuple[int, int, int, int]:
    """The box of what they leave."""
    top, bottom = _within_bars(pixels)
    left, right = _within_bars(pixels[top:bottom].transpose(1, 0, 2))
    return left, top, right, bottom


def _inks(pixels: Pixels) -> Iterator[NDArray[np.bool_]]:
    least = pixels.min(2)
    vivid, hue = pixels.max(2) - least >= VIVID, cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)[..., 0].astype(np.int16)
    yield from (vivid & (np.abs((hue - middle + 90) % 180 - 90) <= 12) for middle in range(0, 180, 15))
    yield least >= WHITE


def _between_lines(shares: NDArray[np.float64], least: float) -> tuple[int, int] | None:
    """From the last full line in the first half to the first in the second."""
    lines, middle = np.flatnonzero(shares >= least), len(shares) / 2
    before, after = lines[lines < middle], lines[lines >= middle]
    return (int(before[-1]) + 1, int(after[0])) if len(before) and len(after) else None


def _frame_in(ink: NDArray[np.bool_]) -> tuple[int, int, int, int] | None:
    """The inside of a thin rectangle, which may carry a caption."""
    tall = np.flatnonzero(ink.mean(0) >= 0.6)
    if len(tall) < 2 or not (columns := _between_lines(ink[:, tall[0] : tall[-1] + 1].mean(0), 0.6)):
        return None
    left, right = tall[0] + columns[0], tall[0] + columns[1]
    if right - left < max(SMALLEST[0], 0.6 * (tall[-1] - tall[0])):
        return None
    if not (rows := _between_lines(ink[:, left:right].mean(1), 0.9)) or rows[1] - rows[0] < SMALLEST[1]:
        return None
    sides = ink[rows[0] : rows[1], [left - 1, right]]
    return (left, rows[0], right, rows[1]) if sides.mean() >= 0.85 else None


def without_boxes(pixels: Pixels) -> tuple[Pixels, Floats]:
    """The picture with drawn boxes painted out, and where they were."""
    drawn, boxes = np.zeros(pixels.shape[:2], np.uint8), []
    for ink in _inks(pixels):
        _, labels, stats, _ = cv2.connectedComponentsWithStats(ink.view(np.uint8))
        for label in np.flatnonzero((stats[1:, 2:4] > SMALLEST).all(1)) + 1:
            x, y, width, height = stats[label, :4]
            own = labels[y : y + height, x : x + width] == label
            if (inside := _frame_in(own)) and not drawn[y : y + height, x : x + width][own].mean() > 0.5:
                own[inside[1] : inside[3], inside[0] : inside[2]] = False
                drawn[y : y + height, x : x + width] |= own
                boxes.append(np.add(inside, (x, y, x, y)))
    if boxes:
        drawn = np.asarray(cv2.dilate(drawn, np.ones((3, 3), np.uint8)) if _smeared(pixels, drawn) else drawn, np.uint8)
        pixels = np.asarray(cv2.inpaint(pixels, drawn, 2, cv2.INPAINT_TELEA), np.uint8)
    return pixels, np.array(boxes, np.float32).reshape(-1, 4)


def _smeared(pixels: Pixels, drawn: NDArray[np.uint8]) -> bool:
    """Whether compression or scaling has spread the ink."""
    return bool(pixels[drawn > 0].std(0).max() > 4)
