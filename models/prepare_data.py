"""Lay out the built-in model's starting weights and data from the public copies that models/README.md lists.

usage: python models/prepare_data.py CHECKOUTS DATA

CHECKOUTS holds one checkout of each repository, under the repository's name. DATA receives the folders that the
recipes name, and two sets that the model card scores: `voc-part` and `night`. A set that is there already is kept.
"""

import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import av
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageSequence

from abos_models.encoder import Encoder
from abos_models.network.abos import Abos
from abos_models.network.yolox import CspDarknet, DecoupledHead
from abos_models.runtimes.on_torch import TorchRuntime
from abos_models.settings import InferenceSettings, ModelInfo
from abos_models.training.converters import load_yolox
from abos_models.training.pretrained import MOBILENET, MOBILENET_FILE, YOLOX, checked
from abos_models.training.recipe import plan

Annotation = dict[str, Any]
Labelled = tuple[str, Image.Image, list[Annotation]]  # name, picture, people

INTEL = "Smart-City-Sample/analytics/entrance/models/person_reidentification_2021R1/1/FP16"
SURE, POSSIBLE = 0.6, 0.15  # confidences of YOLOX-nano's
# Of Intel's sample videos, these are taken from their small previews: so many frames of each.
PREVIEWS = {
    "classroom": 10,
    "face-demographics-walking": 12,
    "face-demographics-walking-and-pause": 12,
    "head-pose-face-detection-female-and-male": 3,
    "people-detection": 23,
    "person-bicycle-car-detection": 20,
    "store-aisle-detection": 33,
    "worker-zone-detection": 35,
}


def write_coco(folder: Path, pictures: Iterable[Labelled], quality: int) -> None:
    """The first picture of each name is kept."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images: dict[str, Annotation] = {}
    annotations = []
    for name, picture, people in pictures:
        if name not in images:
            picture.convert("RGB").save(folder / "images" / f"{name}.jpg", quality=quality)
            images[name] = {"id": len(images), "file_name": f"{name}.jpg"}
            annotations += [{**person, "image_id": images[name]["id"], "category_id": 1} for person in people]
    content = {"images": [*images.values()], "categories": [{"id": 1, "name": "person"}], "annotations": annotations}
    (folder / "annotations.json").write_text(json.dumps(content))
    print(f"{folder.name}: {len(images)} pictures, {len(annotations)} boxes")


def yolo_people(labels: Path, picture: Image.Image) -> list[Annotation]:
    rows = [line.split() for line in labels.read_text().splitlines()] if labels.exists() else []
    boxes = [np.array(row[1:], float) * (picture.size * 2) for row in rows if len(row) == 5 and row[0] == "0"]
    return [{"bbox": [x - width / 2, y - height / 2, width, height]} for x, y, width, height in boxes]


def yolo_outlines(labels: Path, picture: Image.Image, people: list[Annotation]) -> list[Annotation]:
    """Gives each person the polygon that fills their box."""
    rows = [line.split() for line in labels.read_text().splitlines()] if labels.exists() else []
    for points in (np.array(row[1:], float).reshape(-1, 2) * picture.size for row in rows if len(row) > 6):
        for person in people:
            if np.allclose(person["bbox"], [*points.min(0), *np.ptp(points, axis=0)], atol=2):
                person["segmentation"] = [points.ravel().round(1).tolist()]
    return people


def coco(checkouts: Path) -> Iterator[Labelled]:
    for copy, split in product(("COCO_Tiny", "COCO-MINI"), ("train2017", "val2017")):
        file = json.loads((checkouts / copy / f"annotations/instances_{split}.json").read_text())
        for image in file["images"]:
            path = checkouts / copy / split / image["file_name"]
            people = [a for a in file["annotations"] if a["image_id"] == image["id"] and a["category_id"] == 1]
            yield path.stem, Image.open(path), people
    for path in sorted(checkouts.glob("coco128_yolo/images/*/*.jpg")):
        picture = Image.open(path)
        boxes, outlines = (
            checkouts / "coco128_yolo" / task / "labels" / path.parent.name / f"{path.stem}.txt"
            for task in ("object_detection", "instance_segmentation")
        )
        yield path.stem, picture, yolo_outlines(outlines, picture, yolo_people(boxes, picture))


def loose_coco(checkouts: Path) -> Iterator[Labelled]:
    # This copy holds each picture stretched to a square, and several times, sheared. Shearing leaves black corners
    # and loosens the boxes, so take the version with the least black.
    versions = defaultdict(list)
    for path in sorted(checkouts.glob("Person-Tracker/Capston2-11/*/images/000000??????_jpg*.jpg")):
        versions[path.name[:12]].append(path)
    for name, paths in versions.items():
        path = min(paths, key=lambda path: int((np.asarray(Image.open(path).convert("L")) < 3).sum()))
        wider = Image.open(path).resize((640, 544))
        yield name, wider, yolo_people(path.parent.parent / "labels" / f"{path.stem}.txt", wider)
    for path in sorted(checkouts.glob("ImageCaptioning/images/COCO_*.jpg")):
        yield path.stem[-12:], Image.open(path), []


def small_coco(checkouts: Path) -> Iterator[Labelled]:
    """This copy holds each picture squeezed to 256x256. Most were 4:3."""
    for path in sorted(checkouts.glob("Image-Captioning/data/*resized2014/COCO_*.jpg")):
        yield path.stem[-12:], Image.open(path).resize((336, 256), Image.Resampling.BICUBIC), []


def pedestrians(checkouts: Path) -> Iterator[Labelled]:
    """PA-100K's pictures are crops, each of one person."""
    for path in sorted(checkouts.glob("Rethink_PAR/data/PA100k/data/*.jpg")):
        yield path.stem, (picture := Image.open(path)), [{"bbox": [0, 0, *picture.size]}]


