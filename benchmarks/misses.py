"""How many people the default sampling finds, and how many a skim finds, with what each costs.

usage: python benchmarks/misses.py OUT VIDEO... [--skim] [--seed N] [--model MODEL]

Each VIDEO is a fixed camera's busy clip, such as OpenCV's vtest.avi. From it comes a film with some of the clip as it
is, and then visits: the empty scene, in which a strip comes alive for a while. The film is made bright, dark, and with
a deep shadow across it. The people to find are those whom `--examine-unchanged` finds for long enough:

  the defaults  visits of 0.4 to 0.9 s; 0.3 s or longer at --fps 10
  --skim        visits of 3 to 4 s; 3 s or longer at --fps 2. Keyframes are two seconds apart
"""

import argparse
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from timing import heading, row

import abos
from abos_models.boxes import iou

RATE, BUSY, VISITS = 10, 150, 25  # frames a second; frames of the clip as it is; visits
LIGHTS = "bright", "dark", "mixed"
NOISE = 1.5  # levels of 255


@dataclass(frozen=True)
class Trial:
    skim: bool
    visit: tuple[int, int]  # the fewest frames of a visit, and one more than the most
    reference_fps: int
    shortest: float  # seconds


DEFAULTS, SKIM = Trial(False, (4, 10), RATE, 0.3), Trial(True, (30, 41), 2, 3)


def film(clip: Path, trial: Trial, seed: int) -> Iterator[np.ndarray]:
    with av.open(str(clip)) as container:
        step = max(1, round(container.streams.video[0].guessed_rate / RATE))
        frames = [frame.to_ndarray(format="rgb24") for frame in islice(container.decode(video=0), 0, 1500 * step, step)]
    rng, empty = np.random.default_rng(seed), np.median(frames[::25], axis=0).astype(np.uint8)
    yield from frames[seed * BUSY % (len(frames) - BUSY) :][:BUSY]
    for _ in range(VISITS):
        yield from [empty] * rng.integers(6, 11)
        first, left = rng.integers(len(frames) - trial.visit[1]), rng.uniform(0.2, 0.7)
        strip = np.s_[:, round(left * empty.shape[1]) : round((left + 0.3) * empty.shape[1])]
        for frame in frames[first : first + rng.integers(*trial.visit)]:
            pixels = empty.copy()
            pixels[strip] = frame[strip]
            yield pixels
    yield from [empty] * RATE


def write_film(frames: Iterator[np.ndarray], path: Path, light: str) -> None:
    rng, options = np.random.default_rng(1), {"preset": "veryfast", "crf": "20", "g": "20", "sc_threshold": "0"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=RATE, options=options)
        for number, pixels in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = height, _ = pixels.shape[:2]
                grains = 4 + NOISE * rng.standard_normal((31, *pixels.shape[:2], 1), np.float32)
                gain = np.full((height, 1, 1), 0.2 if light == "dark" else 1, np.float32)
                gain[height // 4 : height * 3 // 5] *= 0.08 if light == "mixed" else 1
            lit = pixels * gain + grains[rng.integers(len(grains))]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(lit.clip(0, 255).astype(np.uint8), "rgb24")))
        container.mux(stream.encode(None))


def index(video: Path, store: Path, **options: Any) -> tuple[list[abos.Detection], str]:
    """The detections, and what they cost."""
    shutil.rmtree(store, ignore_errors=True)
    case, started = abos.Case(store, create=True), time.process_time()
    frames = case.index(video, **options).frames
    return list(case.iter_detections()), f"{frames} frames, {time.process_time() - started:.0f} s of CPU"


def missed(
    reference: list[abos.Detection], found: list[abos.Detection], fewest_views: float
) -> tuple[list[list[abos.Detection]], int]:
    """The reference's long enough sightings that have none of their boxes in `found`; and the number of all of them."""
    sightings, boxes = defaultdict(list), defaultdict(list)
    for view in reference:
        sightings[view.sighting_id].append(view)
    for view in found:
        boxes[view.frame].append(view.box)

    def is_found(view: abos.Detection) -> bool:
        return any(iou(np.array(view.box), np.array(box)) >= 0.5 for box in boxes[view.frame])

    wanted = [views for views in sightings.values() if len(views) >= fewest_views]
    return [views for views in wanted if not any(map(is_found, views))], len(wanted)


def print_table(out: Path, clips: list[Path], trial: Trial, seed: int = 0, model: str | None = None) -> None:
    out.mkdir(parents=True, exist_ok=True)
    heading("film", "found", "missed, by their frames", "cost", "the reference's cost")
    for clip, light in ((clip, light) for clip in clips for light in LIGHTS):
        name = f"{clip.stem}-{light}-{seed}{'-skim' * trial.skim}"
        if not (video := out / f"{name}.mp4").exists():
            write_film(film(clip, trial, seed), video, light)
        thorough = {"fps": trial.reference_fps, "examine_unchanged": True}
        reference, full_cost = index(video, out / f"{name}-reference", model=model, **thorough)
        found, cost = index(video, out / name, model=model, skim=trial.skim)
        lost, wanted = missed(reference, found, trial.shortest * trial.reference_fps)
        frames = ", ".join(f"{views[0].frame}-{views[-1].frame}" for views in lost)
        row(f"{clip.name}, {light}", f"{wanted - len(lost)} of {wanted}", frames, cost, full_cost)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--skim", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model")
    given = parser.parse_args()
    print_table(given.out, given.videos, SKIM if given.skim else DEFAULTS, given.seed, given.model)
