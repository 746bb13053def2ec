"""What the default model loses when one of the paper's parts is switched off. Nothing is trained again.

usage: python benchmarks/ablation.py NIGHT WARD OUT

NIGHT is a COCO set, on which detection is scored. WARD has Market-1501's layout, and scores the single pass.
With its weights at zero, an attention weighs everything alike, and the sampling points stay on their grid.
"""

import sys
from pathlib import Path

import abos
from abos_models.checkpoint import load_model, save_checkpoint
from abos_models.model_file import find_model

ZEROED = {
    "Nothing": (),
    "What P1, and so the fusion, adds to the head": ("head.from_p1.",),
    "Spatial attention": ("pyramid.spatial.",),
    "Channel attention": ("pyramid.channel.",),
    "Deformable sampling": ("sampler.offsets.",),
}


def main(night: Path, ward: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for number, (name, prefixes) in enumerate(ZEROED.items()):
        network, info = load_model(find_model("default"))
        for key, parameter in network.named_parameters():
            parameter.mul_(not key.startswith(prefixes))
        save_checkpoint(path := out / f"{number}.safetensors", network, info, {}, {})
        (detection,) = abos.evaluate("coco", night, models=[path], single_pass=True, float32=True)
        (search,) = abos.evaluate("market1501", ward, models=[path], single_pass=True, float32=True)
        print(f"| {name} | {detection.scores['detection_ap']:.1f} | {search.scores['map']:.1f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
