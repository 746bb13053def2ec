"""Video, decoded in order so that every frame's number and timestamp are its own."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from itertools import chain, dropwhile, pairwise, takewhile
from typing import Any, BinaryIO

import av
from av.container import InputContainer

from abos.media.clocks import parse_time
from abos.media.decoding import RAW_STREAMS, Decoded, Decoding
from abos.media.frames import MAX_PIXELS, NOT_CONVERTED, TOO_LARGE, TRACK_OFFSET, Frame, FrameRef, UnreadableError
from abos.media.intervals import Seconds, merge_intervals
from abos.media.timestamps import Timestamps
from abos_models.errors import AbosError

WITH_HEADER = ("mov", "matroska", "avi", "asf", "flv", "ogg", "mxf", "hxvs", "ifv", "ivf", "nut", "rm", "yuv4mpegpipe")
# Only formats that hold their own frames: no playlists or concatenation lists. With no protocol allowed, nothing
# but the file that we opened can be read.
OPTIONS = {
    "format_whitelist": ",".join((*WITH_HEADER, "mpegts", "mpeg", "dhav", "dv", "live_flv", *RAW_STREAMS)),
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_PIXELS),
}
# PyAV 18, the last for Python 3.11, refuses tags that are not UTF-8 unless told not to. Later ones have no such option.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
STILL_BRANDS = ("heic", "heix", "mif1", "avif")  # pictures in the container of MP4
OWN_COMMENT = "Derived by abos"  # how the comment of every clip that abos writes begins
# Tags in which phones and cameras put the start with its zone. `creation_time` is not one: it may be the end, the time
# of an export, or local time that is labelled as UTC.
DATED_BY = "com.apple.quicktime.creationdate", "date"
SLACK = 1.0  # seconds by which a whole file may fall short of its stated length
HEADER = re.compile(  # of MP4, AVI, FLV, ASF and Matroska
    rb"\0\0\0.ftyp[ -~]{4}|AVI LIST|FLV\x01.\0\0\0\x09|\x30\x26\xb2\x75\x8e\x66\xcf\x11|\x1a\x45\xdf\xa3.{1,8}\x42\x86",
    re.DOTALL,
)


class _Nameless:
    """Hides a file's name from FFmpeg, so that its content alone decides how it is read."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError):  # a damaged index points before the start
            return -1


def _tagged_start(tags: dict[str, str]) -> datetime | None:
    for name in DATED_BY:
        with suppress(AbosError):
            if (moment := parse_time(tags.get(name, ""), needs_clock=True)).tzinfo:
                return moment
    return None


