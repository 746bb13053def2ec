"""Result rows as table cells, worded alike in the terminal, on a sheet and in a report; and as CSV."""

import csv
import io
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, TextIO

from abos.text import Row, clock, counted, format_box, inert, position, short_path

if TYPE_CHECKING:
    from abos.casework import Listed
    from abos.search import Candidate
    from abos.store import Detection, Sighting


def how_often(strangers: float) -> str:
    """An expected number of strangers in words. Calibration cannot resolve rates below 1 in 1,000 searches."""
    if strangers < 1e-3:
        return "under 1 in 1,000 searches"
    if strangers < 2 / 3:
        return f"1 in {float(f'{1 / strangers:.1g}'):,.0f} searches"
    return f"{float(f'{strangers:.2g}'):,.0f} a search"


def detection_cells(found: "Detection") -> Row:
    return {
        "id": found.id,
        "sighting": found.sighting_id,
        "path": short_path(found.path),
        "camera": found.camera,
        "time": clock(found.time),
        "at": None if found.frame is None else position(found.frame, found.seconds),
        "box": format_box(found.box),
        "confidence": f"{found.confidence:.2f}",
        "note": None if not found.missing else "file overwritten" if found.file.overwritten else "file missing",
    }


def in_sight(sighting: "Sighting | None") -> str | None:
    """From when to when in its video."""
    if not sighting:
        return None
    first = position(sighting.first_frame, sighting.first_seconds)
    return f"{first} to {position(sighting.last_frame, sighting.last_seconds)}"


def entry_and_exit(row: "Listed | Candidate") -> tuple[datetime | None, datetime | None]:
    return (row.sighting.first_time, row.sighting.last_time) if row.sighting else (row.time, row.time)


def sighting_cells(row: "Listed") -> Row:
    cells, (entry, left) = detection_cells(row), entry_and_exit(row)
    return {
        **{name: cells[name] for name in ("id", "sighting", "camera")},
        "entry": clock(entry),
        "exit": f"{left:%H:%M:%S}" if entry and left and left.date() == entry.date() else clock(left),
        "path": cells["path"],
        "in sight": in_sight(row.sighting),
        "box": cells["box"],
        "upper": row.upper,
        "lower": row.lower,
        "note": "; ".join(str(note) for note in (cells["note"], row.note) if note) or None,
    }


def candidate_cells(candidate: "Candidate") -> Row:
    cells = detection_cells(candidate)
    remarks = {
        "stands out": candidate.stands_out,
        "the query itself": candidate.is_query,
        "seen beside the query, so someone else": candidate.beside_query,
        f"never moves; also in {counted(candidate.repeats, 'other file')}": candidate.repeats,
    }
    notes = [*filter(None, [cells.pop("note")]), *(remark for remark, holds in remarks.items() if holds)]
    del cells["confidence"]
    head: Row = {"rank": candidate.rank, "similarity": f"{candidate.similarity:.3f}"}
    head["strangers as high"] = None if candidate.strangers is None else how_often(candidate.strangers)
    return head | cells | {"in sight": in_sight(candidate.sighting), "note": ", ".join(map(str, notes)) or None}


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return ("'" if value.lstrip().startswith(("=", "+", "-", "@")) else "") + inert(value)


def write_csv(rows: Iterable[Row], file: TextIO, ending: str = "\r\n") -> None:
    # Quoted, so that a spreadsheet which also splits at semicolons finds no new cell inside a name.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator=ending)
    for number, row in enumerate(rows):
        writer.writerows([*([list(row)] if not number else []), list(map(_cell, row.values()))])


def csv_file(rows: Iterable[Row]) -> bytes:
    write_csv(rows, text := io.StringIO())
    return text.getvalue().encode("utf-8-sig")
