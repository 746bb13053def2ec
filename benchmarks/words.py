"""Score search by words on Market-1501's test people, beside its teacher, SigLIP, which looks at every crop.

usage: python benchmarks/words.py MARKET market_attribute.mat OUT

One query crop of each person is set in a plain scene, indexed and searched. Someone whom the detector misses counts as
never found. The labels are Lin et al.'s, of which age, gender and hair are not read. OUT keeps the scenes, the store
and SigLIP's embeddings. It needs the `benchmark` extra.
"""

import sys
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat

from abos import Case
from abos_models.datasets.records import read_rgb
from abos_models.evaluation.metrics import average_precision

FEWEST = 8  # people who have to fit a phrase for it to be asked
SCENE, PERSON, CORNER = (192, 256), (80, 180), (56, 38)

Truth = dict[str, set[str]]  # for each phrase, the people whom it fits


class Attributes:
    def __init__(self, path: Path, split: str = "test") -> None:
        self.labels = loadmat(path, simplify_cells=True)["market_attribute"][split]

    def having(self, key: str, value: int = 2) -> set[str]:
        return set(self.labels["image_index"][self.labels[key] == value])

    def colours(self, prefix: str) -> Truth:
        """`prefix` is `up` or `down`."""
        keys = (key for key in self.labels if key.startswith(prefix) and key != prefix)
        return {key.removeprefix(prefix).replace("gray", "grey"): self.having(key) for key in keys}

    def phrases(self) -> dict[str, Truth]:
        legwear = self.having("clothes")
        lower = {"trousers": legwear & self.having("down", 1), "shorts": legwear & self.having("down")}
        things = lower | {name: self.having(name) for name in ("backpack", "hat")}
        things |= {"long sleeves": self.having("up", 1), "skirt": self.having("clothes", 1)}
        tops, bottoms = {f"{name} top": people for name, people in self.colours("up").items()}, self.colours("down")
        whole = {f"{a}, {b} {c}": tops[a] & bottoms[b] & lower[c] for a, b, c in product(tops, bottoms, lower)}
        whole |= {f"{phrase}, backpack": people & things["backpack"] for phrase, people in whole.items()}
        return {"things": things, "tops": tops, "descriptions": whole}


def mean_precision(truth: Truth, order: Callable[[str], Sequence[str]]) -> float:
    """mAP, in per cent. `order` gives the people for a phrase, best first."""
    precisions = []
    for phrase, fitting in truth.items():
        if len(fitting) >= FEWEST:
            hits = np.isin(list(dict.fromkeys(order(phrase))), list(fitting))[::-1]
            scores = np.arange(len(hits), dtype=np.float32)
            precisions.append(average_precision(scores[hits], scores, len(fitting)))
    return 100 * float(np.mean(precisions))


def main(market: Path, attributes: Path, out: Path) -> None:
    from abos_models.words.teacher import Teacher

    crops = {path.name[:4]: path for path in sorted((market / "query").glob("*.jpg"))}
    (out / "scenes").mkdir(parents=True, exist_ok=True)
    for person, path in crops.items():
        scene = Image.new("RGB", SCENE, "grey")
        scene.paste(Image.open(path).resize(PERSON), CORNER)
        scene.save(out / "scenes" / f"{person}.jpg", quality=95)
    case, teacher = Case(out / "store", create=True), Teacher()
    case.index(out / "scenes")
    if not (kept := out / "siglip.npy").is_file():
        np.save(kept, teacher.embed_crops(list(map(read_rgb, crops.values())))[:, 0])
    people, pictures = np.array(list(crops)), np.load(kept)

    def by_abos(phrase: str) -> list[str]:
        return [row.path.stem for row in case.search(words=phrase, top=len(crops))]

    def by_siglip(phrase: str) -> list[str]:
        return people[
            np.argsort(-pictures @ teacher.embed_texts([f"a photo of a person wearing {phrase}"])[0])
        ].tolist()

    for kind, truth in Attributes(attributes).phrases().items():
        ours, theirs = (mean_precision(truth, order) for order in (by_abos, by_siglip))
        asked = sum(len(fitting) >= FEWEST for fitting in truth.values())
        print(f"{kind}, {asked} phrases: abos {ours:.1f} mAP, SigLIP {theirs:.1f}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
