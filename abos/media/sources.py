"""The sources table: a CSV that gives files their camera, start and end, zone, clock offset and rotation.

A row's path may be a pattern such as `{camera}_{start}.mp4`, which reads those from the files' own names.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, timedelta
from pathlib import Path

from abos.media.clocks import parse_time, parse_zone
from abos.media.patterns import compile_pattern, is_pattern
from abos_models.errors import AbosError

HEADINGS = {
    "path": "path|file(name|path)?|folder",
    "camera": "cam(era)?(name|id|no|number)?",
    "start": "(recording)?start(s|ed)?(at|dateandtime|datetime|timedate|time|timestamp)?",
    "end": "(recording)?(end(s|ed)?|stop)(at|dateandtime|datetime|timedate|time|timestamp)?",
    "date": "(start)?date",  # joined to a start that has none
    "zone": "(time)?zone|tz|(utc|gmt)offset",
    "offset": "(clock|time)?offset",
    "rotation": "rotation|rotate",
}
SECONDS = {"": 1, "s|secs?|seconds?": 1, "ms|milliseconds?": 0.001, "mins?|minutes?": 60, "h|hrs?|hours?": 3600}
# What may follow each heading, and change what its cells mean.
QUALIFIERS = {
    **dict.fromkeys(("start", "end"), "utc|gmt|local(time)?|iso|[ymdhs]{6,}"),
    "date": "utc|gmt|local|[ymd]{6,}",
    "offset": f"(in)?({'|'.join(filter(None, SECONDS))})|h?hmmss",
    "rotation": "deg(rees)?|clockwise",
}
OFFSET = re.compile(r"([+-]?)\s*(?:(\d+):([0-5]\d):)?(\d+(?:[.,]\d+)?(?:[eE][+-]?\d\d?)?)\s*([a-z]*)")
LIKE_A_ZONE = re.compile(r"[+-]0\d(?:[0-5]\d)?|\+1[0-4](?:00|30|45)")
TIME_ALONE = re.compile(r"\d\d?[:h]|\d\d[-.]\d\d[-.]\d\d$")
BY_CAMERA = {"camera", "zone", "offset", "rotation"}  # the columns that a table without paths may have
LARGEST = 10_000_000  # bytes
LARGEST_OFFSET = 100 * 365 * 86400  # a recorder that has lost its time starts again from 1970

Value = str | float | None  # None for an empty cell
Line = tuple[int, list[str]]  # its number and its cells
Column = tuple[str, str]  # what it holds, and its qualifier; two empty strings if it is not used


@dataclass(frozen=True)
class SourcesRow:
    place: str  # the table and line, for messages
    path: str  # as written; in a table without paths, the camera
    cells: dict[str, Value]  # by column
    by_camera: bool = False

    @property
    def parts(self) -> tuple[str, ...]:
        return camera_parts(self.path) if self.by_camera else path_parts(self.path)


@dataclass(frozen=True)
class SourcesTable:
    rows: list[SourcesRow]
    unused: list[str]  # a note for each column that was not read


def path_parts(path: str) -> tuple[str, ...]:
    """A path's parts, normalised so that they compare equal whichever system wrote them."""
    parts = re.split(r"[/\\]", unicodedata.normalize("NFKC", path).casefold())
    return tuple(part for part in parts if part not in ("", ".", ".."))


def camera_parts(camera: str) -> tuple[str, ...]:
    """What stands for a camera where a path's parts would. No path has an empty part."""
    return "", *" ".join(unicodedata.normalize("NFKC", camera).casefold().split()).split("/")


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
    if column in ("start", "end"):
        moment = parse_time(text, needs_clock=True)
        moment = moment.replace(tzinfo=moment.tzinfo or (UTC if qualifier in ("utc", "gmt") else None))
        exact = column == "start" or moment.second or re.search(r"\d:\d\d:\d\d", text)
        return moment.isoformat(timespec="auto" if exact else "minutes")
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


