"""How things are put to a reader, alike in a terminal, on a sheet and in a report. It imports nothing heavy."""

import logging
import os
import shlex
import subprocess
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, SupportsFloat

if TYPE_CHECKING:
    from abos.search.results import Candidate
    from abos.store.reading import Detection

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


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[object], most: int = 5) -> str:
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def format_box(box: Iterable[SupportsFloat]) -> str:
    """As --box takes it."""
    return ",".join(str(round(float(value))) for value in box)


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
        "time": time.isoformat(" ", "seconds") if (time := found.time) else None,
        "at": None if found.frame is None else position(found.frame, found.seconds),
        "box": format_box(found.box),
        "confidence": f"{found.confidence:.2f}",
        "note": None if not found.missing else "file overwritten" if found.file.overwritten else "file missing",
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
    seen = None
    if walk := candidate.sighting:
        seen = f"{position(walk.first_frame, walk.first_seconds)} to {position(walk.last_frame, walk.last_seconds)}"
    head: Row = {"rank": candidate.rank, "similarity": f"{candidate.similarity:.3f}"}
    head["strangers as high"] = None if candidate.strangers is None else how_often(candidate.strangers)
    return head | cells | {"in sight": seen, "note": ", ".join(map(str, notes)) or None}
