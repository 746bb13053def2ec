"""Sightings, views and files as the page gets them. `page/types.d.ts` describes the same shapes."""

from collections.abc import Iterable
from dataclasses import replace

import abos
from abos.export import ENDINGS, disclosures, entry_and_exit, how_often, in_sight
from abos.media import seconds_between
from abos.store import File
from abos.text import Row, clock, duration, inert, position, short_path, sighting_name
from abos_cli.review.wording import for_the_page


def view_json(found: abos.Detection) -> Row:
    return {
        "id": found.id,
        "row": found.row,
        "name": sighting_name(found.sighting_id or found.id),
        "box": found.box,
        "file": found.file.id,
        "frame": found.frame,
        "seconds": found.seconds,
        "at": None if found.frame is None else position(found.frame, found.seconds),
        "time": clock(found.time),
    }


def clock_notes(rows: Iterable[abos.Listed | abos.Candidate]) -> list[str]:
    """A sentence for each corrected clock that these rows' times rest on."""
    return list(map(inert, disclosures(replace(row, sighting=None) for row in rows)))


def row_json(row: abos.Listed | abos.Candidate) -> Row:
    (entry, left), sighting = entry_and_exit(row), row.sighting
    stay = seconds_between(entry, left) if entry and left else 0
    cells = view_json(row) | {
        "camera": row.camera,
        "entry": clock(entry),
        "exit": clock(left),
        "stay": duration(stay) if round(stay) else None,
        "in_sight": None if row.frame is None else in_sight(sighting),
        "path": inert(short_path(row.path)),
        "filename": inert(row.path.name),
        "missing": row.missing,
        "copies": [inert(short_path(path)) for path in row.copies],
        "clock_notes": clock_notes([row]),
        "views": sighting.detections if sighting else 1,
        "files": sighting.files if sighting else 1,
        "ending": ENDINGS[sighting.ended] if sighting else None,
        "fragment": bool(sighting and sighting.fragment),
        "corrections": sighting.corrections if sighting else (),
    }
    if isinstance(row, abos.Candidate):
        cells |= {name: getattr(row, name) for name in ("similarity", "stands_out", "beside_query", "repeats")}
        cells["strangers"] = None if row.strangers is None else how_often(row.strangers)
    else:
        cells["members"] = list(map(row_json, row.members))
    return cells


def span_json(span: abos.Span) -> Row:
    seconds = seconds_between(span.start, span.end)
    times: Row = {"start": clock(span.start), "end": clock(span.end), "seconds": seconds, "length": duration(seconds)}
    return times | {"camera": span.camera, "examined": span.examined, "skimmed": span.skimmed and span.state}


def file_json(file: File) -> Row:
    return {
        "id": file.id,
        "path": inert(short_path(file.path)),
        "state": file.state,
        "reason": file.reason and for_the_page(file.reason),
        "camera": file.camera,
        "start": clock(file.began),
        "clock_basis": file.clock_basis,
        "video": bool(file.fps),
    }
