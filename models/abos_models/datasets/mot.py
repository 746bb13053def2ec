"""MOTChallenge sequences: folders that hold `img1/000001.jpg` and `gt/gt.txt`."""

import csv
import math
import re
from collections import defaultdict
from pathlib import Path

from abos_models.datasets.records import Person, Scene
from abos_models.errors import AbosError

PEDESTRIAN, STATIC_PERSON = 1, 7
UNSPECIFIED = -1  # 2D MOT 2015 has neither classes nor visibility
IGNORED_CLASSES = (2, 8, 12, 13)  # a person on a vehicle, a distractor, a reflection, a crowd
OTHER = 0
NAMED = (
    dict.fromkeys(("pedestrian", "pedestrians", "person", "persons", "people", "human"), PEDESTRIAN)
    | {"staticperson": STATIC_PERSON}
    | dict(zip(("persononvehicle", "distractor", "reflection", "crowd"), IGNORED_CLASSES, strict=True))
)
DETECTOR = re.compile(r"-(DPM|FRCNN|SDP)$")  # MOT17 holds each sequence three times, with these detectors' boxes
DEFAULT_FPS = 30
HIDDEN_BELOW, OCCLUDED_BELOW = 0.2, 0.7  # visible share of the box


def _classes(path: Path) -> dict[float, int] | None:
    """MOTChallenge's number for each class in CVAT's list of labels, which counts them from 1."""
    if not path.is_file():
        return None
    names = [re.sub(r"[^a-z]", "", line.lower()) for line in path.read_text("utf-8-sig", "replace").splitlines()]
    classes = {float(number): NAMED.get(name, OTHER) for number, name in enumerate(filter(None, names), 1)}
    if not {PEDESTRIAN, STATIC_PERSON} & set(classes.values()):
        raise AbosError(f"{path} names no class of people; call it person or pedestrian")
    return classes


def _read_people(path: Path, sequence: str) -> dict[int, list[Person]]:
    people, classes = defaultdict(list), _classes(path.with_name("labels.txt"))
    text = path.read_text("utf-8-sig", "replace")
    delimiter = next((mark for mark in ";\t" if re.match(rf'\s*"?[\d.]+"?\s*{mark}', text)), ",")
    for line, row in enumerate(csv.reader((row.rstrip(",; \t") for row in text.splitlines()), delimiter=delimiter), 1):
        if not row:
            continue
        try:
            values = [float(value) for value in row]
            frame, track, x, y, width, height = values[:6]
            if not all(map(math.isfinite, values)):
                raise ValueError
        except ValueError as error:
            raise AbosError(
                f"{path}, line {line}: expected plain numbers, like 1,7,36.5,19,28,82 (frame, id, x, y, width, height)"
            ) from error
        kind, visible = values[7:9] if len(values) == 9 or (classes and values[8:]) else (UNSPECIFIED, 1)
        kind = classes.get(kind, OTHER) if classes and kind != UNSPECIFIED else kind
        target = kind in (PEDESTRIAN, STATIC_PERSON, UNSPECIFIED)
        if (target or kind in IGNORED_CLASSES) and min(width, height) > 0:
            box = x - 1, y - 1, x - 1 + width, y - 1 + height  # the format counts pixels from 1
            identity = f"{sequence}/{int(track)}" if target and track >= 0 else None
            unscored = values[6:7] == [0] and kind != STATIC_PERSON
            hidden = 0 <= visible < HIDDEN_BELOW
            people[int(frame)].append(
                Person(box, identity, hidden or unscored or not target, 0 <= visible < OCCLUDED_BELOW)
            )
    if not people:
        raise AbosError(f"{path} holds no person")
    return people


def _frame_rate(path: Path) -> float:
    stated = path.is_file() and re.search(
        r"(?im)^\s*frameRate\s*=\s*([1-9]\d*(\.\d+)?)", path.read_text("utf-8-sig", "replace")
    )
    return float(stated[1]) if stated else DEFAULT_FPS


def read_mot(root: Path) -> list[Scene]:
    """Every frame on disk of every sequence at or under `root`."""
    scenes, read = [], set()
    for truth in sorted(root.glob("**/gt/gt.txt")):
        folder = truth.parent.parent
        sequence, rate = folder.relative_to(root).as_posix(), _frame_rate(folder / "seqinfo.ini")
        if (sequence := DETECTOR.sub("", sequence)) in read:
            continue
        read.add(sequence)
        people = _read_people(truth, sequence)
        frames = sorted(path for path in folder.glob("img1/*") if path.stem.isdecimal())
        if not frames:
            raise AbosError(f"{folder / 'img1'} is missing, or holds no frames named like 000001.jpg")
        scenes += [Scene(path, tuple(people[int(path.stem)]), sequence, int(path.stem) / rate) for path in frames]
    if not scenes:
        raise AbosError(f"{root} holds no MOTChallenge sequence")
    return scenes