def rooms(checkouts: Path) -> Iterator[Labelled]:
    for name, count in PREVIEWS.items():
        preview = Image.open(checkouts / f"sample-videos/preview/{name}.gif")
        frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(preview)]
        for number in range(count):
            yield f"{name}-{number}", frames[number * len(frames) // count], []
    with av.open(checkouts / "sample-videos/one-by-one-person-detection.mp4") as video:
        for number, frame in enumerate(islice(video.decode(video=0), 0, None, 20)):
            yield f"one-by-one-{number}", frame.to_image(), []


def voc_people(labels: Path) -> list[Annotation]:
    people = []
    for item in ElementTree.parse(labels).findall("object") if labels.exists() else []:
        if item.findtext("name") == "person":
            x1, y1, x2, y2 = (float(item.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax"))
            people.append({"bbox": [x1, y1, x2 - x1, y2 - y1], "iscrowd": int(item.findtext("difficult", "0"))})
    return people


def voc(checkouts: Path) -> Iterator[Labelled]:
    review, art = checkouts / "review_object_detection_metrics/data/database", checkouts / "PeopleArt"
    pairs = [(path, review / f"gts/pascalvoc_format/{path.stem}.xml") for path in sorted(review.glob("images/*"))]
    pairs += [(path, art / f"Annotations/photo/{path.name}.xml") for path in sorted(art.glob("JPEGImages/photo/*"))]
    return ((path.stem, Image.open(path), voc_people(labels)) for path, labels in pairs)


def night(checkouts: Path) -> Iterator[Labelled]:
    copy = checkouts / "pedestrian-detection-using-deep-learning"
    for path in sorted(copy.glob("visible/train/*.jpg")):
        yield path.stem, Image.open(path), voc_people(copy / f"Annotations/{path.stem}.xml")


def model_labeller(weights: Path) -> Callable[[Labelled], Labelled]:
    """YOLOX-nano's sure boxes become targets. Its unsure ones and the picture's loose boxes are not background.

    In a picture that has no boxes of its own, nothing is known to be background.
    """
    settings = next(plan("default-detector"))[0].network
    network = Abos(settings).eval()
    assert isinstance(network.backbone, CspDarknet) and isinstance(network.head, DecoupledHead)
    load_yolox(network.backbone, network.head, checked(weights / YOLOX, YOLOX))
    inference = InferenceSettings(fit=(640, 640), scale_limits=(0.01, 1.25), min_confidence=POSSIBLE, voting_iou=0.7)
    info = ModelInfo(name=YOLOX, network=settings, inference=inference, trained_on=(), steps=0)
    encoder = Encoder(TorchRuntime(network, info, torch.device("cpu")))

    def label(labelled: Labelled) -> Labelled:
        name, picture, loose = labelled
        boxes, confidences = encoder.detect(np.array(picture.convert("RGB")))
        found = [
            {"bbox": [x1, y1, x2 - x1, y2 - y1], "iscrowd": int(confidence < SURE)}
            for (x1, y1, x2, y2), confidence in zip(boxes.round().tolist(), confidences, strict=True)
        ]
        return name, picture, found + [box | {"iscrowd": 1} for box in loose or [{"bbox": [0, 0, *picture.size]}]]

    return label


def main(checkouts: Path, data: Path) -> None:
    shutil.copytree(checkouts / INTEL, weights := data / "weights", dirs_exist_ok=True)
    shutil.copy(checkouts / "opencv_zoo/models/object_detection_yolox" / YOLOX, weights)
    shutil.copyfile(hf_hub_download(MOBILENET, "model.safetensors"), weights / MOBILENET_FILE)
    label = model_labeller(weights)
    sets = {
        "coco-part": coco(checkouts),
        "coco-model-labelled": map(label, loose_coco(checkouts)),
        "coco-small": (each for each in map(label, small_coco(checkouts)) if each[2][1:]),  # where it sees anyone
        "pa-100k": pedestrians(checkouts),
        "rooms": map(label, rooms(checkouts)),
        "voc-part": voc(checkouts),
        "night": night(checkouts),
    }
    for name, pictures in sets.items():
        if not (data / name / "annotations.json").exists():
            write_coco(
                data / name,
                pictures,
                quality=95 if name in ("voc-part", "night") else 75 if name == "coco-small" else 85,
            )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
