"""Finding every file under the paths that a user named, without following links."""

import hashlib
import os
import stat
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from abos_models.files import sha256_of

QUICKLY_HASHED = 64_000_000  # bytes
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


def size_in(signed: str | Unopened | None) -> int:
    return int(signed.partition(":")[0]) if isinstance(signed, str) else 0


def modified_in(signed: str | None) -> str | None:
    return signed and signed.split(":")[1]


def holds(path: Path, signed: str | None, sha256: str | None) -> bool:
    """Whether a file is still there as it was. If only its dates differ, a small one is hashed to tell."""
    try:
        now = signature(os.lstat(path))
    except OSError:
        return False
    if not (signed and sha256) or now == signed:
        return True
    if size_in(now) != size_in(signed) or size_in(now) > QUICKLY_HASHED:
        return size_in(now) == size_in(signed) and modified_in(now) == modified_in(signed)
    try:
        return path.is_file() and sha256_of(path) == sha256
    except OSError:
        return True


def begins_with(file: BinaryIO, size: int, sha256: str) -> bool:
    """Whether its first bytes are a file that was hashed before, as when a recorder has added to it."""
    digest = hashlib.sha256()
    file.seek(0)
    for done in range(0, size, 2**20):
        digest.update(file.read(min(2**20, size - done)))
    return size > 0 and digest.hexdigest() == sha256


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
