"""Telling what a file is. Its content decides; its name only tells damaged media from what never was any."""

from itertools import chain
from pathlib import PurePath
from typing import TYPE_CHECKING, BinaryIO

from abos.media.frames import NotMediaError, UnreadableError
from abos.media.stills import Still

if TYPE_CHECKING:
    from abos.media.video import Video


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


PICTURES = _suffixes("jpg jpeg jpe jfif mpo png webp tif tiff bmp gif heic heif hif avif jp2 jxl ppm pgm")
VIDEOS = _suffixes("mp4 m4v mov 3gp mkv webm avi mts m2ts mpg mpeg wmv asf flv ogv h264 264 h265 265 hevc dav")
MOTION_JPEG = _suffixes("mjpg mjpeg")  # by its content, the first frame would pass for the whole file
CAMERA_RAW = _suffixes("dng nef nrw cr2 cr3 arw orf rw2 raf pef srw")  # and here a small preview would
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
VIDEO_BYTES_A_SECOND = 250_000
STREAM_STARTS = (b"\0\0\1", b"\0\0\0\1", b"G")  # MPEG's start codes, and a transport stream's
APPLE_DOUBLE = b"\x00\x05\x16\x07"
BINARY = frozenset(range(32)) - frozenset(b"\t\n\f\r\x1b")


def expected_frames(path: PurePath, size: int, fps: float) -> float:
    """A guess, without opening the file, at how many frames of it will be examined. For the time left."""
    suffix = path.suffix.lower()
    if any(suffix in suffixes for suffixes in NOT_MEDIA.values()):
        return 0.001
    return 1 if suffix in PICTURES else max(1, size / VIDEO_BYTES_A_SECOND * fps)


def _known_kind(path: PurePath, head: bytes) -> str | None:
    """What the file is if it is not media, as far as its name or its first bytes tell."""
    if path.name.lower() in LITTER or path.name.startswith("._"):
        return "system litter"
    by_suffix = (kind for kind, suffixes in NOT_MEDIA.items() if path.suffix.lower() in suffixes)
    return next(chain(by_suffix, (kind for magic, kind in MAGIC.items() if head.startswith(magic))), None)


def _open_video(file: BinaryIO, form: str | None = None) -> "Video | None":
    from abos.media.video import Video  # so that a search for a picture does not wait for FFmpeg

    return Video.open(file, form)


def open_media(file: BinaryIO, path: PurePath) -> "Still | Video":
    """Reads headers only. Raises NotMediaError or UnreadableError, whose messages complete "the file is ..."."""
    suffix = path.suffix.lower()
    head = file.read(4096)
    if head.startswith(APPLE_DOUBLE):
        raise NotMediaError("system litter")
    if suffix in CAMERA_RAW:
        raise UnreadableError("a camera's raw file; develop it as JPEG or TIFF first")
    if head and suffix in MOTION_JPEG and (video := _open_video(file, "mjpeg")):
        return video
    kind = _known_kind(path, head)
    try:
        if head and (still := Still.open(file)):
            return still
    except UnreadableError:
        if not kind:  # else it only begins like a picture, as a note about a BMW begins like a BMP
            raise
    # FFmpeg finds a stream anywhere in a file, such as in a document or an archive. There, it has to come first.
    doubted = kind or suffix in PICTURES | ARCHIVES
    if head and (video := _open_video(file)) and (not doubted or video.has_header or head.startswith(STREAM_STARTS)):
        return video
    if (kind and suffix not in PICTURES | VIDEOS) or kind == "system litter":
        raise NotMediaError(kind)
    if not head:
        raise UnreadableError("empty")
    if suffix in PICTURES | VIDEOS | MOTION_JPEG:
        raise UnreadableError(f"damaged, or not a {'picture' if suffix in PICTURES else 'video'} that abos can decode")
    if suffix in ARCHIVES:
        raise UnreadableError("an archive; unpack it to have its contents examined")
    if BINARY.isdisjoint(head):
        raise NotMediaError("text")
    raise UnreadableError("in an unknown format; if a recorder made it, export it as MP4 or AVI with its own player")
