"""What each part of the re-ranker earns: train variants for equal steps, and score each on sites that it has not seen.

usage: python benchmarks/reranker.py DATA OUT [VARIANT...]

DATA holds market1501/, and viper/ and ward/ in the same layout. OUT receives the runs.
"""

import sys
from pathlib import Path

import abos

STEPS = 1000
PAPER = 'extends = "memory"\n'
VARIANTS = {
    "paper": PAPER,
    "random-filters": PAPER + 'filters = "random"',
    "sgd": PAPER + '[optimiser]\nkind = "sgd"',
    "adamw": PAPER + '[optimiser]\nkind = "adamw"\nrate = 3e-3\nweight_decay = 0.05',
    "one-round": PAPER + "[network.reranker]\nrounds = 1",
    "three-rounds": PAPER + "[network.reranker]\nrounds = 3",
    "generative": PAPER + '[network.reranker]\ndecoder = "generative"',
    "mutual": PAPER + "[network.reranker]\nmutual = true",
}


def trained(name: str, data: Path, out: Path) -> Path | None:
    out.mkdir(parents=True, exist_ok=True)
    (out / f"{name}.toml").write_text(f"steps = {STEPS}\n{VARIANTS[name]}\n")
    return abos.train(out / f"{name}.toml", data / "market1501", out=out / name, resume=True)


def main(data: Path, out: Path, names: list[str]) -> None:
    for name in names or ["none", *VARIANTS]:
        model = trained(name, data, out) if name in VARIANTS else None
        sets = ("viper", "ward")
        scores = [
            abos.evaluate("market1501", data / each, models=[model or "default"], rerank=bool(model)) for each in sets
        ]
        cells = ("{map:.1f} / {top1:.1f}".format(**own.scores) for (own,) in scores)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not {*sys.argv[3:]} <= {"none", *VARIANTS}:
        sys.exit(f"{__doc__}\nVariants: none, {', '.join(VARIANTS)}")
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
