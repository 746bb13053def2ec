"""One picture, however a caller gives it: a path, an open file, a frame of a video, a PIL image or an array."""

import hashlib
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import Image

from abos.media.frames import Frame, NotMediaError, UnreadableError
from abos.media.opening import open_media
from abos.media.stills import Still, upright_rgb
from abos_models.errors import AbosError
from abos_models.files import sha256_of
from abos_models.pictures import Pixels

if TYPE_CHECKING:
    from abos.media.video import Video

LARGEST_PIPED = 500_000_000  # bytes

Picture = str | os.PathLike[str] | BinaryIO | Image.Image | Pixels


def label_of(picture: Picture) -> str:
    """A path as it was given, and - for an open file, as for stdin."""
    if isinstance(picture, str | os.PathLike):
        return os.fspath(picture)
    return "<picture>" if isinstance(picture, Image.Image | np.ndarray) else "-"


def read_picture(picture: Picture, frame: int | None = None, seconds: float | None = None) -> tuple[Frame, str]:
    """With the SHA-256 of its file, or else of its pixels. `frame` or `seconds` chooses one of a video's frames."""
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
    for found in video.frames(lambda each: each.number == frame if at is None else each.pace >= at - 1e-6):
        return found
    raise AbosError("the video ends before that frame")


def _read(file: BinaryIO, path: Path, frame: int | None, seconds: float | None) -> tuple[Frame, str]:
    try:
        media = open_media(file, path)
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
