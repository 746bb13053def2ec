"""What a file's name and first bytes say that it is. It imports nothing heavy."""

from itertools import chain
from pathlib import PurePath


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


PICTURES = _suffixes("jpg jpeg jpe jfif mpo png webp tif tiff bmp gif heic heif hif avif jp2 jxl ppm pgm")
VIDEOS = _suffixes("mp4 m4v mov 3gp mkv webm avi mts m2ts mpg mpeg wmv asf flv ogv h264 264 h265 265 hevc dav dv mxf")
MOTION_JPEG = _suffixes("mjpg mjpeg")
CAMERA_RAW = _suffixes("dng nef nrw cr2 cr3 arw orf rw2 raf pef srw")  # by content, a small preview would pass for it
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
