"""Results to stdout, notes to stderr. A file's name can hold anything, so text is made inert before it is shown."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Literal

from abos.text import inert

PAGE = 1000  # rows laid out at a time, so that a long table starts at once and fits in memory
PIPED_WIDTH, GUTTER, NARROWEST = 100, 2, 14
NUMERIC = frozenset(("#", "rank", "id", "sighting", "similarity", "confidence", "detections", "views"))
WRAPPED = frozenset(("camera", "where", "path", "note", "reason", "details", "sightings", "user", "model"))
# In this order, these columns are left out of a table that is too wide, if the column beside each says enough.
SPARE = (
    ("confidence", None),
    ("model", None),
    ("box", "sighting"),
    ("in sight", "entry"),
    ("in sight", "time"),
    ("at", "time"),
    ("path", "camera"),
    ("at", "in sight"),
    ("box", None),
    ("views", None),
    ("time from", None),
    ("id", "sighting"),
)


def say(text: object) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def print_json_lines(rows: Iterable[Mapping[str, object]]) -> None:
    sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)


def _fitted(columns: dict[str, list[str]], room: int, needed: Sequence[str]) -> dict[str, int]:
    """The columns to show, and their widths if none is wrapped."""
    from rich.cells import cell_len

    def says_enough(instead: str, name: str) -> bool:
        return instead in widths and all(a or not b for a, b in zip(columns[instead], columns[name], strict=True))

    # If free text is too long for any choice to fit, it is no reason to give up much else.
    for longest in room, 2 * NARROWEST:
        widths = {name: max(map(cell_len, (name, *cells))) for name, cells in columns.items() if any(cells)}
        for name, instead in (*SPARE, ("", None)):
            if (
                sum((min(width, longest) if x in WRAPPED else width) + GUTTER for x, width in widths.items())
                <= room + GUTTER
            ):
                return widths
            if name in widths and name not in needed and (instead is None or says_enough(instead, name)):
                del widths[name]
    return widths


def _print_plain(columns: dict[str, list[str]], widths: dict[str, int]) -> None:
    from rich.cells import cell_len

    def padded(name: str, cell: str) -> str:
        space = " " * (widths[name] - cell_len(cell))
        return space + cell if name in NUMERIC else cell + space

    lines = zip(*([padded(name, cell) for cell in (name, *columns[name])] for name in widths), strict=True)
    sys.stdout.writelines((" " * GUTTER).join(line).rstrip() + "\n" for line in lines)


def print_table(rows: Iterable[Mapping[str, object]], title: str | None = None, needed: Sequence[str] = ()) -> None:
    """It fits the terminal, or 100 columns. Empty and spare columns are left out, but not those that are `needed`.

    Times and ids are never cut. Free text wraps in a terminal; in a pipe, a row stays one line.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console, rows = Console(), iter(rows)
    console.on_broken_pipe = _reraise  # type: ignore[method-assign]
    if title:
        console.print(Text(inert(title), style="bold"), soft_wrap=True)
    while page := list(islice(rows, PAGE)):
        columns = {name: ["" if row[name] is None else inert(row[name]) for row in page] for name in page[0]}
        widths = _fitted(columns, console.width if sys.stdout.isatty() else PIPED_WIDTH, needed)
        least = sum(
            (min(width, NARROWEST // 2) if name in WRAPPED else width) + GUTTER for name, width in widths.items()
        )
        if not sys.stdout.isatty() or least > console.width:
            _print_plain(columns, widths)
            continue
        table = Table(box=None, pad_edge=False, header_style="bold cyan")
        for name in widths:
            justify: Literal["left", "right"] = "right" if name in NUMERIC else "left"
            table.add_column(name, justify=justify, overflow="fold", no_wrap=name not in WRAPPED)
        for cells in zip(*(columns[name] for name in widths), strict=True):
            table.add_row(*map(Text, cells))
        console.print(table)


def _reraise() -> None:
    raise BrokenPipeError
