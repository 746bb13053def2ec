"""What the routes share: the case that is served, the request's body, and where new files go."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from threading import RLock
from typing import TypeVar

import msgspec
from flask import current_app, request

import abos
from abos.export import Previews
from abos_cli.review.jobs import Jobs
from abos_models.errors import AbosError

T = TypeVar("T")


@dataclass
class Review:
    case: abos.Case
    reason: str | None  # for the log, where the reviewer gives none
    previews: Previews
    jobs: Jobs = field(default_factory=Jobs)
    deciding: RLock = field(default_factory=RLock)  # held from checking a mark to changing it
    serials: Iterator[int] = field(default_factory=count)
    clips: dict[str, bytes] = field(default_factory=dict)  # the latest preview by its job's key, in memory alone

    def why(self, given: str) -> str | None:
        return given.strip() or self.reason


def review() -> Review:
    return current_app.extensions["review"]


def body(kind: type[T]) -> T:
    try:
        return msgspec.json.decode(request.get_data(), type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise AbosError(f"the request cannot be read: {error}") from error


def free_path(label: str, suffix: str = "") -> Path:
    """A new name in the folder in which the server was started. The page never gives a path to write to."""
    stem = re.sub(r"\W+", "-", label).strip("-")[:50]
    return next(path for n in count(1) if not (path := Path(f"{stem}-{n}{suffix}").absolute()).exists())
