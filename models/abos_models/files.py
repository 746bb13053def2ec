"""Hashing a file, and writing one so that a crash leaves the old content or the new."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import BinaryIO


def sha256_of(source: Path | BinaryIO) -> str:
    """Of the whole file. An open one is left at its start."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return sha256_of(file)
    source.seek(0)
    digest = hashlib.file_digest(source, "sha256")  # type: ignore[call-overload]
    source.seek(0)
    return digest.hexdigest()


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """The file is readable by its owner only."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".part")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
