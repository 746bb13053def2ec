"""Writing MP4 files that common players open: H.264 in 4:2:0, within level 5.1."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av

from abos.media import ASSUMED_RATE, OWN_COMMENT
from abos_models.pictures import Pixels

TICK = Fraction(1, 1000)
ENCODING = {"crf": "18", "preset": "veryfast", "profile": "high", "colorspace": "smpte170m", "color_range": "tv"}
ENCODING["x264-params"] = "cpu-independent=1"  # or the same frames give other bytes on each run
# With its caption, a picture of this size is within level 5.1 at 60 frames a second, and within 4096x2304.
MOST_PIXELS, WIDEST, TALLEST = 2560 * 1440, 2560, 2048


def playable_size(height: int, width: int, below: float = 0) -> tuple[int, int]:
    """`below` is the height of a caption's further lines, as a share of the width."""
    rows = height + below * width
    scale = min(1, math.sqrt(MOST_PIXELS / (rows * width)), WIDEST / width, TALLEST / rows)
    return max(1, round(height * scale)), max(1, round(width * scale))


@contextmanager
def mp4_writer(path: Path, origin: str) -> Iterator[Callable[[Pixels, float], float]]:
    """Yields a function that adds a frame at some second, or after the last if that is later, and returns its time.

    The frames have one size, with even sides. `origin` goes into the file's comment.
    """
    path.touch(0o600)
    with av.open(str(path), "w", "mp4", options={"movflags": "faststart"}) as container:
        container.metadata["comment"] = f"{OWN_COMMENT} from {origin}"
        stream, tick = container.add_stream("libx264", rate=ASSUMED_RATE, options=ENCODING), -1
        assert isinstance(stream, av.VideoStream)
        coding = stream.codec_context
        coding.time_base, coding.pix_fmt = TICK, "yuv420p"

        def write(pixels: Pixels, seconds: float) -> float:
            nonlocal tick
            if tick < 0:
                coding.height, coding.width = pixels.shape[:2]
            picture, due = av.VideoFrame.from_ndarray(pixels, "rgb24"), round(seconds / TICK)
            picture.pts, picture.time_base = (tick := due if due > tick else tick + 1000 // ASSUMED_RATE), TICK
            container.mux(stream.encode(picture))
            return float(tick * TICK)

        yield write
        container.mux(stream.encode(None))


def read_mp4(path: Path) -> Iterator[tuple[float, Pixels]]:
    """The seconds and the pixels of each frame of a file that `mp4_writer` wrote."""
    with path.open("rb") as file, av.open(file, "r", "mp4") as container:
        for frame in container.decode(video=0):
            yield frame.time, frame.to_ndarray(format="rgb24").view("uint8")
