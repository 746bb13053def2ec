"""Whole scenes at a random size, as the ABOS paper trains on them (section 4.3)."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from abos_models.datasets.records import Person
from abos_models.pictures import Pixels, resize
from abos_models.training.patches import Patch

SHORT_SIDE = 0.6  # at most, against the long one: AlignPS's 667x400 to 2000x1200


def make_whole_scene(picture: Pixels, people: tuple[Person, ...], long_side: tuple[int, int], rng: Generator) -> Patch:
    size = np.array(picture.shape[1::-1])
    longest = rng.uniform(min(long_side), max(long_side))
    scaled = (size * min(longest / size.max(), longest * SHORT_SIDE / size.min())).round().clip(min=1).astype(int)
    pixels = resize(picture, scaled[1], scaled[0])
    mirror = rng.random() < 0.5
    kept = []
    for person in people:
        (x1, y1), (x2, y2) = np.reshape(person.box, (2, 2)).clip(0, size) * scaled / size
        if x2 > x1 and y2 > y1:
            kept.append(replace(person, box=(scaled[0] - x2, y1, scaled[0] - x1, y2) if mirror else (x1, y1, x2, y2)))
    return Patch(pixels[:, ::-1] if mirror else pixels, kept)
