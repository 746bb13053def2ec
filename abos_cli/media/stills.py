"""A still picture in any common format, as upright 8-bit RGB."""

import io
import threading
import warnings
from contextlib import suppress
from datetime import datetime
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from abos_cli.media.frames import MAX_PIXELS, TOO_LARGE, Frame, UnreadableError

# Naming the formats keeps out those, such as PostScript, that Pillow would hand to another program.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
OWN_MARK = ("Software", "abos")  # a text chunk in every picture that abos writes


class _Salvaging(threading.local):
    """Pillow has one switch for all threads. This stands in for it, so that no other thread misses its damage."""

    on = False

    def __bool__(self) -> bool:
        return self.on


ImageFile.LOAD_TRUNCATED_IMAGES = _salvaging = _Salvaging()  # type: ignore[assignment]
pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", module="PIL")


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # converting these directly would clip them to white
        values = np.asarray(image)
        top = values.max()
        white = 1 if image.mode == "F" and top <= 1 else 255 if top <= 255 else max(top, 65535)
        image = Image.fromarray((values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8))
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image if image.mode == "RGB" else image.convert("RGB")


class Still:
    """Opening reads the header alone. A decoder meets damage with errors of every kind, so all are caught."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.gap: str | None = None  # what `read` could not give
        self.damaged = False
        self.image = self._open()

    @classmethod
    def open(cls, file: BinaryIO) -> "Still | None":
        """None if the content is in no picture format."""
        try:
            return cls(file)
        except UnidentifiedImageError:
            return None

    def _open(self) -> Image.Image:
        self.file.seek(0)
        try:
            image = Image.open(self.file, formats=FORMATS)
        except (UnidentifiedImageError, MemoryError):
            raise
        except Image.DecompressionBombError as error:
            raise UnreadableError(TOO_LARGE) from error
        except Exception as error:
            raise UnreadableError(f"a damaged picture: {error}") from error
        if image.width * image.height > MAX_PIXELS:
            raise UnreadableError(TOO_LARGE)
        return image

    @property
    def own(self) -> bool:
        return self.image.info.get(OWN_MARK[0]) == OWN_MARK[1]

    def read(self) -> Frame:
        """As much as can be decoded. `gap` then says what was left."""
        try:
            self.image.load()
        except MemoryError:
            raise
        except Exception as error:
            self._salvage(error)
        with suppress(Exception):
            # An MPO's further pictures are previews or depth maps of the first.
            if self.image.format != "MPO" and (count := getattr(self.image, "n_frames", 1)) > 1:
                self.gap = f"only the first of its {count} pictures was read"
        with suppress(Exception):  # damaged EXIF leaves the picture as it is stored
            ImageOps.exif_transpose(self.image, in_place=True)
        return Frame(np.asarray(_rgb(self.image)))

    def _salvage(self, damage: Exception) -> None:
        self.damaged, self.gap = True, f"damaged, and readable only in part: {damage}"
        self.image = self._open()
        _salvaging.on = True
        try:
            self.image.load()
        except Exception as error:
            raise UnreadableError(f"a damaged picture: {damage}") from error
        finally:
            _salvaging.on = False
        if len(self.image.convert("L").getcolors() or ()) == 1:  # nothing but the decoder's filling
            raise UnreadableError(f"a damaged picture: {damage}") from damage

    def taken(self) -> datetime | None:
        """When the shutter opened, by the camera's clock, and with its offset from UTC if EXIF has one."""
        moment = None
        with suppress(Exception):
            tags = self.image.getexif().get_ifd(ExifTags.IFD.Exif)
            text = tags[ExifTags.Base.DateTimeOriginal].strip("\0 ")
            moment = datetime.strptime(text, "%Y:%m:%d %H:%M:%S")
            moment = datetime.strptime(
                text + tags[ExifTags.Base.OffsetTimeOriginal].strip("\0 "), "%Y:%m:%d %H:%M:%S%z"
            )
        return moment if moment and 1900 < moment.year < 9000 else None
