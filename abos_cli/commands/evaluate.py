"""abos eval"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from abos import __version__
from abos.text import counted, inert
from abos_cli.commands.options import Dataset, DeviceOption, Exit, Float32Option, RootOption
from abos_cli.output.terminal import print_json_lines, print_table, say
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.model import Checkpoint
    from abos_models.datasets.records import CropTest, SearchTest
    from abos_models.evaluation.scoring import Result

TITLES = {
    "map": "mAP",
    "top1": "top-1",
    "top5": "top-5",
    "top10": "top-10",
    "detection_ap": "detection AP",
    "detection_recall": "detection recall",
}


def evaluate(
    dataset: Annotated[Dataset, Option(help="The set's name, or the format of your own.")],
    root: RootOption = None,
    model: Annotated[str, Option(metavar="NAME|FILE", help="A built-in model, or one from `abos train`.")] = "default",
    protocol: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="prw: standard, cross-camera. cuhk-sysu: standard, occlusion, low-resolution. "
            "cuhk03-np: detected, labeled.",
        ),
    ] = None,
    gallery_size: Annotated[
        str | None, Option(metavar="N", help="cuhk-sysu: 50, 100 (the default), 500, 1000, 2000, 4000 or full.")
    ] = None,
    gt_boxes: Annotated[
        bool, Option("--gt-boxes", help="Embed the true boxes, to see the embedding's error alone.")
    ] = False,
    rerank: Annotated[bool, Option("--rerank", help="Score each query's top candidates again.")] = False,
    occlude: Annotated[
        Path | None, Option(metavar="DIR", help="Cover a third of each query with a piece of a picture from here.")
    ] = None,
    cover: Annotated[
        Literal["anywhere", "edge"], Option(help="For --occlude: a rectangle anywhere, or a band along one edge.")
    ] = "anywhere",
    seed: Annotated[int, Option(metavar="N", min=0, help="For --occlude.")] = 0,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="cuhk-sysu: plot mAP against gallery size.")] = None,
    worst: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the ten worst queries.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    device: DeviceOption = "auto",
    float32: Float32Option = False,
) -> Exit:
    """Score a model on a benchmark, or on your own labelled data."""
    from abos.handover.own_files import check_destination
    from abos.handover.sheet import draw_worst
    from abos.model import Checkpoint
    from abos_models.charts import line_charts
    from abos_models.datasets.catalogue import SETS, data_folder, read_test
    from abos_models.datasets.cuhk_sysu import FULL, GALLERY_SIZES
    from abos_models.datasets.footage import overlap
    from abos_models.datasets.records import SearchTest, describe
    from abos_models.evaluation.occlusion import occluded
    from abos_models.evaluation.scoring import sizes
    from abos_models.files import write_atomically

    if plot and dataset != "cuhk-sysu":
        raise AbosError("only cuhk-sysu has gallery sizes to --plot")
    for destination in filter(None, (plot, worst)):
        check_destination(destination, (".png",))
    size = None
    if gallery_size is not None:
        size = FULL if gallery_size in ("full", "-1") else int(gallery_size) if gallery_size.isdecimal() else 0
    checkpoint, root = Checkpoint.find(model), root or data_folder() / dataset
    if rerank and not checkpoint.info.network.reranker:
        raise AbosError(f"the model {checkpoint.info.name} has no re-ranker; `abos train --recipe reranker` adds one")

    def read(protocol: str | None, size: int | None) -> "SearchTest | CropTest":
        test = read_test(dataset, root, protocol, size)
        return occluded(test, occlude, cover, seed) if occlude else test

    test = read(protocol, size)
    scenes, crops = (test.scenes, []) if isinstance(test, SearchTest) else ([], test.gallery)
    say(f"{dataset}: {counted(sizes(test)[0], 'query', 'queries')}; {describe(scenes, crops)}")
    result = _score(test, checkpoint, device, float32, gt_boxes, rerank)

    trained = overlap(checkpoint.info.footage, dataset, scenes)
    notes = [trained] if trained else []
    if SETS[dataset].published and sizes(test) not in SETS[dataset].published:
        notes.append(
            "This copy is not the whole published test set, so its scores cannot be compared with published ones."
        )
    if unanswerable := sum(not outcome.targets for outcome in result.outcomes):
        notes.append(f"Counted as 0: {counted(unanswerable, 'query', 'queries')} whose person is not in the gallery.")
    row: dict[str, object] = {
        "dataset": dataset,
        "protocol": test.protocol,
        **{name: round(value, 4) for name, value in result.figures.items()},
        "queries": len(result.outcomes),
        "gt_boxes": gt_boxes,
        "rerank": rerank,
        "float32": float32,
        "model": {"name": checkpoint.info.name, "sha256": checkpoint.sha256, "trained_on": checkpoint.info.trained_on},
        "trained_on_footage": bool(trained),
        "notes": notes,
        "abos": __version__,
    }
    if worst:
        write_atomically(worst, draw_worst(result))
    if plot:
        tests = (read(None, size) for size in GALLERY_SIZES)
        curve = [_score(each, checkpoint, device, float32, gt_boxes, rerank).figures["map"] for each in tests]
        row["map_by_gallery_size"] = {size: round(value, 4) for size, value in zip(GALLERY_SIZES, curve, strict=True)}
        title = f"{checkpoint.info.name} on CUHK-SYSU"
        write_atomically(plot, line_charts({"mAP": (GALLERY_SIZES, curve)}, "gallery size", title, marked=True))
    if as_json:
        print_json_lines([row])
    else:
        title = f"{checkpoint.info.name} on {dataset}, protocol: {test.protocol}{', true boxes' if gt_boxes else ''}"
        title += ", re-ranked" if rerank else ""
        figures = {TITLES[name]: f"{value:.2f}" for name, value in result.figures.items()}
        print_table([figures | {"queries": str(len(result.outcomes))}], title)
        for note in notes:
            print(inert(note))
    return Exit.DONE


def _score(
    test: "SearchTest | CropTest", checkpoint: "Checkpoint", device: str, float32: bool, true_boxes: bool, rerank: bool
) -> "Result":
    from abos.model import open_reranker
    from abos_cli.features import features_of
    from abos_models.evaluation.scoring import score, sizes

    look = open_reranker(checkpoint.graphs().reranker) if rerank else None
    queries, gallery = sizes(test)
    total = 3 * queries + 2 * gallery if rerank else queries + gallery
    with features_of(checkpoint, device, total, float32) as features:
        return score(test, features, true_boxes, look)
