"""A still picture in any common format, as upright 8-bit RGB; and the small one that a store keeps of a detection."""

import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from abos.media import jpeg
from abos.media.clocks import parse_time
from abos.media.frames import MAX_PIXELS, TOO_LARGE, Frame, UnreadableError
from abos.media.showing import in_standard_colours, is_standard, turned
from abos_models.errors import AbosError
from abos_models.pictures import Pixels

# Naming the formats keeps out those, such as PostScript, that Pillow would hand to another program.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "JPEG2000", "PPM")
OWN_MARK = ("Software", "abos")  # a text chunk in every picture that abos writes
THUMBNAIL = (160, 160)
LARGEST_SEARCHED = 2**28  # bytes of a file, for what lies beside its picture
CODED_COLOURS = re.compile(rb"colrnclx\0(.)\0(.)|\0\0\0\x04cICP(.)(.)", re.DOTALL)  # HEIF's and AVIF's, and PNG's
INNER_VIDEO = re.compile(rb"ftyp(?:mp4[12]|iso[2-9m]|qt  |avc1|3gp.|M4V )")
# Pairs of EXIF tags, a moment and its offset from UTC, by falling trust. DateTime is when the file was last edited.
DATED_BY = ("DateTimeOriginal", "OffsetTimeOriginal"), ("DateTimeDigitized", "OffsetTimeDigitized")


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
        image = Image.fromarray(_eight_bits(values, 1 if image.mode == "F" and top <= 1 else _white(top)))
    elif profile := _profile(image):
        with suppress(ImageCms.PyCMSError):
            plain, srgb = image if image.mode == "CMYK" else image.convert("RGB"), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(plain, profile, srgb, outputMode="RGB") or image
    return image if image.mode == "RGB" else image.convert("RGB")


def _white(top: float) -> float:
    """A sensor's 10, 12 or 14 bits are often stored as they are, in a file of 16."""
    return next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if top < 2**bits), top)


def _eight_bits(values: np.ndarray, white: float) -> Pixels:
    return (values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)


def _profile(image: Image.Image) -> ImageCms.ImageCmsProfile | None:
    """Its colours' profile, unless that is sRGB."""
    with suppress(KeyError, TypeError, OSError, ImageCms.PyCMSError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        return None if "srgb" in ImageCms.getProfileDescription(profile).lower() else profile
    return None


class Still:
    """Opening reads the header alone. A decoder meets damage with errors of every kind, so all are caught."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.gap: str | None = None  # what `read` could not give
        self.damaged = False
        self.corrected = False  # whether `read` gave other colours than a store of format 1 or 2 has seen
        self.image = self._open()
        # Of colours with 16 bits, Pillow keeps the upper eight.
        self.deep = any(re.search("RGB.?;16", str(tile[3])) for tile in getattr(self.image, "tile", ()))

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

    @cached_property
    def content(self) -> bytes:
        size = self.file.seek(0, io.SEEK_END)
        self.file.seek(0)
        return self.file.read(min(size, LARGEST_SEARCHED))

    def is_first_of_many(self) -> bool:
        """Whether it is a frame of Motion JPEG."""
        return self.image.format == "JPEG" and "mp" not in self.image.info and jpeg.is_followed(self.content)

    def read(self, turn: int = 0) -> Frame:
        """As much as can be decoded. `gap` then says what was left."""
        form = self.image.format
        try:
            with _reading():
                self.image.load()
        except MemoryError:
            raise
        except Exception as error:
            self._salvage(error)
        if form in ("JPEG", "MPO") and not self.damaged and (fault := jpeg.damage_in(self.content)):
            self.damaged, self.gap = True, f"damaged, and readable only in part: {fault}"
        if (inner := INNER_VIDEO.search(self.content, 16)) and b"moov" in self.content[inner.end() :]:
            self.gap = self.gap or "a motion photo: its still picture was examined, but not the video inside it"
        if self.deep:
            self._deepen()
        with suppress(Exception), _reading():
            # An MPO's further pictures are previews or depth maps of the first.
            if self.image.format != "MPO" and (count := getattr(self.image, "n_frames", 1)) > 1:
                self.gap = f"only the first of its {count} pictures was read"
        with suppress(Exception):  # damaged EXIF leaves the picture as it is stored
            ImageOps.exif_transpose(self.image, in_place=True)
        return Frame(turned(self._shown(form), turn), turn=turn)

    def _deepen(self) -> None:
        if np.asarray(self.image)[..., :3].max() < 64:
            flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
            values = cv2.imdecode(np.frombuffer(self.content, np.uint8), flags)
            if values is not None and values.shape[1::-1] == self.image.size:
                self.image.paste(Image.fromarray(_eight_bits(values, _white(values.max()))))
                self.corrected = True

    def _shown(self, form: str | None) -> Pixels:
        image = self.image
        coded = CODED_COLOURS.search(self.content, 0, 8192) if form in ("HEIF", "AVIF", "PNG") else None
        colours = [ord(code) for code in coded.groups() if code] if coded else (1, 1)
        if not is_standard(*colours) and image.mode in ("RGB", "RGBA"):
            self.corrected = True
            return in_standard_colours(np.asarray(image)[..., :3] * np.uint16(257), *colours)
        self.corrected |= image.mode.startswith(("I", "F")) or (image.mode != "CMYK" and bool(_profile(image)))
        return np.asarray(_rgb(image))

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
        tags = {}
        with suppress(Exception), _reading():  # a PNG is decoded for this
            exif = self.image.getexif()
            tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        for names in DATED_BY:
            moment, offset = (str(tags.get(ExifTags.Base[name], "")).strip("\0 ") for name in names)
            for text in f"{moment} {offset}", moment:
                with suppress(AbosError):
                    return parse_time(text, needs_clock=True)
        return None


def thumbnail(crop: Pixels, size: tuple[int, int] = THUMBNAIL) -> bytes:
    image, file = Image.fromarray(crop), io.BytesIO()
    image.thumbnail(size)
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def compact(crop: Pixels) -> bytes:
    """A video's many small pictures are WebP, which takes under half the room."""
    image, file = Image.fromarray(crop), io.BytesIO()
    image.thumbnail(THUMBNAIL)
    image.save(file, "WEBP", quality=75, method=6)
    return file.getvalue()


def media_type(small: bytes) -> str:
    return "image/webp" if small.startswith(b"RIFF") else "image/jpeg"


def is_sound(small: bytes | None) -> bool:
    if small and media_type(small) == "image/webp":
        return cv2.imdecode(np.frombuffer(small, np.uint8), cv2.IMREAD_COLOR) is not None
    return jpeg.is_whole(small)


def pixels_of(small: bytes) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(small, np.uint8), cv2.IMREAD_COLOR_RGB))
