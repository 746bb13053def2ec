"""The hand-over: chosen candidates in a folder that someone without the store can read, watch and check."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from abos.casework import Listed, as_listed, route_of, subject_named
from abos.export.clips import write_clip
from abos.export.film import write_film
from abos.export.folder import provenance, write_folder
from abos.export.own_files import marked_png
from abos.export.pdf_report import render_pdf
from abos.export.redaction import FramePeople, redacted
from abos.export.redactor import Networks, Redactor
from abos.export.statement import ORIGINALS, REPORT, TO_CHECK, UNCHANGED, Statement
from abos.export.stills import redacted_crop, redacted_still
from abos.export.stops import route_row, stops_of
from abos.export.tables import csv_file, entry_and_exit
from abos.media import decode_thumbnail
from abos.progress import Progress
from abos.store import Detection, Marks, Reader, SourceError, original_frames
from abos.text import Row, iso
from abos_models.encoder import Encoder
from abos_models.errors import AbosError
from abos_models.files import sha256_of, write_atomically
from abos_models.pictures import Pixels

NO_SOURCE = "the source could not be looked at for other people, so nobody is shown"
FILMING = 0.1  # the share of the work that film.mp4 takes


@dataclass(frozen=True)
class ExportOptions:
    out: Path
    subject: str | None = None
    whole_scenes: bool = False
    originals: bool = False
    reason: str | None = None


@dataclass(frozen=True)
class Export:
    """A hand-over that has been written."""

    rows: list[Row] = field(default_factory=list)  # those of candidates.csv
    to_check: list[Row] = field(default_factory=list)  # and of frames-to-check.csv
    manifest_sha256: str = ""  # for the receiver, by another route

    @property
    def unchecked(self) -> list[Row]:
        """The rows whose source is missing, changed or unreadable. Their stills come from the store's thumbnails."""
        return [row for row in self.rows if row["source_check"] != UNCHANGED]


def _row(found: Listed, check: str, pictured: Detection) -> Row:
    sighting = found.sighting
    return {
        "id": found.id,
        "still": f"stills/{found.id}.png",
        "path": str(found.path),
        "sha256": found.file.sha256,
        "source_check": check,
        "camera": found.camera,
        "time": iso(found.time),
        "frame": found.frame,
        "seconds": found.seconds,
        "first_seconds": sighting and sighting.first_seconds,
        "last_seconds": sighting and sighting.last_seconds,
        "sampled_fps": found.file.fps,
        "clock_offset": found.file.clock_offset,
        **dict(zip(("x1", "y1", "x2", "y2"), found.box, strict=True)),
        "confidence": found.confidence,
        "time_reason": found.time_reason,
        "sighting_id": found.sighting_id,
        **dict(zip(("first_time", "last_time"), map(iso, entry_and_exit(found)), strict=True)),
        **dict.fromkeys(("clip", "clip_first_frame", "clip_last_frame")),
        "still_frame": pictured.frame,
    }


class _Meter:
    """Reports progress. A sighting's share of the work goes by its number of views."""

    def __init__(self, chosen: Sequence[Listed], progress: Callable[[Progress], object]) -> None:
        by_file = sorted(chosen, key=lambda found: (found.file.id, found.frame or 0))  # as they are read
        views = np.array([0, *(found.sighting.detections if found.sighting else 1 for found in by_file)])
        self.starts, self.progress = views.cumsum() / views.sum() * (1 - FILMING), progress
        self.items, self.item, self.frames, self.share = len(chosen), 0, 0, 0.0

    def tell(self, share: float, detail: str = "") -> None:
        self.share = max(self.share, share)
        self.progress(Progress(self.share, self.item + 1, self.items, self.frames, detail))

    def frame(self, share: float) -> None:
        """A frame has been dealt with, and so has this share of the current sighting."""
        self.frames += 1
        self.tell(float(np.interp(share, (0, 1), self.starts[self.item : self.item + 2])))


