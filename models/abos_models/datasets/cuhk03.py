"""CUHK03-NP (Li et al. 2014; split by Zhong et al. 2017): in Market-1501's layout, or as the raw HDF5 release."""

from pathlib import Path

from abos_models.datasets.folders import locate, matlab, parsing
from abos_models.datasets.market import GALLERY, QUERIES, TRAINING, read_crops
from abos_models.datasets.records import Crop, CropTest
from abos_models.errors import AbosError, require_extra

VARIANTS = ("detected", "labeled")  # boxes from a detector, or drawn by the set's authors
RAW = "cuhk03_release/cuhk-03.mat"
RAW_ROWS = {TRAINING: "train_idx", QUERIES: "query_idx", GALLERY: "gallery_idx"}


def _split_file(folder: Path, variant: str) -> Path:
    return folder / f"cuhk03_new_protocol_config_{variant}.mat"


def _read_raw(folder: Path, variant: str, part: str) -> list[Crop]:
    require_extra("research", "CUHK03's own file")
    import h5py

    split = _split_file(folder, variant)
    with matlab(split, "filelist") as names, matlab(split, RAW_ROWS[part]) as rows:
        listed = [list(map(int, Path(str(names[row - 1, 0][0])).stem.split("_"))) for row in rows.ravel().astype(int)]
    with parsing(folder / RAW), h5py.File(folder / RAW) as file:
        pairs = [file[reference][()].T for reference in file[variant][()].ravel()]  # each [people, 10 slots]
        # Looking up an HDF5 object's name from its reference is slow, so list them all once.
        arrays = {item.id: item.name for item in file["#refs#"].values()}
        return [
            Crop(
                folder / RAW,
                f"{pair}_{person}",
                camera=str(view),
                array=arrays[file[pairs[pair - 1][person - 1, slot - 1]].id],
            )
            for pair, person, view, slot in listed
        ]


def _read(root: Path, variant: str | None, *parts: str) -> tuple[str, list[list[Crop]]]:
    """Read some splits. Without a `variant`, the first that exists is used."""
    if root.name in VARIANTS and (root / parts[0]).is_dir():
        if variant not in (None, root.name):
            raise AbosError(f"{root} holds the {root.name} crops, not the {variant} ones")
        root, variant = root.parent, root.name
    folder = locate(root, *(f"{name}/{parts[0]}" for name in VARIANTS), RAW)
    present = [name for name in VARIANTS if (folder / name).is_dir() or _split_file(folder, name).exists()]
    variant = variant or (*present, VARIANTS[0])[0]
    if (folder / variant).is_dir() or not (folder / RAW).exists():
        return variant, [read_crops(folder / variant / part) for part in parts]
    return variant, [_read_raw(folder, variant, part) for part in parts]


def read_training(root: Path) -> list[Crop]:
    return _read(root, None, TRAINING)[1][0]


def read_test(root: Path, variant: str | None) -> CropTest:
    variant, (queries, gallery) = _read(root, variant, QUERIES, GALLERY)
    return CropTest(variant, queries, gallery)
