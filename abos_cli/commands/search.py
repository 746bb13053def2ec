"""abos search"""

import os
import re
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import abos
from abos.text import counted
from abos_cli.commands.options import Exit, JsonOption, ReasonOption, StoreOption, expanded
from abos_cli.output.rows import print_json, print_paths, print_tables
from abos_cli.output.terminal import say
from abos_models.errors import AbosError


def search(
    queries: Annotated[
        list[str] | None, Argument(metavar="[QUERY]...", help="A crop, a scene or a video. - reads one from stdin.")
    ] = None,
    box: Annotated[str | None, Option(metavar="X1,Y1,X2,Y2", help="Where the person is in the query.")] = None,
    at: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="In a video query, the frame at this time.")
    ] = None,
    frame: Annotated[
        int | None, Option(metavar="N", min=0, help="In a video query, the frame with this number.")
    ] = None,
    ids: Annotated[list[int] | None, Option("--id", metavar="N", help="A detection as the query. Repeatable.")] = None,
    combine: Annotated[bool, Option("--combine", help="Treat all queries as views of one person.")] = False,
    rerank: Annotated[
        bool | None,
        Option("--rerank/--no-rerank", help="Score the top candidates again. Default: as the store's model has it."),
    ] = None,
    top: Annotated[int, Option(metavar="N", min=1, help="Rows for each query.")] = 20,
    min_similarity: Annotated[
        float | None, Option(metavar="S", help="Leave out rows below this, from -1 to 1.")
    ] = None,
    camera: Annotated[list[str] | None, Option(metavar="NAME", help="Only this camera. Repeatable.")] = None,
    after: Annotated[str | None, Option(metavar="TIME", help="Only from this time on, as 2026-03-14 15:09.")] = None,
    before: Annotated[str | None, Option(metavar="TIME", help="Only up to this time.")] = None,
    path: Annotated[
        list[str] | None, Option("--path", metavar="PATH", help="Only this file, folder or pattern. Repeatable.")
    ] = None,
    sort: Annotated[
        Literal["similarity", "time"], Option(help="The order in which the top rows stand.")
    ] = "similarity",
    every_detection: Annotated[
        bool, Option("--every-detection", help="In video, a row for each detection instead of each sighting.")
    ] = False,
    as_json: JsonOption = False,
    paths: Annotated[bool, Option("--paths", help="Print only the paths, each once.")] = False,
    null: Annotated[bool, Option("-0", help="With --paths, end each path with NUL.")] = False,
    sheet: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the query beside its candidates.")] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page for reviewing the candidates.")
    ] = None,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Rank the people in the store by how much they look like a query.

    To find more, search again from the candidates that you accept: abos search --id 12 --id 40 --combine
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the cores that load the model
    queries = expanded(queries or [])
    for wrong, message in (
        (queries.count("-") > 1, "stdin can give only one query"),
        (as_json and paths, "give --json or --paths, not both"),
        (null and not paths, "-0 needs --paths"),
    ):
        if wrong:
            raise AbosError(message)
    results = abos.Case(store).search(
        *(sys.stdin.buffer if name == "-" else name for name in queries),
        ids=ids or (),
        box=None if box is None else _numbers(box),
        at=at,
        frame=frame,
        combine=combine,
        rerank=rerank,
        top=top,
        min_similarity=min_similarity,
        camera=camera or (),
        path=path or (),
        after=after,
        before=before,
        sort=sort,
        every_detection=every_detection,
        sheet=sheet,
        report=report,
        skip_unusable=True,
        reason=reason,
    )
    for label, cause in results.failed:
        say(f"abos: {'stdin' if label == '-' else label}: {cause}")
    if not results.answers:
        return Exit.CANNOT_RUN
    _say_gaps(results)
    if as_json:
        print_json(results)
    elif paths:
        print_paths(results, null)
    else:
        print_tables(results, store)
    if not results:
        cause = "the store holds no people" if results.store_is_empty else "none passes the filters"
        say(f"No candidates: {results.uncovered or cause}.")
    return Exit.IN_PART if results.failed else Exit.DONE if results else Exit.NO_ROWS


def _numbers(box: str) -> list[float]:
    try:
        return [float(part) for part in re.split(r"\s*[,;\s]\s*", box.strip().strip("[]()").strip())]
    except ValueError as error:
        raise AbosError(f"--box {box}: give four numbers, X1,Y1,X2,Y2") from error


def _say_gaps(results: "abos.Results") -> None:
    if results.gaps:
        say(f"Coverage has gaps: {counted(results.gaps, 'file')} failed or read only in part; see `abos status`.")
    if missing := {candidate.file for candidate in results if candidate.missing}:
        say(f"The candidates include {counted(len(missing), 'missing file')}, known from the store alone.")
    if results.untimed:
        say(f"The time filter left out {counted(results.untimed, 'file')} whose time is unknown, in whole or in part.")
    if results.unplaced:
        say(f"The camera filter left out {counted(results.unplaced, 'file')} with no camera; see `abos status`.")
