"""CUHK-SYSU (Xiao et al. 2017): `Image/SSM/` and `annotation/`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from abos_models.datasets.folders import locate, matlab
from abos_models.datasets.records import Box, Person, Query, Scene, SearchTest

MARKERS = ("annotation/Images.mat", "annotation/pool.mat", "Image/SSM")
GALLERY_SIZES = (50, 100, 500, 1000, 2000, 4000)
FULL = -1
SUBSETS = {"occlusion": ("Occlusion", "Occlusion1"), "low-resolution": ("Resolution", "Test_Size")}  # file, variable


def _box(located: Any) -> Box:
    x, y, width, height = located.ravel().tolist()  # as Python's integers: the file's uint8 would wrap around
    return x, y, x + width, y + height


def _people(folder: Path, test: bool) -> dict[str, list[Person]]:
    """Everyone in the split's pictures, without identities."""
    with matlab(folder / "annotation/pool.mat", "pool") as cells:
        pool = {str(cell[0]) for cell in cells.ravel()}
    with matlab(folder / "annotation/Images.mat", "Img") as images:
        boxes = {
            str(image["imname"][0]): [_box(b["idlocate"]) for b in image["box"].ravel()] for image in images.ravel()
        }
        names = sorted(pool if test else boxes.keys() - pool)
        return {name: [Person(box) for box in boxes[name] if box[2] > box[0] and box[3] > box[1]] for name in names}


def _scenes(folder: Path, people: dict[str, list[Person]]) -> list[Scene]:
    return [Scene(folder / "Image/SSM" / name, tuple(present)) for name, present in people.items()]


def _label(people: list[Person], box: Box, identity: int) -> None:
    """Give the identity to the first person who has exactly that box."""
    if (row := next((row for row, person in enumerate(people) if person.box == box), None)) is not None:
        people[row] = replace(people[row], identity=str(identity))


def read_training(root: Path) -> list[Scene]:
    folder = locate(root, *MARKERS)
    people = _people(folder, test=False)
    with matlab(folder / "annotation/test/train_test/Train.mat", "Train") as cells:
        for identity, cell in enumerate(cells.ravel()):
            for seen in cell[0, 0]["scene"].ravel():
                _label(people[str(seen["imname"][0])], _box(seen["idlocate"]), identity)
    return _scenes(folder, people)


def read_test(root: Path, subset: str | None, size: int) -> SearchTest:
    """A subset comes with its own galleries. The full gallery is TestG50's, and every other scene but the query's."""
    folder = locate(root, *MARKERS)
    people = _people(folder, test=True)
    rows = {name: row for row, name in enumerate(people)}
    if subset:
        path, variable = folder / f"annotation/test/subset/{SUBSETS[subset][0]}.mat", SUBSETS[subset][1]
    else:
        variable = f"TestG{50 if size == FULL else size}"
        path = folder / f"annotation/test/train_test/{variable}.mat"
    queries = []
    with matlab(path, variable) as lists:
        for identity, entry in enumerate(lists.ravel()):
            query, listed = entry["Query"][0, 0], entry["Gallery"].ravel()
            name, box = str(query["imname"][0]), _box(query["idlocate"])
            names = [str(cell[0]) for cell in listed["imname"]]
            targets = {place: _box(located) for place, located in enumerate(listed["idlocate"]) if located.size}
            for seen, where in (name, box), *((names[place], where) for place, where in targets.items()):
                _label(people[seen], where, identity)
            gallery = np.array([rows[name] for name in names], np.int32)
            if size == FULL:
                others = np.setdiff1d(np.arange(len(rows)), [rows[name], *gallery])
                gallery = np.concatenate([gallery, others], dtype=np.int32)
            boxes = np.array(list(targets.values()), np.float32).reshape(-1, 4)
            queries.append(Query(folder / "Image/SSM" / name, box, gallery, np.array(list(targets), np.intp), boxes))
    protocol = subset or ("full gallery" if size == FULL else f"gallery of {size}")
    return SearchTest(protocol, _scenes(folder, people), queries)
