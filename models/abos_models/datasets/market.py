"""Market-1501 (Zheng et al. 2015), whose layout CUHK03-NP shares: `bounding_box_train/0002_c1s1_000451_03.jpg`."""

import re
from pathlib import Path

from abos_models.datasets.folders import locate
from abos_models.datasets.records import Crop, CropTest
from abos_models.errors import AbosError

TRAINING, QUERIES, GALLERY = "bounding_box_train", "query", "bounding_box_test"
NAME = re.compile(r"(-1|\d+)_c(\d+)")
JUNK, DISTRACTOR = -1, 0


def read_crops(folder: Path) -> list[Crop]:
    """Junk crops are dropped. Distractors are kept in a gallery, where they match no query."""
    crops = []
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in (".jpg", ".jpeg", ".png"):
            if not (name := NAME.match(path.name)):
                raise AbosError(f"{path} is not named like 0002_c1s1_000451_03.jpg")
            if int(name[1]) != JUNK and (int(name[1]) != DISTRACTOR or folder.name == GALLERY):
                crops.append(Crop(path, str(int(name[1])), camera=str(int(name[2]))))
    if not crops:
        raise AbosError(f"{folder} is missing, or holds no crops")
    return crops


def read_training(root: Path) -> list[Crop]:
    return read_crops(locate(root, TRAINING, GALLERY) / TRAINING)


def read_test(root: Path) -> CropTest:
    folder = locate(root, GALLERY, TRAINING)
    return CropTest("single query", read_crops(folder / QUERIES), read_crops(folder / GALLERY))
