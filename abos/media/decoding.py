"""One pass over a video stream: its packets and pictures, their timestamps, and the damage on the way."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.plane import VideoPlane

from abos.media.frames import ASSUMED_RATE, Frame
from abos.media.showing import Layout, in_standard_colours, is_standard
from abos.text import position
from abos_models.pictures import Pixels, resize

RAW_STREAMS = ("h264", "hevc", "vvc", "mjpeg", "mpjpeg", "m4v", "mpegvideo", "obu")
ONLY_SLOTS = ("avi", "asf")  # they date frames in the order of storing
# Their timestamps may begin anew anywhere, so a leap forward says nothing of the time that has passed.
RESTARTING = ("mpegts", "mpeg", "hxvs")
UNCONCEALED = ("hevc", "vvc", "mjpeg")  # codecs whose decoders pass over damage in silence, unless told to stop at it
LONGEST_KEY_GAP = 10  # seconds; a transport stream seeks to any frame, and can be decoded only from the next key frame
MOST_REORDERED = 17  # frames that H.264 may hold back, and the next
JITTER, BACK, LEAP, LONGEST_PAUSE = 0.25, 1, 10, 366 * 86400  # seconds
YCGCO = 8
NO_STAMPS = "its frames have no timestamps"


class Timestamps:
    """Tells each frame's seconds since the first, for as long as the stream's stamps can be believed."""

    def __init__(self, decoding: "Decoding") -> None:
        self.decoding = decoding
        self.origin: int | None = None  # the stamp of
        self.before = 0.0  # this moment
        self.last = self.pace = -decoding.step  # the latest true seconds; and where the latest frame stands, if untimed
        self.stalled, self.lost = 0, False
        self.fault: str | None = None  # why some frames have no time

    def tell(self, stamp: int | None) -> float | None:
        step = self.decoding.step
        seconds = None if self.lost else self._counted() if stamp is None else self._stamped(stamp)
        self.pace = self.pace + step if seconds is None else seconds
        self.last = self.last if seconds is None else seconds
        return None if seconds is None else round(seconds, 6)

    def _counted(self) -> float | None:
        """A program stream stamps only some frames, and the others follow at its stated rate."""
        if self.decoding.form == "mpeg" and self.decoding.stream.codec_context.framerate:
            return self.last + 1 / float(self.decoding.stream.codec_context.framerate) if self.last >= 0 else 0
        self.fault = self.fault or (NO_STAMPS if self.origin is None else "some of its frames have no timestamp")
        return None

    def _stamped(self, stamp: int) -> float | None:
        if self.origin is None:
            self.origin, self.before = stamp, self.pace + self.decoding.step
        seconds, at = self.before + self.decoding.seconds(stamp - self.origin), position(None, max(0, self.last))
        if not -BACK <= seconds - self.last <= (LEAP if self.decoding.form in RESTARTING else LONGEST_PAUSE):
            self.lost, self.fault = True, f"its timestamps jump after {at}, so later frames have no time"
            return None
        self.stalled = 0 if seconds > self.last else self.stalled + 1
        if self.stalled > 1 and self.stalled * self.decoding.step > JITTER:
            self.fault = self.fault or f"its timestamps stand still from {at}, so frames there have no time"
            return None
        return max(seconds, self.last)


@dataclass(frozen=True)
class Decoded:
    """A frame whose pixels are not converted yet."""

    picture: av.VideoFrame
    layouts: tuple[Layout, Layout]
    number: int
    seconds: float | None = None
    pace: float = 0  # its seconds, or a guess at them that serves for sampling
    pts: int | None = None

    def shown(self, turn: int | None) -> Frame:
        if turn is None:
            pixels = self.layouts[1].show(np.asarray(self.picture.to_ndarray(format="rgb24"), np.uint8))
        else:
            pixels = self.layouts[0].turned(turn).show(_rgb(self.picture))
        return Frame(pixels, self.number, self.seconds, self.pts, turn, self.layouts)

    def coarse(self, side: int, turn: int) -> Pixels:
        """Laid out as it is shown, with a YCrCb pixel for each square of that side. Most video has that already."""
        layout, picture = self.layouts[0].turned(turn), self.picture
        small = replace(layout, width=layout.width // side, height=layout.height // side)
        usual = picture.colorspace != YCGCO and is_standard(picture.color_primaries, picture.color_trc)
        if not (usual and picture.format.name in ("yuv420p", "yuvj420p") and layout.width == picture.width):
            return np.asarray(cv2.cvtColor(small.show(_rgb(picture)), cv2.COLOR_RGB2YCrCb), np.uint8)
        y, u, v = (
            resize(levels_of(plane)[: small.height * side // n, : small.width * side // n], small.height, small.width)
            for plane, n in zip(picture.planes, (1, 2, 2), strict=True)
        )
        if picture.color_range != 2 and picture.format.name != "yuvj420p":
            y = np.asarray(cv2.addWeighted(y, 255 / 219, y, 0, -16 * 255 / 219), np.uint8)
        return small.show(np.dstack([y, v, u]))


def levels_of(plane: VideoPlane) -> Pixels:
    """One of 8 bits, without a copy."""
    return np.frombuffer(plane, np.uint8).reshape(-1, abs(plane.line_size))[: plane.height, : plane.width]  # type: ignore[call-overload]


def _rgb(picture: av.VideoFrame) -> Pixels:
    if picture.colorspace == YCGCO:  # which FFmpeg does not convert
        picture.colorspace = 1
        planes = picture.to_ndarray(format="yuv444p").astype(np.float32)
        picture.colorspace = YCGCO
        y, green, orange = planes[0], planes[1] - 128, planes[2] - 128
        rgb = np.dstack([y - green + orange, y + green, y - green - orange])
        return (rgb if picture.color_range == 2 else (rgb - 16) * (255 / 219)).round().clip(0, 255).astype(np.uint8)
    if is_standard(*(colours := (picture.color_primaries, picture.color_trc))):
        return np.asarray(picture.to_ndarray(format="rgb24"), np.uint8)
    return in_standard_colours(np.asarray(picture.to_ndarray(format="rgb48le"), np.uint16), *colours)


class Decoding:
    """It yields each picture with its pts, past any damage, and notes what was wrong."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, strict: bool) -> None:
        """A `strict` one finds more damage, and may lose frames to it."""
        self.container, self.stream, self.form = container, stream, container.format.name.split(",")[0]
        self.raw = self.form in RAW_STREAMS or not stream.time_base
        self.strict = strict and stream.codec_context.name in UNCONCEALED
        stream.codec_context.thread_count = 1  # with more, a lost slice does not show
        if self.strict:
            stream.codec_context.options = {"err_detect": "explode"}
        rate = 0 if self.raw else stream.guessed_rate or 0
        self.step = 1 / float(rate if 0.01 <= rate <= 240 else ASSUMED_RATE)
        self.damaged, self.reached, self.furthest = 0, 0.0, 0  # the last in bytes
        # FFmpeg shortens a broken-off AVI's duration to fit, but leaves its count of frames.
        avi = self.form == "avi"
        self.stated = float(
            stream.frames * (stream.time_base or 0) if avi else (container.duration or 0) / av.time_base
        )
        self._layouts: dict[tuple[int, int, int], tuple[Layout, Layout]] = {}

    def __iter__(self) -> Iterator[tuple[av.VideoFrame, int | None]]:
        # Where frames are reordered and only slots are dated, the nth one shown takes the nth slot.
        slots: deque[int | None] = deque(maxlen=MOST_REORDERED)
        for packet in chain(self.packets(), [None]):  # None draws out the frames that the decoder still holds
            if self.form in ONLY_SLOTS and packet is not None:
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
                by_slot = self.form in ONLY_SLOTS and self.stream.codec_context.has_b_frames
                yield picture, None if self.raw else slot if by_slot else picture.pts

    def layouts(self, picture: av.VideoFrame) -> tuple[Layout, Layout]:
        """As a player has it; and as stores of format 1 and 2 do, without a mirror or the shape of a pixel."""
        width, height, _ = key = picture.width, picture.height, picture.rotation
        if key not in self._layouts:
            shape = float(self.stream.sample_aspect_ratio or self.stream.codec_context.sample_aspect_ratio or 1)
            wide = round(width * shape) if 1 / 4 <= shape <= 4 and abs(shape - 1) > 0.01 else width
            matrix = picture.side_data.get("DISPLAYMATRIX")
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
            sign = -1 if a * d < b * c else 1
            turns = round(math.atan2(sign * b, sign * a) / (math.pi / 2)) % 4
            plain = Layout(width, height).turned(-round(picture.rotation / 90))
            self._layouts[key] = Layout(max(1, wide), height, sign < 0, turns), plain
        return self._layouts[key]

    def seconds(self, ticks: int) -> float:
        return round(float(ticks * (self.stream.time_base or 0)), 6)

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
                    self.furthest = max(self.furthest, packet.pos or 0)
                    if self.form in ONLY_SLOTS:
                        packet.pts = packet.dts
                    yield packet
        except (av.FFmpegError, IndexError):  # PyAV's IndexError: a stream that the header did not announce
            self.damaged += 1
