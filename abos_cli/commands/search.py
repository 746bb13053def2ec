"""abos search"""

import math
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from abos_cli.commands.options import Exit, JsonOption, ReasonOption, StoreOption
from abos_cli.output.terminal import counted, say
from abos_cli.store.layout import store_folder
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos_cli.queries import Pointer, View
    from abos_cli.searching import Answer
    from abos_cli.store.reading import Reader
    from abos_models.encoder import Runtime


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
    from abos_cli.encoders import start_loading
    from abos_cli.store.store import open_store

    queries, ids = queries or [], ids or []
    for wrong, message in (
        (not queries and not ids, "give a QUERY picture or an --id"),
        (queries.count("-") > 1, "stdin can give only one query"),
        ((box, at, frame) != (None,) * 3 and len(queries) != 1, "--box, --at and --frame need exactly one QUERY file"),
        (at is not None and frame is not None, "give --at or --frame, not both"),
        (as_json and paths, "give --json or --paths, not both"),
        (null and not paths, "-0 needs --paths"),
        (min_similarity is not None and not -1 <= min_similarity <= 1, "--min-similarity must be between -1 and 1"),
    ):
        if wrong:
            raise AbosError(message)
    asked = {"camera": camera, "path": path, "after": after, "before": before, "min_similarity": min_similarity}
    limits: dict[str, object] = {name: value for name, value in asked.items() if value is not None}

    with open_store(store_folder(store)) as opened:
        with opened.transaction("DEFERRED"):
            runtime = start_loading(opened) if queries else None
            # These take as long to import as the model takes to load.
            from abos_cli.filters import Filters, scope_of
            from abos_cli.media.clocks import parse_time
            from abos_cli.output.answers import print_json, print_paths, print_tables
            from abos_cli.output.own_files import check_destination
            from abos_cli.queries import Pointer, Query, parse_box
            from abos_cli.reranking import stored_reranker
            from abos_cli.searching import Searcher, in_time_order
            from abos_cli.store import audit
            from abos_cli.store.embeddings import last_person
            from abos_cli.store.reading import Reader

            pointer = Pointer(None if box is None else parse_box(box), frame, at)
            times = (None if time is None else parse_time(time) for time in (after, before))
            filters, reader = Filters(camera or (), path or (), *times), Reader(opened)
            for destination, suffixes in (sheet, (".png",)), (report, (".html", ".htm")):
                if destination:
                    check_destination(destination, suffixes)
            scope = scope_of(opened, filters) if filters else None
            floor = -math.inf if min_similarity is None else min_similarity
            searcher = Searcher(reader, scope, top, floor, not every_detection, stored_reranker(reader, rerank))
            views, failed = _views(reader, runtime.result() if runtime else None, queries, pointer, ids)
            groups = [views] if combine and views else [[view] for view in views]
            answers = [searcher.answer(Query(group)) for group in groups]
            if sort == "time":
                answers = [in_time_order(answer) for answer in answers]
            drawn = _draw(reader, answers, sheet, report, limits)
        with opened.transaction():
            results = [
                {"views": [view.for_log() for view in a.query.views], "ids": [c.detection.id for c in a.candidates]}
                for a in answers
            ]
            audit.append(
                opened,
                "search",
                reason,
                queries=results,
                failed=failed,
                top=top,
                filters=limits,
                rerank=searcher.look is not None,
            )
        searcher.vectors.save_if_free()
        anyone = last_person(opened)
        if not answers:
            return Exit.CANNOT_RUN
        _write(drawn)
        if gaps := reader.gap_count():
            say(f"Coverage has gaps: {counted(gaps, 'file')} failed or read only in part; see `abos status`.")
        if missing := {c.detection.file for answer in answers for c in answer.candidates if c.detection.file.missing}:
            say(f"The candidates include {counted(len(missing), 'missing file')}, known from the store alone.")
        if scope and scope.untimed:
            say(f"The time filter left out {counted(scope.untimed, 'file')} whose time is unknown.")
    if as_json:
        print_json(answers)
    elif paths:
        print_paths(answers, null)
    else:
        print_tables(answers, store)
    found = any(answer.candidates for answer in answers)
    if not found:
        say("No candidates: " + ("none passes the filters." if anyone else "the store holds no people."))
    return Exit.IN_PART if failed else Exit.DONE if found else Exit.NO_ROWS


def _views(
    reader: "Reader", runtime: "Runtime | None", names: list[str], pointer: "Pointer", ids: list[int]
) -> "tuple[list[View], list[str]]":
    """The queries that can be used, and the labels of those that cannot."""
    from abos_cli.queries import view_of_detection, view_of_file
    from abos_models.encoder import Encoder

    encoder = Encoder(runtime) if runtime else None
    makers = [(name, partial(view_of_file, name, pointer, encoder)) for name in names if encoder]
    makers += [(f"--id {number}", partial(view_of_detection, reader, number)) for number in ids]
    views, failed = [], []
    for label, make in makers:
        try:
            views.append(make())
        except AbosError as error:
            say(f"abos: {'stdin' if label == '-' else label}: {error}")
            failed.append(label)
    return views, failed


def _draw(
    reader: "Reader", answers: "list[Answer]", sheet: Path | None, report: Path | None, limits: dict[str, object]
) -> dict[Path, bytes]:
    drawn = {}
    count = sum(len(answer.candidates) for answer in answers)
    if sheet:
        from abos_cli.output.sheet import MOST_TILES, draw_sheet

        if count > MOST_TILES:
            raise AbosError(f"a sheet holds at most {MOST_TILES} candidates, and these are {count}; lower --top")
        drawn[sheet] = draw_sheet(reader, answers)
    if report:
        from abos_cli.output.report import MOST_CANDIDATES, render_report

        if count > MOST_CANDIDATES:
            raise AbosError(f"a report holds at most {MOST_CANDIDATES} candidates, and these are {count}; lower --top")
        drawn[report] = render_report(reader, answers, limits)
    return drawn


def _write(drawn: dict[Path, bytes]) -> None:
    from abos_models.files import write_atomically

    for path, content in drawn.items():
        write_atomically(path, content)
        say(f"Wrote {path}")
