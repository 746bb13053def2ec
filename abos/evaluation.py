"""Scoring models on a benchmark, or on a user's labelled data. docs/evaluation.md has the rules."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

from abos import __version__
from abos.export import check_destination, draw_worst
from abos.model import Checkpoint, Device, cache_folder, check_device, on_torch
from abos.progress import Progress
from abos.text import counted, notes
from abos_models.charts import line_charts
from abos_models.corruptions import Place
from abos_models.datasets.catalogue import SETS, data_folder, read_test
from abos_models.datasets.cuhk_sysu import FULL, GALLERY_SIZES
from abos_models.datasets.footage import overlap
from abos_models.datasets.records import CropTest, SearchTest, describe
from abos_models.encoder import Encoder
from abos_models.errors import AbosError
from abos_models.evaluation.features import Features
from abos_models.evaluation.intervals import Interval, intervals
from abos_models.evaluation.occlusion import cut_at_waist, occluded
from abos_models.evaluation.scoring import Cascade, Result, score, sizes
from abos_models.files import write_atomically
from abos_models.reranking import Reranker

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Evaluation:
    """Of one model. Scores run from 0 to 100, apart from `false_boxes`, which counts them in a picture."""

    scores: dict[str, float]
    intervals: dict[str, Interval]  # 95%. A score that rests on one person or one scene has none
    differences: dict[str, Interval]  # of each score less the first model's; empty for that one
    facts: dict[str, Any]  # the other keys of `abos eval --json`

    def as_json(self) -> dict[str, Any]:
        differences = {"difference_intervals": self.differences} if self.differences else {}
        return self.facts | self.scores | {"intervals": self.intervals} | differences


def _features(
    checkpoint: Checkpoint, device: str, float32: bool, single: bool, quick: bool, step: Callable[[int], None]
) -> Features:
    """The model's detections and embeddings, cached on disk by part, so that models which share a part share them."""
    runtime = on_torch(checkpoint, device, float32)
    how = "float32" if float32 else "half" if runtime else "graph", single, __version__
    parts = checkpoint.graphs.hashes if checkpoint.holds_graphs else {}
    quick &= checkpoint.info.network.cascade and not single
    detector = parts.get("detector", checkpoint.sha256)
    embedder = parts.get("sampler" if single else "quick" if quick else "embedder", checkpoint.sha256)
    return Features(
        cache(lambda: Encoder(runtime or checkpoint.on_graphs(), single)),
        cache_folder() / "features",
        step,
        detects_by=(detector, checkpoint.info.inference, how),
        embeds_by=(single and detector, embedder, quick, checkpoint.info.inference.usual_height, how),
        quick=quick,
    )


