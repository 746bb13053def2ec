"""The sources table: a CSV that gives files their camera, start time, zone, clock offset and rotation.

A row's path may be a pattern such as `{camera}_{start}.mp4`, which reads those from the files' own names.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from abos.media.clocks import parse_time, parse_zone
from abos_models.errors import AbosError

HEADINGS = {
    "path": "path|file(name|path)?|folder",
    "camera": "cam(era)?(name|id|no|number)?",
    "start": "(recording)?start(s|ed)?(at|dateandtime|datetime|timedate|time|timestamp)?",
    "date": "(start)?date",  # joined to a start that has none
    "zone": "(time)?zone|tz|(utc|gmt)offset",
    "offset": "(clock|time)?offset",
    "rotation": "rotation|rotate",
}
SECONDS = {"": 1, "s|secs?|seconds?": 1, "ms|milliseconds?": 0.001, "mins?|minutes?": 60, "h|hrs?|hours?": 3600}
# What may follow each heading, and change what its cells mean.
QUALIFIERS = {
    "start": "utc|gmt|local(time)?|iso|[ymdhs]{6,}",
    "date": "utc|gmt|local|[ymd]{6,}",
    "offset": f"(in)?({'|'.join(filter(None, SECONDS))})|h?hmmss",
    "rotation": "deg(rees)?|clockwise",
}
OFFSET = re.compile(r"([+-]?)\s*(?:(\d+):([0-5]\d):)?(\d+(?:[.,]\d+)?(?:[eE][+-]?\d\d?)?)\s*([a-z]*)")
LIKE_A_ZONE = re.compile(r"[+-]0\d(?:[0-5]\d)?|\+1[0-4](?:00|30|45)")
LARGEST = 10_000_000  # bytes
LARGEST_OFFSET = 100 * 365 * 86400  # a recorder that has lost its time starts again from 1970

Value = str | float | None  # None for an empty cell
Column = tuple[str, str]  # what it holds, and its qualifier; two empty strings if it is not used

GAP = r"[^\d/]?"
FIELDS = {name: rf"(?P<{name}>\d\d)" for name in ("month", "day", "hour", "minute", "second")}
FIELDS |= {"year": r"(?P<year>\d{4})", "camera": r"(?P<camera>[^/]+?)", "unix": r"(?P<unix>\d{10})(?:\d{3})?"}
FIELDS["date"] = r"\D?".join(FIELDS[name] for name in ("year", "month", "day"))
FIELDS["time"] = f"{FIELDS['hour']}{GAP}{FIELDS['minute']}(?:{GAP}{FIELDS['second']})?"
FIELDS["start"] = rf"{FIELDS['date']}\D{{0,4}}{FIELDS['time']}"
TOKEN = re.compile(r"(\{\w+\}|\*+)")
CLOCK = "year", "month", "day", "hour", "minute"
MOST_OPEN = 6  # the most stars and fields of any length in a pattern, which bounds backtracking


@dataclass(frozen=True)
class SourcesRow:
    place: str  # the table and line, for messages
    path: str  # as written
    cells: dict[str, Value]  # by column


@dataclass(frozen=True)
class SourcesTable:
    rows: list[SourcesRow]
    unused: list[str]  # a note for each column that was not read


def path_parts(path: str) -> tuple[str, ...]:
    """A path's parts, normalised so that they compare equal whichever system wrote them."""
    parts = re.split(r"[/\\]", unicodedata.normalize("NFKC", path).casefold())
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _offset(text: str, unit: str, delimiter: str) -> float:
    if not unit and LIKE_A_ZONE.fullmatch(text):
        raise AbosError(f'the offset "{text}" looks like a time zone; put it under zone, or write seconds like 100 s')
    found = OFFSET.fullmatch(text)
    grouping = "," if delimiter == "," else "[.,]"  # where the comma may be decimal, a point may mark thousands
    unit = "" if not found or found[2] or unit.endswith("mmss") else found[5] or unit.removeprefix("in")
    scale = next((seconds for names, seconds in SECONDS.items() if re.fullmatch(names, unit)), None)
    if not found or not scale or (not found[2] and re.fullmatch(rf"[1-9]\d{{0,2}}{grouping}\d{{3}}", found[4])):
        raise AbosError(f'the offset "{text}" is unclear; write seconds like -90 or 1.5, or a time like -0:01:30')
    seconds = int(found[2] or 0) * 3600 + int(found[3] or 0) * 60 + float(found[4].replace(",", ".")) * scale
    if seconds > LARGEST_OFFSET:
        raise AbosError(f'the offset "{text}" is more than a hundred years')
    return -seconds if found[1] == "-" else seconds


def _rotation(text: str) -> int:
    """Degrees as clockwise quarter turns."""
    if not (found := re.fullmatch(r"([+-]?(?:0|90|180|270|360))(?:[.,]0+)?\s*(?:°|deg\w*)?", text)):
        raise AbosError(f'the rotation "{text}" is unclear; write 0, 90, 180 or 270, the degrees to turn it clockwise')
    return int(found[1]) // 90 % 4


