"""How things are put to a reader, alike in a terminal, on a sheet and in a report. It imports nothing heavy."""

import logging
import math
import os
import shlex
import subprocess
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, SupportsFloat

from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.search.listing import Listed
    from abos.search.results import Candidate
    from abos.store.records import Detection, Sighting

DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")

Row = dict[str, object]

notes = logging.getLogger("abos")  # remarks along the way, at INFO, which Python shows only if the program asks


def inert(text: object) -> str:
    """With escapes in place of control characters, undecodable bytes and marks that reverse the writing."""
    text = str(text)
    if text.isprintable():
        return text
    unsafe = ("Cc", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unsafe or c in DIRECTION_MARKS else c for c in text)


def drawable(text: str) -> str:
    """For Pillow's built-in font, which has few letters beyond ASCII. Accents are dropped."""
    letters = (c for c in unicodedata.normalize("NFKD", inert(text)) if not unicodedata.combining(c))
    return "".join(letters).encode("ascii", "replace").decode()


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[object], most: int = 5) -> str:
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def format_box(box: Iterable[SupportsFloat]) -> str:
    """As --box takes it."""
    return ",".join(str(round(float(value))) for value in box)


def checked_box(box: Iterable[SupportsFloat], option: str) -> tuple[float, float, float, float]:
    numbers = list(map(float, box))
    typed = f"{option} " + ",".join(f"{value:g}" for value in numbers)
    if len(numbers) != 4:
        raise AbosError(f"{typed}: give four numbers, X1,Y1,X2,Y2")
    x1, y1, x2, y2 = numbers
    if not (all(map(math.isfinite, numbers)) and x2 - x1 >= 1 and y2 - y1 >= 1):
        raise AbosError(f"{typed}: give the top left corner and then the bottom right one, not a width and height")
    return x1, y1, x2, y2


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        " ".join(f"{count:,} {unit}" for count, unit in ((hours, "h"), (minutes, "min"), (rest, "s")) if count) or "0 s"
    )


def clock(time: datetime | None) -> str | None:
    return time.isoformat(" ", "seconds") if time else None


def shell_word(text: object) -> str:
    return subprocess.list2cmdline([str(text)]) if os.name == "nt" else shlex.quote(str(text))


def iso(time: datetime | None) -> str | None:
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds") if time else None


def short_path(path: Path) -> str:
    return str(path).removeprefix(os.path.join(os.getcwd(), ""))


def position(frame: int | None, seconds: float | None) -> str:
    """Within a video, as a player shows it."""
    if seconds is None:
        return f"frame {frame}"
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return ("-" if seconds < 0 else "") + (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


def how_often(strangers: float) -> str:
    """As often as a stranger scores so high. The footage cannot vouch for anything rarer than the first."""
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


def in_sight(walk: "Sighting | None") -> str | None:
    """Within its video."""
    if not walk:
        return None
    return f"{position(walk.first_frame, walk.first_seconds)} to {position(walk.last_frame, walk.last_seconds)}"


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
        "note": cells["note"],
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
