"""How many of the people whom `--examine-unchanged --fps 10` finds for 0.3 s or longer the defaults find, and the cost.

usage: python benchmarks/misses.py VIDEO OUT [MODEL]

VIDEO is a fixed camera's busy clip at 10 frames a second, such as OpenCV's vtest.avi. From it comes a film with some of
the clip as it is, and then brief visits: the empty scene, in which a strip comes alive for 0.4 to 0.9 s. The film is
made bright, dark, and with a deep shadow across it.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

import abos
from abos_models.boxes import iou

RATE, BUSY, VISITS = 10, 150, 25  # frames a second; frames of the clip as it is; brief visits
SHORTEST = 0.3  # seconds
NOISE = 1.5  # levels of 255


def film(busy: Path) -> Iterator[np.ndarray]:
    with av.open(str(busy)) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    rng, empty = np.random.default_rng(0), np.median(frames[::25], axis=0).astype(np.uint8)
    yield from frames[:BUSY]
    for _ in range(VISITS):
        yield from [empty] * rng.integers(6, 11)
        first, left = rng.integers(len(frames) - RATE), rng.uniform(0.2, 0.7)
        strip = np.s_[:, round(left * empty.shape[1]) : round((left + 0.3) * empty.shape[1])]
        for frame in frames[first : first + rng.integers(4, 10)]:
            pixels = empty.copy()
            pixels[strip] = frame[strip]
            yield pixels
    yield from [empty] * RATE


def write_film(busy: Path, path: Path, light: str) -> None:
    rng = np.random.default_rng(1)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=RATE, options={"preset": "veryfast", "crf": "20"})
        for number, pixels in enumerate(film(busy)):
            if not number:
                stream.codec_context.height, stream.codec_context.width = height, _ = pixels.shape[:2]
            gain = np.full((height, 1, 1), 0.2 if light == "dark" else 1, np.float32)
            if light == "mixed":
                gain[height // 4 : height * 3 // 5] = 0.08
            lit = pixels * gain + 4 + NOISE * rng.standard_normal((*pixels.shape[:2], 1), np.float32)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(lit.clip(0, 255).astype(np.uint8), "rgb24")))
        container.mux(stream.encode(None))


def index(video: Path, store: Path, **options: Any) -> tuple[list[abos.Detection], str]:
    """The detections, and what they cost."""
    case, started = abos.Case(store, create=True), time.process_time()
    frames = case.index(video, **options).frames
    return list(case.iter_detections()), f"{frames} frames, {time.process_time() - started:.0f} s of CPU"


def found_among(reference: list[abos.Detection], quick: list[abos.Detection]) -> tuple[int, int]:
    """How many of the reference's long enough sightings have one of their boxes in `quick`, and how many there are."""
    sightings: dict[int | None, list[abos.Detection]] = {}
    for view in reference:
        sightings.setdefault(view.sighting_id, []).append(view)
    wanted = [views for views in sightings.values() if len(views) >= SHORTEST * RATE]

    def is_found(view: abos.Detection) -> bool:
        return any(iou(np.array(view.box), np.array(each.box)) >= 0.5 for each in quick if each.frame == view.frame)

    return sum(any(map(is_found, views)) for views in wanted), len(wanted)


def main(busy: Path, out: Path, model: str | None = None) -> None:
    out.mkdir(parents=True)
    for light in "bright", "dark", "mixed":
        write_film(busy, video := out / f"{light}.mp4", light)
        reference, full_cost = index(video, out / f"{light}-reference", model=model, fps=RATE, examine_unchanged=True)
        quick, cost = index(video, out / f"{light}-default", model=model)
        print(
            "{}: {} of {} sightings, for {} against {}".format(light, *found_among(reference, quick), cost, full_cost)
        )


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
