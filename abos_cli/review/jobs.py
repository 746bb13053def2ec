"""Long tasks, such as an export. One runs at a time, on a thread of its own, so it outlasts a reload of the page."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event, Lock, Thread
from typing import Literal

import abos
from abos.text import Row
from abos_cli.review.wording import for_the_page
from abos_models.errors import AbosError

Report = Callable[[abos.Progress], None]
Work = Callable[[Report], Row]


class _CancelledError(AbosError):
    pass


@dataclass
class Job:
    kind: str
    title: str
    cancellable: bool  # whether it reports progress, which is where it can be stopped
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    share: float = 0
    result: Row | None = None
    error: str | None = None


class Jobs:
    def __init__(self) -> None:
        self.all: list[Job] = []  # oldest first
        self._starting, self._cancelled = Lock(), Event()
        self._thread: Thread | None = None

    def start(self, job: Job, work: Work) -> Job:
        with self._starting:
            if self.all and self.all[-1].state == "running":
                raise AbosError(f"another task is running ({self.all[-1].title}); wait for it, or cancel it")
            self._cancelled.clear()
            self.all.append(job)
            self._thread = Thread(target=self._run, args=[job, work])
            self._thread.start()
        return job

    def _run(self, job: Job, work: Work) -> None:
        def report(progress: abos.Progress) -> None:
            if self._cancelled.is_set():
                raise _CancelledError
            job.share = progress.share

        try:
            job.result, job.state = work(report), "done"
        except _CancelledError:
            job.state = "cancelled"
        except Exception as error:  # a job that stayed "running" would block every later one
            if not isinstance(error, AbosError | OSError):
                logging.getLogger(__name__).exception(job.title)
            job.error, job.state = for_the_page(error), "failed"

    def find(self, key: str) -> Job:
        for job in self.all:
            if job.key == key:
                return job
        raise AbosError("there is no such task")

    def cancel(self, key: str | None = None) -> None:
        """Cancel that job, or whichever runs. Returns once it has stopped, and has removed what it wrote."""
        with self._starting:
            if self._thread and key in (None, self.all[-1].key):
                self._cancelled.set()
                self._thread.join()
