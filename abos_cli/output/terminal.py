"""Results to stdout, notes to stderr. A file's name can hold anything, so text is made inert before it is shown."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from abos.text import inert

PAGE = 1000  # rows laid out at a time, so that a long table starts at once and fits in memory
NUMERIC = frozenset(("#", "rank", "id", "sighting", "similarity", "confidence", "detections"))


def say(text: object) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def print_json_lines(rows: Iterable[Mapping[str, object]]) -> None:
    sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)


def print_table(rows: Iterable[Mapping[str, object]], title: str | None = None) -> None:
    """A column without any value is left out."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else 100_000)  # in a pipe, a row stays one line
    console.on_broken_pipe = _reraise  # type: ignore[method-assign]
    if title:
        console.print(Text(inert(title), style="bold"))
    rows = iter(rows)
    page: Sequence[Mapping[str, object]]
    while page := list(islice(rows, PAGE)):
        names = [name for name in page[0] if any(row[name] is not None for row in page)]
        table = Table(box=None, pad_edge=False, header_style="bold cyan")
        for name in names:
            short = name in NUMERIC or name in ("box", "state")
            table.add_column(name, justify="right" if name in NUMERIC else "left", overflow="fold", no_wrap=short)
            if name in ("time", "entry", "start", "end"):  # so that it breaks after the date, and nowhere else
                table.columns[-1].width = len("15:09:26+01:00") if sys.stdout.isatty() else None
        for row in page:
            table.add_row(*(Text("" if row[name] is None else inert(row[name])) for name in names))
        console.print(table)


def _reraise() -> None:
    raise BrokenPipeError
