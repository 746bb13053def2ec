"""Rows as CSV, in which a user's text stays text."""

import csv
import io
from collections.abc import Iterable
from typing import TextIO

from abos.text import Row, inert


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
