"""Move detection. A file that has moved keeps its ids, camera and time; a copy of a file on an unplugged drive does
not.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from abos.media import FileListing, modified_in, size_in, still_holds
from abos.store import FileRow, Files, Store

NEIGHBOURS = 50  # files around the old path that are checked
MOST = 0.75  # the share of those that must be found


def _shared_end(a: Path, b: Path) -> int:
    pairs = zip(reversed(a.parts[1:]), reversed(b.parts[1:]), strict=False)
    return next((count for count, (one, other) in enumerate([*pairs, ("", None)]) if one != other))


def _is_vacant(folder: Path) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return True


def _has_size(paths: Iterable[Path], size: int) -> bool:
    for path in paths:
        with suppress(OSError):
            if os.lstat(path).st_size == size:
                return True
    return False


class Moves:
    """Tells, for the files that wait to be read, which ones the store knows under another path."""

    def __init__(self, store: Store, waiting: FileListing) -> None:
        self.files, self.sizes = Files(store), {size_in(listed) for listed in waiting.values()}
        self.only_one = len(waiting) == 1
        self.verdicts: dict[tuple[Path, Path, Path], bool] = {}

    def origin(self, path: Path, signature: str, sha256: str) -> int | None:
        """The `files` row of the file that has moved here, if any. Among copies, the one with the most similar path."""
        gone = (
            row
            for row in self.files.holders(sha256)
            if row.replaced or not still_holds(row.path, row.signature, sha256)
        )
        for row in sorted(gone, key=lambda row: (row.path != path, -_shared_end(row.path, path))):
            same_date = modified_in(row.signature) == modified_in(signature)
            if row.path == path or (same_date and row.path.parent == path.parent) or self._along(row, path, same_date):
                return row.id
        return None

    def _along(self, row: FileRow, path: Path, same_date: bool) -> bool:
        """Whether most files around the old path are still there, or have moved too. If not, its drive is unplugged."""
        around = row.path.parent
        for folder in row.path.parents[:-1] if _is_vacant(around) else ():
            if not _is_vacant(folder):
                break
            around = folder
        up = max(0, _shared_end(row.path.parent, path.parent))
        before, now = row.path.parents[up], path.parents[up]
        if (around, before, now) not in self.verdicts:
            neighbours = self.files.examined_under(around, NEIGHBOURS)
            if all(each.id == row.id for each in neighbours):
                return same_date or self.only_one
            found = [
                size_in(each.signature) in self.sizes
                or _has_size(
                    [each.path, *([now / each.path.relative_to(before)] if each.path.is_relative_to(before) else [])],
                    size_in(each.signature),
                )
                for each in neighbours
            ]
            self.verdicts[around, before, now] = sum(found) >= MOST * len(found)
        return self.verdicts[around, before, now]
