"""A test whose queries are each partly hidden behind a piece of a real scene."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from abos_models.datasets.records import Cover, Crop, CropTest, Question, SearchTest
from abos_models.errors import AbosError
from abos_models.files import sha256_of
from abos_models.hardships import Place

SHARE = 1 / 3

Query = TypeVar("Query", Crop, Question)


def occluded(test: SearchTest | CropTest, folder: Path, place: Place, seed: int) -> SearchTest | CropTest:
    scenes = sorted(p for p in folder.rglob("[!.]*") if p.suffix.lower() in (".jpg", ".jpeg", ".png") and p.is_file())
    if not scenes:
        raise AbosError(f"--occlude {folder}: give a folder with JPEG or PNG pictures of scenes")

    def covered(queries: list[Query]) -> list[Query]:
        chosen = [scenes[row] for row in np.random.default_rng(seed).integers(len(scenes), size=len(queries))]
        hashes = {scene: sha256_of(scene) for scene in set(chosen)}
        return [
            replace(query, cover=Cover(scene, hashes[scene], SHARE, place, (seed, number)))
            for number, (query, scene) in enumerate(zip(queries, chosen, strict=True))
        ]

    protocol = f"{test.protocol}, a third of each query covered ({place}, seed {seed})"
    if isinstance(test, CropTest):
        return replace(test, protocol=protocol, queries=covered(test.queries))
    return replace(test, protocol=protocol, questions=covered(test.questions))
