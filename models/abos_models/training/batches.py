"""A recipe's sources, mixed into one batch per step."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from abos_models.datasets.catalogue import data_folder, read_training
from abos_models.datasets.footage import footage_of
from abos_models.datasets.records import Crop, Person, Scene, describe, read_rgb
from abos_models.errors import AbosError
from abos_models.memory.shortlists import Shortlists
from abos_models.pictures import Floats, Pixels, aligned, cut
from abos_models.training.augment import cut_out_people
from abos_models.training.close_ups import make_close_up
from abos_models.training.patches import GREY, Patch, make_patch
from abos_models.training.recipe import Recipe, Source
from abos_models.training.toim import UNLABELLED
from abos_models.training.whole_scenes import make_whole_scene

EMPTY_SCENE_WEIGHT = 0.25  # against a scene with people

Embed = Callable[[Sequence[Crop]], Floats]  # by the model that the recipe starts from


@dataclass(frozen=True)
class Batch:
    paths: list[Path]  # of the scenes
    scenes: Tensor  # [N, H, W, 3]
    boxes: list[Tensor]  # [M, 4] for each scene
    ignored: list[Tensor]  # [M]
    labels: list[Tensor]  # [M]
    close_ups: Tensor  # [K, h, w, 3]; none for the single pass
    close_up_labels: Tensor  # [K]
    embeddings: Tensor  # [K, D] for a re-ranker: the model's own, of the same close-ups


_read_from_scene = lru_cache(2048)(lambda view: view.read().copy())  # decoding a whole scene for one person is slow


def _read(view: Crop) -> Pixels:
    return _read_from_scene(view) if view.box else view.read()


def _folder(source: Source, root: Path | None) -> Path:
    if source.folder is None:
        return root or data_folder() / source.format
    return (root or data_folder()) / source.folder


def _stacked(patches: list[Patch]) -> Tensor:
    """Padded to the largest."""
    size = np.array([patch.pixels.shape[:2] for patch in patches] or [(0, 0)]).max(0)
    canvas = np.full((len(patches), *map(aligned, size), 3), GREY, np.uint8)
    for place, patch in zip(canvas, patches, strict=True):
        place[: patch.pixels.shape[0], : patch.pixels.shape[1]] = patch.pixels
    return torch.from_numpy(canvas)


class Batches:
    """A batch depends on the seed and its number alone, so a resumed run sees what an unbroken one would."""

    def __init__(self, recipe: Recipe, root: Path | None, embed: Embed) -> None:
        self.recipe = recipe
        close_up = recipe.network.embedding == "close-up" or recipe.learns == "reranker"
        self.rows: dict[tuple[int, str | None], int] = {}  # (source, identity) to its row in the lookup table
        self.scenes: list[tuple[int, Scene]] = []
        self.views: dict[int, list[Crop]] = defaultdict(list)
        self.counts: list[str] = []
        self.footage: set[str] = set()
        scene_weights: list[float] = []
        people_weights: list[float] = []
        for number, source in enumerate(recipe.sources):
            scenes, crops = read_training(source.format, _folder(source, root))
            self.counts.append(f"{source.name}: {describe(scenes, crops)}")
            self.footage |= footage_of(source.format, scenes)
            crops += [
                Crop(s.path, p.identity, p.box) for s in scenes for p in s.people if p.identity and self._clear(p)
            ]
            if source.scenes and scenes:
                weights = np.array([1 if any(not p.ignored for p in s.people) else EMPTY_SCENE_WEIGHT for s in scenes])
                scene_weights.extend(source.scenes * weights / weights.sum())
                self.scenes += [(number, scene) for scene in scenes]
            if not close_up:
                for identity in sorted({p.identity for scene in scenes for p in scene.people if p.identity}):
                    self.rows[number, identity] = len(self.rows)
            elif source.identities and crops:
                for crop in crops:
                    self.views[self.rows.setdefault((number, crop.identity), len(self.rows))].append(crop)
                # Someone with many views has more to teach, though not in proportion.
                weights = np.sqrt([len(self.views[row]) for row in range(len(people_weights), len(self.rows))])
                people_weights.extend(source.identities * weights / weights.sum())
        if not self.scenes and (recipe.epochs or not recipe.start or not self.views):
            raise AbosError("the recipe has no scenes to train the detector on; give a source a `scenes` share above 0")
        if len(self.rows) < 2:
            raise AbosError(
                "the data has fewer than two people with an id"
                + (f" who stand clear and at least {recipe.close_ups.shortest} pixels tall" if close_up else "")
            )
        self.scene_odds = np.array(scene_weights) / (sum(scene_weights) or 1)
        self.people_odds = np.array(people_weights) / (sum(people_weights) or 1)
        self.cutouts = cut_out_people([scene for _, scene in self.scenes]) if recipe.scenes.pasted else []
        self.size, self.shortlists = recipe.network.close_up, None
        if recipe.learns == "reranker" and (reranker := recipe.network.reranker):
            self.size = reranker.crop
            if reranker.embedding_share:
                embeddings = embed([view for views in self.views.values() for view in views])
                by_person = np.split(embeddings, np.cumsum([len(views) for views in self.views.values()])[:-1])
                self.shortlists = Shortlists(by_person, self.people_odds, recipe.close_ups)

    def __getitem__(self, number: int) -> Batch:
        rng, settings = np.random.default_rng([self.recipe.seed, number]), self.recipe.scenes
        chosen = [self.scenes[row] for row in self._scene_rows(number, rng)]
        pictures = [(scene, read_rgb(scene.path)) for _, scene in chosen]
        patches = [
            make_whole_scene(pixels, scene.people, settings.long_side, rng)
            if settings.long_side
            else make_patch(pixels, scene.people, self.cutouts, settings, rng)
            for scene, pixels in (pictures if self.recipe.learns == "network" else [])
        ]
        drawn = self._draw_views(rng) if self.views else []
        close_ups, labels = self._close_ups(drawn, pictures, rng) if drawn else ([], [])
        embeddings = np.zeros((len(labels), 0), np.float32)
        if self.shortlists:
            embeddings = np.stack([self.shortlists.embeddings[row][view] for row, view in drawn])
        return Batch(
            [scene.path for _, scene in chosen],
            _stacked(patches),
            [torch.tensor([p.box for p in patch.people], dtype=torch.float32).reshape(-1, 4) for patch in patches],
            [torch.tensor([p.ignored for p in patch.people], dtype=torch.bool) for patch in patches],
            [
                torch.tensor([self.rows.get((source, p.identity), UNLABELLED) for p in patch.people], dtype=torch.long)
                for (source, _), patch in zip(chosen, patches, strict=False)
            ],
            torch.from_numpy(np.array(close_ups, np.uint8)),
            torch.tensor(labels, dtype=torch.long),
            torch.from_numpy(embeddings),
        )

    def _clear(self, person: Person) -> bool:
        x1, y1, x2, y2 = person.box
        upright = y2 - y1 >= max(self.recipe.close_ups.shortest, 1.5 * (x2 - x1))
        return upright and not person.ignored and not person.occluded

    def _scene_rows(self, number: int, rng: Generator) -> list[int]:
        """Whole scenes come in epochs, each once. Patches are drawn by their sources' shares."""
        count, total = self.recipe.scenes.per_step, len(self.scenes)
        if not total:
            return []
        if not self.recipe.scenes.long_side:
            return rng.choice(total, count, p=self.scene_odds).tolist()
        places = (divmod(place, total) for place in range(number * count, (number + 1) * count))
        return [
            int(np.random.default_rng([self.recipe.seed, epoch, 1]).permutation(total)[row]) for epoch, row in places
        ]

    def _draw_views(self, rng: Generator) -> list[tuple[int, int]]:
        """Each close-up's person and view."""
        if self.shortlists:
            return self.shortlists.draw(rng)
        settings = self.recipe.close_ups
        rows = rng.choice(len(self.views), min(settings.people, len(self.views)), False, self.people_odds).tolist()
        return [(row, int(i)) for row in rows for i in np.resize(rng.permutation(len(self.views[row])), settings.views)]

    def _close_ups(
        self, drawn: list[tuple[int, int]], pictures: list[tuple[Scene, Pixels]], rng: Generator
    ) -> tuple[list[Pixels], list[int]]:
        settings = self.recipe.close_ups
        crops, labels = [_read(self.views[row][view]) for row, view in drawn], [row for row, _ in drawn]
        strangers = [
            cut(pixels, p.box) for s, pixels in pictures for p in s.people if not p.identity and self._clear(p)
        ]
        for i in rng.permutation(len(strangers))[: 0 if self.recipe.learns == "reranker" else settings.unlabelled]:
            crops.append(strangers[i])
            labels.append(UNLABELLED)
        occluders = [pixels for _, pixels in pictures] or crops
        scenes = [occluders[i] for i in rng.integers(len(occluders), size=len(crops))]
        return [
            make_close_up(crop, self.size, scene, self.cutouts, settings.occluded, rng)
            for crop, scene in zip(crops, scenes, strict=True)
        ], labels
