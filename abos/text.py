"""Formatting text for people, and the library's logger. It imports nothing heavy."""

import logging
import math
import os
import shlex
import subprocess
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import SupportsFloat, SupportsInt

from abos_models.errors import AbosError

DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")

Row = dict[str, object]

notes = logging.getLogger("abos")  # remarks along the way, at INFO, which Python shows only if the program asks


def inert(text: object) -> str:
    """Text that is safe to show: control characters, undecodable bytes and bidi overrides are escaped."""
    text = str(text)
    if text.isprintable():
        return text
    unsafe = ("Cc", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unsafe or c in DIRECTION_MARKS else c for c in text)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[object], most: int = 5) -> str:
    """The first few items, separated by commas, and how many more there are."""
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def note_some(remarks: Sequence[str], rest: str, most: int = 5) -> None:
    """Note the first few remarks, and then a count, as in "... and 12 `rest`"."""
    for remark in remarks[:most]:
        notes.info(remark)
    if len(remarks) > most:
        notes.info(f"... and {len(remarks) - most:,} {rest}.")


def sighting_name(number: int) -> str:
    return f"S{number}"


def id_number(given: SupportsInt | str) -> int:
    """An id as users give it: 12, or S12 for the sighting that holds detection 12."""
    if not isinstance(given, str):
        return int(given)
    if not (digits := given.strip().lower().removeprefix("s")).isdecimal() or len(digits) >= 40:
        raise AbosError(f"{given[:40]} is not an id; give a number such as 41, or a sighting such as S12")
    return int(digits)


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


def check_box_fits(box: Sequence[float], shape: Sequence[int]) -> None:
    """Refuse a --box that reaches outside a picture of that shape."""
    height, width = shape[:2]
    if min(box) < 0 or box[2] > width or box[3] > height:
        raise AbosError(f"--box {format_box(box)} reaches outside the picture, which is {width} wide and {height} high")


def clock_corrected(seconds: float) -> str:
    return f"clock corrected by {seconds:+.10g} s"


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
    """A position within a video, as a player shows it."""
    if seconds is None:
        return f"frame {frame}"
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return ("-" if seconds < 0 else "") + (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"
