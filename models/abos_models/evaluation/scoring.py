"""One test, from pictures to figures."""

from collections.abc import Callable
from dataclasses import dataclass

from abos_models.datasets.records import Crop, CropTest, SearchTest
from abos_models.errors import AbosError
from abos_models.evaluation.features import Features
from abos_models.evaluation.metrics import Gallery, Outcome, score_crops, score_detection, score_search, summarise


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


def score(test: SearchTest | CropTest, features: Features, true_boxes: bool) -> Result:
    if isinstance(test, CropTest):
        outcomes = score_crops(test, features.of_crops(test.queries), features.of_crops(test.gallery))
        if not outcomes:
            raise AbosError("no query's person is in the gallery from another camera")
        return Result(summarise(outcomes), outcomes, test.queries.__getitem__, test.gallery.__getitem__)
    found = features.of_scenes(test.scenes, true_boxes)
    gallery = Gallery(found)
    outcomes = score_search(test.questions, features.of_questions(test.questions), gallery)
    return Result(
        summarise(outcomes) | ({} if true_boxes else score_detection(test.scenes, found)),
        outcomes,
        lambda number: Crop(test.questions[number].path, "", test.questions[number].box),
        lambda row: Crop(test.scenes[gallery.scene_of(row)].path, "", tuple(gallery.boxes[row].tolist())),
    )
