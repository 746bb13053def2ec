"""The hand-over: chosen candidates in a folder that someone without the store can read, watch and check."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from abos.casework import Listed, as_listed, route_of, subject_named
from abos.export.appearance import checked_views
from abos.export.clips import Clip, write_clip
from abos.export.film import write_film
from abos.export.folder import provenance, write_folder
from abos.export.own_files import marked_png
from abos.export.pdf_report import render_pdf
from abos.export.redaction import FramePeople, redacted
from abos.export.redactor import Networks, Redactor
from abos.export.sequence import PartError
from abos.export.statement import ORIGINALS, REPORT, TO_CHECK, Statement
from abos.export.stills import redacted_crop, redacted_still
from abos.export.stops import UNCHANGED, route_row, stops_of
from abos.export.tables import csv_file, entry_and_exit
from abos.media import decode_thumbnail
from abos.progress import Progress
from abos.store import Detection, File, Marks, Reader, SourceError, opened_source, original_frames
from abos.text import Row, iso
from abos_models.encoder import Encoder
from abos_models.errors import AbosError
from abos_models.files import sha256_of, write_atomically
from abos_models.pictures import Pixels

NO_SOURCE = "the source could not be looked at for other people, so nobody is shown"
FILMING = 0.05  # the share of the work that film.mp4 takes
AROUND = 12  # a clip's lead and its background take about as long as this many views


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

    rows: list[Row] = field(default_factory=list)  # those of candidates.csv: one for each file of each sighting
    to_check: list[Row] = field(default_factory=list)  # and of frames-to-check.csv
    manifest_sha256: str = ""  # for the receiver, by another route

    @property
    def sightings(self) -> int:
        return len({row["sighting_id"] or row["id"] for row in self.rows})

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
        "copies": len(found.copies),
    }


class _Meter:
    """Reports progress. A sighting's share of the work goes by its number of views, and what lies around them."""

    def __init__(self, sightings: Sequence[Listed], progress: Callable[[Progress], object]) -> None:
        views = np.array([0, *(found.sighting.detections + AROUND if found.sighting else 1 for found in sightings)])
        self.starts, self.progress = views.cumsum() / views.sum() * (1 - FILMING), progress
        self.items, self.item, self.frames, self.share = len(sightings), 0, 0, 0.0

    def tell(self, share: float, detail: str = "") -> None:
        self.share = max(self.share, share)
        self.progress(Progress(self.share, self.item + 1, self.items, self.frames, detail))

    def frame(self, share: float) -> None:
        """A frame has been dealt with, and so has this share of the current sighting."""
        self.frames += 1
        self.tell(float(np.interp(share, (0, 1), self.starts[self.item : self.item + 2])))


def _pictured(reader: Reader, chosen: Sequence[Listed]) -> list[Listed]:
    """The views that get a still and a row: those chosen of one sighting, and the best in each of its other files."""
    checked, views = {view.id for view in checked_views(reader, chosen[0])}, list[Listed]()
    for part in reader.parts_of(chosen[0]):
        best = max(part, key=lambda view: (view.id in checked, view.confidence))
        views += [found for found in chosen if found.file.content == best.file.content] or [as_listed(reader, best)]
    return views


