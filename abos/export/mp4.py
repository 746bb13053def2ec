"""Writing MP4 files that common players open: H.264 in 4:2:0, within level 5.1.

Files of one size can be cut at their keyframes and joined, without encoding them again.
"""

import math
from collections.abc import Callable, Container, Generator, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from abos.media import ASSUMED_RATE, OWN_COMMENT, converted
from abos_models.pictures import Pixels

TICK = Fraction(1, 1000)
ENCODING = {"crf": "18", "preset": "veryfast", "profile": "high", "colorspace": "smpte170m", "color_range": "tv"}
GROUP = 40  # frames from each keyframe to the next
# Without `cpu-independent`, the same frames give other bytes on each run. The rest is what cutting and joining need.
ENCODING["x264-params"] = f"cpu-independent=1:stitchable=1:bframes=0:scenecut=0:keyint={GROUP}"
# With its caption, a picture of this size is within level 5.1 at 60 frames a second, and within 4096x2304.
MOST_PIXELS, WIDEST, TALLEST = 2560 * 1440, 2560, 2048


def playable_size(height: int, width: int, below: float = 0) -> tuple[int, int]:
    """`below` is the height of a caption's further lines, as a share of the width."""
    rows = height + below * width
    scale = min(1, math.sqrt(MOST_PIXELS / (rows * width)), WIDEST / width, TALLEST / rows)
    return max(1, round(height * scale)), max(1, round(width * scale))


@contextmanager
def _created(path: Path, origin: str) -> Iterator[OutputContainer]:
    path.touch(0o600)
    with av.open(str(path), "w", "mp4", options={"movflags": "faststart"}) as container:
        container.metadata["comment"] = f"{OWN_COMMENT} from {origin}"
        yield container


def _next_tick(last: int, seconds: float) -> int:
    return due if (due := round(seconds / TICK)) > last else last + 1000 // ASSUMED_RATE


@contextmanager
def mp4_writer(path: Path, origin: str) -> Iterator[Callable[[Pixels, float], float]]:
    """Yields a function that adds a frame at some second, or after the last if that is later, and returns its time.

    The frames have one size, with even sides. `origin` goes into the file's comment.
    """
    with _created(path, origin) as container:
        stream, tick = container.add_stream("libx264", rate=ASSUMED_RATE, options=ENCODING), -1
        assert isinstance(stream, av.VideoStream)
        coding = stream.codec_context
        coding.time_base, coding.pix_fmt = TICK, "yuv420p"

        def write(pixels: Pixels, seconds: float) -> float:
            nonlocal tick
            if tick < 0:
                coding.height, coding.width = pixels.shape[:2]
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            picture.pts, picture.time_base = (tick := _next_tick(tick, seconds)), TICK
            container.mux(stream.encode(picture))
            return float(tick * TICK)

        yield write
        container.mux(stream.encode(None))


def packets_of(path: Path) -> Generator[tuple[float, av.Packet]]:
    """The seconds and the packet of each frame of a file that was written here."""
    with path.open("rb") as file, av.open(file, "r", "mp4") as container:
        for packet in container.demux(video=0):
            if packet.pts is not None:
                yield float(packet.pts * packet.time_base), packet


def write_packets(path: Path, origin: str, packets: Iterable[tuple[float, av.Packet]]) -> None:
    """Join whole groups of frames from files of one size, at these seconds."""
    with _created(path, origin) as container:
        stream, tick = None, -1
        for seconds, packet in packets:
            stream = stream or container.add_stream_from_template(packet.stream)
            assert packet.stream.codec_context.extradata == stream.codec_context.extradata
            packet.pts = packet.dts = tick = _next_tick(tick, seconds)
            packet.time_base, packet.duration, packet.stream = TICK, 1000 // ASSUMED_RATE, stream
            container.mux(packet)


def read_mp4(path: Path, groups: Container[int] | None = None) -> Iterator[tuple[float, Pixels]]:
    """The seconds and the pixels of each frame of a file that was written here, or of some of its groups of frames."""
    for index, (seconds, packet) in enumerate(packets_of(path)):
        if groups is None or index // GROUP in groups:
            (frame,) = packet.decode()
            assert isinstance(frame, av.VideoFrame)
            yield seconds, converted(frame, "rgb24")
