"""Telling what a file is. Its content decides; its name only tells damaged media from what never was any."""

from pathlib import PurePath
from typing import TYPE_CHECKING, BinaryIO

from abos.media.frames import NotMediaError, UnreadableError
from abos.media.kinds import ARCHIVES, CAMERA_RAW, MOTION_JPEG, PICTURES, VIDEOS, known_kind
from abos.media.stills import Still

if TYPE_CHECKING:
    from abos.media.video import Video

STREAM_STARTS = (b"\0\0\1", b"\0\0\0\1", b"G")  # MPEG's start codes, and a transport stream's
APPLE_DOUBLE = b"\x00\x05\x16\x07"
BINARY = frozenset(range(32)) - frozenset(b"\t\n\f\r\x1b")


def _open_video(file: BinaryIO, form: str | None = None) -> "Video | None":
    from abos.media.video import Video  # so that a search for a picture does not wait for FFmpeg

    return Video.open(file, form)


def open_media(file: BinaryIO, path: PurePath) -> "Still | Video":
    """Reads headers only. Raises NotMediaError or UnreadableError, whose messages complete "the file is ..."."""
    suffix = path.suffix.lower()
    file.seek(0)
    head = file.read(4096)
    if head.startswith(APPLE_DOUBLE):
        raise NotMediaError("system litter")
    if suffix in CAMERA_RAW:
        raise UnreadableError("a camera's raw file; develop it as JPEG or TIFF first")
    if head and suffix in MOTION_JPEG and (video := _open_video(file, "mjpeg")):
        return video
    kind = known_kind(path, head)
    try:
        if head and (still := Still.open(file)):
            return (_open_video(file, "mjpeg") if still.is_first_of_many() else None) or still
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


def open_video(file: BinaryIO, path: PurePath) -> "Video":
    """One that `open_media` has opened before."""
    video = open_media(file, path)
    assert not isinstance(video, Still)
    return video