class Video:
    def __init__(self, file: BinaryIO, form: str | None = None) -> None:
        self.file, self.form = file, form
        # These are set once `decoded` has run to its end:
        self.gap: str | None = None  # what could not be read
        self.untimed: str | None = None  # why some frames have no time
        self.recorded: list[Seconds] = []  # the intervals that have frames
        with self._open() as container:
            self.taken = _tagged_start(container.metadata)  # its start by the recorder's clock, where it has that
            if container.format.name == "dhav" and container.start_time:
                self.taken = datetime(1970, 1, 1) + timedelta(seconds=container.start_time / av.time_base)
            self.streams = [s.index for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
            self.tracks = len(self.streams)
            self.has_header = container.format.name.split(",")[0] in WITH_HEADER
            self.own = container.metadata.get("comment", "").startswith(OWN_COMMENT)
            if container.metadata.get("major_brand") in STILL_BRANDS:
                raise UnreadableError("a damaged HEIF or AVIF picture")
            if self.streams:
                self._stream(container, 0)

    def _stream(self, container: InputContainer, track: int) -> av.VideoStream:
        stream = next(s for s in container.streams.video if s.index == self.streams[track])
        if stream.codec_context is None:
            raise UnreadableError("a video in a codec that abos cannot decode")
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise UnreadableError(TOO_LARGE)
        return stream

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
    def decoding(self, strict: bool = False, track: int = 0) -> Iterator[Decoding]:
        try:
            with self._open() as container:
                yield Decoding(container, self._stream(container, track), self.file, strict)
        except av.FFmpegError as error:
            raise UnreadableError(f"a video that cannot be decoded: {error.strerror}") from error

    def decoded(self) -> Iterator[Decoded]:
        """Every frame, track by track."""
        self.gap, self.untimed, self.recorded = None, None, []
        count = 0
        for track in range(self.tracks):
            try:
                for decoded in self._track(track, count):
                    count += 1
                    yield decoded
            except UnreadableError as error:
                if not count and track == self.tracks - 1:
                    raise
                self._add_gap(str(error), track)

    def _add_gap(self, gap: str | None, track: int) -> None:
        gap = gap and (f"track {track + 1}: {gap}" if self.tracks > 1 else gap)
        self.gap = "; ".join(filter(None, (self.gap, gap))) or None

    def _track(self, track: int, first: int) -> Iterator[Decoded]:
        """It decodes strictly to detect damage, and then leniently, so that the damage costs no frames."""
        given = first
        for strict in True, False:
            with self.decoding(strict, track) as decoding:
                stamps = Timestamps(decoding)
                for number, (picture, stamp) in enumerate(decoding, first):
                    if decoding.strict and decoding.damaged:
                        break
                    times = stamps.tell(stamp), stamps.sample_time + track * TRACK_OFFSET
                    if number >= given:
                        given += 1
                        yield Decoded(picture, decoding.transforms(picture), number, *times, stamp, track)
            if not (decoding.strict and decoding.damaged):
                break
        if given == first:
            raise UnreadableError("a video in which no frame can be decoded")
        decoding.damaged = decoding.damaged or not strict
        self.end_track(decoding, stamps, track)

    def end_track(self, decoding: Decoding, stamps: Timestamps, track: int) -> None:
        """Keep what a pass through a whole track has learned of its gaps and its times."""
        self._add_gap(self.gap_after(decoding, stamps.lost), track)
        self.untimed, self.recorded = self.untimed or stamps.fault, merge_intervals(self.recorded + stamps.recorded, 0)
        if decoding.form == "dhav" and stamps.origin:
            self.taken = datetime(1970, 1, 1) + timedelta(milliseconds=stamps.origin, seconds=-stamps.before)

    @property
    def length(self) -> float | None:
        """In seconds, as far as they can be told."""
        return self.recorded[-1][1] if self.recorded else None

    def frames(self, wanted: Callable[[Decoded], bool] = lambda _: True, rotation: int | None = 0) -> Iterator[Frame]:
        return (decoded.shown(rotation) for decoded in self.decoded() if wanted(decoded))

    def gap_after(self, decoding: Decoding, jumped: bool = False) -> str | None:
        """What a finished pass had to leave out, in words, if anything."""
        damaged, reached, stated = int(decoding.damaged), decoding.reached, decoding.stated
        gaps = {
            f"damaged in {damaged} place{'s' * (damaged > 1)}": damaged,
            f"cut short at {reached:.1f} s of {stated:.1f} s": reached < stated - SLACK
            and not (jumped or decoding.raw or decoding.form == "mpeg"),
            "another recording is joined to its end, and was not read": decoding.furthest > 0
            and self._begins_again(decoding.furthest),
        }
        return "; ".join(text for text, present in gaps.items() if present) or None

    def _begins_again(self, offset: int) -> bool:
        """Whether another file's header lies beyond that byte."""
        self.file.seek(offset + 1)
        pages = iter(lambda: self.file.read(2**20), b"")
        return any(HEADER.search(last[-32:] + page) for last, page in pairwise(chain([b""], pages)))

    def find(self, refs: dict[int, FrameRef]) -> Iterator[Frame]:
        """Read examined frames again, in order. It seeks where that works, and decodes from the start otherwise."""
        waiting = sorted(refs)
        while waiting and (frame := self._seek(waiting[0], refs[waiting[0]])):
            waiting.pop(0)
            yield frame
        for decoded in self.decoded() if waiting else ():
            if decoded.number == waiting[0]:
                yield decoded.shown(refs[waiting.pop(0)].rotation)
            if not waiting:
                return

    def run(self, refs: dict[int, FrameRef], anchor: tuple[int, float | None]) -> Iterator[Frame]:
        """Every frame of a track from the first of `refs` on. `anchor` is the number of one of those, with its seconds.

        It seeks if it can, and falls back to one pass from the start as soon as a checksum differs.
        """
        number, (pts, _, rotation, track) = min(refs), refs[anchor[0]]
        if (start := refs[number].pts) is not None and pts is not None and anchor[1] is not None:
            with self.decoding(track=track) as decoding, suppress(av.FFmpegError):
                for _ in decoding.seeks(start):
                    for picture, stamp in dropwhile(lambda pair: pair[1] is not None and pair[1] < start, decoding):
                        if stamp is None:
                            break
                        seconds = anchor[1] + decoding.seconds(stamp - pts)
                        frame = Decoded(
                            picture, decoding.transforms(picture), number, seconds, seconds, stamp, track
                        ).shown(rotation)
                        if number in refs and refs[number].checksum not in (NOT_CONVERTED, frame.checksum):
                            break
                        number += 1
                        yield frame
                    else:
                        if number > min(refs):
                            return
                    if number > min(refs):
                        break
        rest = self.frames(lambda decoded: decoded.number >= number, rotation)
        yield from takewhile(lambda frame: frame.track == track, rest)

    def _seek(self, number: int, ref: FrameRef) -> Frame | None:
        """The frame, or None. Seeking lands on the wrong frame in many files, so the checksum is compared."""
        if ref.pts is None:
            return None
        with self.decoding(track=ref.track) as decoding, suppress(av.FFmpegError):
            for _ in decoding.seeks(ref.pts):
                if picture := next((picture for picture, pts in decoding if pts is None or pts >= ref.pts), None):
                    frame = Decoded(picture, decoding.transforms(picture), number, track=ref.track).shown(ref.rotation)
                    if frame.checksum == ref.checksum:
                        return frame
        return None
