"""The standard metrics (mAP, top-k, detection AP), in plain numpy. docs/evaluation.md states the rules.

Axes: G detections or crops of the gallery, D embedding size, Q queries.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from abos_models.boxes import iou
from abos_models.datasets.records import CropTest, Query, Scene
from abos_models.encoder import People
from abos_models.pictures import Floats

Rows = NDArray[np.intp]
Weights = NDArray[np.float64]
Rescore = Callable[[int, Floats, Rows], Floats]  # a query, its similarities and its gallery, to new similarities

CHUNK = 256  # queries whose similarities are held at once
SHOWN = 8


@dataclass(frozen=True)
class Outcome:
    """The result of one query."""

    query: int
    precision: float  # average precision, 0-1
    misses: float  # wrong candidates that rank at least as high as the first right one; infinite without one
    targets: int
    best: Rows  # the first few candidates, as rows of the gallery
    right: Rows  # every right one, most similar first


class Gallery:
    """The detections of all scenes, one after another."""

    def __init__(self, scenes: Sequence[People]) -> None:
        self.counts = np.array([len(people.boxes) for people in scenes])
        self.starts = np.cumsum(self.counts) - self.counts
        self.boxes = np.concatenate([people.boxes for people in scenes])
        self.embeddings = np.concatenate([people.embeddings for people in scenes])

    def rows(self, scenes: NDArray[np.integer]) -> Rows:
        counts = self.counts[scenes]
        return np.repeat(self.starts[scenes] - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())

    def scene_of(self, row: int) -> int:
        return int(np.searchsorted(self.starts, row, side="right")) - 1


def average_precision(right: Floats, ranked: Floats, targets: int) -> float:
    """Non-interpolated AP. Tied scores form one step, and a target that was not detected counts as zero.

    `right` and `ranked` are the right candidates' scores and all candidates', both in ascending order.
    """
    precisions = (len(right) - np.searchsorted(right, right)) / (len(ranked) - np.searchsorted(ranked, right))
    return float(precisions.sum() / max(1, targets))


def _outcome(query: int, similarities: Floats, rows: Rows, right: Rows, targets: int) -> Outcome:
    scores = similarities[rows]
    ranked, right = np.sort(scores), right[np.argsort(similarities[right])]
    hits = similarities[right]
    misses = (ranked >= hits[-1]).sum() - (hits == hits[-1]).sum() if len(hits) else np.inf
    best = rows[scores >= ranked[-SHOWN:][:1]] if len(rows) else rows
    best = best[np.argsort(-similarities[best])[:SHOWN]]
    return Outcome(query, average_precision(hits, ranked, targets), float(misses), targets, best, right[::-1])


def _similarities(queries: Floats, gallery: Floats) -> Iterator[Floats]:
    for start in range(0, len(queries), CHUNK):
        yield from queries[start : start + CHUNK] @ gallery.T


def score_search(
    queries: Sequence[Query], embeddings: Floats, gallery: Gallery, rescore: Rescore | None = None
) -> list[Outcome]:
    """In a scene with the person, the right candidate is the most similar one among those that overlap them enough."""
    outcomes = []
    for number, similarities in enumerate(_similarities(embeddings, gallery.embeddings)):
        query = queries[number]
        if rescore:
            similarities = rescore(number, similarities, gallery.rows(query.gallery))
        scenes = query.gallery[query.target_places]
        rows, target = gallery.rows(scenes), np.repeat(np.arange(len(scenes)), gallery.counts[scenes])
        truth = query.target_boxes[target].astype(np.float64)
        sides = truth[:, 2:] - truth[:, :2]
        threshold = np.minimum(0.5, sides.prod(1) / (sides + 10).prod(1))  # lower for the smallest people
        near = iou(gallery.boxes[rows], truth) >= threshold  # type: ignore[arg-type]
        rows, target = rows[near], target[near]
        order = np.argsort(-similarities[rows])
        right = rows[order][np.unique(target[order], return_index=True)[1]]
        outcomes.append(_outcome(number, similarities, gallery.rows(query.gallery), right, len(scenes)))
    return outcomes


def score_crops(test: CropTest, queries: Floats, gallery: Floats, rescore: Rescore | None = None) -> list[Outcome]:
    """Score re-identification, without the person's crops from the query's camera. A query with no match is skipped."""
    identities = np.array([crop.identity for crop in test.gallery])
    cameras = np.array([crop.camera for crop in test.gallery])
    outcomes = []
    for number, similarities in enumerate(_similarities(queries, gallery)):
        if rescore:  # before crops are excluded, since that uses the labels
            similarities = rescore(number, similarities, np.arange(len(gallery)))
        same = np.flatnonzero(identities == test.queries[number].identity)
        own_camera = cameras[same] == test.queries[number].camera
        if len(right := same[~own_camera]):
            rows = np.delete(np.arange(len(gallery)), same[own_camera])
            outcomes.append(_outcome(number, similarities, rows, right, len(right)))
    return outcomes


def summarise(outcomes: list[Outcome], weights: Weights | None = None) -> dict[str, float]:
    """mAP and top-1, top-5 and top-10 accuracy, from 0 to 100."""
    misses = np.array([outcome.misses for outcome in outcomes])
    columns = {"map": [outcome.precision for outcome in outcomes]} | {f"top{k}": misses < k for k in (1, 5, 10)}
    return {name: 100 * float(np.average(column, weights=weights)) for name, column in columns.items()}


class Detections:
    """Detections matched to ground truth. A pair matches at IoU 0.5 if each is the other's best overlap."""

    def __init__(self, scenes: Sequence[Scene], found: Sequence[People]) -> None:
        rows, targets = [], []
        for number, (scene, people) in enumerate(zip(scenes, found, strict=True)):
            truth = np.array([person.box for person in scene.people], np.float32).reshape(-1, 4)
            ignored = np.array([person.ignored for person in scene.people], bool)
            overlap = iou(truth[:, None], people.boxes)  # [people, detections]
            wanted, hit = overlap[~ignored], np.zeros(len(people.boxes), bool)
            if wanted.size:
                hit = (wanted.max(0) >= 0.5) & (wanted.argmax(1)[wanted.argmax(0)] == np.arange(len(hit)))
            counts = hit | ~(overlap[ignored] >= 0.5).any(0)
            rows.append(np.stack([people.confidences, hit, np.full(len(hit), number)], 1)[counts])
            targets.append(len(wanted))
        confidences, self.hits, scene_numbers = np.concatenate(rows).T
        self.scenes, self.targets = scene_numbers.astype(int), np.array(targets)
        self.steps = np.unique(-confidences, return_inverse=True)[1]  # equal confidences are one step

    def figures(self, weights: Weights) -> dict[str, float]:
        """Detection AP, recall and precision from 0 to 100, and false boxes per picture. Each scene has a weight."""
        own = weights[self.scenes]
        right, ranked, targets = (
            np.bincount(self.steps, own * self.hits),
            np.bincount(self.steps, own),
            weights @ self.targets,
        )
        return {
            "detection_ap": float(100 * right @ (right.cumsum() / ranked.cumsum().clip(min=1)) / max(1, targets)),
            "detection_recall": float(100 * right.sum() / max(1, targets)),
            "detection_precision": float(100 * right.sum() / max(1, ranked.sum())),
            "false_boxes": float((ranked.sum() - right.sum()) / weights.sum()),
        }
