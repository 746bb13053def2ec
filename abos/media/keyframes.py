"""Keyframes: picking them from a video's packets, and decoding them without the frames in between.

A keyframe gets the number and the seconds that it has when every frame is decoded. Both follow from the packets'
timestamps, which the demuxer gives without decoding.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import av

from abos.media.decoding import ONLY_SLOTS, Decoded, Decoding, Geometry
from abos.media.intervals import MAX_SEAM
from abos.media.motion import RateSampler
from abos.media.timestamps import Timestamps
from abos.media.video import Video

MOST_BEFORE_KEYFRAME = 1000  # packets that are decoded in search of the first keyframe
# What a container may tell a decoder that the stream itself does not.
PARAMETERS = "extradata", "width", "height", "pix_fmt", "codec_tag", "bits_per_coded_sample"
COLOURS = "colorspace", "color_range", "color_primaries", "color_trc"


class SkimSampler:
    """Takes at most one frame in each 1/fps of a second, and measures how far apart they are. Give it every frame."""

    def __init__(self, fps: float) -> None:
        self.slots, self.latest, self.step = RateSampler(fps), 0.0, 0.0
        self.since = 0.0  # recorded seconds since a frame was taken
        self.spacing = 1 / fps  # the most of those so far

    def takes(self, sample_time: float, eligible: bool = True) -> bool:
        step, self.latest = sample_time - self.latest, sample_time
        paused = step > MAX_SEAM + 2 * self.step  # the coverage shows a pause as a gap of its own
        self.since, self.step = self.since + (0 if paused else step), step
        self.spacing = max(self.spacing, round(self.since, 2))
        if taken := eligible and self.slots.takes(sample_time):
            self.since = 0
        return taken


@dataclass(frozen=True)
class Keyframe:
    """A keyframe that is still compressed. The other fields are those of `Decoded`."""

    packet: bytes
    number: int
    seconds: float | None
    sample_time: float
    pts: int | None


@dataclass(frozen=True)
class KeyframeDecoder:
    """All that decoding a video's keyframes takes, so that another thread or machine can do it without the file."""

    codec: str
    parameters: dict[str, Any]
    geometry: Geometry

    def decoded(self, keyframes: Iterable[Keyframe]) -> Iterator[Decoded]:
        """Damaged ones are left out."""
        context: Any = av.CodecContext.create(self.codec, "r")
        context.thread_count = 1
        for name, value in self.parameters.items():
            setattr(context, name, value)
        for each in keyframes:
            packet, pictures = av.Packet(len(each.packet)), []  # FFmpeg's own memory, with the padding that it needs
            packet.update(each.packet)
            with suppress(av.FFmpegError):
                pictures = context.decode(packet) or context.decode(None)
            context.flush_buffers()  # or it would reorder keyframes as if they were neighbours
            if pictures and not pictures[0].is_corrupt:
                transforms = self.geometry.transforms(pictures[0].width, pictures[0].height)
                yield Decoded(pictures[0], transforms, each.number, each.seconds, each.sample_time, each.pts)


def _groups(packets: Iterable[av.Packet]) -> Iterator[tuple[av.Packet | None, list[int | None]]]:
    """Each group of pictures: its keyframe, and the pts of its frames in display order."""

    def shown() -> list[int | None]:
        if None not in stamps:
            return sorted(stamps)  # type: ignore[type-var]
        start = key.pts if key else None  # in an open group, some B-frames are shown before the keyframe
        return sorted(stamps, key=lambda pts: start is None or pts is None or pts >= start)

    key, stamps = None, list[int | None]()
    for packet in packets:
        if packet.is_keyframe:
            yield key, shown()
            key, stamps = packet, []
        if not packet.is_discard:
            stamps.append(packet.pts)
    yield key, shown()


class KeyframeReader:
    """One pass over a video's packets. If `decoder` is None, its keyframes cannot be decoded and numbered alone."""

    def __init__(self, video: Video, decoding: Decoding) -> None:
        self.video, self.decoding, self.packets = video, decoding, decoding.packets()
        self.opening: list[av.Packet] = []  # the packets that were read to try the decoder
        self.first_pts: int | None = None  # a file that begins between keyframes has earlier packets, but no frames
        self.decoder = self._tried_decoder()

    def _opening_frames(self) -> Iterator[av.VideoFrame]:
        for packet in self.packets:
            self.opening.append(packet)
            with suppress(av.FFmpegError):
                yield from self.decoding.stream.decode(packet)
            if len(self.opening) > MOST_BEFORE_KEYFRAME:
                return
        with suppress(av.FFmpegError):
            yield from self.decoding.stream.decode(None)

    def _tried_decoder(self) -> KeyframeDecoder | None:
        """The first keyframe has to come out of it as it does in an ordinary pass."""
        decoding, context = self.decoding, self.decoding.stream.codec_context
        for picture in self._opening_frames():
            self.first_pts = picture.pts if self.first_pts is None else self.first_pts
            if picture.key_frame:
                break
        else:
            return None
        # The packets do not tell which frame is which, if they are reordered without timestamps, or may be fields.
        unordered = context.has_b_frames and (decoding.raw or decoding.form in ONLY_SLOTS)
        key = next((packet for packet in self.opening if packet.is_keyframe), None)
        if unordered or (picture.interlaced_frame and context.name == "h264") or key is None:
            return None
        if decoding.raw and key is not self.opening[0]:
            return None
        stated = {name: value for name in PARAMETERS + COLOURS if (value := getattr(context, name)) is not None}
        if not stated["codec_tag"].isascii():
            del stated["codec_tag"]
        decoder = KeyframeDecoder(context.name, stated, decoding.geometry(picture))
        alone = next(decoder.decoded([Keyframe(bytes(key), 0, None, 0, None)]), None)
        ordinary = Decoded(picture, decoding.transforms(picture), 0)
        return decoder if alone and alone.shown(0).checksum == ordinary.shown(0).checksum else None

    def keyframes(self, sampler: SkimSampler) -> Iterator[Keyframe]:
        """Those that the sampler takes. Afterwards the video has its `gap`, `untimed` and `recorded`."""
        decoding, number, clock = self.decoding, 0, Timestamps(self.decoding)
        for key, stamps in _groups(self._all_packets()):
            for pts in stamps:
                if not number and pts is not None and self.first_pts is not None and pts < self.first_pts:
                    continue
                seconds = clock.tell(stamp := None if decoding.raw else pts)
                own = key if key is not None and pts == key.pts else None
                if sampler.takes(clock.sample_time, own is not None) and own is not None:
                    yield Keyframe(bytes(own), number, seconds, clock.sample_time, stamp)
                key, number = key if own is None else None, number + 1
        self.video.end_track(decoding, clock, 0)

    def _all_packets(self) -> Iterator[av.Packet]:
        for packets in self.opening, self.packets:
            for packet in packets:
                self.decoding.damaged += packet.is_corrupt
                yield packet
