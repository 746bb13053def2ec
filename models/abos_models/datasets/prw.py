"""PRW (Zheng et al. 2017), as `PRW-v16.04.20/`."""

import math
from pathlib import Path

import numpy as np

from abos_models.datasets.folders import locate, matlab
from abos_models.datasets.protocols import Queries
from abos_models.datasets.records import Person, Scene, SearchTest
from abos_models.errors import AbosError

MARKERS = ("frame_test.mat", "frame_train.mat", "query_info.txt")


def _scene(folder: Path, name: str) -> Scene:
    with matlab(
        folder / "annotations" / f"{name}.jpg.mat", "box_new", "anno_file", "anno_previous", as_lists=True
    ) as rows:
        people = []
        for identity, x, y, width, height in np.array(rows, float).reshape(-1, 5).tolist():
            x, y = max(x, 0), max(y, 0)  # as the field's loaders do: a box that starts outside is moved, not cut
            box = int(x), int(y), int(x + width), int(y + height)
            people.append(Person(box, str(int(identity)) if identity >= 0 else None))  # -2 is unlabelled
    return Scene(folder / "frames" / f"{name}.jpg", tuple(people), camera=name.partition("s")[0])


def _split(folder: Path, split: str) -> list[Scene]:
    with matlab(folder / f"frame_{split}.mat", f"img_index_{split}", as_lists=True) as cells:
        names = list(map(str, np.ravel(cells)))
    return [_scene(folder, name) for name in names]


def read_training(root: Path) -> list[Scene]:
    return _split(locate(root, *MARKERS), "train")


def read_test(root: Path, cross_camera: bool) -> SearchTest:
    folder = locate(root, *MARKERS)
    if not (path := folder / "query_info.txt").is_file():
        raise AbosError(f"{path} is missing")
    scenes = _split(folder, "test")
    rows, known = {scene.path.stem: row for row, scene in enumerate(scenes)}, Queries(scenes)
    queries = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            *numbers, name = line.split()
            identity, x, y, width, height = values = list(map(float, numbers))
            if not all(map(math.isfinite, values)) or min(width, height) <= 0:
                raise ValueError
        except ValueError as error:
            raise AbosError(f"{path} is malformed: line {number} is not `id x y width height frame`") from error
        if name not in rows:
            raise AbosError(f"{path} is malformed: line {number} names {name}, which is not a test frame")
        box = max(int(x), 0), max(int(y), 0), int(x + width), int(y + height)  # a query's box is cut, not moved
        left_out = known.cameras == known.cameras[rows[name]] if cross_camera else np.zeros(len(scenes), bool)
        queries.append(known.build(rows[name], box, str(int(identity)), left_out))
    if not queries:
        raise AbosError(f"{path} is malformed: it holds no query")
    return SearchTest("cross-camera" if cross_camera else "standard", scenes, queries)
