"""Discovery: finding the files under some paths without following links, their signatures, and their types by name."""

import hashlib
import os
import stat
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePath
from typing import BinaryIO

from abos_models.files import sha256_of

QUICKLY_HASHED = 64_000_000  # bytes. A larger file is not hashed just to see whether it is still there
JUNCTION = 0xA0000003  # IO_REPARSE_TAG_MOUNT_POINT: Windows' link to a folder, which `lstat` calls a folder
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
    """A path that is not read, with its state and why: anything but a regular file or a folder that was entered."""

    state: str
    reason: str


# By path: a regular file's signature, or why it has none. Paths are bytes, since a drive may hold millions of files.
FileListing = dict[bytes, str | Unopened]


def signature(status: os.stat_result) -> str:
    """A file's size and dates, which change whenever its content may have. The ctime catches a restored mtime."""
    changed = status.st_ctime_ns
    if sys.platform == "win32":  # from Python 3.12, its lstat and fstat agree only on when the file was made
        changed = getattr(status, "st_birthtime_ns", changed)
    return f"{status.st_size}:{status.st_mtime_ns}:{changed}"


def size_in(signed: str | Unopened | None) -> int:
    return int(signed.partition(":")[0]) if isinstance(signed, str) else 0


def modified_in(signed: str | None) -> str | None:
    return signed and signed.split(":")[1]


def still_holds(path: Path, signed: str | None, sha256: str | None) -> bool:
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


def walk_files(roots: Iterable[Path], database_name: str) -> FileListing:
    """List all files, by name. A folder that holds a file named `database_name` is a store, and is not entered."""
    listing: FileListing = {}
    for root in map(os.fsencode, roots):
        waiting = [root]
        while waiting:
            path = waiting.pop()
            try:
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode):
                    listing[path] = signature(status)
                elif stat.S_ISLNK(status.st_mode) or (
                    path != root and getattr(status, "st_reparse_tag", 0) == JUNCTION
                ):
                    listing[path] = Unopened("skipped", "a link, which is followed only if you name it")
                elif not stat.S_ISDIR(status.st_mode):
                    listing[path] = Unopened("skipped", "a pipe, socket or device")
                elif path != root and os.fsdecode(os.path.basename(path)).lower() in SYSTEM_FOLDERS:
                    listing[path] = Unopened("skipped", "a system folder")
                elif database_name.encode() in (names := os.listdir(path)):
                    listing[path] = Unopened("skipped", "an abos store")
                else:
                    folder = os.path.join(path, b"")
                    waiting += [folder + name for name in sorted(names, reverse=True)]
            except OSError as error:
                listing[path] = Unopened("failed", f"cannot be opened: {error.strerror}")
    return listing


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


PICTURES = _suffixes("jpg jpeg jpe jfif mpo png webp tif tiff bmp gif heic heif hif avif jp2 jxl ppm pgm")
VIDEOS = _suffixes(
    "mp4 m4v m4s mov 3gp mkv webm avi mts m2ts mpg mpeg wmv asf flv ogv h264 264 h265 265 hevc dav dv mxf"
)
MOTION_JPEG = _suffixes("mjpg mjpeg")
# Judged by name, since by content their small preview would pass for the picture.
CAMERA_RAW = _suffixes("dng nef nrw cr2 cr3 arw orf rw2 raf pef srw")
ARCHIVES = _suffixes("zip 7z rar tar gz tgz bz2 xz iso")
PLAYLISTS = _suffixes("m3u m3u8 pls xspf asx mpd sdp ffconcat lnk url webloc")
NOT_MEDIA = {
    "a document": _suffixes(
        "txt md csv tsv log json xml html htm ini cfg inf rtf pdf doc docx xls xlsx ppt pptx odt ods odp srt vtt xmp"
    ),
    "a program or its data": _suffixes(
        "exe dll msi sys so dylib jar pyc bat sh chm ico ttf otf db sqlite onnx safetensors"
    ),
    "sound only": _suffixes("mp3 wav m4a aac flac ogg opus wma"),
    "a playlist or shortcut, which is never followed": PLAYLISTS,
}
MAGIC = {b"%PDF": "a document", b"\x7fELF": "a program", b"MZ": "a program", b"SQLite format": "a database"}
LITTER = {".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", ".nomedia", ".localized", ".gitkeep"}


def is_named_as_no_media(path: PurePath) -> bool:
    return bool(known_kind(path, b""))


def known_kind(path: PurePath, head: bytes) -> str | None:
    """What the file is if it is not media, as far as its name or its first bytes tell."""
    if path.name.lower() in LITTER or path.name.startswith("._"):
        return "system litter"
    by_suffix = (kind for kind, suffixes in NOT_MEDIA.items() if path.suffix.lower() in suffixes)
    return next(chain(by_suffix, (kind for magic, kind in MAGIC.items() if head.startswith(magic))), None)
