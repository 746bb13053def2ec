"""Still pictures in any common format as upright 8-bit RGB, with damage detection; and the store's thumbnails."""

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
import simplejpeg
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from abos.media.clocks import parse_time
from abos.media.display import in_standard_colours, is_standard, rotated
from abos.media.frames import MAX_PIXELS, TOO_LARGE, Frame, UnreadableError
from abos_models.errors import AbosError
from abos_models.pictures import Pixels

# Naming the formats keeps out those, such as PostScript, that Pillow would hand to another program.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "JPEG2000", "PPM")
OWN_MARK = ("Software", "abos")  # a text chunk in every picture that abos writes
THUMBNAIL = (160, 160)
LARGEST_SEARCHED = 2**28  # bytes of a file that are searched for further pictures or a video
# Colour code points in HEIF, AVIF and PNG.
CODED_COLOURS = re.compile(rb"colrnclx\0(.)\0(.)|\0\0\0\x04cICP(.)(.)", re.DOTALL)
INNER_VIDEO = re.compile(rb"ftyp(?:mp4[12]|iso[2-9m]|qt  |avc1|3gp.|M4V )")
# Pairs of EXIF tags, a moment and its offset from UTC, by falling trust. DateTime is when the file was last edited.
DATED_BY = ("DateTimeOriginal", "OffsetTimeOriginal"), ("DateTimeDigitized", "OffsetTimeDigitized")

JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd8\xff]")  # a marker that ends a scan or begins a segment
JPEG_START, JPEG_END, JPEG_FRAMES = b"\xff\xd8\xff", 0xD9, (0xC0, 0xC1, 0xC2)
JPEG_GAP = 4096  # the most bytes between two frames of Motion JPEG
JPEG_LOSS = re.compile(r"premature end|bad (Huffman|arithmetic) code|instead of RST|(\d+) extraneous bytes")
JPEG_PADDING = 32  # bytes that cameras leave ahead of a marker


class _PillowSettings:
    """A context that sets Pillow's process-wide pixel limit and LOAD_TRUNCATED_IMAGES while a picture is read.

    The flag is replaced by this object, whose truth depends on the thread. So one thread can salvage a damaged picture
    without hiding damage from another, and the host program's threads see their own setting.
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
    """A caller's PIL image as upright RGB. The image itself is not changed."""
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
    """The white level for a maximum value. A sensor's 10, 12 or 14 bits are often stored unscaled in 16."""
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
    """A still picture. Opening reads only the header. Decoders raise any error on damage, so all are caught."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.gap: str | None = None  # what `read` had to leave out
        self.damaged = False
        self.corrected = False  # whether `read` applied colour management or rescaled the levels
        self.image = self._open()
        # Pillow keeps only the upper 8 of 16 bits, which is black for a 10-bit sensor.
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
        """Whether abos wrote it."""
        return self.image.info.get(OWN_MARK[0]) == OWN_MARK[1]

    @cached_property
    def content(self) -> bytes:
        size = self.file.seek(0, io.SEEK_END)
        self.file.seek(0)
        return self.file.read(min(size, LARGEST_SEARCHED))

    @cached_property
    def video_offset(self) -> int | None:
        """Where the video of a motion photo begins."""
        inner = INNER_VIDEO.search(self.content, 16)
        return inner.start() - 4 if inner and b"moov" in self.content[inner.end() :] else None

    def is_first_of_many(self) -> bool:
        """Whether it is a frame of Motion JPEG."""
        return self.image.format == "JPEG" and "mp" not in self.image.info and _is_motion_jpeg(self.content)

    def read(self, rotation: int = 0) -> Frame:
        """Decode as much as possible. `gap` then says what was left out."""
        form = self.image.format
        try:
            with _reading():
                self.image.load()
        except MemoryError:
            raise
        except Exception as error:
            self._salvage(error)
        if form in ("JPEG", "MPO") and not self.damaged and (fault := _jpeg_damage(self.content)):
            self.damaged, self.gap = True, f"damaged, and readable only in part: {fault}"
        if self.video_offset:
            self.gap = self.gap or "a motion photo: its still picture was examined, but not the video inside it"
        if self.deep:
            self._deepen()
        with suppress(Exception), _reading():
            # An MPO's further pictures are previews or depth maps of the first.
            if self.image.format != "MPO" and (count := getattr(self.image, "n_frames", 1)) > 1:
                self.gap = f"only the first of its {count} pictures was read"
        with suppress(Exception):  # damaged EXIF leaves the picture as it is stored
            ImageOps.exif_transpose(self.image, in_place=True)
        return Frame(rotated(self._shown(form), rotation), rotation=rotation)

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


def webp_thumbnail(crop: Pixels) -> bytes:
    """A thumbnail for a video's many detections. WebP takes under half the room of JPEG."""
    image, file = Image.fromarray(crop), io.BytesIO()
    image.thumbnail(THUMBNAIL)
    image.save(file, "WEBP", quality=78, method=2)
    return file.getvalue()


def media_type(encoded: bytes) -> str:
    return "image/webp" if encoded.startswith(b"RIFF") else "image/jpeg"


def is_decodable(encoded: bytes | None) -> bool:
    if encoded and media_type(encoded) == "image/webp":
        return cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR) is not None
    return _is_whole_jpeg(encoded)


def decode_thumbnail(encoded: bytes) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR_RGB))


def _jpeg_extent(content: bytes, offset: int = 0) -> tuple[bytes, int]:
    """The coded size of the JPEG that begins at `offset`, and the offset of its end."""
    size = b""
    while marker := JPEG_MARKER.search(content, offset):
        kind, offset = marker[0][1], marker.end()
        if kind == JPEG_END:
            return size, offset
        size = content[offset + 3 : offset + 7] if kind in JPEG_FRAMES else size
        offset += int.from_bytes(content[offset : offset + 2])
    return size, len(content)


def _is_motion_jpeg(content: bytes) -> bool:
    """Whether the JPEG is followed by another of the same size."""
    size, end = _jpeg_extent(content)
    start = content.find(JPEG_START, end, end + JPEG_GAP)
    return start > 0 and _jpeg_extent(content, start)[0] == size


def _jpeg_damage(content: bytes) -> str | None:
    """libjpeg's warning, if it means that pixels were lost. Pillow does not report those."""
    scans = content[: _jpeg_extent(content)[1]].removesuffix(bytes([0xFF, JPEG_END]))
    try:
        simplejpeg.decode_jpeg(
            scans[: len(scans.rstrip(b"\0")) + JPEG_PADDING // 2] + bytes([0xFF, JPEG_END]), "GRAY", min_height=1
        )
    except ValueError as error:
        if (lost := JPEG_LOSS.search(str(error))) and int(lost[2] or JPEG_PADDING) >= JPEG_PADDING:
            return str(error)
    return None


def _is_whole_jpeg(content: object) -> bool:
    """Whether a stored thumbnail decodes."""
    try:
        return isinstance(content, bytes) and simplejpeg.decode_jpeg(content, "GRAY", min_height=1).size > 0
    except (ValueError, MemoryError):
        return False
