"""A sources table's patterns, by which files' own names give their camera and their start."""

import re
import unicodedata
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from abos_models.errors import AbosError

GAP = r"[^\d/]?"
FIELDS = {name: rf"(?P<{name}>\d\d)" for name in ("month", "day", "hour", "minute", "second")}
FIELDS |= {"year": r"(?P<year>\d{4})", "camera": r"(?P<camera>[^/]+?)", "unix": r"(?P<unix>\d{10})(?:\d{3})?"}
FIELDS["date"] = r"\D?".join(FIELDS[name] for name in ("year", "month", "day"))
FIELDS["time"] = f"{FIELDS['hour']}{GAP}{FIELDS['minute']}(?:{GAP}{FIELDS['second']})?"
FIELDS["start"] = rf"{FIELDS['date']}\D{{0,4}}{FIELDS['time']}"
TOKEN = re.compile(r"(\{\w+\}|\*+)")
CLOCK = "year", "month", "day", "hour", "minute"
MOST_OPEN = 6  # fields and stars that fit any length


def is_pattern(written: str) -> bool:
    return any(token.lower()[1:-1] in FIELDS or token[0] == "*" for token in TOKEN.findall(written))


@cache
def compiled(written: str) -> re.Pattern[str]:
    """It fits the end of a file's path, with or without its suffix, or of one of its folders'."""
    parts = re.split(r"[/\\]", unicodedata.normalize("NFKC", written))
    tokens = TOKEN.split("/".join(part for part in parts if part not in ("", ".", "..")))
    fields = ["[^/]*" if token[0] == "*" else FIELDS.get(token.lower()[1:-1]) for token in tokens[1::2]]
    if None in fields:
        known = ", ".join(f"{{{name}}}" for name in FIELDS)
        raise AbosError(f"{tokens[1::2][fields.index(None)]} is not a field of a pattern; those are {known}")
    if sum("[^/]" in str(field) for field in fields) > MOST_OPEN:
        raise AbosError(f"a pattern may have at most {MOST_OPEN} stars")
    body = "".join(re.escape(text) + str(field) for text, field in zip(tokens[::2], [*fields, ""], strict=True))
    try:
        pattern = re.compile(rf"/{body}(?:(?:\.\w+)?$|/)", re.IGNORECASE)
    except re.error as error:
        raise AbosError("the pattern has a field twice; write * for the second") from error
    if 0 < sum(name in pattern.groupindex for name in CLOCK) < len(CLOCK):
        raise AbosError("the pattern gives a part of a start; it needs a date and a time of day")
    return pattern


def read_name(written: str, file: Path) -> dict[str, str] | None:
    """The `camera` and the `start` that the pattern finds in the file's path. None if it does not fit."""
    path = unicodedata.normalize("NFKC", file.as_posix())
    fits = (compiled(written).match(path, slash.start()) for slash in reversed(list(re.finditer("/", path))))
    if not (found := next(filter(None, fits), None)):
        return None
    fields = found.groupdict("0")
    cells = {"camera": fields["camera"].encode(errors="replace").decode()} if "camera" in fields else {}
    if "unix" in fields:
        cells["start"] = datetime.fromtimestamp(int(fields["unix"]), UTC).isoformat()
    elif "year" in fields:
        year, month, day, hour, minute, second = (int(fields.get(name, 0)) for name in (*CLOCK, "second"))
        try:
            cells["start"] = datetime(
                range(1901, 9000).index(year) + 1901, month, day, hour, minute, second
            ).isoformat()
        except ValueError:
            return None
    return cells
