"""COCO JSON: `annotations.json` beside `images/`. An annotation may carry a `person_id`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from abos_models.datasets.folders import locate
from abos_models.datasets.records import Person, Scene
from abos_models.errors import AbosError


class _Image(msgspec.Struct):
    id: int | str
    file_name: str


class _Category(msgspec.Struct):
    id: int
    name: str


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: int | bool = 0
    person_id: int | float | str | None = None
    segmentation: list[tuple[float, ...]] | dict[str, Any] | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def _person(annotation: _Annotation) -> Person:
    x, y, width, height = annotation.bbox
    identity = "" if annotation.person_id is None else str(annotation.person_id).removesuffix(".0")
    polygons = annotation.segmentation if isinstance(annotation.segmentation, list) else []
    return Person(
        (x, y, x + width, y + height),
        identity if identity and not identity.startswith("-") else None,
        ignored=bool(annotation.iscrowd),
        outline=tuple(polygon for polygon in polygons if len(polygon) >= 6 and len(polygon) % 2 == 0),
    )


def read_coco(root: Path) -> list[Scene]:
    """`root` is the set's folder, or the JSON file itself under any name."""
    path = root if root.is_file() else locate(root, "annotations.json") / "annotations.json"
    try:
        file = msgspec.json.decode(path.read_text("utf-8-sig"), type=_File, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise AbosError(f"{path} is not COCO JSON in UTF-8: {error}") from error
    wanted = {category.id for category in file.categories if category.name.strip().lower() in ("person", "pedestrian")}
    if not wanted:
        raise AbosError(f'{path} has no category named "person" or "pedestrian"')
    people = defaultdict(list)
    known = {image.id for image in file.images}
    if len(known) < len(file.images):
        raise AbosError(f"{path} gives two images the same id")
    for annotation in file.annotations:
        if annotation.image_id not in known:
            raise AbosError(f"{path} has an annotation for the image {annotation.image_id!r}, which it does not list")
        if annotation.category_id in wanted and min(annotation.bbox[2:]) > 0:
            people[annotation.image_id].append(_person(annotation))
    names = [image.file_name.replace("\\", "/") for image in file.images]
    folder = path.parent if names and (path.parent / names[0]).is_file() else path.parent / "images"
    return [Scene(folder / name, tuple(people[image.id])) for name, image in zip(names, file.images, strict=True)]
