"""Video, decoded in order so that every frame's number and timestamp are its own."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer

from abos.media.frames import MAX_PIXELS, TOO_LARGE, Frame, UnreadableError, Wanted

WITH_HEADER = ("mov", "matroska", "avi", "asf", "flv", "ogg")
RAW_STREAMS = ("h264", "hevc", "mjpeg", "m4v", "mpegvideo")
# Only formats that hold their own frames: no playlists or concatenation lists. With no protocol allowed, nothing
# but the file that we opened can be read.
OPTIONS = {
    "format_whitelist": ",".join((*WITH_HEADER, "mpegts", "mpeg", *RAW_STREAMS)),
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_PIXELS),
}
# PyAV 18, the last for Python 3.11, refuses tags that are not UTF-8 unless told not to. Later ones have no such option.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
STILL_BRANDS = ("heic", "heix", "mif1", "avif")  # pictures in the container of MP4
LONGEST_KEY_GAP = 10  # seconds; a transport stream seeks to any frame, and can be decoded only from the next key frame
MOST_REORDERED = 17  # frames that H.264 may hold back, and the next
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


class Decoding:
    """One pass over a stream, past any damage. It yields each frame with its pts, and notes what was wrong."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.container, self.stream = container, stream
        self.avi = container.format.name == "avi"
        self.damaged, self.reached = 0, 0.0
        # FFmpeg shortens a broken-off AVI's duration to fit, but leaves its count of frames.
        length = stream.frames * (stream.time_base or 0) if self.avi else (container.duration or 0) / av.time_base
        self.stated = float(length)

    def __iter__(self) -> Iterator[tuple[av.VideoFrame, int | None]]:
        # AVI gives each stored frame a time slot. Where frames are reordered, the nth one shown takes the nth slot.
        slots: deque[int | None] = deque(maxlen=MOST_REORDERED)
        for packet in chain(self.packets(), [None]):  # None draws out the frames that the decoder still holds
            if self.avi and packet is not None:
                slots.append(packet.dts)
            try:
                pictures = self.stream.decode(packet)
            except av.FFmpegError:
                self.damaged += 1
                if slots:
                    slots.pop()
                continue
            self.damaged += (packet is not None and packet.is_corrupt) or any(p.is_corrupt for p in pictures)
            for picture in pictures:
                slot = slots.popleft() if slots else None
                yield picture, slot if self.avi and self.stream.codec_context.has_b_frames else picture.pts

    def seconds(self, ticks: int) -> float | None:
        return round(float(ticks * self.stream.time_base), 6) if self.stream.time_base else None

    def seeks(self, pts: int) -> Iterator[None]:
        """Each step seeks to a place from which decoding may reach that frame, the quicker one first."""
        for early in 0, round(LONGEST_KEY_GAP / (self.stream.time_base or 1)):
            self.container.seek(pts - early, stream=self.stream)
            yield

    def packets(self) -> Iterator[av.Packet]:
        """The stream's own. The others show how far the file goes, since its sound may outlast its picture."""
        try:
            for packet in self.container.demux():
                if packet.time_base and (at := packet.dts if packet.pts is None else packet.pts) is not None:
                    self.reached = max(self.reached, float((at + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index == self.stream.index and packet.size:
                    if self.avi:
                        packet.pts = packet.dts
                    yield packet
        except (av.FFmpegError, IndexError):  # PyAV's IndexError: a stream that the header did not announce
            self.damaged += 1


class Video:
    def __init__(self, file: BinaryIO, form: str | None = None) -> None:
        self.file, self.form = file, form
        self.gap: str | None = None  # what `frames` could not give, once it has run to its end
        with self._open() as container:
            self.streams = [s.index for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
            self.raw = container.format.name in RAW_STREAMS
            self.has_header = container.format.name.split(",")[0] in WITH_HEADER
            if container.metadata.get("major_brand") in STILL_BRANDS:
                raise UnreadableError("a damaged HEIF or AVIF picture")
            for stream in container.streams.video[:1]:
                if stream.codec_context is None:
                    raise UnreadableError("a video in a codec that abos cannot decode")
                if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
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
        return av.open(_Nameless(self.file), "r", self.form, options=OPTIONS, **ANY_TAGS)

    @contextmanager
    def decoding(self) -> Iterator[Decoding]:
        with self._open() as container:
            yield Decoding(container, next(s for s in container.streams.video if s.index == self.streams[0]))

    def frames(self, wanted: Wanted) -> Iterator[Frame]:
        """Decode every frame, and yield those that are `wanted`."""
        first, number = None, -1
        with self.decoding() as decoding:
            for number, (picture, stamp) in enumerate(decoding):
                pts, seconds = None if self.raw else stamp, None
                if pts is not None:
                    first = pts if first is None else first
                    seconds = decoding.seconds(pts - first)
                if wanted(number, seconds):
                    try:
                        yield Frame(upright(picture), number, seconds, pts)
                    except av.FFmpegError:  # its colours cannot be converted
                        decoding.damaged += 1
        if number < 0:
            raise UnreadableError("a video in which no frame can be decoded")
        self.gap = self.gap_after(decoding)

    def gap_after(self, decoding: Decoding) -> str | None:
        damaged, reached, stated = decoding.damaged, decoding.reached, 0 if self.raw else decoding.stated
        gaps = {
            f"damaged in {damaged} place{'s' * (damaged > 1)}": damaged,
            f"cut short at {reached:.1f} s of {stated:.1f} s": reached < stated - SLACK,
            f"only the first of its {len(self.streams)} video streams was read": len(self.streams) > 1,
        }
        return "; ".join(text for text, present in gaps.items() if present) or None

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
        with self.decoding() as decoding, suppress(av.FFmpegError):
            container, stream = decoding.container, decoding.stream
            for _ in decoding.seeks(pts):
                picture = next((p for p in container.decode(stream) if p.pts is None or p.pts >= pts), None)
                if picture and (frame := Frame(upright(picture), number)).checksum == checksum:
                    return frame
        return None


def upright(picture: av.VideoFrame) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(picture.to_ndarray(format="rgb24"), round(picture.rotation / 90)))
