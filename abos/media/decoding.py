"""Decoding: one pass over a video stream's packets and frames, with their timestamps and any damage."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import BinaryIO

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter

from abos.media.display import DisplayTransform, in_standard_colours, is_standard
from abos.media.frames import ASSUMED_RATE, Frame
from abos.media.transport import is_spliced
from abos_models.pictures import Pixels, resize

RAW_STREAMS = ("h264", "hevc", "vvc", "mjpeg", "mpjpeg", "m4v", "mpegvideo", "obu")
ONLY_SLOTS = ("avi", "asf")  # these containers stamp frames in storage order, and not in display order
UNCONCEALED = ("hevc", "vvc", "mjpeg")  # these decoders hide damage, unless they are told to stop at it
LONGEST_KEY_GAP = 10  # seconds; a transport stream seeks to any frame, and can be decoded only from the next key frame
MOST_REORDERED = 17  # the most frames that H.264 may reorder, plus one
LEAP = 10  # seconds forward, beyond which a transport stream may be two recordings that were joined
YCGCO = 8


@dataclass(frozen=True)
class Decoded:
    """A decoded frame that is not converted to RGB yet, since most frames never need to be."""

    picture: av.VideoFrame
    transforms: tuple[DisplayTransform, DisplayTransform]
    number: int
    seconds: float | None = None
    sample_time: float = 0  # its seconds, or without a timestamp an estimate; plus its track's TRACK_OFFSET
    pts: int | None = None
    track: int = 0

    def shown(self, rotation: int | None) -> Frame:
        """Convert to upright RGB. `rotation` is as in `FrameRef`."""
        if rotation is None:
            pixels = self.transforms[1].show(np.asarray(converted(self.picture, "rgb24"), np.uint8))
        else:
            pixels = self.transforms[0].rotated(rotation).show(_rgb(self.picture))
        return Frame(pixels, self.number, self.seconds, self.pts, rotation, self.transforms, self.track)

    def coarse(self, side: int, rotation: int) -> Pixels:
        """A small upright YCrCb image, with a pixel for each square of that side. It rarely needs RGB on the way."""
        transform, picture = self.transforms[0].rotated(rotation), self.picture
        small = replace(transform, width=transform.width // side, height=transform.height // side)
        usual = picture.colorspace != YCGCO and is_standard(picture.color_primaries, picture.color_trc)
        if not (usual and picture.format.name in ("yuv420p", "yuvj420p") and transform.width == picture.width):
            return np.asarray(cv2.cvtColor(small.show(_rgb(picture)), cv2.COLOR_RGB2YCrCb), np.uint8)
        y, u, v = (
            _shrunk(levels_of(plane)[: small.height * side // n, : small.width * side // n], small.height, small.width)
            for plane, n in zip(picture.planes, (1, 2, 2), strict=True)
        )
        if picture.color_range != 2 and picture.format.name != "yuvj420p":
            y = np.asarray(cv2.addWeighted(y, 255 / 219, y, 0, -16 * 255 / 219), np.uint8)
        return small.show(np.dstack([y, v, u]))


def _shrunk(levels: Pixels, height: int, width: int) -> Pixels:
    """By halving for as long as that is exact, which OpenCV does three times as fast as any other averaging."""
    while len(levels) % (2 * height) == 0 and levels.shape[1] % (2 * width) == 0:
        levels = resize(levels, len(levels) // 2, levels.shape[1] // 2)
    return resize(levels, height, width)


def levels_of(plane: VideoPlane) -> Pixels:
    """An 8-bit plane as an array, without a copy."""
    return np.frombuffer(plane, np.uint8).reshape(-1, abs(plane.line_size))[: plane.height, : plane.width]  # type: ignore[call-overload]


class _Scalers(threading.local):
    def __init__(self) -> None:
        self.own = VideoReformatter()


_scalers = _Scalers()


def converted(picture: av.VideoFrame, pixel_format: str) -> np.ndarray:
    """By this thread's scaler. A frame's own `to_ndarray` sets one up, which takes longer than the conversion."""
    return _scalers.own.reformat(picture, format=pixel_format, threads=1).to_ndarray()


def _rgb(picture: av.VideoFrame) -> Pixels:
    if picture.colorspace == YCGCO:  # which FFmpeg does not convert
        picture.colorspace = 1
        planes = picture.to_ndarray(format="yuv444p").astype(np.float32)
        picture.colorspace = YCGCO
        y, green, orange = planes[0], planes[1] - 128, planes[2] - 128
        rgb = np.dstack([y - green + orange, y + green, y - green - orange])
        return (rgb if picture.color_range == 2 else (rgb - 16) * (255 / 219)).round().clip(0, 255).astype(np.uint8)
    if is_standard(*(colours := (picture.color_primaries, picture.color_trc))):
        return np.asarray(converted(picture, "rgb24"), np.uint8)
    return in_standard_colours(np.asarray(converted(picture, "rgb48le"), np.uint16), *colours)


@dataclass(frozen=True)
class Geometry:
    """How a stream says that its pictures are to be shown."""

    pixel_aspect: float
    mirrored: bool
    rotation: int  # clockwise quarter turns, after the mirroring
    plain_rotation: int  # the same, if the mirroring is ignored

    def transforms(self, width: int, height: int) -> tuple[DisplayTransform, DisplayTransform]:
        """The display transform; and the one for `FrameRef.rotation` None, without mirroring or pixel aspect."""
        shown = DisplayTransform(max(1, round(width * self.pixel_aspect)), height, self.mirrored, self.rotation)
        return shown, DisplayTransform(width, height).rotated(self.plain_rotation)


class Decoding:
    """Iterates over a stream's frames with their pts, carries on past damage, and counts it."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, file: BinaryIO, strict: bool) -> None:
        """With `strict`, the decoder reports more damage, and may drop frames because of it."""
        self.container, self.stream, self.form = container, stream, container.format.name.split(",")[0]
        self.file, self.spliced = file, False  # whether the timestamps have leapt at a join
        self.raw = self.form in RAW_STREAMS or not stream.time_base
        self.strict = strict and stream.codec_context.name in UNCONCEALED
        stream.codec_context.thread_count = 1  # with more threads, a lost slice goes unreported
        if self.strict:
            stream.codec_context.options = {"err_detect": "explode"}
        rate = 0 if self.raw else stream.guessed_rate or 0
        self.step = 1 / float(rate if 0.01 <= rate <= 240 else ASSUMED_RATE)
        # Damaged packets; the latest second and the last byte that were read.
        self.damaged, self.reached, self.furthest = 0, 0.0, 0
        # FFmpeg shortens a truncated AVI's duration to fit, but leaves its count of frames.
        avi = self.form == "avi"
        self.stated = float(
            stream.frames * (stream.time_base or 0) if avi else (container.duration or 0) / av.time_base
        )
        self._transforms: dict[tuple[int, int, int], tuple[DisplayTransform, DisplayTransform]] = {}

    def __iter__(self) -> Iterator[tuple[av.VideoFrame, int | None]]:
        # With B-frames in such a container, the nth frame that is shown takes the nth timestamp that is stored.
        slots: deque[int | None] = deque(maxlen=MOST_REORDERED)
        for packet in chain(self.packets(), [None]):  # None flushes the decoder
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

    def geometry(self, picture: av.VideoFrame) -> Geometry:
        shape = float(self.stream.sample_aspect_ratio or self.stream.codec_context.sample_aspect_ratio or 1)
        matrix = picture.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        sign = -1 if a * d < b * c else 1
        rotation = round(math.atan2(sign * b, sign * a) / (math.pi / 2)) % 4
        stretched = 1 / 4 <= shape <= 4 and abs(shape - 1) > 0.01
        return Geometry(shape if stretched else 1, sign < 0, rotation, -round(picture.rotation / 90))

    def transforms(self, picture: av.VideoFrame) -> tuple[DisplayTransform, DisplayTransform]:
        if (key := (picture.width, picture.height, picture.rotation)) not in self._transforms:
            self._transforms[key] = self.geometry(picture).transforms(picture.width, picture.height)
        return self._transforms[key]

    def seconds(self, ticks: int) -> float:
        return round(float(ticks * (self.stream.time_base or 0)), 6)

    def seeks(self, pts: int) -> Iterator[None]:
        """Each step seeks to a point from which decoding may reach that pts: first a near one, then an earlier one."""
        for early in 0, round(LONGEST_KEY_GAP / (self.stream.time_base or 1)):
            self.container.seek(pts - early, stream=self.stream)
            yield

    def packets(self) -> Iterator[av.Packet]:
        """The video stream's packets. Other streams count towards `reached`, since sound may run longer."""
        latest: av.Packet | None = None
        try:
            for packet in self.container.demux():
                if packet.time_base and (at := packet.dts if packet.pts is None else packet.pts) is not None:
                    self.reached = max(self.reached, float((at + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index == self.stream.index and packet.size:
                    self.furthest = max(self.furthest, packet.pos or 0)
                    if self.form in ONLY_SLOTS:
                        packet.pts = packet.dts
                    if self.form == "mpegts" and packet.pts is not None:
                        if latest and self.seconds(packet.pts - (latest.pts or 0)) > LEAP:
                            self.spliced |= is_spliced(self.file, latest.pos, packet.pos)
                        latest = packet
                    yield packet
        except (av.FFmpegError, IndexError):  # PyAV's IndexError: a stream that the header did not announce
            self.damaged += 1
