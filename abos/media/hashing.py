"""Hashing a file while a demuxer reads it, so that a slow drive is read only once."""

import hashlib
import io
from typing import BinaryIO

BLOCK = 2**20  # bytes. A gap up to this size is read and hashed; beyond it, the demuxer is looking for an index


class HashingReader(io.RawIOBase):
    """Hashes what is read in order. What was passed over is read at the end. Closing it leaves the file open."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.digest, self.hashed = file, hashlib.sha256(), 0

    def fileno(self) -> int:
        return self.file.fileno()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self.file.seek(offset, whence)

    def read(self, size: int = -1, /) -> bytes:
        if 0 < (position := self.file.tell()) - self.hashed <= BLOCK:
            self.file.seek(self.hashed)
            self.read(position - self.hashed)
            self.file.seek(position)
        content = self.file.read(size)
        if position <= self.hashed < position + len(content):
            self.digest.update(memoryview(content)[self.hashed - position :])
            self.hashed = position + len(content)
        return content

    def sha256(self) -> str:
        """Of the whole file."""
        self.file.seek(self.hashed)
        while self.read(BLOCK):
            pass
        return self.digest.hexdigest()