def _value(column: str, text: str, qualifier: str, delimiter: str) -> Value:
    if column == "camera":
        return " ".join(text.split())
    # Spreadsheets need an apostrophe to take +01:00 as text, and word processors write a true minus sign.
    text = text.lstrip("'").replace("\N{MINUS SIGN}", "-")
    if column == "start":
        start = parse_time(text, needs_clock=True)
        return start.replace(tzinfo=start.tzinfo or (UTC if qualifier in ("utc", "gmt") else None)).isoformat()
    if column == "zone":
        parse_zone(text)
        return text
    return _rotation(text) if column == "rotation" else _offset(text, qualifier, delimiter)


def _column(heading: str) -> Column:
    letters = re.sub(r"[^a-z]", "", heading.lower())
    for column, spellings in HEADINGS.items():
        if found := re.fullmatch(f"(?:{spellings})(?P<qualifier>{QUALIFIERS.get(column, '')}|)", letters):
            return column, found["qualifier"]
    return "", ""


def _columns(headings: list[str]) -> list[Column]:
    """What each heading means. Of a camera's id and its name, the name is used. A "start date" alone is the start."""
    columns = [_column(heading) for heading in headings]
    names = [name for name, _ in columns]
    for index, heading in enumerate(headings):
        if names[index] == "camera" and names.count("camera") > 1 and re.search(r"(?i)(id|no\.?|number)\W*$", heading):
            columns[index] = "", ""
        if names[index] == "date" and "start" not in names:
            columns[index] = ("start", columns[index][1]) if "start" in heading.lower() else ("", "")
    return columns


def read_sources(path: Path) -> SourcesTable:
    if path.stat().st_size > LARGEST:
        raise AbosError(f"{path} is over the limit of {LARGEST // 1_000_000} MB for a sources table")
    try:
        text = path.read_text("utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for headings in reader:  # past any title
                if "path" in (names := {name for name, _ in _columns(headings)}) and names - {"path", ""}:
                    return _table(path, delimiter, headings, ((reader.line_num, cells) for cells in reader))
    except UnicodeDecodeError as error:
        raise AbosError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error
    except csv.Error as error:
        raise AbosError(f"{path} is not a CSV table: {error}") from error
    raise AbosError(
        f"{path} has no row of headings: it needs path, and any of camera, start, zone, offset and rotation"
    )


def _table(path: Path, delimiter: str, headings: list[str], lines: Iterable[tuple[int, list[str]]]) -> SourcesTable:
    columns = _columns(headings)
    names, qualifiers = [name for name, _ in columns], dict(columns)
    if twice := next((name for name in HEADINGS if names.count(name) > 1), None):
        raise AbosError(f"{path} has two columns for the {twice}")
    rows: dict[tuple[str, ...], SourcesRow] = {}
    unread = set()
    for line, values in lines:
        place = f"{path}, line {line}"
        texts = dict.fromkeys(names, "") | {name: value.strip() for name, value in zip(names, values, strict=False)}
        if not "".join(values).strip() or _columns(values) == columns:
            continue
        unread |= {number for number, value in enumerate(values[: len(names)]) if value.strip() and not names[number]}
        if "".join(values[len(columns) :]).strip() or "\n" in texts["path"] + texts.get("camera", ""):
            raise AbosError(f"{place}: its cells do not fit the headings; look for a stray separator or quote")
        written, day, _ = (texts.pop(name, "") for name in ("path", "date", ""))
        if not (parts := path_parts(written)):
            if not any(texts.values()):  # a remark in a column that is named as unused
                continue
            raise AbosError(f"{place}: the path is empty")
        if day and re.match(r"\d\d?[:h]|\d\d[-.]\d\d[-.]\d\d$", texts["start"]):
            texts["start"] = f"{day} {texts['start']}"
        try:
            cells = {name: _value(name, x, qualifiers[name], delimiter) if x else None for name, x in texts.items()}
            if is_pattern(written):
                compile_pattern(written)
                cells["pattern"] = written
        except AbosError as error:
            raise AbosError(f"{place}: {error}") from error
        if rows.setdefault(parts, SourcesRow(place, written, cells)).cells != cells:
            raise AbosError(f"{place}: {written} is listed before, with other values")
    unused = [f'{path}: the column "{headings[n].strip() or n + 1}" is not used' for n in sorted(unread)]
    return SourcesTable(list(rows.values()), unused)


def is_pattern(written: str) -> bool:
    return any(token.lower()[1:-1] in FIELDS or token[0] == "*" for token in TOKEN.findall(written))


@cache
def compile_pattern(written: str) -> re.Pattern[str]:
    """A regular expression that matches the end of a file's path, with or without its suffix, or of a parent's."""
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
    fits = (compile_pattern(written).match(path, slash.start()) for slash in reversed(list(re.finditer("/", path))))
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
