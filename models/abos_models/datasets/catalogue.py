"""The data sets by name: their protocols, their published sizes, and where to get them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from abos_models.datasets import coco, cuhk03, cuhk_sysu, market, mot, prw
from abos_models.datasets.protocols import own_test
from abos_models.datasets.records import Crop, CropTest, Scene, SearchTest
from abos_models.errors import AbosError


@dataclass(frozen=True)
class DatasetInfo:
    origin: str
    protocols: tuple[str, ...]
    published: tuple[tuple[int, int], ...] = ()  # the numbers of queries and gallery pictures in a whole test split


SETS = {
    "prw": DatasetInfo(
        "PRW is at https://github.com/liangzheng06/PRW-baseline", ("standard", "cross-camera"), ((2057, 6112),)
    ),
    "cuhk-sysu": DatasetInfo(
        "CUHK-SYSU is at https://github.com/ShuangLI59/person_search",
        ("standard", *cuhk_sysu.SUBSETS),
        ((2900, 6978), (187, 6978), (290, 6978)),
    ),
    "market1501": DatasetInfo(
        "Market-1501 is at http://www.liangzheng.org/Project/project_reid.html",
        ("standard",),
        ((3368, 15913),),
    ),
    "cuhk03-np": DatasetInfo(
        "CUHK03-NP is at https://github.com/zhunzhong07/person-re-ranking",
        cuhk03.VARIANTS,
        ((1400, 5332), (1400, 5328)),
    ),
    "mot": DatasetInfo("A MOTChallenge sequence is a folder with img1/ and gt/gt.txt", ("standard",)),
    "coco": DatasetInfo("A COCO set is annotations.json beside images/", ("standard",)),
}


def data_folder() -> Path:
    return Path(os.environ.get("ABOS_DATA") or "data")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except AbosError as error:
        raise AbosError(f"{error}. {SETS[name].origin}") from error


def _require(paths: Iterable[Path]) -> None:
    """Check that the pictures exist now, so that a run does not fail hours later."""
    if absent := [path for path in dict.fromkeys(paths) if not path.is_file()]:
        raise AbosError(f"{absent[0]} is missing" + (f", and {len(absent) - 1:,} more pictures" if absent[1:] else ""))


def read_training(name: str, root: Path) -> tuple[list[Scene], list[Crop]]:
    """Read a training split, which has either scenes or crops. A user's own set is all of `root`."""
    with _reading(name):
        if name in ("market1501", "cuhk03-np"):
            return [], market.read_training(root) if name == "market1501" else cuhk03.read_training(root)
        readers = {
            "prw": prw.read_training,
            "cuhk-sysu": cuhk_sysu.read_training,
            "mot": mot.read_mot,
            "coco": coco.read_coco,
        }
        scenes = readers[name](root)
        _require(scene.path for scene in scenes)
        return scenes, []


def read_test(name: str, root: Path, protocol: str | None, gallery_size: int | None) -> SearchTest | CropTest:
    if protocol is not None and protocol not in SETS[name].protocols:
        raise AbosError(f"{name} has no protocol {protocol}; choose from {', '.join(SETS[name].protocols)}")
    if gallery_size is not None and (name != "cuhk-sysu" or protocol in cuhk_sysu.SUBSETS):
        raise AbosError("only the standard protocol of cuhk-sysu has a --gallery-size")
    if gallery_size not in (None, cuhk_sysu.FULL, *cuhk_sysu.GALLERY_SIZES):
        raise AbosError(f"--gallery-size must be one of {', '.join(map(str, cuhk_sysu.GALLERY_SIZES))} and full")
    with _reading(name):
        match name:
            case "market1501":
                return market.read_test(root)
            case "cuhk03-np":
                return cuhk03.read_test(root, protocol)
            case "prw":
                test = prw.read_test(root, cross_camera=protocol == "cross-camera")
            case "cuhk-sysu":
                test = cuhk_sysu.read_test(
                    root, protocol if protocol in cuhk_sysu.SUBSETS else None, gallery_size or 100
                )
            case _:
                test = own_test(mot.read_mot(root) if name == "mot" else coco.read_coco(root))
        _require(scene.path for scene in test.scenes)
        return test
