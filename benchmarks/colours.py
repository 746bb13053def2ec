"""How often the right colour comes first, among all that abos knows, for Market-1501's people.

usage: python benchmarks/colours.py MARKET market_attribute.mat [train]

The labels are Lin et al.'s, of which only the colours are read. A person is judged by as many crops as a sighting is.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from abos.casework.listing import COLOUR_VIEWS
from abos_models.colours import NAMES, colour_named, colours_of
from abos_models.datasets.records import read_rgb


def main(market: Path, attributes: Path, split: str) -> None:
    labels, crops = loadmat(attributes, simplify_cells=True)["market_attribute"][split], defaultdict(list)
    for path in sorted((market / f"bounding_box_{split}").glob("*.jpg")):
        crops[path.name[:4]].append(path)
    for part, prefix in ("upper", "up"), ("lower", "down"):
        people, single = [], []
        for key in (key for key in labels if key.startswith(prefix) and key != prefix):
            right = NAMES.index(colour_named(key.removeprefix(prefix)))
            for own in (crops[person] for person in labels["image_index"][labels[key] == 2]):
                chosen = np.linspace(0, len(own) - 1, COLOUR_VIEWS).astype(int)
                shares = np.array([colours_of(read_rgb(own[n]), part) for n in chosen])
                people.append(shares.mean(0).argmax() == right)
                single += list(shares.argmax(1) == right)
        print(f"{part}: {100 * np.mean(people):.1f}% of {len(people)} people; {100 * np.mean(single):.1f}% of crops")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), [*sys.argv[3:], "test"][0])
