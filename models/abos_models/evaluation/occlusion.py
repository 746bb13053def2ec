"""Test variants with partly visible queries: occluded by a patch of a real scene, or truncated at the waist."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from abos_models.corruptions import Place
from abos_models.datasets.records import Cover, Crop, CropTest, Query, SearchTest
from abos_models.errors import AbosError
from abos_models.files import sha256_of

SHARE = 1 / 3
WAIST = 0.5

AnyQuery = TypeVar("AnyQuery", Crop, Query)


def occluded(test: SearchTest | CropTest, folder: Path, place: Place, seed: int) -> SearchTest | CropTest:
    scenes = sorted(p for p in folder.rglob("[!.]*") if p.suffix.lower() in (".jpg", ".jpeg", ".png") and p.is_file())
    if not scenes:
        raise AbosError(f"--occlude {folder}: give a folder with JPEG or PNG pictures of scenes")

    def covered(queries: list[AnyQuery]) -> list[AnyQuery]:
        chosen = [scenes[row] for row in np.random.default_rng(seed).integers(len(scenes), size=len(queries))]
        hashes = {scene: sha256_of(scene) for scene in set(chosen)}
        return [
            replace(query, cover=Cover(scene, hashes[scene], SHARE, place, (seed, number)))
            for number, (query, scene) in enumerate(zip(queries, chosen, strict=True))
        ]

    protocol = f"{test.protocol}, a third of each query covered ({place}, seed {seed})"
    if isinstance(test, CropTest):
        return replace(test, protocol=protocol, queries=covered(test.queries))
    return replace(test, protocol=protocol, queries=covered(test.queries))


def cut_at_waist(test: SearchTest | CropTest) -> SearchTest | CropTest:
    protocol = f"{test.protocol}, each query cut at the waist"
    if isinstance(test, CropTest):
        return replace(test, protocol=protocol, queries=[replace(crop, shown=WAIST) for crop in test.queries])
    halves = [replace(q, box=(*q.box[:3], q.box[1] + WAIST * (q.box[3] - q.box[1]))) for q in test.queries]
    return replace(test, protocol=protocol, queries=halves)
