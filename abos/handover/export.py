"""The hand-over: chosen candidates in a folder that someone without the store can read and check."""

import csv
import hashlib
import io
import json
import os
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from abos import __version__
from abos.handover.manifest import DESCRIPTION, MANIFEST, manifest_text
from abos.handover.own_files import marked_png
from abos.handover.provenance import provenance
from abos.store import audit
from abos.store.originals import original_frames
from abos.store.reading import Detection, Reader
from abos.text import Row, inert, iso
from abos_models.errors import AbosError
from abos_models.files import sha256_of, write_atomically
from abos_models.pictures import Pixels, cut

FILLING = 128
UNCHANGED = "unchanged"
README = f"""\
This folder holds candidates that a person chose from a search by appearance.
They are not identifications: different people can look alike.

candidates.csv    each candidate's source file, place and time
stills/           one picture for each. Unless whole scenes were asked for, all but the person's box is grey.
{DESCRIPTION:<17} the same rows, the model and settings, how many files were examined, and the head of the log
{MANIFEST:<17} the hash of every other file here

source_check says whether the source still had its recorded hash at the time of the export. Where it does not
say "{UNCHANGED}", the still is the small picture that was kept when the source was indexed.

To check that nothing here has changed, run either of these in this folder:

    sha256sum -c {MANIFEST}
    abos verify .

The second also finds added files. Both trust {MANIFEST}, so get its own hash from the sender by another route.
"""


@dataclass(frozen=True)
class Export:
    """A hand-over that has been written."""

    rows: list[Row]  # those of candidates.csv
    manifest_sha256: str  # for the receiver, by another route

    @property
    def unchecked(self) -> list[Row]:
        """The rows whose source is missing, changed or unreadable. Their stills are the store's small pictures."""
        return [row for row in self.rows if row["source_check"] != UNCHANGED]


def _still(found: Detection, pixels: Pixels, whole_scene: bool) -> Image.Image:
    """Everything outside the box is filled in, and not just the other detections, since a detector misses people."""
    if whole_scene:
        return Image.fromarray(pixels)
    masked = np.full_like(pixels, FILLING)
    cut(masked, found.box)[:] = cut(pixels, found.box)
    return Image.fromarray(masked)


def _row(reader: Reader, found: Detection, check: str) -> Row:
    walk = reader.sighting(found)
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
        "first_seconds": walk and walk.first_seconds,
        "last_seconds": walk and walk.last_seconds,
        "sampled_fps": found.file.fps,
        "clock_offset": found.file.clock_offset,
        **dict(zip(("x1", "y1", "x2", "y2"), found.box, strict=True)),
        "confidence": found.confidence,
        "time_reason": found.time_reason,
        "sighting_id": found.sighting_id,
        "first_time": walk and iso(walk.first_time),
        "last_time": walk and iso(walk.last_time),
    }


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + inert(value)


def _csv(rows: list[Row]) -> bytes:
    text = io.StringIO()
    # Quoted, so that a spreadsheet which also splits at semicolons finds no new cell inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)])
    return text.getvalue().encode("utf-8-sig")


def _fill(folder: Path, reader: Reader, detections: list[Detection], whole_scenes: bool) -> list[Row]:
    (folder / "stills").mkdir(0o700)
    rows = {}
    for found, pixels in original_frames(reader, detections, rehash=True):
        if isinstance(pixels, str):
            check, image = pixels, Image.open(io.BytesIO(reader.thumbnail(found.key))).convert("RGB")
        else:
            check, image = UNCHANGED, _still(found, pixels, whole_scenes)
        rows[found.id] = _row(reader, found, check)
        write_atomically(folder / str(rows[found.id]["still"]), marked_png(image))
    ordered = [rows[found.id] for found in detections]
    write_atomically(folder / "candidates.csv", _csv(ordered))
    write_atomically(folder / "README.txt", README.encode())
    return ordered


def export(reader: Reader, ids: list[int], out: Path, whole_scenes: bool, reason: str | None) -> Export:
    """The folder appears whole or not at all."""
    if not ids:
        raise AbosError("give at least one --id")
    if os.path.lexists(out) and (not out.is_dir() or any(out.iterdir())):
        raise AbosError(f"{out} exists already; give a new or empty folder as --out")
    store, out = reader.store, Path(os.path.realpath(out))
    detections = [reader.detection(number) for number in dict.fromkeys(ids)]
    out.parent.mkdir(parents=True, exist_ok=True)
    folder = out.with_name(f".{out.name}.{secrets.token_hex(4)}.part")
    details = {"ids": [found.id for found in detections], "out": str(out), "whole_scenes": whole_scenes}
    with audit.begun(store, "export", reason, folder, **details) as entry:
        folder.mkdir(0o700)
        with store.transaction("DEFERRED"):
            rows, coverage = _fill(folder, reader, detections, whole_scenes), reader.coverage()
            found_by = provenance(reader, detections)
        hashes = {p.relative_to(folder).as_posix(): sha256_of(p) for p in sorted(folder.rglob("*")) if p.is_file()}
        head = entry.finish(hashes=hashes)
        description = {
            "abos": __version__,
            "made": datetime.now(UTC).isoformat(timespec="seconds"),
            "model": store.model(),
            "settings": {"whole_scenes": whole_scenes, **msgspec.to_builtins(store.info())},
            "coverage": coverage,
            **found_by,
            "log_head": head,
            "files": hashes,
            "candidates": rows,
        }
        write_atomically(folder / DESCRIPTION, json.dumps(description, indent=1).encode())
        manifest = manifest_text(hashes | {DESCRIPTION: sha256_of(folder / DESCRIPTION)}).encode()
        write_atomically(folder / MANIFEST, manifest)
        if out.is_dir():
            out.rmdir()
        folder.rename(out)
    return Export(rows, hashlib.sha256(manifest).hexdigest())
