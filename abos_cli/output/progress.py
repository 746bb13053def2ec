"""Progress on stderr, with a rate and the time left: a bar on a terminal, and a line now and then elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from types import TracebackType

import abos
from abos.text import inert
from abos_cli.output.terminal import say

LINE_EVERY = 15  # seconds


class Meter:
    """`total` is the work to do, in any measure. The rate counts `unit`s."""

    def __init__(self, title: str, total: float, unit: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        self.title, self.total, self.unit = title, total, unit
        self.units, self.done = 0, 0.0
        self.started = self.began = self.spoke = time.monotonic()
        columns = TextColumn(title), BarColumn(20), TextColumn("{task.description}", markup=False)
        self.bar = Progress(
            *columns,
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not sys.stderr.isatty(),
        )
        self.task = self.bar.add_task("", total=total)

    def __enter__(self) -> "Meter":
        self.bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if not self.bar.disable:
            self.bar.stop()

    @property
    def rate(self) -> str:
        return f"{self.units / max(time.monotonic() - self.started, 1e-9):.1f} {self.unit}/s"

    def update(self, done: float, status: str, units: int = 1) -> None:
        self.units += units
        now = time.monotonic()
        if done < self.done:  # the next of several runs
            self.began = now
        self.done = done
        left = timedelta(seconds=round((now - self.began) * max(0, self.total - done) / done)) if done else "?"
        text = inert(f"{status}, {self.rate}, {left} left")
        self.bar.update(self.task, completed=done, description=text)
        if self.bar.disable and now - self.spoke >= LINE_EVERY:
            self.spoke = now
            say(f"{self.title} {text}")


@contextmanager
def progress_meter(title: str, unit: str, item: str = "") -> Iterator[Callable[["abos.Progress"], None]]:
    """A `progress` callback for the library. Its meter appears only if there is work to do."""
    with ExitStack() as stack:
        meter = cache(lambda: stack.enter_context(Meter(title, 1, unit)))
        yield lambda now: meter().update(
            now.share, now.detail or f"{item}{now.item:,} of {now.items:,}", now.examined - meter().units
        )
