"""Finding every file under the paths that a user named, without following links."""

import os
import stat
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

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
class Unopened:
    """Anything that is neither a regular file nor a folder that was entered."""

    state: str
    reason: str


# By path: a regular file's signature, or why there is none. Plain bytes, since a drive may hold millions of files.
Listing = dict[bytes, str | Unopened]


def signature(status: os.stat_result) -> str:
    """Changes whenever the content may have. The change time catches an edit that keeps the size and the date."""
    changed = status.st_ctime_ns
    if sys.platform == "win32":  # from Python 3.12, its lstat and fstat agree only on when the file was made
        changed = getattr(status, "st_birthtime_ns", changed)
    return f"{status.st_size}:{status.st_mtime_ns}:{changed}"


def size_in(signed: str | Unopened) -> int:
    return int(signed.partition(":")[0]) if isinstance(signed, str) else 0


def walk(roots: Iterable[Path], record: str) -> Listing:
    """In order of name. A folder with a file named `record` is a store, and is not entered."""
    listing: Listing = {}
    for root in map(os.fsencode, roots):
        waiting = [root]
        while waiting:
            path = waiting.pop()
            try:
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode):
                    listing[path] = signature(status)
                elif stat.S_ISLNK(status.st_mode):
                    listing[path] = Unopened("skipped", "a link, which is followed only if you name it")
                elif not stat.S_ISDIR(status.st_mode):
                    listing[path] = Unopened("skipped", "a pipe, socket or device")
                elif path != root and os.fsdecode(os.path.basename(path)).lower() in SYSTEM_FOLDERS:
                    listing[path] = Unopened("skipped", "a system folder")
                elif record.encode() in (names := os.listdir(path)):
                    listing[path] = Unopened("skipped", "an abos store")
                else:
                    folder = os.path.join(path, b"")
                    waiting += [folder + name for name in sorted(names, reverse=True)]
            except OSError as error:
                listing[path] = Unopened("failed", f"cannot be opened: {error.strerror}")
    return listing
