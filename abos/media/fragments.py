"""MP4 that is not whole in one file: fragments, whose header is a file of its own, and recordings without an index."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path, PurePath
from typing import BinaryIO

from abos.media.frames import UnreadableError

FRAGMENT_STARTS = b"styp", b"sidx", b"moof", b"emsg", b"prft"
LARGEST_HEADER = 2**20  # bytes
MOST_BOXES = 32  # that are read to tell what a file is
NO_INDEX = (
    "an MP4 without its index (the moov box), as when a recorder loses power or is still writing; "
    "a repair tool such as untrunc can rebuild that from a whole file of the same camera"
)


def _boxes(file: BinaryIO) -> Iterator[bytes]:
    offset, end = 0, file.seek(0, io.SEEK_END)
    while offset + 8 <= end:
        file.seek(offset)
        head = file.read(16)
        yield head[4:8]
        size = int.from_bytes(head[:4])
        if (size := int.from_bytes(head[8:]) if size == 1 else size) < 8:
            return
        offset += size


def _first_boxes(file: BinaryIO) -> list[bytes]:
    return list(islice(_boxes(file), MOST_BOXES))


def lacks_index(file: BinaryIO) -> bool:
    boxes = _first_boxes(file)
    return boxes[:1] == [b"ftyp"] and b"mdat" in boxes and not {b"moov", b"meta"} & set(boxes)


def is_header(file: BinaryIO) -> bool:
    """Whether it is the initialisation segment of fragments, which describes their streams and has no frames."""
    if file.seek(0, io.SEEK_END) > LARGEST_HEADER or (boxes := _first_boxes(file))[:1] != [b"ftyp"]:
        return False
    file.seek(0)
    return b"moov" in boxes and b"mdat" not in boxes and b"mvex" in file.read()


def _header_beside(path: PurePath) -> bytes:
    """The header in the same folder. Of several, the one whose name is most like the fragment's."""
    names: list[str] = []
    with suppress(OSError):
        names = sorted(name for name in os.listdir(path.parent) if "init" in name.lower()) if path.name else []
    for name in sorted(names, key=lambda name: -SequenceMatcher(None, name, path.name).ratio()):
        if (other := Path(path.parent, name)).is_file() and not other.is_symlink():
            with suppress(OSError), other.open("rb") as file:
                if is_header(file):
                    file.seek(0)
                    return file.read()
    raise UnreadableError("a fragment of an MP4; put its header, such as init.mp4, in the same folder")


class _Joined(io.RawIOBase):
    """A header and then a file, read as one. Closing it leaves the file open."""

    def __init__(self, header: bytes, file: BinaryIO) -> None:
        self.header, self.file, self.position = header, file, 0

    def fileno(self) -> int:
        return self.file.fileno()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.position, len(self.header) + self.file.seek(0, io.SEEK_END))[whence]
        if position < 0:
            raise ValueError("before the start")
        self.position = position
        return position

    def read(self, size: int = -1, /) -> bytes:
        content = self.header[self.position :][: None if size < 0 else size]
        self.file.seek(max(0, self.position - len(self.header)))
        content += self.file.read(-1 if size < 0 else size - len(content))
        self.position += len(content)
        return content


def with_header(file: BinaryIO, path: PurePath) -> BinaryIO:
    """A fragment as a whole MP4."""
    return _Joined(_header_beside(path), file)  # type: ignore[return-value]
