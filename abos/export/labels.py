"""Accepted sightings as a data set in COCO's format, for `abos train` and `abos eval`."""

import json
from dataclasses import replace
from pathlib import Path

from PIL import Image

from abos.casework import route_of
from abos.export.appearance import checked_views, spread
from abos.export.folder import write_folder
from abos.export.handover import Export
from abos.export.own_files import marked_png
from abos.export.stops import UNCHANGED
from abos.store import Detection, Reader, original_frames
from abos.text import Row
from abos_models.errors import AbosError
from abos_models.files import write_atomically

VIEWS = 12  # the most views of a sighting. More would be near duplicates
ORIGIN = "The boxes and the sightings are model-labelled, by abos. A reviewer said which sightings show each subject."


def _labelled(reader: Reader, subjects: list[str]) -> tuple[dict[int, int], list[Detection]]:
    """The subject of each checked view by its row id, as a number from 1; and the views to write."""
    rows, people, views = dict[int, int](), dict[int, int](), []
    for person, subject in enumerate(subjects, 1):
        for found in route_of(reader, subject):
            if (other := rows.setdefault(found.row, person)) != person:
                raise AbosError(f"id {found.id} is accepted for both {subjects[other - 1]} and {subject}; clear one")
            checked = checked_views(reader, found)
            people |= {view.rowid: person for view in checked}
            views += spread(checked, VIEWS)
    if not views:
        raise AbosError("nothing has been accepted yet; `abos mark` and `abos review` do that")
    return people, views


def export_labels(reader: Reader, subjects: list[str], out: Path, reason: str | None) -> Export:
    """Whole frames, in which everyone else who was detected has a box without an identity."""
    (people, views), done = _labelled(reader, subjects), Export()
    frames = {(view.file.content, view.frame): view for view in views}

    def fill(folder: Path) -> Row:
        (folder / "images").mkdir(0o700)
        images, boxes = list[Row](), list[Row]()
        for found, pixels in original_frames(reader, list(frames.values()), rehash=True):
            check = pixels if isinstance(pixels, str) else UNCHANGED
            done.rows.append(
                {"id": found.id, "path": str(found.path), "sha256": found.file.sha256, "source_check": check}
            )
            if isinstance(pixels, str):
                continue
            write_atomically(folder / "images" / f"{found.id}.png", marked_png(Image.fromarray(pixels)))
            size = {"width": pixels.shape[1], "height": pixels.shape[0]}
            images.append({"id": found.id, "file_name": f"{found.id}.png", **size, "camera": found.camera})
            for each in reader.beside(found):
                x1, y1, x2, y2 = each.box
                bbox = [x1, y1, round(x2 - x1, 1), round(y2 - y1, 1)]
                annotation = {"image_id": found.id, "category_id": 1, "bbox": bbox, "area": round(bbox[2] * bbox[3])}
                annotation |= {"iscrowd": 0, "segmentation": []}  # CVAT requires these, and `licenses`
                boxes.append({"id": each.id, **annotation, "person_id": people.get(each.rowid)})
        content = {"info": {"description": ORIGIN}, "licenses": [], "categories": [{"id": 1, "name": "person"}]}
        write_atomically(
            folder / "annotations.json", json.dumps(content | {"images": images, "annotations": boxes}).encode()
        )
        return {"origin": ORIGIN, "subjects": dict(enumerate(subjects, 1)), "frames": done.rows}

    details = {"ids": [view.id for view in frames.values()], "labels": subjects, "whole_scenes": True}
    return replace(done, manifest_sha256=write_folder(reader.store, out, reason, details, fill))