def _find_headings(text: str) -> tuple[str, list[str], list[Line]] | None:
    """The delimiter, the headings and the lines under them. Titles are passed over, even one that reads "Camera"."""
    for fewest in 2, 1:
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for headings in reader:
                names = {name for name, _ in _columns(headings)} - {""}
                if (len(names) >= fewest and "path" in names) or {"camera"} < names <= BY_CAMERA:
                    return delimiter, headings, [(reader.line_num, cells) for cells in reader]
    return None


def read_sources(path: Path) -> SourcesTable:
    if path.stat().st_size > LARGEST:
        raise AbosError(f"{path} is over the limit of {LARGEST // 1_000_000} MB for a sources table")
    try:
        found = _find_headings(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise AbosError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error
    except csv.Error as error:
        raise AbosError(f"{path} is not a CSV table: {error}") from error
    if not found:
        raise AbosError(
            f"{path} has no row of headings: it needs path, and any of camera, start, end, zone, offset and rotation; "
            "or camera, and any of zone, offset and rotation"
        )
    table = _table(path, *found)
    if table.rows and not any(row.cells for row in table.rows):
        raise AbosError(f"{path} says nothing of its paths: it needs a pattern, or a column such as camera or start")
    return table


def _cells(texts: dict[str, str], day: str, qualifiers: dict[str, str], delimiter: str) -> dict[str, Value]:
    """A row's values. A start without a date takes the `day`, and an end without one is the first after the start."""
    if day and TIME_ALONE.match(texts["start"]):
        texts["start"] = f"{day} {texts['start']}"
    if texts.get("start") and TIME_ALONE.match(texts.get("end", "")):
        start = parse_time(texts["start"], needs_clock=True)
        overnight = parse_time(f"{start.date()} {texts['end']}").time() < start.time().replace(second=0)
        texts["end"] = f"{start.date() + timedelta(days=overnight)} {texts['end']}"
    return {name: _value(name, x, qualifiers[name], delimiter) if x else None for name, x in texts.items()}


def _table(path: Path, delimiter: str, headings: list[str], lines: Iterable[Line]) -> SourcesTable:
    columns = _columns(headings)
    names, qualifiers = [name for name, _ in columns], dict(columns)
    if twice := next((name for name in HEADINGS if names.count(name) > 1), None):
        raise AbosError(f"{path} has two columns for the {twice}")
    rows: dict[tuple[str, ...], SourcesRow] = {}
    unread, key = set(), "path" if "path" in names else "camera"
    for line, values in lines:
        place = f"{path}, line {line}"
        texts = dict.fromkeys(names, "") | {name: value.strip() for name, value in zip(names, values, strict=False)}
        if not "".join(values).strip() or _columns(values) == columns:
            continue
        unread |= {number for number, value in enumerate(values[: len(names)]) if value.strip() and not names[number]}
        if "".join(values[len(columns) :]).strip() or "\n" in texts[key] + texts.get("camera", ""):
            raise AbosError(f"{place}: its cells do not fit the headings; look for a stray separator or quote")
        written, day, _ = (texts.pop(name, "") for name in (key, "date", ""))
        if not path_parts(written):
            if not any(texts.values()):  # a remark in a column that is named as unused
                continue
            raise AbosError(f"{place}: the {key} is empty")
        try:
            cells = _cells(texts, day, qualifiers, delimiter)
            if key == "path" and is_pattern(written):
                compile_pattern(written)
                cells["pattern"] = written
        except AbosError as error:
            raise AbosError(f"{place}: {error}") from error
        row = SourcesRow(place, written, cells, key == "camera")
        if rows.setdefault(row.parts, row).cells != cells:
            raise AbosError(f"{place}: {written} is listed before, with other values")
    unused = [f'{path}: the column "{headings[n].strip() or n + 1}" is not used' for n in sorted(unread)]
    return SourcesTable(list(rows.values()), unused)
