"""A long, mostly empty clip from a fixed camera's busy one, and the sightings that a run over it loses."""

import sqlite3
from contextlib import closing
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from abos_models.boxes import iou

SECONDS, RATE, SIZE = 600, 25, (1920, 1080)
VISITS = {101: (0, 0.5), 433: (0.5, 1)}  # when each begins, and the part of the width that comes alive
VISIT = 5  # seconds
NOISE = 2  # levels of 255


def write_quiet_video(busy: Path, path: Path) -> None:
    """The scene without its people, with a sensor's noise and a running clock. The real frames return twice."""
    with av.open(str(busy)) as container:
        rate = float(container.streams.video[0].guessed_rate)
        frames = [frame.to_ndarray(format="rgb24") for frame in islice(container.decode(video=0), 800)]
    rng, (width, height) = np.random.default_rng(0), SIZE
    empty = cv2.resize(np.median(frames[::25], axis=0).astype(np.uint8), SIZE)
    grainy = [(empty + rng.normal(0, NOISE, empty.shape)).round().clip(0, 255).astype(np.uint8) for _ in range(17)]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=RATE, options={"preset": "veryfast", "g": "50"})
        stream.codec_context.height, stream.codec_context.width = height, width
        for number in range(SECONDS * RATE):
            pixels = grainy[rng.integers(len(grainy))].copy()
            for start, (left, right) in VISITS.items():
                if start <= number / RATE < start + VISIT:
                    part = np.s_[:, round(left * width) : round(right * width)]
                    pixels[part] = cv2.resize(frames[round(number / RATE * rate) % len(frames)], SIZE)[part]
            clock = f"2026-03-14 15:{number // RATE // 60:02}:{number // RATE % 60:02}"
            cv2.putText(pixels, clock, (20, 44), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode(None))


def _people(store: Path) -> np.ndarray:
    with closing(sqlite3.connect(store / "abos.sqlite")) as db:
        return np.array(db.execute("SELECT sighting, frame, x1, y1, x2, y2 FROM detections").fetchall())


def lost_sightings(reference: Path, store: Path) -> tuple[int, int]:
    """Of the reference store's sightings, how many have no box in the other; and how many there are."""
    wanted, found = _people(reference), _people(store)
    kept = ((wanted[:, None, 1] == found[:, 1]) & (iou(wanted[:, None, 2:], found[:, 2:]) >= 0.5)).any(1)
    return len(set(wanted[:, 0]) - set(wanted[kept, 0])), len(set(wanted[:, 0]))
