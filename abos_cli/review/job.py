"""The page's one long task, such as an export: its progress, and cancelling it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Lock

import abos
from abos_models.errors import AbosError


class Job:
    def __init__(self) -> None:
        self.share = 0.0
        self._running, self._cancelled = Lock(), Event()

    @contextmanager
    def running(self) -> Iterator[Callable[[abos.Progress], None]]:
        """Yields the `progress` callback for the library, which raises once the job is cancelled."""
        if not self._running.acquire(blocking=False):
            raise AbosError("another export or preview is being made; wait for it, or cancel it")
        try:
            self._cancelled.clear()
            yield self._report
        finally:
            self.share = 0
            self._running.release()

    def _report(self, progress: abos.Progress) -> None:
        if self._cancelled.is_set():
            raise AbosError("it was cancelled")
        self.share = progress.share

    def cancel(self) -> None:
        """Returns once the task has stopped, and has removed what it wrote."""
        self._cancelled.set()
        with self._running:
            pass