def evaluate(
    dataset: str,
    root: AnyPath | None = None,
    *,
    models: Sequence[AnyPath] = ("default",),
    protocol: str | None = None,
    gallery_size: int | str | None = None,
    gt_boxes: bool = False,
    rerank: bool = False,
    single_pass: bool = False,
    embedder: Literal["cascade", "full", "quick"] = "cascade",
    occlude: AnyPath | None = None,
    cover: Place = "anywhere",
    seed: int = 0,
    waist_up: bool = False,
    plot: AnyPath | None = None,
    worst: AnyPath | None = None,
    device: Device = "auto",
    float32: bool = False,
    progress: Callable[[Progress], object] = lambda _: None,
) -> list[Evaluation]:
    """What `abos eval` does, for each model. `worst` draws the last model's queries."""
    if dataset not in SETS:
        raise AbosError(f"{dataset} is not a data set; choose from {', '.join(SETS)}")
    if plot and dataset != "cuhk-sysu":
        raise AbosError("only cuhk-sysu has gallery sizes to --plot")
    if embedder not in ("cascade", "full", "quick"):
        raise AbosError(f"--embedder {embedder}: give cascade, full or quick")
    if single_pass and embedder != "cascade":
        raise AbosError("give --single-pass or --embedder, not both")
    if rerank and single_pass:
        raise AbosError("give --rerank or --single-pass, not both: the re-ranker reads the crop pass's embeddings")
    for destination in filter(None, (plot, worst)):
        check_destination(Path(destination), (".png",))
    check_device(device, float32)
    checkpoints = [Checkpoint.find(model) for model in models]
    if rerank and (plain := [each.info.name for each in checkpoints if not each.info.network.reranker]):
        raise AbosError(f"the model {plain[0]} has no re-ranker; `abos train --recipe reranker` adds one")

    if embedder == "quick" and (plain := [each.info.name for each in checkpoints if not each.info.network.cascade]):
        raise AbosError(f"the model {plain[0]} has no quick embedder")

    def cascades(checkpoint: Checkpoint) -> bool:
        return embedder == "cascade" and checkpoint.info.network.cascade and not single_pass

    def read(protocol: str | None, size: int | None) -> SearchTest | CropTest:
        test = read_test(dataset, Path(root or data_folder() / dataset), protocol, size)
        test = cut_at_waist(test) if waist_up else test
        return occluded(test, Path(occlude), cover, seed) if occlude else test

    given = str(gallery_size)
    size = FULL if given in ("full", "-1") else int(given) if given.isdecimal() else None if gallery_size is None else 0
    test = read(protocol, size)
    if not test.queries and (gt_boxes or worst):
        raise AbosError("--gt-boxes and --worst need queries, and no person with an id is in two of these pictures")
    scenes, crops = (test.scenes, []) if isinstance(test, SearchTest) else ([], test.gallery)
    notes.info(f"{dataset}: {counted(len(test.queries), 'query', 'queries')}; {describe(scenes, crops)}")
    tests = [test, *(read(None, size) for size in (GALLERY_SIZES if plot else ()))]
    total = sum(
        (3 * q + 2 * g if rerank else q + g) + (q + g) * bool(q and cascades(each))
        for q, g in map(sizes, tests)
        for each in checkpoints
    )
    ticks = count(1)

    def step(pictures: int) -> None:
        done = max((next(ticks) for _ in range(pictures)), default=0)
        progress(Progress(done / total, done, total, done))

    def scored(checkpoint: Checkpoint) -> list[Result]:
        features = _features(checkpoint, device, float32, single_pass, embedder == "quick", step)
        cascade = None
        if cascades(checkpoint):
            cascade = Cascade(
                _features(checkpoint, device, float32, False, True, step), checkpoint.info.inference.shortlist
            )
        reranker = Reranker(checkpoint.graphs.reranker, partial(getattr, checkpoint.graphs)) if rerank else None
        return [score(each, features, gt_boxes, reranker, cascade) for each in tests]

    results = [scored(checkpoint) for checkpoint in checkpoints]
    curves = [[round(each.figures["map"], 4) for each in own[1:]] for own in results]
    if worst:
        write_atomically(Path(worst), draw_worst(results[-1][0]))
    if plot:
        lines = {
            f"mAP of {c.info.name} ({c.sha256[:6]})": (GALLERY_SIZES, y)
            for c, y in zip(checkpoints, curves, strict=True)
        }
        write_atomically(Path(plot), line_charts(lines, "gallery size", "CUHK-SYSU", marked=True))
    evaluations: list[Evaluation] = []
    for checkpoint, (result, *_), curve in zip(checkpoints, results, curves, strict=True):
        trained, info = overlap(checkpoint.info.footage, dataset, scenes), checkpoint.info
        facts = {
            "dataset": dataset,
            "protocol": test.protocol,
            "queries": len(result.outcomes),
            "gt_boxes": gt_boxes,
            "rerank": rerank,
            "single_pass": single_pass,
            "embedder": embedder if info.network.cascade and not single_pass else None,
            "float32": float32,
            "model": {"name": info.name, "sha256": checkpoint.sha256, "trained_on": info.trained_on},
            "trained_on_footage": bool(trained),
            "notes": [*filter(None, [trained]), *_caveats(dataset, test, result)],
            "abos": __version__,
        }
        facts |= {"map_by_gallery_size": dict(zip(GALLERY_SIZES, curve, strict=True))} if plot else {}
        scores = {name: round(value, 4) for name, value in result.figures.items()}
        differences = intervals(result.resampled, results[0][0].resampled) if evaluations else {}
        evaluations.append(Evaluation(scores, intervals(result.resampled), differences, facts))
    return evaluations


def _caveats(dataset: str, test: SearchTest | CropTest, result: Result) -> list[str]:
    caveats = []
    if SETS[dataset].published and sizes(test) not in SETS[dataset].published:
        caveats.append(
            "This copy is not the whole published test set, so its scores cannot be compared with published ones."
        )
    if unanswerable := sum(not outcome.targets for outcome in result.outcomes):
        caveats.append(f"Counted as 0: {counted(unanswerable, 'query', 'queries')} whose person is not in the gallery.")
    return caveats
