"""Score the pixel rules behind `list --upper` and `--lower` on Market-1501's people, beside the vectors of `--words`.

usage: python benchmarks/colours.py MARKET market_attribute.mat [train]

It prints how often the right colour is named, and the mAP of the order for a colour. The labels are Lin et al.'s, of
which only the colours are read. A person is judged by as many crops as a sighting is.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from words import Attributes, Truth, mean_precision

from abos import Model
from abos.casework.listing import COLOUR_VIEWS
from abos_models.colours import NAMES, colour_score, colours_of
from abos_models.datasets.records import read_rgb
from abos_models.pictures import Floats, unit
from abos_models.words.vectors import word_vectors


def report(title: str, truth: Truth, people: np.ndarray, naming: Floats, ordering: Floats) -> None:
    """`naming` and `ordering` have a row for each person and a column for each colour."""
    named = dict(zip(people, np.array(NAMES)[naming.argmax(1)], strict=True))
    right = np.mean([named[person] == colour for colour, some in truth.items() for person in some])
    precision = mean_precision(truth, lambda colour: people[np.argsort(-ordering[:, NAMES.index(colour)])].tolist())
    print(f"{title}: named rightly for {100 * right:.1f}% of people; {precision:.1f} mAP")


def main(market: Path, attributes: Path, split: str) -> None:
    labels, paths = Attributes(attributes, split), defaultdict(list)
    for path in sorted((market / f"bounding_box_{split}").glob("*.jpg")):
        paths[path.name[:4]].append(path)
    people, encoder = labels.labels["image_index"], Model.load(device="cpu").encoder
    spread = (np.array(paths[x])[np.linspace(0, len(paths[x]) - 1, COLOUR_VIEWS).astype(int)] for x in people)
    crops = [list(map(read_rgb, own)) for own in spread]
    embeddings = unit(np.array([encoder.embed_views(own).mean(0) for own in crops]))
    for part, prefix in ("upper", "up"), ("lower", "down"):
        shares = np.array([np.mean([colours_of(crop, part) for crop in own], axis=0) for own in crops])
        scores = np.array([[colour_score(own, name) for name in NAMES] for own in shares])
        report(f"{part}, by rules", labels.colours(prefix), people, shares, scores)
        logits = word_vectors().only([f"{part} {name}" for name in NAMES]).logits(embeddings)
        report(f"{part}, by words", labels.colours(prefix), people, logits, logits)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), [*sys.argv[3:], "test"][0])
