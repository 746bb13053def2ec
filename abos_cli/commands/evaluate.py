"""abos eval"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import abos
from abos.text import counted, inert
from abos_cli.commands.options import Dataset, DeviceOption, Exit, Float32Option, RootOption
from abos_cli.output.progress import progress_meter
from abos_cli.output.terminal import print_json_lines, print_table

TITLES = {
    "map": "mAP",
    "top1": "top-1",
    "top5": "top-5",
    "top10": "top-10",
    "detection_ap": "detection AP",
    "detection_recall": "detection recall",
    "detection_precision": "detection precision",
    "false_boxes": "false boxes a picture",
}


def evaluate(
    dataset: Annotated[Dataset, Option(help="The set's name, or the format of your own.")],
    root: RootOption = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help="A built-in model, or one from `abos train`. Repeat it to compare models."),
    ] = None,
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
    single_pass: Annotated[
        bool, Option("--single-pass", help="Use the detector's own embeddings, and embed no crops.")
    ] = False,
    embedder: Annotated[
        Literal["cascade", "full", "quick"], Option(help="Both embedders, as in a search; or one of them alone.")
    ] = "cascade",
    waist_up: Annotated[bool, Option("--waist-up", help="Keep the upper half of each query.")] = False,
    occlude: Annotated[
        Path | None, Option(metavar="DIR", help="Cover a third of each query with a piece of a picture from here.")
    ] = None,
    cover: Annotated[
        Literal["anywhere", "edge"], Option(help="For --occlude: a rectangle anywhere, or a band along one edge.")
    ] = "anywhere",
    seed: Annotated[int, Option(metavar="N", min=0, help="For --occlude.")] = 0,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="cuhk-sysu: plot mAP against gallery size.")] = None,
    worst: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the ten worst queries.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object for each model.")] = False,
    device: DeviceOption = "auto",
    float32: Float32Option = False,
) -> Exit:
    """Score a model on a benchmark, or on your own labelled data."""
    with progress_meter("Embedding", "pictures") as progress:
        evaluations = abos.evaluate(
            dataset,
            root,
            models=model or ["default"],
            protocol=protocol,
            gallery_size=gallery_size,
            gt_boxes=gt_boxes,
            rerank=rerank,
            single_pass=single_pass,
            embedder=embedder,
            occlude=occlude,
            cover=cover,
            seed=seed,
            waist_up=waist_up,
            plot=plot,
            worst=worst,
            device=device,
            float32=float32,
            progress=progress,
        )
    if as_json:
        print_json_lines(evaluation.as_json() for evaluation in evaluations)
    else:
        _print_side_by_side(evaluations)
    return Exit.DONE


def _with_interval(value: float, interval: tuple[float, float] | None, sign: str) -> str:
    return f"{value:{sign}.2f}" + (f" [{interval[0]:{sign}.2f}, {interval[1]:{sign}.2f}]" if interval else "")


def _print_side_by_side(evaluations: "list[abos.Evaluation]") -> None:
    """A row for each score. After each model but the first comes its difference from that one."""
    facts, names = evaluations[0].facts, [each.facts["model"]["name"] for each in evaluations]
    names = [f"{name} (#{place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
    rows = [{"score": TITLES[key]} for key in evaluations[0].scores]
    for name, evaluation in zip(names, evaluations, strict=True):
        for row, (key, value) in zip(rows, evaluation.scores.items(), strict=True):
            row[f"{name} [95%]"] = _with_interval(value, evaluation.intervals.get(key), "")
            if evaluation is not evaluations[0]:
                gain = value - evaluations[0].scores[key]
                row[f"{name} - {names[0]}"] = _with_interval(gain, evaluation.differences.get(key), "+")
    options = {"gt_boxes": "true boxes", "rerank": "re-ranked", "single_pass": "single pass"}
    how = [facts["protocol"], *(words for key, words in options.items() if facts[key])]
    how += [f"{facts['embedder']} embedder alone"] if facts["embedder"] in ("full", "quick") else []
    print_table(
        rows, f"{facts['dataset']}, {counted(facts['queries'], 'query', 'queries')}, protocol: {', '.join(how)}"
    )
    for name, evaluation in zip(names, evaluations, strict=True):
        for note in evaluation.facts["notes"]:
            print(inert(f"{name}: {note}" if names[1:] else note))
