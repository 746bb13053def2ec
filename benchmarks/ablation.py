"""What the default model loses when one of the paper's parts is switched off. Nothing is trained again.

usage: python benchmarks/ablation.py NIGHT WARD STREET OUT

NIGHT is a COCO set, on which detection is scored. The single pass is scored on WARD, which has Market-1501's layout,
and on STREET, which has the layout that street.py reads.
With its weights at zero, an attention weighs everything alike, and the sampling points stay on their grid.
"""

import sys
from pathlib import Path

import numpy as np
from street import claims, judge, read_truth, targets_of

import abos
from abos_models.checkpoint import load_model, save_checkpoint
from abos_models.datasets.records import read_rgb
from abos_models.encoder import Encoder
from abos_models.model_file import find_model
from abos_models.runtimes.on_torch import load_runtime

ZEROED = {
    "Nothing": (),
    "What P1, and so the fusion, adds to the head": ("head.from_p1.",),
    "Spatial attention": ("pyramid.spatial.",),
    "Channel attention": ("pyramid.channel.",),
    "Deformable sampling": ("sampler.offsets.",),
}


def single_pass_search(model: Path, benchmark: Path) -> np.ndarray:
    """mAP and top-1 when every detection is ranked by the cosine of its single-pass embedding."""
    encoder, truth = Encoder(load_runtime(model, "cpu"), single_pass=True), read_truth(benchmark)
    paths = [benchmark.resolve() / "gallery" / frame for frame in truth["gallery"]]
    found = {path: encoder.find_people(read_rgb(path)) for path in paths}
    rows = [{"path": path, "frame": None, "box": box} for path, people in found.items() for box in people.boxes]
    gallery, scores = np.concatenate([people.embeddings for people in found.values()]), []
    for crop, query in truth["queries"].items():
        (embedding,) = encoder.embed_crops([read_rgb(benchmark / "queries" / crop)])
        ranked, people = [rows[row] for row in np.argsort(-gallery @ embedding)], targets_of(query, truth)
        scores.append(judge(claims(ranked, people, benchmark, truth.get("iou", 0.5)), people, "everyone")[:2])
    return 100 * np.mean(scores, 0)


def main(night: Path, ward: Path, street: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for number, (name, prefixes) in enumerate(ZEROED.items()):
        network, info = load_model(find_model("default"))
        for key, parameter in network.named_parameters():
            parameter.mul_(not key.startswith(prefixes))
        save_checkpoint(path := out / f"{number}.safetensors", network, info, {}, {})
        (detection,) = abos.evaluate("coco", night, models=[path], single_pass=True, float32=True)
        (search,) = abos.evaluate("market1501", ward, models=[path], single_pass=True, float32=True)
        scores = detection.scores["detection_ap"], search.scores["map"], single_pass_search(path, street)[0]
        print("|", name, "|", *(f"{score:.1f} |" for score in scores), flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
