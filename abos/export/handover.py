"""The hand-over: chosen candidates in a folder that someone without the store can read, watch and check."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from PIL import Image

from abos.casework import Listed, as_listed, route_of, subject_named
from abos.export.bystanders import CARRIED, BystanderFinder
from abos.export.clips import LEAD, write_clip
from abos.export.film import write_film
from abos.export.folder import provenance, write_folder
from abos.export.interpolation import LOST, Appearance, InterpolatedTrack, TrackedFrame
from abos.export.own_files import marked_png
from abos.export.pdf_report import render_pdf
from abos.export.redaction import FramePeople, as_boxes, outlined, redacted
from abos.export.statement import ORIGINALS, REPORT, TO_CHECK, UNCHANGED, Statement
from abos.export.stops import route_row, stops_of
from abos.export.tables import csv_file, entry_and_exit
from abos.progress import Progress
from abos.store import Detection, Reader, SourceError, opened_source, original_frames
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
        views = np.array([0, *(found.sighting.detections if found.sighting else 1 for found in chosen)])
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
    def __init__(
        self, reader: Reader, folder: Path, finder: BystanderFinder | None, done: Export, meter: _Meter
    ) -> None:
        """Without a `finder`, nothing is redacted."""
        self.reader, self.folder, self.finder, self.done = reader, folder, finder, done
        self.meter, self.clips = meter, dict[tuple[int, int], Row]()

    def all_of(self, chosen: Sequence[Listed]) -> dict[int, Row]:
        """Write the stills and the clips. Returns the rows of candidates.csv, by id."""
        (self.folder / "stills").mkdir(0o700)
        rows, listed = dict[int, Row](), {found.id: found for found in chosen}
        for found, pixels in original_frames(self.reader, list(chosen), rehash=True):
            self.meter.tell(0, "the stills")
            self.still(found, pixels)
            check, pictured = (
                (pixels, self.reader.thumbnail_source(found)) if isinstance(pixels, str) else (UNCHANGED, found)
            )
            rows[found.id] = _row(listed[found.id], check, pictured)
        for self.meter.item, found in enumerate(chosen):
            if found.frame is not None and rows[found.id]["source_check"] == UNCHANGED:
                rows[found.id] |= self.clip(found)
        return {number: rows[number] for number in listed}

    def _frames(
        self, track: InterpolatedTrack, source: BinaryIO, shares: tuple[float, float]
    ) -> Iterator[TrackedFrame]:
        for shown in track.frames(source):
            self.meter.frame(float(np.interp(shown.frame.number or 0, (min(track.refs), max(track.refs)), shares)))
            yield shown

    def _seen(self, finder: BystanderFinder, found: Detection, pixels: Pixels) -> FramePeople:
        """The people in a still's frame. In video, the frames around it count too, as they do in a clip."""
        appearance = Appearance.of(self.reader, found)
        if found.frame is None:
            seen = finder.find(pixels, np.array(found.box, np.float32), appearance)
            stored = as_boxes(each.box for each in self.reader.beside(found) if each.id != found.id)
            return replace(seen, bystanders=np.vstack([seen.bystanders, stored]))
        with suppress(SourceError), opened_source(found.file, rehash=False) as source:
            track = InterpolatedTrack(self.reader, found, CARRIED, one_view=True)
            if around := finder.watch(track.frames(source), appearance).get(found.frame):
                return around
        return FramePeople(None, as_boxes(), len(pixels))

    def still(self, found: Detection, pixels: Pixels | str) -> None:
        name, doubt = f"stills/{found.id}.png", None
        if isinstance(pixels, str):
            pixels = np.asarray(Image.open(io.BytesIO(self.reader.thumbnail(found.rowid))).convert("RGB"))
            if self.finder:
                pixels, doubt = redacted(pixels, FramePeople(None, as_boxes(), len(pixels)))[0], NO_SOURCE
        elif self.finder:
            seen = self._seen(self.finder, found, pixels)
            pixels, doubt = redacted(pixels, seen)
            pixels, doubt = (pixels, LOST) if seen.subject is None else (outlined(pixels, seen.subject), doubt)
        if doubt:
            frames = dict.fromkeys(("first_frame", "last_frame"), found.frame)
            self.done.to_check.append(
                {"file": name, **frames, "from_seconds": None, "to_seconds": None, "doubt": doubt}
            )
        write_atomically(self.folder / name, marked_png(Image.fromarray(pixels)))

    def clip(self, found: Listed) -> Row:
        """Write a sighting's clip, and return its columns for the row. Two ids of one sighting share a clip."""
        if (sighting := (found.file.id, found.row)) not in self.clips:
            path = self.folder / (name := f"clips/{found.id}.mp4")
            path.parent.mkdir(0o700, exist_ok=True)
            try:
                track, seen = InterpolatedTrack(self.reader, found, LEAD), None
                with opened_source(found.file, rehash=False) as source:
                    if self.finder:
                        seen = self.finder.watch(
                            self._frames(track, source, (0, 0.7)), Appearance.of(self.reader, found)
                        )
                    clip = write_clip(track, self._frames(track, source, (0.7 if seen else 0, 1)), path, seen)
            except SourceError as error:
                path.unlink(missing_ok=True)
                return {"source_check": str(error)}
            self.done.to_check.extend({"file": name} | vars(doubt) for doubt in clip.doubts)
            self.clips[sighting] = {
                "clip": name,
                "clip_first_frame": clip.first_frame,
                "clip_last_frame": clip.last_frame,
            }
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
        finder = None if options.whole_scenes else BystanderFinder(encoder())
        rows = _Filling(reader, folder, finder, done, meter).all_of(chosen)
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
        said = Statement(name, note, options.reason, options.whole_scenes, options.originals, stops, done.to_check)
        write_atomically(folder / "README.txt", said.readme())
        write_atomically(folder / REPORT, render_pdf(reader, folder, said, [], found_by["searches"]))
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
