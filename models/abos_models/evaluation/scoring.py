"""One test, from pictures to figures."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np

from abos_models.datasets.records import Crop, CropTest, SearchTest, read_rgb
from abos_models.errors import AbosError
from abos_models.evaluation.features import Features
from abos_models.evaluation.metrics import Gallery, Outcome, score_crops, score_detection, score_search, summarise
from abos_models.evaluation.rescoring import Rescorer, describe_all
from abos_models.pictures import Floats, Pixels, cut
from abos_models.reranking import SecondLook

Item = TypeVar("Item")


@dataclass(frozen=True)
class Result:
    figures: dict[str, float]
    outcomes: list[Outcome]
    query: Callable[[int], Crop]  # the pictures behind an outcome's numbers
    candidate: Callable[[int], Crop]


def sizes(test: SearchTest | CropTest) -> tuple[int, int]:
    """The number of queries, and of pictures in the gallery."""
    return (
        (len(test.queries), len(test.gallery))
        if isinstance(test, CropTest)
        else (len(test.questions), len(test.scenes))
    )


def score(test: SearchTest | CropTest, features: Features, true_boxes: bool, look: SecondLook | None = None) -> Result:
    """With a re-ranker, `features.advance` hears of each gallery picture twice, and of each query three times."""

    def rescorer(crops: Iterable[Pixels], queries: Floats, gallery: Floats) -> Rescorer | None:
        if not look:
            return None
        return Rescorer(look, describe_all(look, crops), np.concatenate([gallery, queries]), features.advance)

    def counted(items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            yield item
            features.advance(1)

    if isinstance(test, CropTest):
        queries, embeddings = features.of_crops(test.queries), features.of_crops(test.gallery)
        crops = map(Crop.read, counted(test.gallery + test.queries))
        outcomes = score_crops(test, queries, embeddings, rescorer(crops, queries, embeddings))
        if not outcomes:
            raise AbosError("no query's person is in the gallery from another camera")
        return Result(summarise(outcomes), outcomes, test.queries.__getitem__, test.gallery.__getitem__)
    found = features.of_scenes(test.scenes, true_boxes)
    gallery, queries = Gallery(found), features.of_questions(test.questions)
    pictures = (read_rgb(scene.path) for scene in counted(test.scenes))
    detected = (cut(picture, box) for picture, people in zip(pictures, found, strict=True) for box in people.boxes)
    asked = (question.crop.read() for question in counted(test.questions))
    outcomes = score_search(
        test.questions, queries, gallery, rescorer(chain(detected, asked), queries, gallery.embeddings)
    )
    return Result(
        summarise(outcomes) | ({} if true_boxes else score_detection(test.scenes, found)),
        outcomes,
        lambda number: test.questions[number].crop,
        lambda row: Crop(test.scenes[gallery.scene_of(row)].path, "", tuple(gallery.boxes[row].tolist())),
    )
