"""1080p recordings made from a fixed camera's busy clip: a mostly empty one, and a busy one.

Both have a sensor's noise, a running clock and a keyframe every two seconds. They are joined from a few pieces, since
encoding takes far longer than anything that is measured on them.
"""

import subprocess
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

RATE, SIZE, KEYFRAMES = 25, (1920, 1080), 2  # frames a second; pixels; seconds between keyframes
PIECE = 20  # seconds
QUIET_PIECES, BUSY_PIECES = 30, 6
VISITS = {5: (0, 0.5), 21: (0.5, 1)}  # by the number of its piece: the part of the width that comes alive
VISIT = 1, 6  # from and to which second of that piece
NOISE = 2  # levels of 255


def join(pieces: Sequence[Path], path: Path) -> Path:
    """Videos one after another, without encoding them again."""
    (listing := path.with_suffix(".txt")).write_text("".join(f"file '{piece.absolute()}'\n" for piece in pieces))
    command = ["ffmpeg", "-v", "error", "-y", "-f", "concat", "-safe", "0", "-i"]
    subprocess.run([*command, listing, "-c", "copy", path], check=True)
    listing.unlink()
    return path


def _write_piece(path: Path, scene_at: Callable[[float], np.ndarray]) -> Path:
    rng = np.random.default_rng(0)
    grains = [rng.normal(0, NOISE, (*SIZE[::-1], 3)).round().astype(np.int8) for _ in range(17)]
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "g": str(KEYFRAMES * RATE), "sc_threshold": "0"}
        stream = container.add_stream("libx264", rate=RATE, options=options)
        stream.codec_context.width, stream.codec_context.height = SIZE
        for number in range(PIECE * RATE):
            pixels = cv2.add(scene_at(number / RATE), grains[rng.integers(len(grains))], dtype=cv2.CV_8U)
            clock = f"2026-03-14 15:00:{number // RATE:02}"
            cv2.putText(pixels, clock, (20, 44), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode(None))
    return path


def write_recordings(clip: Path, folder: Path) -> None:
    """quiet.mp4 has ten minutes of the scene without its people, who return twice. busy.mp4 has two minutes of them."""
    with av.open(str(clip)) as container:
        rate = float(container.streams.video[0].guessed_rate)
        frames = [frame.to_ndarray(format="rgb24") for frame in islice(container.decode(video=0), 800)]
    empty = cv2.resize(np.median(frames[::25], axis=0).astype(np.uint8), SIZE)

    def real(seconds: float) -> np.ndarray:
        return cv2.resize(frames[round(seconds * rate) % len(frames)], SIZE)

    def visit(number: int) -> Path:
        part = np.s_[:, slice(*(round(share * SIZE[0]) for share in VISITS[number]))]

        def scene_at(seconds: float) -> np.ndarray:
            pixels = empty.copy()
            if VISIT[0] <= seconds < VISIT[1]:
                pixels[part] = real(number * PIECE + seconds)[part]
            return pixels

        return _write_piece(folder / f"visit-{number}.mp4", scene_at)

    nobody = _write_piece(folder / "nobody.mp4", lambda _: empty)
    join([visit(number) if number in VISITS else nobody for number in range(QUIET_PIECES)], folder / "quiet.mp4")
    join([_write_piece(folder / "crowd.mp4", real)] * BUSY_PIECES, folder / "busy.mp4")