class _Filling:
    def __init__(self, reader: Reader, folder: Path, networks: Networks | None, done: Export, meter: _Meter) -> None:
        """Without `networks`, nothing is redacted."""
        self.reader, self.folder, self.networks, self.done, self.meter = reader, folder, networks, done, meter
        self.clips: dict[tuple[int, int], Row] = {}

    def all_of(self, chosen: Sequence[Listed]) -> dict[int, Row]:
        """Write the clips and the stills. Returns the rows of candidates.csv, by id."""
        (self.folder / "stills").mkdir(0o700)
        rows, listed = dict[int, Row](), {found.id: found for found in chosen}
        for item, (found, pixels) in enumerate(original_frames(self.reader, list(chosen), rehash=True)):
            self.meter.item = item
            self.meter.frame(0)
            if isinstance(pixels, str):
                rows[found.id] = _row(listed[found.id], pixels, self.reader.thumbnail_source(found))
                self._save_still(found, *self._from_thumbnail(found))
                continue
            rows[found.id] = _row(listed[found.id], UNCHANGED, found)
            redactor = Redactor(self.networks, self.reader, found) if self.networks else None
            if found.frame is not None:
                rows[found.id] |= self._clip(found, redactor)
            self._save_still(found, *(redacted_still(redactor, pixels) if redactor else (pixels, None)))
        self.done.to_check.sort(key=lambda row: row["from_seconds"] is not None)  # the stills first
        return {number: rows[number] for number in listed}

    def _from_thumbnail(self, found: Detection) -> tuple[Pixels, str | None]:
        pixels = decode_thumbnail(self.reader.thumbnail(found.rowid))
        if not self.networks:
            return pixels, None
        return redacted(pixels, FramePeople(None, tallest=len(pixels)))[0], NO_SOURCE

    def _save_still(self, found: Detection, pixels: Pixels, doubt: str | None) -> None:
        write_atomically(self.folder / (name := f"stills/{found.id}.png"), marked_png(Image.fromarray(pixels)))
        if doubt:
            frames, seconds = dict.fromkeys(("first_frame", "last_frame"), found.frame), ("from_seconds", "to_seconds")
            self.done.to_check.append({"file": name, **frames, **dict.fromkeys(seconds), "doubt": doubt})

    def _clip(self, found: Detection, redactor: Redactor | None) -> Row:
        """Write a sighting's clip, and return its columns for the row. Two ids of one sighting share a clip."""
        if (sighting := (found.file.id, found.row)) not in self.clips:
            path = self.folder / (name := f"clips/{found.id}.mp4")
            path.parent.mkdir(0o700, exist_ok=True)
            try:
                clip = write_clip(self.reader, found, path, redactor, self.meter.frame)
            except SourceError as error:
                path.unlink(missing_ok=True)
                return {"source_check": str(error)}
            self.done.to_check.extend({"file": name} | vars(doubt) for doubt in clip.doubts)
            frames = {"clip_first_frame": min(clip.times), "clip_last_frame": max(clip.times)}
            self.clips[sighting] = {"clip": name, **frames}
        return self.clips[sighting]


def _copy_original(folder: Path, found: Detection, on_part: Callable[[], object]) -> str:
    """Copy a source, unless that has been done, and return the copy's name."""
    plain = re.sub(r"[^\w.-]", "_", found.path.name.encode(errors="replace")[-200:].decode(errors="ignore"))
    name = f"{ORIGINALS}/{str(found.file.sha256)[:12]}-{plain}"
    if not (path := folder / name).exists():
        path.parent.mkdir(0o700, exist_ok=True)
        path.touch(0o600)
        with found.path.open("rb") as source, path.open("wb") as copy:
            while part := source.read(2**24):
                copy.write(part)
                on_part()
        if sha256_of(path) != found.file.sha256:
            raise AbosError(f"{found.path} changed while it was being exported; nothing was written")
    return name


def export(
    reader: Reader,
    encoder: Callable[[], Encoder],
    ids: list[int],
    options: ExportOptions,
    progress: Callable[[Progress], object],
) -> Export:
    """Write a hand-over of these detections, or of the subject's route. If `progress` raises, nothing is left."""
    subject = None if options.subject is None else subject_named(reader.store, options.subject)
    chosen = [as_listed(reader, reader.detection(number)) for number in dict.fromkeys(ids)]
    if not (chosen := route_of(reader, subject.name) if subject else chosen):
        raise AbosError(
            f"nothing has been accepted for {subject.name}" if subject else "give at least one --id, or --subject"
        )
    name, note = (subject.name, subject.note) if subject else (None, None)
    done, meter = Export(), _Meter(chosen, progress)

    def fill(folder: Path) -> Row:
        networks = None if options.whole_scenes else Networks(encoder())
        rows = _Filling(reader, folder, networks, done, meter).all_of(chosen)
        for found in chosen if options.originals else ():
            same = rows[found.id]["source_check"] == UNCHANGED
            copying = partial(meter.tell, 1 - FILMING, "the originals")
            rows[found.id]["original"] = _copy_original(folder, found, copying) if same else None
        done.rows.extend(rows.values())
        stops = stops_of(chosen, rows)
        write_film(folder, stops, lambda share: meter.tell(1 - FILMING * (1 - share), "the film"))
        route, found_by = list(map(route_row, stops)), provenance(reader, chosen)
        for file, table in {"candidates.csv": done.rows, "route.csv": route, TO_CHECK: done.to_check}.items():
            if table:
                write_atomically(folder / file, csv_file(table))
        finds_objects = reader.store.info().network.family == "yolox"
        said = Statement(
            name, note, options.reason, options.whole_scenes, finds_objects, options.originals, stops, done.to_check
        )
        write_atomically(folder / "README.txt", said.readme())
        kept = Marks(reader.store).pictures(Marks(reader.store).named(name)[1]) if name else []
        crops = (decode_thumbnail(picture.jpeg) for picture in kept)
        pictures = [Image.fromarray(redacted_crop(networks.segmenter, x) if networks else x) for x in crops]
        write_atomically(folder / REPORT, render_pdf(reader, folder, said, pictures, found_by["searches"]))
        meter.tell(1, "the manifest")
        return {
            "subject": name,
            "note": note,
            "settings": settings | msgspec.to_builtins(reader.store.info()),
            "coverage": reader.coverage(),
            "candidates": done.rows,
            "route": route,
            "frames_to_check": done.to_check,
            **found_by,
        }

    settings: Row = {"whole_scenes": options.whole_scenes, "originals": options.originals}
    details = {"ids": [found.id for found in chosen], "subject": name} | settings
    return replace(done, manifest_sha256=write_folder(reader.store, options.out, options.reason, details, fill))
