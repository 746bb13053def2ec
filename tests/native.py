"""Writers for the native layouts of PRW and CUHK-SYSU."""

from itertools import cycle

import numpy as np
from scipy.io import savemat

import toys


def cells(values):
    column = np.empty((len(values), 1), object)
    for row, value in enumerate(values):
        column[row, 0] = value
    return column


def structs(fields, rows):
    array = np.empty((1, len(rows)), [(field, object) for field in fields.split()])
    for column, row in enumerate(rows):
        array[0, column] = tuple(row)
    return array


def draw(path, people):
    toys.save_scene(
        path, {int(who): (int(x), int(y)) for who, x, y, *_ in people if 0 <= who < 6 and x >= 0}, quality=95
    )


def write_prw(folder, train, test, queries):
    """`train` and `test` map a frame's name to rows of id, x, y, width, height."""
    (folder / "annotations").mkdir(parents=True)
    for (name, rows), variable in zip((train | test).items(), cycle(("box_new", "anno_file", "anno_previous"))):
        stale = {"anno_previous": np.ones((1, 5))}  # some files hold an older variable too
        savemat(folder / f"annotations/{name}.jpg.mat", stale | {variable: np.array(rows, float)})
        draw(folder / f"frames/{name}.jpg", rows)
    for split, frames in ("train", train), ("test", test):
        savemat(folder / f"frame_{split}.mat", {f"img_index_{split}": cells(list(frames))})
    (folder / "query_info.txt").write_bytes(queries.encode())
    return folder


def located(box):
    return np.zeros((1, 0)) if box is None else np.array([box], np.uint8 if max(box) < 256 else np.uint16)


def appearances(pairs):
    return structs("imname idlocate ishard", [(name, located(box), 0) for name, box in pairs])


def write_cuhk_sysu(folder, images, pool, train, lists):
    """`images` maps a name to its boxes; `train` holds each person's (name, box); `lists` each query and gallery."""
    for name in images:
        draw(folder / "Image/SSM" / name, [])
    annotation = folder / "annotation"
    (annotation / "test/train_test").mkdir(parents=True)
    (annotation / "test/subset").mkdir()
    rows = [
        (n, len(boxes), structs("idlocate ishard", [(located(b), 0) for b in boxes])) for n, boxes in images.items()
    ]
    savemat(annotation / "Images.mat", {"Img": structs("imname nAppear box", rows)})
    savemat(annotation / "pool.mat", {"pool": cells(pool)})
    people = [structs("idname nAppear scene", [("p1", len(seen), appearances(seen))]) for seen in train]
    savemat(annotation / "test/train_test/Train.mat", {"Train": cells(people)})
    test = structs("Query Gallery", [(appearances([query]), appearances(gallery)) for query, gallery in lists])
    files = {f"train_test/TestG{size}": f"TestG{size}" for size in (50, 100, 500, 1000, 2000, 4000)}
    for name, variable in (files | {"subset/Occlusion": "Occlusion1", "subset/Resolution": "Test_Size"}).items():
        savemat(annotation / f"test/{name}.mat", {variable: test})
    return folder
