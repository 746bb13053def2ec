"""Probing: opening a file as a still or a video, and reading one picture in any form that a caller may give.

A file's content decides what it is. Its name only tells damaged media from a file that never was media.
"""

import hashlib
import io
import os
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import Image

from abos.media.discovery import ARCHIVES, CAMERA_RAW, MOTION_JPEG, PICTURES, VIDEOS, known_kind
from abos.media.fragments import FRAGMENT_STARTS, NO_INDEX, is_header, lacks_index, with_header
from abos.media.frames import Frame, NotMediaError, UnreadableError
from abos.media.stills import Still, upright_rgb
from abos_models.errors import AbosError
from abos_models.files import sha256_of
from abos_models.pictures import Pixels

if TYPE_CHECKING:
    from abos.media.video import Video

STREAM_STARTS = (b"\0\0\1", b"\0\0\0\1", b"G")  # MPEG's start codes, and a transport stream's
APPLE_DOUBLE = b"\x00\x05\x16\x07"
BINARY = frozenset(range(32)) - frozenset(b"\t\n\f\r\x1b")
LARGEST_PIPED = 500_000_000  # bytes

Picture = str | os.PathLike[str] | BinaryIO | Image.Image | Pixels


def _open_video(file: BinaryIO, form: str | None = None) -> "Video | None":
    from abos.media.video import Video

    return Video.open(file, form)


def _as_video(still: Still) -> "Video | None":
    """A file that begins as a still may be Motion JPEG, or a motion photo."""
    if still.is_first_of_many():
        return _open_video(still.file, "mjpeg")
    if still.image.format in ("JPEG", "MPO", "HEIF", "AVIF") and still.video_offset:
        from abos.media.motion_photo import MotionPhoto

        return MotionPhoto.around(still)
    return None


def _open_fragment(file: BinaryIO, path: PurePath) -> "Video":
    if video := _open_video(whole := with_header(file, path)):
        return video
    whole.seek(0)
    if b"soun" in (header := whole.read(4096)) and b"vide" not in header:  # the handlers of its tracks
        raise NotMediaError("sound only")
    raise UnreadableError("a damaged fragment of an MP4")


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
    if head[4:8] == b"ftyp" and is_header(file):
        raise NotMediaError("the header of an MP4 in fragments, which is read with each of those")
    if head[4:8] in FRAGMENT_STARTS and not head[0]:
        return _open_fragment(file, path)
    kind = known_kind(path, head)
    try:
        if head and (still := Still.open(file)):
            return _as_video(still) or still
    except UnreadableError:
        if not kind:  # otherwise it only begins like a picture, as a note about a BMW begins like a BMP
            raise
    # FFmpeg finds a stream anywhere in a file, even inside a document or an archive. For those, it has to be at the
    # start.
    doubted = kind or suffix in PICTURES | ARCHIVES
    if head and (video := _open_video(file)) and (not doubted or video.has_header or head.startswith(STREAM_STARTS)):
        return video
    if (kind and suffix not in PICTURES | VIDEOS) or kind == "system litter":
        raise NotMediaError(kind)
    if not head:
        raise UnreadableError("empty")
    if lacks_index(file):
        raise UnreadableError(NO_INDEX)
    if suffix in PICTURES | VIDEOS | MOTION_JPEG:
        raise UnreadableError(f"damaged, or not a {'picture' if suffix in PICTURES else 'video'} that abos can decode")
    if suffix in ARCHIVES:
        raise UnreadableError("an archive; unpack it to have its contents examined")
    if BINARY.isdisjoint(head):
        raise NotMediaError("text")
    raise UnreadableError("in an unknown format; if a recorder made it, export it as MP4 or AVI with its own player")


def open_video(file: BinaryIO, path: PurePath) -> "Video":
    """Open a file that is known to be a video."""
    video = open_media(file, path)
    assert not isinstance(video, Still)
    return video


def label_of(picture: Picture) -> str:
    """A picture's name in messages: its path as given, "-" for an open file, or "<picture>"."""
    if isinstance(picture, str | os.PathLike):
        return os.fspath(picture)
    return "<picture>" if isinstance(picture, Image.Image | np.ndarray) else "-"


def read_picture(picture: Picture, frame: int | None = None, seconds: float | None = None) -> tuple[Frame, str]:
    """A picture, and the SHA-256 of its file or else of its pixels. `frame` or `seconds` chooses a video's frame."""
    if isinstance(picture, Image.Image | np.ndarray):
        _check_still(frame, seconds)
        pixels = _pixels(picture)
        return Frame(pixels), hashlib.sha256(pixels.data).hexdigest()
    try:
        if not isinstance(picture, str | os.PathLike):
            return _read(_piped(picture), Path(), frame, seconds)
        with open(picture, "rb") as file:
            return _read(file if file.seekable() else _piped(file), Path(picture), frame, seconds)
    except OSError as error:
        raise AbosError(f"cannot read it: {error.strerror}") from error


def _check_still(frame: int | None, seconds: float | None) -> None:
    if frame is not None or seconds is not None:
        raise AbosError("it is a still picture; --at and --frame are for video")


def _pixels(picture: Image.Image | Pixels) -> Pixels:
    pixels = upright_rgb(picture) if isinstance(picture, Image.Image) else picture
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise AbosError(f"it is {pixels.dtype} of shape {pixels.shape}; give RGB as uint8 of shape (height, width, 3)")
    return np.ascontiguousarray(pixels)


def _piped(file: BinaryIO) -> BinaryIO:
    if file.isatty():
        raise AbosError("pipe a picture in, or name a file")
    if len(content := file.read(LARGEST_PIPED + 1)) > LARGEST_PIPED:
        raise AbosError(f"it is over the limit of {LARGEST_PIPED // 1_000_000} MB for a pipe; name the file instead")
    return io.BytesIO(content)


def _video_frame(video: "Video", frame: int | None, at: float | None) -> Frame:
    if frame is None and at is None:
        raise AbosError("it is a video; choose a frame with --at SECONDS or --frame N")
    for found in video.frames(
        lambda x: x.number == frame if at is None else not x.track and x.sample_time >= at - 1e-6
    ):
        return found
    raise AbosError("the video ends before that frame")


def _read(file: BinaryIO, path: Path, frame: int | None, seconds: float | None) -> tuple[Frame, str]:
    try:
        media = open_media(file, path)
        if frame is None and seconds is None:
            media = getattr(media, "still", media)  # of a motion photo
        if isinstance(media, Still):
            _check_still(frame, seconds)
            found = media.read()
            if media.damaged:
                raise AbosError(f"it is {media.gap}")
        else:
            found = _video_frame(media, frame, seconds)
    except NotMediaError as error:
        raise AbosError(f"it is not a picture, but {error}") from error
    except UnreadableError as error:
        raise AbosError(f"it is {error}") from error
    return found, sha256_of(file)
