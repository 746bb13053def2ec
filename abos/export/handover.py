"""The hand-over: chosen candidates in a folder that someone without the store can read, watch and check."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from abos.casework import Listed, as_listed, in_order
from abos.export.bystanders import CARRIED, BystanderFinder
from abos.export.folder import provenance, write_folder
from abos.export.interpolation import LOST, Appearance, InterpolatedTrack
from abos.export.manifest import DESCRIPTION, MANIFEST
from abos.export.own_files import marked_png
from abos.export.redaction import FramePeople, as_boxes, outlined, redacted
from abos.export.tables import csv_file, entry_and_exit
from abos.progress import Progress
from abos.store import Detection, Reader, SourceError, opened_source, original_frames
from abos.text import Row, inert, iso
from abos_models.encoder import Encoder
from abos_models.errors import AbosError
from abos_models.files import write_atomically
from abos_models.pictures import Pixels

UNCHANGED = "unchanged"
TO_CHECK = "frames-to-check.csv"
NO_SOURCE = "the source could not be looked at for other people, so nobody is shown"
README = f"""\
This folder holds candidates that a person chose from a search by appearance.
They are not identifications: different people can look alike.

Subject: {{subject}}
Reason:  {{reason}}

route.csv            the sightings in order of time: camera, entry and exit
candidates.csv       each one's source file, its SHA-256, and the frames that its clip is made of
clips/               a video of each sighting, with a little time before and after
stills/              one picture for each
{TO_CHECK:<20} if it is here: where the person could not be told from someone else, or was not seen
{DESCRIPTION:<20} the same rows, the model, the searches, how many files were examined, and the head of the log
{MANIFEST:<20} the hash of every other file here

The clips and the stills are DERIVED, and are not the original recordings. They were decoded from the files below,
changed, and encoded again. {{treatment}}

{{sources}}

source_check says whether the source still had its recorded hash at the time of the export. Where it does not
say "{UNCHANGED}", there is no clip, and the still is the small picture that was kept when the source was indexed.
Unless whole scenes were asked for, all of that picture is hidden.

To check that nothing here has changed, run either of these in this folder:

    sha256sum -c {MANIFEST}
    abos verify .

The second also finds added files. Both trust {MANIFEST}, so get its own hash from the sender by another route.
"""
TREATMENTS = {
    True: "Whole scenes were asked for, so everyone shows. In a clip the person is outlined.",
    False: """The person is outlined.

A person detector looked at every frame. Everyone else whom it found was painted over, even where that hides the
person too. All else outside a body shape in the person's box was reduced to coarse patches. Where the person was
not found, or did not look like the chosen view, nobody is shown.

This was done by a program, which did not check its result. Someone whom the detector missed can show within that
shape, and someone who looks like the person can be taken for them.""",
}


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


def _row(found: Listed, check: str) -> Row:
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
    }


class _Filling:
    def __init__(self, reader: Reader, folder: Path, finder: BystanderFinder | None, done: Export) -> None:
        """Without a `finder`, nothing is redacted."""
        self.reader, self.folder, self.finder, self.done = reader, folder, finder, done
        self.clips: dict[tuple[int, int], Row] = {}

    def _seen(self, finder: BystanderFinder, found: Detection, pixels: Pixels) -> FramePeople:
        """The people in a still's frame. In video, the frames around it count too, as they do in a clip."""
        appearance = Appearance.of(self.reader, found)
        if found.frame is None:
            seen = finder.find(pixels, np.array(found.box, np.float32), appearance)
            stored = as_boxes(each.box for each in self.reader.beside(found) if each != found)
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
        from abos.export.clips import LEAD, write_clip

        if (sighting := (found.file.id, found.row)) not in self.clips:
            path = self.folder / (name := f"clips/{found.id}.mp4")
            path.parent.mkdir(0o700, exist_ok=True)
            try:
                track, seen = InterpolatedTrack(self.reader, found, LEAD), None
                with opened_source(found.file, rehash=False) as source:
                    if self.finder:
                        seen = self.finder.watch(track.frames(source), Appearance.of(self.reader, found))
                        source.seek(0)
                    clip = write_clip(track, source, path, seen)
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


def _readme(rows: list[Row], subject: str | None, reason: str | None, whole_scenes: bool) -> bytes:
    sources = dict.fromkeys(f"    {row['sha256']}  {inert(Path(str(row['path'])).name)}" for row in rows)
    given = {"subject": inert(subject or "none named"), "reason": inert(reason or "none given")}
    return README.format(**given, treatment=TREATMENTS[whole_scenes], sources="\n".join(sources)).encode()


def export(
    reader: Reader,
    encoder: Callable[[], Encoder],
    ids: list[int],
    subject: str | None,
    out: Path,
    whole_scenes: bool,
    reason: str | None,
    progress: Callable[[Progress], object],
) -> Export:
    if not ids:
        raise AbosError(
            f"nothing has been accepted for {subject}" if subject else "give at least one --id, or --subject"
        )
    chosen, done = [as_listed(reader, reader.detection(number)) for number in dict.fromkeys(ids)], Export()

    def fill(folder: Path) -> Row:
        (folder / "stills").mkdir(0o700)
        filling, checks = _Filling(reader, folder, None if whole_scenes else BystanderFinder(encoder()), done), {}
        for found, pixels in original_frames(reader, [reader.detection(each.id) for each in chosen], rehash=True):
            filling.still(found, pixels)
            checks[found.id] = pixels if isinstance(pixels, str) else UNCHANGED
        rows = {found.id: _row(found, checks[found.id]) for found in chosen}
        for number, found in enumerate(chosen):
            progress(Progress(number / len(chosen), number + 1, len(chosen), number))
            if found.frame is not None and checks[found.id] == UNCHANGED:
                rows[found.id] |= filling.clip(found)
        done.rows.extend(rows.values())
        stops = {(found.file.id, found.row): rows[found.id] for found in in_order(chosen)}.values()
        columns = {"camera": "camera", "entry": "first_time", "exit": "last_time"}
        columns |= {name: name for name in ("id", "sighting_id", "clip", "still", "time_reason")}
        route = [{name: row[key] for name, key in columns.items()} for row in stops]
        for name, table in {"candidates.csv": done.rows, "route.csv": route, TO_CHECK: done.to_check}.items():
            if table:
                write_atomically(folder / name, csv_file(table))
        write_atomically(folder / "README.txt", _readme(done.rows, subject, reason, whole_scenes))
        return {
            "subject": subject,
            "settings": {"whole_scenes": whole_scenes, **msgspec.to_builtins(reader.store.info())},
            "coverage": reader.coverage(),
            "candidates": done.rows,
            "route": route,
            "frames_to_check": done.to_check,
            **provenance(reader, chosen),
        }

    details: Row = {"ids": [found.id for found in chosen], "subject": subject, "whole_scenes": whole_scenes}
    return replace(done, manifest_sha256=write_folder(reader.store, out, reason, details, fill))
