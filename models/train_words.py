"""Rebuild abos_models/weights/words.npz, the vectors of search by words, for the built-in model as it now is.

usage: python models/train_words.py DATA WORK

DATA holds the COCO-format sets `pa-100k`, `coco-part`, `coco-model-labelled` and `coco-small`. The crops and SigLIP's
embeddings are kept in WORK, so a second run repeats only the fit. It needs the `benchmark` extra.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from abos import Model
from abos_models.datasets.coco import read_coco
from abos_models.pictures import Floats
from abos_models.words.examples import PEDESTRIANS, examples
from abos_models.words.fitting import agreement, fit, views_of
from abos_models.words.questions import labels_of
from abos_models.words.teacher import Teacher
from abos_models.words.vectors import FILE


def kept(path: Path, make: Callable[[], np.ndarray]) -> np.ndarray:
    if not path.is_file():
        np.save(path, make())
    return np.load(path)


def main(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    teacher, count = cache(Teacher), len(read_coco(data / PEDESTRIANS))
    crops = kept(work / "crops.npy", lambda: examples(data))
    pictures = kept(work / "taught.npy", lambda: teacher().embed_crops(list(crops)).astype(np.float16))

    def embed_texts(texts: list[str]) -> Floats:
        name = hashlib.sha256(repr(texts).encode()).hexdigest()[:16]
        return kept(work / f"captions-{name}.npy", lambda: teacher().embed_texts(texts))

    labels = labels_of(pictures.astype(np.float32), embed_texts)
    views = views_of(crops, 2 * count, Model.load(device="cpu").encoder.embed_views)
    fit(labels, views).save(FILE)
    people = np.r_[:count, : len(crops) - count]  # a dyed copy is the same person
    print(f"{len(labels.terms)} terms from {len(crops):,} crops. Their AUC against the teacher:")
    for term, auc in sorted(agreement(labels, views, people).items(), key=lambda pair: -pair[1]):
        print(f"{auc:5.2f}  {term}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
