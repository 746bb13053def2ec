"""Who is meant, among the people that the detector finds in a query picture."""

import numpy as np

from abos.text import format_box
from abos_models.boxes import iou
from abos_models.errors import AbosError
from abos_models.pictures import Floats

NARROW = 0.6  # width over height. Such a picture was cut to one person
FILLS = 0.55, 0.85  # of a picture's width and height: a crop has no more margin
MARGIN = 0.06  # of its height
LARGE = 0.45  # of its height: a snapshot's subject is no smaller
PLAINER = 2  # times the others' prominence, which is their area, less for standing off the middle
# Someone has a third of it at this share of the width from the middle. A square picture was cut around someone.
SNAPSHOT_SPREAD, SCENE_SPREAD, SQUARE = 0.17, 0.45, 1.2
FAINTER, CERTAIN = 0.15, 0.7  # a box that is so much less confident than the best, and is not certain, is furniture


class DoubtError(AbosError):
    """The picture shows several people, and none of them is plainly its subject."""

    def __init__(self, boxes: Floats) -> None:
        self.boxes = boxes[boxes[:, 0].argsort()]
        listed = "  ".join(f"--box {format_box(box)}" for box in self.boxes)
        super().__init__(f"it shows {len(boxes)} people; from left to right, choose one with  {listed}")


def choose_person(boxes: Floats, confidences: Floats, sure: float, frame: Floats, drawn: Floats) -> Floats | None:
    """Their box; or None if the `frame`, the whole picture's box, is a tight crop. A `drawn` box points at them."""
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
    if people.sum() == 1 or (central and prominence[best] >= PLAINER * np.sort(prominence)[-2]):
        return boxes[best]
    raise DoubtError(boxes[marked if marked.any() else confidences >= sure])
