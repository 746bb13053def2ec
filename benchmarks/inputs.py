"""The speed benchmarks' inputs. Each is made when it is first needed, and kept in the work folder."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

import av
from PIL import Image
from quiet_video import write_recordings
from timing import ABOS, output

import abos
from abos.model import Checkpoint
from abos.store.schema import SCHEMA

PIECE, CAMERAS = 25, 2  # seconds of each file of a case; its cameras
START = datetime(2026, 3, 14, 14)
SUBJECT = "her"


@dataclass
class Inputs:
    work: Path
    gallery: Path
    peer: Path
    videos: list[Path]

    def folder_for(self, made_from: str) -> Path:
        return self.work / (made_from and hashlib.sha256(made_from.encode()).hexdigest()[:8])

    @cached_property
    def store_version(self) -> str:
        """What a store is made from. Words need the current model."""
        return SCHEMA + Checkpoint.find("default").sha256

    def kept(self, name: str, make: Callable[[Path], object], made_from: str = "") -> Path:
        """A folder that `make` fills. It is made again if what it is `made_from` changes, such as the schema."""
        folder = self.folder_for(made_from) / name
        if not (done := folder.with_name(f"{name}.done")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder)
            done.touch()
        return folder

    def scratch(self, name: str) -> Path:
        """A path with nothing at it."""
        shutil.rmtree(path := self.work / "scratch" / name, ignore_errors=True)
        path.parent.mkdir(exist_ok=True)
        return path

    @cached_property
    def stills(self) -> list[Path]:
        return sorted(path for path in self.gallery.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))

    @cached_property
    def seed(self) -> Path:
        """A store of the gallery."""
        return self.kept(
            "seed", lambda folder: output(*ABOS, "index", self.gallery, "--store", folder), self.store_version
        )

    @cached_property
    def query(self) -> Path:
        def make(folder: Path) -> None:
            best = max(abos.Case(self.seed).iter_detections(), key=lambda found: found.confidence)
            Image.open(best.path).convert("RGB").crop(best.box).save(folder / "query.jpg")

        return self.kept("query", make) / "query.jpg"

    @cached_property
    def recordings(self) -> Path:
        return self.kept("recordings", lambda folder: write_recordings(self.videos[0], folder))

    def footage(self, scale: int) -> Path:
        """For each camera, so many files a minute apart. They are cut in turn from the videos after the first."""

        def make(folder: Path) -> None:
            sources = self.videos[1:] or self.videos
            for camera, number in ((camera, number) for camera in range(CAMERAS) for number in range(scale)):
                with av.open(str(source := sources[camera % len(sources)])) as container:
                    start = (50 + number * 37) % max(1, container.duration // av.time_base - PIECE)
                path = folder / f"camera{camera}_{START + timedelta(minutes=number):%Y%m%d_%H%M%S}.mp4"
                coding = "-an", "-preset", "veryfast", "-g", 50, "-metadata", f"title={path.stem}"
                output("ffmpeg", "-v", "error", "-ss", start, "-t", PIECE, "-i", source, *coding, path)
            (folder / "sources.csv").write_text("path\n{camera}_{start}.mp4\n")

        return self.kept(f"footage-{scale}", make)

    def case(self, scale: int) -> Path:
        """A store of that footage, with a subject for whom so many sightings are accepted."""

        def make(folder: Path) -> None:
            footage = self.footage(scale)
            output(*ABOS, "index", footage, "--sources", footage / "sources.csv", "--store", folder)
            mark(folder, scale)

        return self.kept(f"case-{scale}", make, self.store_version)

    def labelled(self, scale: int) -> Path:
        """Every eighth examined frame of that case as a COCO data set, in which a sighting is a person."""

        def make(folder: Path) -> None:
            (folder / "images").mkdir()
            views: dict[Path, dict[int | None, list[abos.Detection]]] = {}
            for found in abos.Case(self.case(scale)).iter_detections():
                views.setdefault(found.path, {}).setdefault(found.frame, []).append(found)
            images, boxes = list[dict[str, object]](), []
            for path, frames in views.items():
                with av.open(str(path)) as container:
                    wanted = set(list(frames)[::8])
                    for number, frame in ((n, x) for n, x in enumerate(container.decode(video=0)) if n in wanted):
                        frame.to_image().save(folder / "images" / (name := f"{len(images)}.jpg"))
                        for found in frames[number]:
                            x1, y1, x2, y2 = found.box
                            place = {"image_id": len(images), "bbox": [x1, y1, x2 - x1, y2 - y1]}
                            boxes.append(place | {"category_id": 1, "person_id": found.sighting_id})
                        images.append({"id": len(images), "file_name": name})
            content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "person"}]}
            (folder / "annotations.json").write_text(json.dumps(content))

        return self.kept(f"labelled-{scale}", make)


def mark(store: Path, count: int) -> None:
    """Accept so many sightings of about six views, so that a larger hand-over has more clips and not longer ones."""
    case = abos.Case(store)
    with case.listing(sightings=True, top=2000) as listing:
        rows = sorted(listing, key=lambda row: abs(row.sighting.detections - 6))
    case.mark(SUBJECT, accept=[row.id for row in rows[:count]])
