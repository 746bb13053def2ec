"""Running one evaluation, from pictures to metrics."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from abos_models.cascade import query_embedding
from abos_models.datasets.records import Crop, CropTest, SearchTest, read_rgb
from abos_models.errors import AbosError
from abos_models.evaluation.features import Features
from abos_models.evaluation.intervals import Resampled, resample
from abos_models.evaluation.metrics import (
    Detections,
    Gallery,
    Outcome,
    Rescore,
    Rows,
    score_crops,
    score_search,
    summarise,
)
from abos_models.pictures import Floats, Pixels, cut
from abos_models.reranking import Reranker, rerank

Item = TypeVar("Item")


@dataclass(frozen=True)
class Result:
    figures: dict[str, float]
    resampled: Resampled
    outcomes: list[Outcome]
    query: Callable[[int], Crop]  # the pictures behind an outcome's numbers
    candidate: Callable[[int], Crop]


def sizes(test: SearchTest | CropTest) -> tuple[int, int]:
    """The number of queries, and of pictures in the gallery."""
    return len(test.queries), len(test.gallery if isinstance(test, CropTest) else test.scenes)


@dataclass(frozen=True)
class Cascade:
    """The gallery is ranked by its `quick` embeddings, and the best `shortlist` rows are scored by the full ones."""

    quick: Features
    shortlist: int


def _shortlist(similarities: Floats, rows: Rows, count: int) -> Rows:
    rows = np.flatnonzero(np.bincount(rows))  # a scene may be listed twice
    return rows[np.argsort(-similarities[rows], kind="stable")[:count]]


def _cascaded(count: int, queries: Floats, full: Floats, then: Rescore | None) -> Rescore:
    def rescore(query: int, similarities: Floats, rows: Rows) -> Floats:
        shortlist, rescored = _shortlist(similarities, rows, count), similarities.copy()
        rescored[shortlist] = full[shortlist] @ queries[query]
        return then(query, rescored, rows) if then else rescored

    return rescore


def _rescorer(
    reranker: Reranker, crops: Iterable[Pixels], embeddings: Floats, advance: Callable[[int], None]
) -> Rescore:
    """`crops` and `embeddings` are the gallery's, followed by the queries'. It never sees a label."""
    description = reranker.describe(crops)

    def rescore(query: int, similarities: Floats, rows: Rows) -> Floats:
        shortlist = _shortlist(similarities, rows, reranker.candidates)
        both = np.append(len(similarities) + query, shortlist)
        scores = reranker.score([x[both] for x in description], embeddings[both], range(len(both)), 1)
        order, _ = rerank(similarities[shortlist], scores[1:])
        rescored = similarities.copy()
        rescored[shortlist[order]] = 1 + np.arange(len(order), 0, -1)  # the metrics depend only on the order
        advance(1)
        return rescored

    return rescore


def _of_queries(test: SearchTest | CropTest, outcomes: list[Outcome]) -> tuple[dict[str, float], Resampled]:
    if not outcomes:
        return {}, {}
    people = [test.queries[outcome.query].identity or outcome.query for outcome in outcomes]
    return summarise(outcomes), resample(people, partial(summarise, outcomes))


def score(
    test: SearchTest | CropTest,
    features: Features,
    true_boxes: bool,
    reranker: Reranker | None = None,
    cascade: Cascade | None = None,
) -> Result:
    """With a re-ranker, `features.advance` counts each gallery picture twice, and each query three times."""

    def rescorer(crops: Iterable[Pixels], full: Floats, gallery: Floats, asked: Floats) -> Rescore | None:
        """`full` and `gallery` are the full embedder's. `asked` are the queries as a search would ask them."""
        then = _rescorer(reranker, crops, np.concatenate([gallery, full]), features.advance) if reranker else None
        return _cascaded(cascade.shortlist, asked, gallery, then) if cascade else then

    def counted(items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            yield item
            features.advance(1)

    if isinstance(test, CropTest):
        queries, embeddings = features.of_crops(test.queries), features.of_crops(test.gallery)
        crops: Iterable[Pixels] = map(Crop.read, counted(test.gallery + test.queries))
        asked = query_embedding(queries, cascade.quick.of_crops(test.queries)) if cascade else queries
        stored = cascade.quick.of_crops(test.gallery) if cascade else embeddings
        outcomes = score_crops(test, asked, stored, rescorer(crops, queries, embeddings, asked))
        if not outcomes:
            raise AbosError("no query's person is in the gallery from another camera")
        return Result(*_of_queries(test, outcomes), outcomes, test.queries.__getitem__, test.gallery.__getitem__)
    found, outcomes = features.of_scenes(test.scenes, true_boxes), []
    gallery = Gallery(found)
    if test.queries:
        queries = features.of_queries(test.queries)
        pictures = (read_rgb(scene.path) for scene in counted(test.scenes))
        detected = (cut(picture, box) for picture, people in zip(pictures, found, strict=True) for box in people.boxes)
        crops = chain(detected, (query.crop.read() for query in counted(test.queries)))
        asked = query_embedding(queries, cascade.quick.of_queries(test.queries)) if cascade else queries
        ranked = Gallery(cascade.quick.of_scenes(test.scenes, true_boxes)) if cascade else gallery
        outcomes = score_search(test.queries, asked, ranked, rescorer(crops, queries, gallery.embeddings, asked))
    figures, resampled = _of_queries(test, outcomes)
    if not true_boxes:
        detections = Detections(test.scenes, found)
        figures |= detections.figures(np.ones(len(found)))
        resampled |= resample(range(len(found)), detections.figures)
    return Result(
        figures,
        resampled,
        outcomes,
        lambda number: test.queries[number].crop,
        lambda row: Crop(test.scenes[gallery.scene_of(row)].path, "", tuple(gallery.boxes[row].tolist())),
    )
