"""The training data: the scenes and the people of a recipe's sources, with their sampling weights."""

from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.random import Generator

from abos_models.datasets.catalogue import data_folder, read_training
from abos_models.datasets.footage import footage_of
from abos_models.datasets.records import Crop, Person, Scene, describe, read_rgb
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels, cut, resize
from abos_models.training.augment import Cutout, cut_out_people
from abos_models.training.recipe import CropSettings, Recipe, Source

EMPTY_SCENE_WEIGHT = 0.4  # relative to a scene with people
MARGIN = 0.4, 0.12  # shares of a box's width and height that are kept at each side, for looser crops
TALLEST = 320  # pixels; a taller crop is scaled down, for speed


def _folder(source: Source, root: Path | None) -> Path:
    if source.folder is None:
        return root or data_folder() / source.format
    return (root or data_folder()) / source.folder


@lru_cache(8192)  # decoding a whole scene for one person is slow
def _from_scene(view: Crop) -> tuple[Pixels, Floats]:
    box = np.reshape(np.array(view.box, np.float32), (2, 2))
    margin = (box[1] - box[0]) * MARGIN
    wider = np.array([box[0] - margin, box[1] + margin]).round().clip(min=0)
    pixels = cut(read_rgb(view.path), wider.ravel()).copy()
    box, scale = (box - wider[0]).clip(0, pixels.shape[1::-1]), min(1, TALLEST / len(pixels))
    pixels = resize(pixels, round(len(pixels) * scale), round(pixels.shape[1] * scale))
    return pixels, (box * scale).astype(np.float32).ravel()


def with_context(view: Crop) -> tuple[Pixels, Floats]:
    """A crop of the person with a margin of context, and their box in it."""
    if view.box:
        return _from_scene(view)
    pixels = view.read()
    return pixels, np.array([0, 0, *pixels.shape[1::-1]], np.float32)


class Corpus:
    def __init__(self, recipe: Recipe, root: Path | None) -> None:
        self.settings = recipe.close_ups
        self.scenes: list[tuple[int, Scene]] = []  # each with its source's number
        self.people: list[list[Crop]] = []  # the clear views of each person who has an identity
        self.unknown: list[Crop] = []  # the clear views of people without one
        self.counts: list[str] = []
        self.footage: set[str] = set()
        weights: dict[str, list[float]] = defaultdict(list)
        for number, source in enumerate(recipe.sources):
            scenes, crops = read_training(source.format, _folder(source, root))
            self.counts.append(f"{source.name}: {describe(scenes, crops)}")
            self.footage |= footage_of(source.format, scenes)
            if source.scenes and scenes:
                own = np.array([1 if any(not p.ignored for p in s.people) else EMPTY_SCENE_WEIGHT for s in scenes])
                weights["scenes"].extend(source.scenes * own / own.sum())
                self.scenes += [(number, scene) for scene in scenes]
            crops += [Crop(s.path, p.identity or "", p.box) for s in scenes for p in s.people if self.clear(p)]
            views = defaultdict(list)
            for crop in crops if source.identities else []:
                views[crop.identity].append(crop)
            unknown = views.pop("", [])
            # A person's weight grows with the square root of their number of views.
            own = np.sqrt([*map(len, views.values()), *[1] * len(unknown)])
            shares = source.identities * own / own.sum()
            weights["people"].extend(shares[: len(views)])
            weights["unknown"].extend(shares[len(views) :])
            self.people += views.values()
            self.unknown += unknown
        self.scene_weights, self.people_weights, self.unknown_weights = (
            np.array(weights[kind]) for kind in ("scenes", "people", "unknown")
        )

    @cached_property
    def cutouts(self) -> list[Cutout]:
        return cut_out_people([scene for _, scene in self.scenes])

    def everyone(self) -> tuple[list[list[Crop]], Floats]:
        """Each person's views and weight: those with an identity, and then those without."""
        return self.people + [[view] for view in self.unknown], np.concatenate(
            [self.people_weights, self.unknown_weights]
        )

    def clear(self, person: Person) -> bool:
        x1, y1, x2, y2 = person.box
        upright = y2 - y1 >= max(self.settings.shortest, self.settings.upright * (x2 - x1))
        return upright and not person.ignored and not person.occluded

    def require_people(self, count: int) -> None:
        if count < 2:
            raise AbosError(
                "the data has fewer than two people with an id who stand clear "
                f"and at least {self.settings.shortest} pixels tall"
            )

    def draw_scenes(self, count: int, rng: Generator) -> list[tuple[int, Scene]]:
        """Sample scenes by their weights. The list is empty if the corpus has none."""
        return [self.scenes[row] for row in draw(self.scene_weights, count, rng, replace=True)]


def draw_views(
    people: list[list[Crop]], weights: Floats, settings: CropSettings, rng: Generator
) -> list[tuple[int, int]]:
    """Sample P people with K views each. Returns each crop's index in `people`, and the index of its view."""
    return [
        (row, int(view))
        for row in draw(weights, settings.people, rng)
        for view in np.resize(rng.permutation(len(people[row])), settings.views)
    ]


def draw(weights: Floats, count: int, rng: Generator, replace: bool = False) -> list[int]:
    """Sample indices by weight. Unless `replace` is set, there may be fewer than `count`."""
    if not len(weights):
        return []
    return rng.choice(
        len(weights), count if replace else min(count, len(weights)), replace, weights / weights.sum()
    ).tolist()
