"""Real people for the tests of the shipped model: labels for the example gallery, and a film that is made from it."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

GALLERY = Path(__file__).parent.parent / "examples/gallery"
# Model-labelled: every box of the three people whose clothes leave no doubt, by the number of the frame.
PEOPLE = {
    "red jacket": {
        424: (715, 279, 767, 381),
        488: (368, 196, 395, 277),
        552: (118, 167, 142, 231),
        616: (36, 182, 75, 250),
        680: (386, 148, 410, 214),
        744: (638, 111, 661, 173),
    },
    "navy and red jacket": {
        40: (566, 234, 609, 332),
        104: (503, 142, 532, 214),
        168: (668, 99, 692, 159),
        232: (643, 111, 670, 174),
        296: (582, 152, 614, 226),
        360: (698, 237, 738, 336),
        552: (163, 361, 224, 503),
        616: (570, 272, 612, 384),
        680: (515, 155, 540, 230),
        744: (248, 203, 289, 287),
    },
    "black coat": {
        40: (599, 232, 636, 328),
        104: (528, 149, 556, 215),
        168: (691, 108, 715, 159),
        232: (668, 119, 691, 175),
        296: (612, 156, 640, 229),
        360: (729, 239, 766, 334),
        552: (226, 371, 281, 512),
        616: (370, 422, 423, 576),
        680: (150, 332, 202, 450),
        744: (147, 206, 182, 294),
    },
}
OTHERS = {"blue jacket": {680: (447, 242, 481, 343)}, "grey jacket": {360: (528, 193, 572, 287)}}

RATE, SECONDS, HEIGHT = 6, 26, 96
# Who walks, the frames that their poses are cut from, when they enter and leave, and from which x to which, at what y.
# Their paths cross, and the first comes back after a long absence.
WALKS = [
    ("red jacket", (424, 488, 552), 0, 9, 260, 700, 150),
    ("navy and red jacket", (616, 680, 744), 1, 11, 700, 250, 175),
    ("black coat", (104, 296, 744), 4, 15, 220, 690, 205),
    ("blue jacket", (680,), 9, 20, 690, 280, 190),
    ("grey jacket", (360,), 13, 24, 260, 700, 160),
    ("red jacket", (616, 680), 21, 26, 240, 480, 200),
]


def path_of(frame):
    return GALLERY / f"frame-{frame:03}.jpg"


@cache
def empty_scene():
    return np.median([np.asarray(Image.open(path)) for path in GALLERY.iterdir()], axis=0).astype(np.uint8)


@cache
def cut_out(person, frame):
    """Their pixels at the film's height, and an alpha mask of where those differ from the empty scene."""
    x1, y1, x2, y2 = (PEOPLE | OTHERS)[person][frame]
    crop = np.asarray(Image.open(path_of(frame)))[y1:y2, x1:x2]
    differs = (cv2.absdiff(crop, empty_scene()[y1:y2, x1:x2]).max(2) > 25).astype(np.float32)
    alpha = cv2.blur(cv2.morphologyEx(differs, cv2.MORPH_CLOSE, np.ones((3, 3))), (2, 2))
    size = round(HEIGHT * (x2 - x1) / (y2 - y1)), HEIGHT
    return cv2.resize(crop, size, interpolation=cv2.INTER_CUBIC), cv2.resize(alpha, size)[..., None]


def walkers_at(seconds):
    """For each walk that is in view: its number, its box and its cut-out. The farthest from the camera comes first."""
    for number, (person, poses, enters, leaves, start, end, y) in sorted(enumerate(WALKS), key=lambda x: x[1][-1]):
        if 0 <= (share := (seconds - enters) / (leaves - enters)) < 1:
            crop, alpha = cut_out(person, poses[int(share * len(poses))])
            x = round(start + share * (end - start) - crop.shape[1] / 2)
            yield number, (x, y, x + crop.shape[1], y + HEIGHT), crop, alpha


def film():
    """(seconds, pixels) for `toys.write_video`."""
    for number in range(RATE * SECONDS):
        pixels = empty_scene().copy()
        for _, (x1, y1, x2, y2), crop, alpha in walkers_at(number / RATE):
            pixels[y1:y2, x1:x2] = alpha * crop + (1 - alpha) * pixels[y1:y2, x1:x2]
        yield number / RATE, pixels
