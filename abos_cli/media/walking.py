"""Finding every file under the paths that a user named, without following links."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from abos_cli.store.layout import RECORD

SYSTEM_FOLDERS = {
    ".spotlight-v100",
    ".fseventsd",
    ".temporaryitems",
    "system volume information",
    "__macosx",
    "@eadir",
    ".git",
}


@dataclass(frozen=True)
class Entry:
    path: Path
    signature: str | None = None  # of a regular file; anything else has a state and a reason instead
    state: str | None = None
    reason: str | None = None
    size: int = 0


def signature(status: os.stat_result) -> str:
    """Changes whenever the content may have. The change time catches an edit that keeps the size and the date."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def walk(root: Path) -> Iterator[Entry]:
    """In order of name. A folder is yielded only if it is not entered."""
    waiting = [root]
    while waiting:
        path = waiting.pop()
        try:
            status = path.lstat()
            if stat.S_ISREG(status.st_mode):
                yield Entry(path, signature(status), size=status.st_size)
            elif stat.S_ISLNK(status.st_mode):
                yield Entry(path, None, "skipped", "a link, which is followed only if you name it")
            elif not stat.S_ISDIR(status.st_mode):
                yield Entry(path, None, "skipped", "a pipe, socket or device")
            elif path != root and path.name.lower() in SYSTEM_FOLDERS:
                yield Entry(path, None, "skipped", "a system folder")
            elif RECORD in (names := os.listdir(path)):
                yield Entry(path, None, "skipped", "an abos store")
            else:
                waiting += [path / name for name in sorted(names, reverse=True)]
        except OSError as error:
            yield Entry(path, None, "failed", f"cannot be opened: {error.strerror}")
