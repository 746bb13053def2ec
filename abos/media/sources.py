"""The sources table: a CSV that gives files their camera, start time, zone and clock offset."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

from abos.media.clocks import Source, parse_time, parse_zone
from abos.media.opening import NOT_MEDIA
from abos_models.errors import AbosError

HEADINGS = {
    "path": ("path", "file", "filename", "filepath", "folder"),
    "camera": ("camera", "cameraname"),
    "start": ("start", "starttime"),
    "zone": ("zone", "timezone", "tz"),
    "offset": ("offset", "clockoffset", "offsetseconds", "offsets", "clockoffsetseconds", "clockoffsets"),
}
OFFSET = re.compile(r"([+-]?)\s*(?:(\d+):([0-5]\d):)?(\d+(?:[.,]\d+)?(?:[eE][+-]?\d\d?)?)\s*s?")
LARGEST = 10_000_000  # bytes
LARGEST_OFFSET = 100 * 365 * 86400  # a recorder that has lost its time starts again from 1970


@dataclass(frozen=True)
class Row:
    place: str  # the table and line, for messages
    path: str  # as written
    source: Source


def _parts(path: str) -> tuple[str, ...]:
    """Comparable whichever system wrote the path."""
    parts = re.split(r"[/\\]", unicodedata.normalize("NFKC", path).casefold())
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _offset(text: str, delimiter: str) -> float:
    found = OFFSET.fullmatch(text)
    grouping = "," if delimiter == "," else "[.,]"  # where the comma may be decimal, a point may mark thousands
    if not found or (not found[2] and re.fullmatch(rf"[1-9]\d{{0,2}}{grouping}\d{{3}}", found[4])):
        raise AbosError(f'the offset "{text}" is unclear; write seconds like -90 or 1.5, or a time like -0:01:30')
    seconds = int(found[2] or 0) * 3600 + int(found[3] or 0) * 60 + float(found[4].replace(",", "."))
    if seconds > LARGEST_OFFSET:
        raise AbosError(f'the offset "{text}" is more than a hundred years')
    return -seconds if found[1] == "-" else seconds


def _source(cells: dict[str, str], delimiter: str) -> Source:
    # Spreadsheets need an apostrophe to take +01:00 as text, and word processors write a true minus sign.
    zone, offset = (cells.get(name, "").lstrip("'").replace("\N{MINUS SIGN}", "-") for name in ("zone", "offset"))
    if zone:
        parse_zone(zone)
    start = parse_time(cells["start"], needs_clock=True).isoformat() if cells.get("start") else None
    return Source(
        " ".join(cells.get("camera", "").split()) or None,
        start,
        zone or None,
        _offset(offset, delimiter) if offset else None,
    )


def _column(heading: str) -> str | None:
    letters = re.sub(r"[^a-z]", "", heading.lower())
    return next((column for column, spellings in HEADINGS.items() if letters in spellings), None)


def read_sources(path: Path) -> list[Row]:
    if path.stat().st_size > LARGEST:
        raise AbosError(f"{path} is over the limit of {LARGEST // 1_000_000} MB for a sources table")
    try:
        text = path.read_text("utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for headings in reader:  # past any title
                columns = [_column(heading) for heading in headings]
                if "path" in columns and len(set(columns) - {None}) > 1:
                    return _rows(path, delimiter, columns, ((reader.line_num, cells) for cells in reader))
    except UnicodeDecodeError as error:
        raise AbosError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error
    except csv.Error as error:
        raise AbosError(f"{path} is not a CSV table: {error}") from error
    raise AbosError(f"{path} has no row of headings: it needs path, and any of camera, start, zone and offset")


def _rows(path: Path, delimiter: str, columns: list[str | None], lines: Iterable[tuple[int, list[str]]]) -> list[Row]:
    if twice := next((column for column in HEADINGS if columns.count(column) > 1), None):
        raise AbosError(f"{path} has two columns for the {twice}")
    rows: dict[tuple[str, ...], Row] = {}
    for line, values in lines:
        place = f"{path}, line {line}"
        cells = {column: value.strip() for column, value in zip(columns, values, strict=False) if column}
        if not any(cells.values()) or [_column(value) for value in values] == columns:
            continue
        if "".join(values[len(columns) :]).strip() or "\n" in cells.get("path", "") + cells.get("camera", ""):
            raise AbosError(f"{place}: its cells do not fit the headings; look for a stray separator or quote")
        if not (parts := _parts(cells.get("path", ""))):
            raise AbosError(f"{place}: the path is empty")
        try:
            row = Row(place, cells["path"], _source(cells, delimiter))
        except AbosError as error:
            raise AbosError(f"{place}: {error}") from error
        if rows.setdefault(parts, row).source != row.source:
            raise AbosError(f"{place}: {row.path} is listed before, with other values")
    return list(rows.values())


def _check_start(source: Source, place: str) -> None:
    if source.start and source.zone and (start := datetime.fromisoformat(source.start)).tzinfo is None:
        start = start.replace(tzinfo=parse_zone(source.zone))
        if start.utcoffset() != start.replace(fold=1).utcoffset():
            raise AbosError(f"{place}: the clocks changed around {source.start}; add its offset from UTC, like +01:00")


def assign_sources(rows: list[Row], files: Iterable[Path]) -> tuple[dict[Path, Source], list[Row]]:
    """What the table says of each file, and the rows that fit no file.

    A row's path is the end of a file's path or of one of its folders'. The more exact row wins, cell by cell.
    """
    by_parts = {_parts(row.path): row for row in rows}
    assigned = {}
    fitted: dict[Row, list[Path]] = defaultdict(list)  # with the files that take their start from it
    for file in files:
        parts = _parts(str(file))
        spans = (parts[start:end] for end in range(1, len(parts) + 1) for start in reversed(range(end)))
        source, starting = Source(), None
        for row in (by_parts[span] for span in spans if span in by_parts):
            source = replace(source, **{key: value for key, value in asdict(row.source).items() if value is not None})
            starting = row if row.source.start else starting
            assigned[file] = source
            fitted[row] += []
        if starting and not any(file.suffix.lower() in suffixes for suffixes in NOT_MEDIA.values()):
            _check_start(source, starting.place)
            fitted[starting].append(file)
    for row, started in fitted.items():
        if len(started) > 1:
            raise AbosError(
                f"{row.place}: one start time fits both {started[0]} and {started[1]}; give each its own row"
            )
    return assigned, [row for row in rows if row not in fitted]
