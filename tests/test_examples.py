"""The main job, with the shipped model on real footage."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from abos_models.boxes import iou
from conftest import EXAMPLES, abos, refused

QUERY, SCENE = EXAMPLES / "query.jpg", EXAMPLES / "gallery/frame-488.jpg"
# Model-labelled: a point on the person in the red jacket, in each frame that shows them.
RED_JACKET = {424: (742, 325), 488: (380, 230), 552: (130, 195), 616: (55, 212), 680: (396, 175), 744: (650, 135)}


def shows_her(row):
    x, y = RED_JACKET.get(int(Path(row["path"]).stem[-3:]), (-1, -1))
    return row["box"][0] < x < row["box"][2] and row["box"][1] < y < row["box"][3]


def test_the_right_person_comes_first(example_store):
    rows = abos("search", QUERY, "--json").rows
    assert [row["rank"] for row in rows] == list(range(1, 21))
    assert all(map(shows_her, rows[:5]))


# Each row's frame, box and cosine. New weights, or a change to decoding or suppression, have to be pinned again.
PINNED = [
    (488, [368, 195, 395, 277], 0.922),
    (424, [717, 278, 761, 382], 0.855),
    (616, [34, 179, 73, 250], 0.835),
    (552, [119, 166, 141, 233], 0.820),
    (680, [386, 147, 407, 214], 0.818),
    (744, [638, 114, 659, 173], 0.730),
]


def test_the_shipped_models_answers_are_pinned(example_store):
    *rows, stranger = abos("search", QUERY, "--json", "--top", 7).rows
    assert {int(row["path"][-7:-4]): (row["box"], row["cosine"]) for row in rows} == {
        frame: (pytest.approx(box, abs=1.5), pytest.approx(cosine, abs=0.02)) for frame, box, cosine in PINNED
    }
    assert stranger["cosine"] < 0.25 and 72 <= len(abos("list", "--json").rows) <= 78
    assert all(map(shows_her, abos("search", QUERY, "--json", "--top", 6, "--rerank").rows))


def test_a_box_an_id_and_stdin_find_the_same_person(example_store):
    first = abos("search", QUERY, "--json").rows
    assert [row["id"] for row in abos("search", "-", "--json", stdin=QUERY.read_bytes()).rows] == [
        r["id"] for r in first
    ]
    box = ",".join(map(str, first[0]["box"]))
    for query in (first[0]["path"], "--box", box), ("--id", first[0]["id"]):
        rows = abos("search", *query, "--json", "--top", 4).rows
        assert all(map(shows_her, rows))
        assert [row["is_query"] for row in rows] == [True, False, False, False]


def test_a_scene_lists_its_people_and_each_listed_box_works(example_store):
    boxes = refused("search", SCENE).split("--box ")[1:]
    assert len(boxes) == 4
    assert shows_her(abos("search", SCENE, "--box", boxes[0].strip(), "--json").rows[0])


def test_a_scene_with_one_person_uses_them_and_a_crop_is_used_whole(example_store):
    Image.open(SCENE).crop((250, 100, 470, 400)).save("alone.png")
    assert all(map(shows_her, abos("search", "alone.png", "--json", "--top", 3).rows))
    Image.open(SCENE).crop((572, 250, 622, 375)).save("with-bystander.png")
    Image.open(SCENE).crop((0, 300, 200, 450)).save("grass.png")
    for name in QUERY, "with-bystander.png", "grass.png":
        whole = "0,0,{},{}".format(*Image.open(name).size)
        assert abos("search", name, "--json").rows == abos("search", name, "--box", whole, "--json").rows


def test_small_people_are_found_in_4k_and_tall_ones_close_up(example_store):
    known = np.array(
        [r["box"] for r in abos("list", "--json").rows if r["path"] == str(SCENE) and r["box"][3] - r["box"][1] > 72]
    )
    large = Image.new("RGB", (3840, 2160), (90, 110, 70))
    large.paste(Image.open(SCENE), (1400, 800))  # across the seam between tiles
    large.save("4k.jpg", quality=95)
    Image.open(SCENE).crop((470, 230, 670, 380)).resize((1600, 1200)).save("near.jpg")
    abos("index", "4k.jpg", "near.jpg", "--store", "other")
    rows = abos("list", "--json", "--store", "other").rows
    small, near = (np.array([r["box"] for r in rows if r["path"].endswith(name)]) for name in ("4k.jpg", "near.jpg"))
    assert (iou(known[:, None] + (1400, 800) * 2, small).max(1) > 0.5).all()
    assert (iou((known[known[:, 0] > 470][:, None] - (470, 230) * 2) * 8, near).max(1) > 0.5).all()


@pytest.mark.skipif(os.name == "nt", reason="a POSIX shell script")
def test_the_pipeline_example_copies_the_red_jackets_pictures():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", EXAMPLES / "pipeline.sh", "my results"], env=os.environ | {"PATH": path}, check=True)
    copied = {int(path.stem[-3:]) for path in Path("my results").glob("*.jpg")}
    assert len(copied) == 5 and copied <= RED_JACKET.keys()