class _Filling:
    def __init__(self, reader: Reader, folder: Path, networks: Networks | None, done: Export, meter: _Meter) -> None:
        """Without `networks`, nothing is redacted."""
        self.reader, self.folder, self.networks, self.done, self.meter = reader, folder, networks, done, meter
        self.checks: dict[File, str] = {}  # UNCHANGED, or what is wrong with each source
        (folder / "stills").mkdir(0o700)

    def _check(self, file: File) -> str:
        if file not in self.checks:
            self.meter.frame(0)
            try:
                with opened_source(file, rehash=True):
                    self.checks[file] = UNCHANGED
            except SourceError as error:
                self.checks[file] = str(error)
        return self.checks[file]

    def sighting(self, chosen: Sequence[Listed]) -> list[tuple[Listed, Row]]:
        """Write the clip and the stills for the chosen ids of one sighting. Returns its rows of candidates.csv."""
        views, (clip, redactor) = _pictured(self.reader, chosen), self._clip(chosen[0])
        usable, stills = [view for view in views if self._check(view.file) == UNCHANGED], dict[int, Detection]()
        for view, pixels in original_frames(self.reader, list(usable), rehash=False):
            self.meter.frame(1)
            if isinstance(pixels, str):
                self.checks[view.file] = pixels
            else:
                stills[view.id] = view
                self._save_still(view, *(redacted_still(redactor, view, pixels) if redactor else (pixels, None)))
        rows = []
        for view in views:
            if view.id not in stills:
                self._save_still(view, *self._from_thumbnail(view))
            row = _row(view, self.checks[view.file], stills.get(view.id) or self.reader.thumbnail_source(view))
            if numbers := [number for content, number in (clip.frames if clip else ()) if content == view.file.content]:
                first, last = (min(numbers), max(numbers)) if view.file.fps else (None, None)
                row |= {"clip": f"clips/{chosen[0].id}.mp4", "clip_first_frame": first, "clip_last_frame": last}
            rows.append((view, row))
        return rows

    def _clip(self, found: Detection) -> tuple[Clip | None, Redactor | None]:
        """Write the clip from those of the sighting's files that can be used. Returns it with what redacted it."""
        path = self.folder / (name := f"clips/{found.id}.mp4")
        while True:
            parts = [part for part in self.reader.parts_of(found) if self._check(part[0].file) == UNCHANGED]
            redactor = Redactor(self.networks, self.reader, found) if self.networks else None
            if len(parts) < 2 and not any(part[0].file.fps for part in parts):
                return None, redactor
            path.parent.mkdir(0o700, exist_ok=True)
            try:
                clip = write_clip(self.reader, found, path, redactor, self.meter.frame, parts)
            except PartError as error:
                path.unlink(missing_ok=True)
                self.checks[error.file] = str(error)
            else:
                self.done.to_check.extend({"file": name} | vars(doubt) for doubt in clip.doubts)
                return clip, redactor

    def _from_thumbnail(self, found: Detection) -> tuple[Pixels, str | None]:
        pixels = decode_thumbnail(self.reader.thumbnail(found.rowid))
        if not self.networks:
            return pixels, None
        return redacted(pixels, FramePeople(None, tallest=len(pixels)))[0], NO_SOURCE

    def _save_still(self, found: Detection, pixels: Pixels, doubt: str | None) -> None:
        write_atomically(self.folder / (name := f"stills/{found.id}.png"), marked_png(Image.fromarray(pixels)))
        if doubt:
            frames, seconds = dict.fromkeys(("first_frame", "last_frame"), found.frame), ("from_seconds", "to_seconds")
            row = {"file": name, **frames, **dict.fromkeys(seconds), "doubt": doubt, "source": found.path.name}
            self.done.to_check.append(row)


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
    sightings = defaultdict(list)
    for found in chosen:
        sightings[found.row].append(found)
    done, meter = Export(), _Meter([ids[0] for ids in sightings.values()], progress)

    def fill(folder: Path) -> Row:
        networks = None if options.whole_scenes else Networks.of(reader.store, encoder())
        filling, rows = _Filling(reader, folder, networks, done, meter), dict[int, list[Row]]()
        for meter.item, (sighting, views) in enumerate(sightings.items()):
            for view, row in (parts := filling.sighting(views)):
                if options.originals:
                    same, copying = row["source_check"] == UNCHANGED, partial(meter.tell, 0, "the originals")
                    row["original"] = _copy_original(folder, view, copying) if same else None
            rows[sighting] = [row for _, row in parts]
            done.rows.extend(rows[sighting])
        done.to_check.sort(key=lambda row: row["from_seconds"] is not None)  # the stills first
        stops = stops_of(reader, [views[0] for views in sightings.values()], rows)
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
        pictures = [Image.fromarray(redacted_crop(networks.segmenter, x)[0] if networks else x) for x in crops]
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
