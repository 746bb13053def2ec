"""How deep a cascade's shortlist has to be, on a large gallery of crops.

usage: python benchmarks/shortlist.py CROPS [MODEL]

CROPS has Market-1501's layout. The features are cached, so each further depth costs only its scoring.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import abos
from abos_models.evaluation.scoring import Cascade

DEPTHS = 0, 10, 20, 40, 80, 160


def main(crops: Path, model: str = "default") -> None:
    def report(name: str, **options: str) -> None:
        (evaluation,) = abos.evaluate("market1501", crops, models=[model], **options)
        print(f"| {name} |", "{map:.1f} / {top1:.1f} |".format(**evaluation.scores), flush=True)

    for depth in DEPTHS:
        with patch("abos.evaluation.Cascade", lambda quick, _, depth=depth: Cascade(quick, depth)):
            report(f"A shortlist of {depth}")
    report("The full embedder alone", embedder="full")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *sys.argv[2:])
