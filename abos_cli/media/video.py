"""Video, decoded in order so that every frame's number and timestamp are its own."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from abos_cli.media.frames import MAX_PIXELS, TOO_LARGE, Frame, UnreadableError

ASSUMED_RATE = 25  # frames a second, for a stream without timestamps
RAW_STREAMS = ("h264", "hevc", "mjpeg", "m4v", "mpegvideo")
# Only formats that hold their own frames: no playlists or concatenation lists. With no protocol allowed, nothing
# but the file that we opened can be read.
OPTIONS = {
    "format_whitelist": ",".join(("mov", "matroska", "avi", "mpegts", "mpeg", "asf", "flv", "ogg", *RAW_STREAMS)),
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_PIXELS),
}
STILL_BRANDS = ("heic", "heix", "mif1", "avif")  # pictures in the container of MP4
LONGEST_KEY_GAP = 10  # seconds; a transport stream seeks to any frame, and can be decoded only from the next key frame
SLACK = 1.0  # seconds by which a whole file may fall short of its stated length


class _Nameless:
    """A file without its name, so that its content alone decides how it is read."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError):  # a damaged index points before the start
            return -1


def pace(number: int, seconds: float | None) -> float:
    """Where a frame stands in time, for sampling and for following people."""
    return number / ASSUMED_RATE if seconds is None else seconds


class Sampler:
    """Takes the first frame in each 1/fps of a second. Ask it about every frame, in order."""

    def __init__(self, fps: float) -> None:
        self.fps = fps
        self.slot: int | None = None

    def takes(self, number: int, seconds: float | None) -> bool:
        last, self.slot = self.slot, math.floor((pace(number, seconds) + 1e-6) * self.fps)
        return self.slot != last


class Video:
    def __init__(self, file: BinaryIO, form: str | None = None) -> None:
        self.file, self.form = file, form
        self.gap: str | None = None  # what `frames` could not give, once it has run to its end
        with self._open() as container:
            self.streams = [s.index for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
            self.raw = container.format.name in RAW_STREAMS
            self.duration = None if self.raw or not container.duration else container.duration / av.time_base
            if container.metadata.get("major_brand") in STILL_BRANDS:
                raise UnreadableError("a damaged HEIF or AVIF picture")
            for stream in container.streams.video[:1]:
                if stream.codec_context is None:
                    raise UnreadableError("a video in a codec that abos cannot decode")
                if stream.width * stream.height > MAX_PIXELS:
                    raise UnreadableError(TOO_LARGE)

    @classmethod
    def open(cls, file: BinaryIO, form: str | None = None) -> "Video | None":
        """None if the content is in no video format, or has no video in it."""
        try:
            video = cls(file, form)
        except av.FFmpegError:
            return None
        return video if video.streams else None

    def _open(self) -> InputContainer:
        self.file.seek(0)
        return av.open(_Nameless(self.file), "r", self.form, options=OPTIONS, metadata_errors="replace")

    def _stream(self, container: InputContainer) -> av.VideoStream:
        return next(stream for stream in container.streams.video if stream.index == self.streams[0])

    def frames(self, wanted: Callable[[int, float | None], bool]) -> Iterator[Frame]:
        """Decode every frame, and yield those whose number and seconds are `wanted`."""
        first = None
        number = -1
        for number, (picture, pts) in enumerate(self._decode()):
            seconds = None
            if pts is not None and picture.time_base:
                first = pts if first is None else first
                seconds = round(float((pts - first) * picture.time_base), 6)
            if wanted(number, seconds):
                yield Frame(_upright(picture), number, seconds, pts)
        if number < 0:
            raise UnreadableError("a video in which no frame can be decoded")

    def _decode(self) -> Iterator[tuple[av.VideoFrame, int | None]]:
        damaged, reached = 0, 0.0
        with self._open() as container:
            stream = self._stream(container)
            avi = container.format.name == "avi"
            slots: list[int] = []  # AVI has no timestamps: the nth frame shown has the time of the nth one stored
            for packet in _packets(container):
                if packet is None:
                    damaged += 1
                elif packet.time_base and (at := packet.dts if packet.pts is None else packet.pts) is not None:
                    reached = max(reached, float((at + (packet.duration or 0)) * packet.time_base))
                if packet is None or packet.stream.index != stream.index or not packet.size:
                    continue
                if avi and packet.dts is not None:
                    slots.append(packet.dts)
                try:
                    pictures = stream.decode(packet)
                except av.FFmpegError:
                    damaged += 1
                    del slots[-1:]
                    continue
                damaged += packet.is_corrupt or any(picture.is_corrupt for picture in pictures)
                for picture in pictures:
                    picture.time_base = stream.time_base
                    yield picture, slots.pop(0) if slots else None if self.raw else picture.pts
            with suppress(av.FFmpegError):
                for picture in stream.decode(None):
                    damaged += picture.is_corrupt
                    picture.time_base = stream.time_base
                    yield picture, slots.pop(0) if slots else None if self.raw else picture.pts
            stated = float(stream.frames * stream.time_base) if avi and stream.time_base else self.duration
        gaps = {
            f"damaged in {damaged} place{'s' * (damaged > 1)}": damaged,
            f"cut short at {reached:.1f} s of {stated or 0:.1f} s": stated and reached < stated - SLACK,
            f"only the first of its {len(self.streams)} video streams was read": len(self.streams) > 1,
        }
        self.gap = "; ".join(text for text, present in gaps.items() if present) or None

    def find(self, marks: dict[int, tuple[int | None, int]]) -> Iterator[Frame]:
        """In order, frames that `frames` gave earlier. `marks` holds each one's pts and checksum, by its number."""
        waiting = sorted(marks)
        while waiting and (frame := self._seek(waiting[0], *marks[waiting[0]])):
            waiting.pop(0)
            yield frame
        rest = set(waiting)
        yield from islice(self.frames(lambda number, _: number in rest), len(rest))

    def _seek(self, number: int, pts: int | None, checksum: int) -> Frame | None:
        """Seeking lands on the wrong frame in many files, so what it finds is checked."""
        if pts is None:
            return None
        with self._open() as container, suppress(av.FFmpegError):
            stream = self._stream(container)
            for early in 0, round(LONGEST_KEY_GAP / (stream.time_base or 1)):
                container.seek(pts - early, stream=stream)
                picture = next((p for p in container.decode(stream) if p.pts is None or p.pts >= pts), None)
                if picture and (frame := Frame(_upright(picture), number)).checksum == checksum:
                    return frame
        return None


def _packets(container: InputContainer) -> Iterator[av.Packet | None]:
    """Of every stream. None, last, if the file breaks off in the middle of one."""
    try:
        yield from container.demux()
    except (av.FFmpegError, IndexError):  # PyAV's IndexError: a stream that the header did not announce
        yield None


def _upright(picture: av.VideoFrame) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(picture.to_ndarray(format="rgb24"), round(picture.rotation / 90)))
