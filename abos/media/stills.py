"""A still picture in any common format, as upright 8-bit RGB; and the small one that a store keeps of a detection."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from abos.media.frames import MAX_PIXELS, TOO_LARGE, Frame, UnreadableError
from abos_models.pictures import Pixels

# Naming the formats keeps out those, such as PostScript, that Pillow would hand to another program.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "JPEG2000", "PPM")
OWN_MARK = ("Software", "abos")  # a text chunk in every picture that abos writes
THUMBNAIL = (160, 160)


class _PillowSettings:
    """Pillow has one pixel limit and one switch for damaged pictures, for the whole process.

    Ours stand in only while some thread is reading a picture. The switch is then this object, which gives each reading
    thread its own answer, so that none misses its damage, and any other thread the program's.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.salvaging: dict[int, bool] = {}  # by reading thread
        self.limit, self.switch = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES

    def __bool__(self) -> bool:
        return self.salvaging.get(threading.get_ident(), bool(self.switch))

    @contextmanager
    def __call__(self, salvage: bool = False) -> Iterator[None]:
        with self.lock:
            if not self.salvaging:
                self.limit, self.switch = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
                Image.MAX_IMAGE_PIXELS = self.limit and max(self.limit, MAX_PIXELS)
                ImageFile.LOAD_TRUNCATED_IMAGES = self  # type: ignore[assignment]
            self.salvaging[threading.get_ident()] = salvage
        try:
            yield
        finally:
            with self.lock:
                del self.salvaging[threading.get_ident()]
                if not self.salvaging:
                    Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = self.limit, self.switch


_reading = _PillowSettings()


def _identify(file: BinaryIO) -> Image.Image:
    """HEIF's reader is called by name, since registering it would change what `Image.open` does for everyone."""
    try:
        return Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        import pillow_heif

        file.seek(0)
        if pillow_heif.get_file_mimetype(file.read(12)).startswith("image/hei"):
            file.seek(0)
            with suppress(SyntaxError):  # Pillow's word for "not my format"
                return pillow_heif.HeifImageFile(file)
        raise


def upright_rgb(image: Image.Image) -> Pixels:
    """Of a caller's picture, which stays as it is."""
    return np.asarray(_rgb(ImageOps.exif_transpose(image)))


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
            with _reading():
                image = _identify(self.file)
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
            with _reading():
                self.image.load()
        except MemoryError:
            raise
        except Exception as error:
            self._salvage(error)
        with suppress(Exception), _reading():
            # An MPO's further pictures are previews or depth maps of the first.
            if self.image.format != "MPO" and (count := getattr(self.image, "n_frames", 1)) > 1:
                self.gap = f"only the first of its {count} pictures was read"
        with suppress(Exception):  # damaged EXIF leaves the picture as it is stored
            ImageOps.exif_transpose(self.image, in_place=True)
        return Frame(np.asarray(_rgb(self.image)))

    def _salvage(self, damage: Exception) -> None:
        self.damaged, self.gap = True, f"damaged, and readable only in part: {damage}"
        self.image = self._open()
        try:
            with _reading(salvage=True):
                self.image.load()
        except Exception as error:
            raise UnreadableError(f"a damaged picture: {damage}") from error
        if len(self.image.convert("L").getcolors() or ()) == 1:  # nothing but the decoder's filling
            raise UnreadableError(f"a damaged picture: {damage}") from damage

    def taken(self) -> datetime | None:
        """When the shutter opened, by the camera's clock, and with its offset from UTC if EXIF has one."""
        moment = None
        with suppress(Exception), _reading():  # a PNG is decoded for this
            tags = self.image.getexif().get_ifd(ExifTags.IFD.Exif)
            text = tags[ExifTags.Base.DateTimeOriginal].strip("\0 ")
            moment = datetime.strptime(text, "%Y:%m:%d %H:%M:%S")
            moment = datetime.strptime(
                text + tags[ExifTags.Base.OffsetTimeOriginal].strip("\0 "), "%Y:%m:%d %H:%M:%S%z"
            )
        return moment if moment and 1900 < moment.year < 9000 else None


def thumbnail(crop: Pixels) -> bytes:
    image, file = Image.fromarray(crop), io.BytesIO()
    image.thumbnail(THUMBNAIL)
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def pixels_of(jpeg: bytes) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))
