"""Choosing the query's person in a picture, after removing letterbox bars and boxes that were drawn on it."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from abos.text import format_box
from abos_models.boxes import iou
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels

FLAT, RINGING = 2.5, 14  # levels of 255 by which a bar may vary on average, and in single pixels
BLACK = 6  # the brightest level of a bar that is on one side only
SMALLEST = 10, 20  # the least width and height of a drawn box
VIVID, WHITE = 70, 235  # a drawn line has at least this chroma, or this level in every channel

NARROW = 0.6  # width over height. A narrower picture is taken for a crop of one person
FILLS = 0.55, 0.85  # a box with these shares of the width and height fills the picture, which is then a crop
MARGIN = 0.06  # of the height: the least room above and below a person in a loose crop
LARGE = 0.45  # of the height: the least that the main person in a snapshot has
PROMINENCE_RATIO = 2  # the least ratio of the main person's prominence (area, weighted to the middle) to the next one's
# Prominence falls to a third at this share of the width from the middle. A picture up to SQUARE times as wide as it is
# high counts as a snapshot, and a wider one as a scene.
SNAPSHOT_SPREAD, SCENE_SPREAD, SQUARE = 0.17, 0.45, 1.2
FAINTER, CERTAIN = 0.15, 0.7  # a box is ignored if its confidence is FAINTER below the best one's, unless it is CERTAIN


def _bar(pixels: Pixels) -> tuple[int, NDArray[np.int16]]:
    """The number of leading rows that have one flat colour, and that colour."""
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
    """The box of the picture without its letterbox bars."""
    top, bottom = _within_bars(pixels)
    left, right = _within_bars(pixels[top:bottom].transpose(1, 0, 2))
    return left, top, right, bottom


def _line_colour_masks(pixels: Pixels) -> Iterator[NDArray[np.bool_]]:
    least = pixels.min(2)
    vivid, hue = pixels.max(2) - least >= VIVID, cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)[..., 0].astype(np.int16)
    yield from (vivid & (np.abs((hue - middle + 90) % 180 - 90) <= 12) for middle in range(0, 180, 15))
    yield least >= WHITE


def _between_lines(shares: NDArray[np.float64], least: float) -> tuple[int, int] | None:
    """The range between the two lines that are nearest to the middle, one on each side."""
    lines, middle = np.flatnonzero(shares >= least), len(shares) / 2
    before, after = lines[lines < middle], lines[lines >= middle]
    return (int(before[-1]) + 1, int(after[0])) if len(before) and len(after) else None


def _frame_in(mask: NDArray[np.bool_]) -> tuple[int, int, int, int] | None:
    """The inside of a thin rectangle, which may carry a caption."""
    tall = np.flatnonzero(mask.mean(0) >= 0.6)
    if len(tall) < 2 or not (columns := _between_lines(mask[:, tall[0] : tall[-1] + 1].mean(0), 0.6)):
        return None
    left, right = tall[0] + columns[0], tall[0] + columns[1]
    if right - left < max(SMALLEST[0], 0.6 * (tall[-1] - tall[0])):
        return None
    if not (rows := _between_lines(mask[:, left:right].mean(1), 0.9)) or rows[1] - rows[0] < SMALLEST[1]:
        return None
    sides = mask[rows[0] : rows[1], [left - 1, right]]
    return (left, rows[0], right, rows[1]) if sides.mean() >= 0.85 else None


def without_boxes(pixels: Pixels) -> tuple[Pixels, Floats]:
    """The picture with drawn boxes painted out, and where they were."""
    drawn, boxes = np.zeros(pixels.shape[:2], np.uint8), []
    for mask in _line_colour_masks(pixels):
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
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
    """Whether compression or scaling has blurred the drawn lines."""
    return bool(pixels[drawn > 0].std(0).max() > 4)


class AmbiguousQueryError(AbosError):
    """The picture shows several people, and none of them is plainly its subject."""

    def __init__(self, boxes: Floats) -> None:
        self.boxes = boxes[boxes[:, 0].argsort()]
        listed = "  ".join(f"--box {format_box(box)}" for box in self.boxes)
        super().__init__(f"it shows {len(boxes)} people; from left to right, choose one with  {listed}")


def choose_person(boxes: Floats, confidences: Floats, sure: float, frame: Floats, drawn: Floats) -> Floats | None:
    """The box of the person who is meant, or None if the picture is already a tight crop.

    `frame` is the box of the whole picture. A `drawn` box points at the person. Raises if there are several candidates.
    """
    size = frame[2:] - frame[:2]
    shares = (boxes - np.tile(frame[:2], 2)) / np.tile(size, 2)
    sides, narrow = shares[:, 2:] - shares[:, :2], size[0] <= NARROW * size[1]
    if (marked := (iou(boxes[:, None], drawn) >= 0.5).any(1)).any():
        people = marked & (confidences >= min(sure, confidences[marked].max()))
    elif (sides >= FILLS).all(1).any():
        return None
    else:
        people = confidences >= max(sure, min(CERTAIN, confidences.max(initial=0) - FAINTER))
    if not people.any():
        return None
    spread = SNAPSHOT_SPREAD if size[0] <= SQUARE * size[1] else SCENE_SPREAD
    prominence = people * sides.prod(1) * np.exp(-(((shares[:, [0, 2]].mean(1) - 0.5) / spread) ** 2))
    best = prominence.argmax()
    (left, top, right, bottom), (width, height) = shares[best], sides[best]
    central = left < 0.5 < right and height >= LARGE
    if narrow and not marked.any():  # in a crop of someone half hidden, the detector boxes what it sees
        return boxes[best] if central and (width < FILLS[0] or min(top, 1 - bottom) >= MARGIN) else None
    if people.sum() == 1 or (central and prominence[best] >= PROMINENCE_RATIO * np.sort(prominence)[-2]):
        return boxes[best]
    raise AmbiguousQueryError(boxes[marked if marked.any() else confidences >= sure])
