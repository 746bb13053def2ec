"""abos search"""

import sys
from typing import Annotated, Literal

from typer import Argument, Option

import abos
from abos.text import counted
from abos_cli.commands.options import (
    AfterOption,
    BeforeOption,
    CameraOption,
    ConfidenceOption,
    CsvOption,
    Exit,
    JsonOption,
    PathOption,
    ReasonOption,
    RegionOption,
    ReportOption,
    SheetOption,
    StoreOption,
    WholeScenesOption,
    expanded,
    ids_in,
    numbers_in,
    one_form,
)
from abos_cli.output.rows import candidate_json, print_exactly, print_paths, print_tables, say_verdicts
from abos_cli.output.terminal import say
from abos_models.errors import AbosError


def _print_vocabulary() -> None:
    from abos_models.words.vocabulary import vocabulary

    for kind, words in vocabulary().items():
        print(f"{kind.capitalize()}:")
        for word, synonyms in words.items():
            print(f"  {word}" + f" ({', '.join(synonyms)})" * bool(synonyms))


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
    ids: Annotated[
        list[str] | None, Option("--id", metavar="N", help="A detection's whole sighting as the query: 41, 41,57 or -.")
    ] = None,
    subject: Annotated[
        str | None, Option(metavar="NAME", help="Ask with all that is accepted for it, and list only the unreviewed.")
    ] = None,
    words: Annotated[
        list[str] | None, Option(metavar="TEXT", help='With no picture: "red jacket, black trousers, backpack".')
    ] = None,
    vocabulary: Annotated[bool, Option("--vocabulary", help="List what --words takes, and do not search.")] = False,
    combine: Annotated[bool, Option("--combine", help="Treat all queries as views of one person.")] = False,
    rerank: Annotated[
        bool | None,
        Option("--rerank/--no-rerank", help="Add the memory-attention re-ranker; or rank by the cosine alone."),
    ] = None,
    top: Annotated[int, Option(metavar="N", min=1, help="Rows for each query.")] = 20,
    min_similarity: Annotated[
        float | None, Option(metavar="S", help="Leave out rows below this, from -1 to 1.")
    ] = None,
    camera: CameraOption = None,
    after: AfterOption = None,
    before: BeforeOption = None,
    path: PathOption = None,
    region: RegionOption = None,
    min_confidence: ConfidenceOption = None,
    sort: Annotated[
        Literal["similarity", "time"], Option(help="The order in which the top rows stand.")
    ] = "similarity",
    every_detection: Annotated[
        bool, Option("--every-detection", help="In video, a row for each detection instead of each sighting.")
    ] = False,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    paths: Annotated[bool, Option("--paths", help="Print only the paths, each once.")] = False,
    null: Annotated[bool, Option("-0", help="With --paths, end each path with NUL.")] = False,
    sheet: SheetOption = None,
    report: ReportOption = None,
    whole_scenes: WholeScenesOption = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Rank the people in the store by how much they look like a query, or fit some --words.

    To find more, `abos mark` the candidates that you accept or reject, and search for that --subject.
    """
    if vocabulary:
        _print_vocabulary()
        return Exit.DONE
    queries = expanded(queries or [])
    one_form(json=as_json, csv=as_csv, paths=paths)
    for wrong, message in (
        ([*queries, *(ids or ())].count("-") > 1, "stdin can give only one query"),
        (null and not paths, "-0 needs --paths"),
    ):
        if wrong:
            raise AbosError(message)
    results = abos.Case(store).search(
        *(sys.stdin.buffer if name == "-" else name for name in queries),
        ids=ids_in(ids, "--id"),
        subject=subject,
        words=", ".join(words) if words else None,
        box=numbers_in(box, "--box"),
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
        region=numbers_in(region, "--region"),
        min_confidence=min_confidence,
        sort=sort,
        every_detection=every_detection,
        sheet=sheet,
        report=report,
        whole_scenes=whole_scenes,
        skip_unusable=True,
        reason=reason,
    )
    for label, cause in results.failed:
        say(f"abos: {'stdin' if label == '-' else label}: {cause}")
    if not results.answers:
        return Exit.CANNOT_RUN
    for remark in results.remarks:
        say(remark)
    if missing := {candidate.file for candidate in results if candidate.missing}:
        say(f"The candidates include {counted(len(missing), 'missing file')}, known from the store alone.")
    if as_json or as_csv:
        print_exactly(map(candidate_json, results), as_csv)
        say_verdicts(results.answers)
    elif paths:
        print_paths(results, null)
    else:
        print_tables(results, store)
    if not results:
        reviewed = subject is not None and not (results.uncovered or results.store_is_empty)
        say(f"No candidates: {'nothing unreviewed passes the filters' if reviewed else results.why_none}.")
    return Exit.IN_PART if results.failed else Exit.DONE if results else Exit.NO_ROWS
