"""What a store remembers of the files that it was told to forget: hashes, by which `index` leaves them out."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from abos.media.walking import begins_with, size_in
from abos.store.records import File
from abos.store.store import Store


def _hashed(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()


class Forgotten:
    """The caller holds a transaction around each change."""

    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def add(self, files: Iterable[File]) -> None:
        """A file that was not read, or has changed since, is known by its path until a run has seen it."""
        for file in files:
            if file.sha256:
                self.remember(file.path, size_in(file.signature), file.sha256)
            if file.outcome != "skipped" and not file.replaced and (not file.sha256 or file.overwritten):
                self.db.execute("INSERT INTO forgotten_paths VALUES (?, NULL, NULL)", (_hashed(file.path),))

    def remember(self, path: Path, size: int, sha256: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", (sha256,))
        query = "DELETE FROM forgotten_paths WHERE path_sha256 = ?1 AND coalesce(sha256, ?2) = ?2"
        self.db.execute(query, (_hashed(path), sha256))
        self.db.execute("INSERT INTO forgotten_paths VALUES (?, ?, ?)", (_hashed(path), size, sha256))

    def had(self, path: Path) -> bool:
        return bool(self.store.value("SELECT 1 FROM forgotten_paths WHERE path_sha256 = ?", _hashed(path)))

    def covers(self, file: BinaryIO, path: Path, sha256: str) -> bool:
        """Whether it is a forgotten file, or one that a recorder has added to since."""
        earlier = self.db.execute("SELECT size, sha256 FROM forgotten_paths WHERE path_sha256 = ?", (_hashed(path),))
        return bool(self.store.value("SELECT 1 FROM forgotten WHERE sha256 = ?", sha256)) or any(
            digest is None or begins_with(file, size, digest) for size, digest in earlier.fetchall()
        )

    def readmit(self, path: Path, sha256: str) -> None:
        self.db.execute("DELETE FROM forgotten WHERE sha256 = ?", (sha256,))
        self.db.execute("DELETE FROM forgotten_paths WHERE path_sha256 = ?", (_hashed(path),))
