"""Which of a trained network's graphs are quantised to int8, and the training pictures that set their ranges."""

import numpy as np

from abos_models.datasets.records import read_rgb
from abos_models.encoder import Encoder
from abos_models.pictures import Pixels, pad, resize
from abos_models.runtimes.quantisation import Inputs
from abos_models.settings import ModelInfo
from abos_models.tiling import tiles
from abos_models.training.corpus import Corpus

SAMPLES, SAMPLE_SIDE, SAMPLE_PEOPLE = 24, 448, 6  # batches, a scene patch's side, crops per batch


def _crops(corpus: Corpus, size: tuple[int, int]) -> list[Inputs]:
    crops = [crop for views in corpus.everyone()[0] for crop in views]
    batches = np.random.default_rng(0).integers(len(crops), size=(SAMPLES, SAMPLE_PEOPLE)).tolist() if crops else []
    return [{"pictures": np.stack([resize(crops[row].read(), *size) for row in rows])} for rows in batches]


def _patches(corpus: Corpus, info: ModelInfo) -> list[Pixels]:
    """The centres of some scenes, at the detector's scale."""
    scenes, patches = [scene for _, scene in corpus.scenes if scene.people], []
    for row in np.random.default_rng(0).permutation(len(scenes))[:SAMPLES]:
        pixels = next(tiles(read_rgb(scenes[row].path), info.inference)).pixels
        top, left = (max(0, side - SAMPLE_SIDE) // 2 for side in pixels.shape[:2])
        patches.append(pad(pixels[top : top + SAMPLE_SIDE, left : left + SAMPLE_SIDE], info.network.mean))
    return patches


def _bodies(patches: list[Pixels], encoder: Encoder) -> list[Inputs]:
    samples = []
    for patch in patches:
        if len(boxes := encoder.detect_at(patch, 1)[0]):
            *_, colours, p1 = encoder.runtime.scene(patch)
            samples.append({"colours": colours, "p1": p1, "boxes": boxes})
    return samples


def calibration_samples(part: str, corpus: Corpus, encoder: Encoder) -> list[Inputs]:
    """Inputs for this part's graph. There are none for a part that gains too little from int8, and stays in float32."""
    network = encoder.info.network
    if part == "quick":
        return _crops(corpus, network.quick_crop)
    if part == "sampler" and encoder.info.detects:
        return _bodies(_patches(corpus, encoder.info), encoder)
    if part == "detector" and network.family == "resnet":
        return [{"pictures": patch[None]} for patch in _patches(corpus, encoder.info)]
    if part == "embedder" and network.family == "resnet" and network.embedding == "close-up":
        return _crops(corpus, network.close_up)
    return []
