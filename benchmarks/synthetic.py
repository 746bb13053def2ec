"""Does the paper's single pass learn? A small synthetic test, with and without attention and the triplet term.

usage: python benchmarks/synthetic.py MARKET1501 BACKGROUNDS PRW_ANNOTATIONS OUT

MARKET1501 is that set's folder, BACKGROUNDS a COCO set whose scenes without people are used, and PRW_ANNOTATIONS a
folder with PRW's boxes as train_pid.json and test_pid.json (AlignPS has them in demo/anno/prw). Market-1501's crops
are pasted into the backgrounds where PRW's people stand. The test's people, backgrounds and layouts are all unseen.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from abos import Model
from abos_models.datasets import market
from abos_models.datasets.coco import read_coco
from abos_models.datasets.protocols import own_test
from abos_models.datasets.records import Crop, read_rgb
from abos_models.evaluation.metrics import Gallery, score_search, summarise
from abos_models.pictures import cut

WIDTH, HEIGHT = 352, 192
HEIGHTS = (56, 150)  # a person is half as tall as in PRW, within these limits
UNLABELLED = 0.15
RECIPE = Path(__file__).with_suffix(".toml")
VARIANTS = {
    "whole": "",
    "no-attention": "[network]\nspatial_attention = false\nchannel_attention = false",
    "no-triplet": "[loss]\ntriplet = false",
    "neither": "[network]\nspatial_attention = false\nchannel_attention = false\n[loss]\ntriplet = false",
    "untrained": "steps = 1",
}


def layouts(path: Path) -> list[list[list[int]]]:
    """The boxes (x, y, width, height) of each PRW frame with four people or more, from the back to the front."""
    content = json.loads(path.read_text())
    images, frames = {image["id"]: image for image in content["images"]}, defaultdict(list)
    for annotation in content["annotations"]:
        (x, y, width, height), image = annotation["bbox"], images[annotation["image_id"]]
        tall = int(np.clip(height / 2, *HEIGHTS))
        left = np.clip((x + width / 2) / image["width"] * WIDTH - tall * 0.2, 0, WIDTH - tall * 0.4)
        top = np.clip((y + height / 2) / image["height"] * HEIGHT - tall / 2, 0, HEIGHT - tall)
        frames[image["id"]].append([int(left), int(top), int(tall * 0.4), tall])
    return [sorted(boxes, key=lambda box: box[1] + box[3]) for boxes in frames.values() if len(boxes) >= 4]


def compose(folder: Path, crops: list[Crop], backgrounds: list[Path], prw: Path, people: int, scenes: int) -> None:
    rng, views, frames = np.random.default_rng(0), defaultdict(list), layouts(prw)
    for crop in crops:
        if crop.identity != "0":
            views[crop.identity].append(crop)
    identities = sorted(views, key=int)
    unused = {identity: list(rng.permutation(len(views[identity]))) for identity in identities}
    (folder / "images").mkdir(parents=True, exist_ok=True)
    annotations = []
    for number in range(scenes):
        scene = Image.open(backgrounds[rng.integers(len(backgrounds))]).resize((WIDTH, HEIGHT))
        boxes, owners = frames[rng.integers(len(frames))], np.full((HEIGHT, WIDTH), -1)
        for place, (x, y, width, height) in enumerate(boxes):
            owners[y : y + height, x : x + width] = place
        for place, (box, row) in enumerate(zip(boxes, rng.permutation(people), strict=False)):
            if (owners == place).sum() < 0.5 * box[2] * box[3]:
                continue  # the smaller scene would hide them
            labelled = rng.random() >= UNLABELLED
            identity = identities[row if labelled else rng.integers(people, len(identities))]
            unused[identity] = unused[identity] or list(rng.permutation(len(views[identity])))
            scene.paste(Image.open(views[identity][unused[identity].pop()].path).resize(box[2:]), box[:2])
            annotations.append(
                {"image_id": number, "category_id": 1, "bbox": box, "person_id": identity if labelled else -1}
            )
        scene.save(folder / "images" / f"{number}.jpg", quality=92)
    images = [{"id": number, "file_name": f"{number}.jpg"} for number in range(scenes)]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (folder / "annotations.json").write_text(json.dumps(content))


def abos(*arguments: object) -> str:
    command, environment = (
        [sys.executable, "-m", "abos_cli", *map(str, arguments)],
        os.environ | {"OMP_NUM_THREADS": "1"},
    )
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def run(out: Path, name: str) -> None:
    (recipe := out / f"{name}.toml").write_text(f"extends = {json.dumps(str(RECIPE.resolve()))}\n{VARIANTS[name]}")
    model = abos("train", "--recipe", recipe, "--root", out / "train", "--out", out / name, "--resume")
    print(name, abos("eval", "--dataset", "coco", "--root", out / "test", "--model", model, "--json"), flush=True)


def with_cropped_queries(model: Path, folder: Path) -> dict[str, float]:
    """What it costs the single pass to be given the query without its scene."""
    encoder, test = Model.load(model).encoder, own_test(read_coco(folder))
    gallery = Gallery([encoder.find_people(read_rgb(scene.path)) for scene in test.scenes])
    queries = encoder.embed_crops([cut(read_rgb(query.path), query.box) for query in test.queries])
    return summarise(score_search(test.queries, queries, gallery))


def main(market1501: Path, backgrounds: Path, prw: Path, out: Path) -> None:
    empty = [scene.path for scene in read_coco(backgrounds) if not scene.people]
    split = len(empty) * 2 // 3
    compose(out / "train", market.read_training(market1501), empty[:split], prw / "train_pid.json", 250, 1500)
    compose(out / "test", market.read_test(market1501).gallery, empty[split:], prw / "test_pid.json", 150, 250)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: run(out, name), VARIANTS))
    print(
        "whole, with cropped queries", json.dumps(with_cropped_queries(out / "whole/model.safetensors", out / "test"))
    )


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
