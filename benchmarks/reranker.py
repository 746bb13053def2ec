"""What each part of the re-ranker earns: train variants for equal steps, and score each on both sets of crops.

usage: python benchmarks/reranker.py DATA OUT [VARIANT...]

DATA holds market1501/ and cuhk03-np/, with their training and test splits. OUT receives the runs.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

from abos.model import Checkpoint
from abos_cli.features import features_of
from abos_models.datasets.catalogue import read_test
from abos_models.evaluation.metrics import Rescore, score_crops, summarise
from abos_models.evaluation.scoring import score, sizes
from abos_models.pictures import Floats
from abos_models.reranking import SecondLook
from abos_models.runtimes.convert import convert
from abos_models.runtimes.on_onnx import OnnxReranker

STEPS = 300
PAPER, ON_TOP = 'extends = "memory"\n', 'extends = "reranker"\n'
VARIANTS = {
    "paper": PAPER,
    "random-filters": PAPER + 'filters = "random"',
    "pretrained-filters": PAPER + 'filters = "pretrained"',
    "sgd": PAPER + '[optimiser]\nkind = "sgd"',
    "adamw": PAPER + '[optimiser]\nkind = "adamw"\nrate = 3e-3\nweight_decay = 0.05',
    "one-round": PAPER + "[network.reranker]\nrounds = 1",
    "three-rounds": PAPER + "[network.reranker]\nrounds = 3",
    "generative": PAPER + '[network.reranker]\ndecoder = "generative"',
    "on-top": ON_TOP,
    "on-top-one-round": ON_TOP + "[network.reranker]\nrounds = 1",
    "on-top-not-mutual": ON_TOP + "[network.reranker]\nmutual = false",
}
EXPANDED_BY = 5


def expansion(queries: Floats, gallery: Floats) -> Rescore:
    """Plain query expansion: the query averaged with its nearest neighbours, against the whole gallery."""
    return lambda query, similarities, _: (
        gallery @ (queries[query] + gallery[np.argsort(-similarities)[:EXPANDED_BY]].sum(0))
    )


def train(name: str, data: Path, out: Path) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    (out / f"{name}.toml").write_text(f"steps = {STEPS}\n{VARIANTS[name]}\n")
    if not (model := out / name / "model.safetensors").exists():
        arguments = ["--recipe", out / f"{name}.toml", "--root", data / "market1501", "--out", out / name, "--resume"]
        subprocess.run([sys.executable, "-m", "abos_cli", "train", *arguments], check=True, stdout=subprocess.DEVNULL)
    return model


def main(data: Path, out: Path, names: list[str]) -> None:
    tests = [read_test(name, data / name, None, None) for name in ("market1501", "cuhk03-np")]
    default = Checkpoint.find("default")
    for name in names or ["none", "expansion", *VARIANTS]:
        look = SecondLook(OnnxReranker(convert(train(name, data, out)).reranker)) if name in VARIANTS else None
        cells = []
        for test in tests:
            with features_of(default, "auto", 3 * sizes(test)[0] + 2 * sizes(test)[1]) as features:
                if name == "expansion":
                    both = features.of_crops(test.queries), features.of_crops(test.gallery)
                    figures = summarise(score_crops(test, *both, expansion(*both)))
                else:
                    figures = score(test, features, False, look).figures
            cells.append(f"{figures['map']:.1f} / {figures['top1']:.1f}")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not {*sys.argv[3:]} <= {"none", "expansion", *VARIANTS}:
        sys.exit(f"{__doc__}\nVariants: none, expansion, {', '.join(VARIANTS)}")
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
