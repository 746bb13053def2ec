"""abos mark, route and review"""

import sys
import textwrap
from typing import Annotated

from typer import Argument, Option

import abos
from abos.export import candidate_cells, disclosures, sighting_cells
from abos.media import MAX_SEAM
from abos.text import Row, clock, counted, duration, inert, iso, listed
from abos_cli.commands.options import (
    CsvOption,
    Exit,
    JsonOption,
    ReasonOption,
    ReportOption,
    SheetOption,
    StoreOption,
    WholeScenesOption,
    ids_in,
    numbers_in,
    one_form,
)
from abos_cli.output.rows import candidate_json, listed_json, print_exactly, say_clock_hints, say_corrections
from abos_cli.output.terminal import print_json_lines, print_table, say
from abos_models.errors import AbosError

SubjectArgument = Annotated[str, Argument(metavar="SUBJECT", help="A label of your own, such as red-jacket.")]


def mark(
    subject: SubjectArgument,
    picture: Annotated[str | None, Option(metavar="FILE", help="Add a picture of the person. - reads stdin.")] = None,
    box: Annotated[str | None, Option(metavar="X1,Y1,X2,Y2", help="Where the person is in that picture.")] = None,
    at: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="If it is a video, the frame at this time.")
    ] = None,
    accept: Annotated[list[str] | None, Option(metavar="ID", help="It shows the subject: S12, 41,57 or -.")] = None,
    reject: Annotated[list[str] | None, Option(metavar="ID", help="It shows someone else.")] = None,
    clear: Annotated[list[str] | None, Option(metavar="ID", help="Take its mark away.")] = None,
    remove_picture: Annotated[list[int] | None, Option(metavar="N", help="Take one of its pictures away.")] = None,
    note: Annotated[
        str | None, Option(metavar="TEXT", help="For the route and the hand-over: on these marks, or on the subject.")
    ] = None,
    rename: Annotated[str | None, Option(metavar="NAME", help="Give the subject another label.")] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Keep your decisions about a subject. With no option, show them.

    A mark is made by a sighting's id or any detection's, and holds for the whole sighting.
    """
    if [picture, *(accept or ()), *(reject or ()), *(clear or ())].count("-") > 1:
        raise AbosError("stdin can give only one picture, or one list of ids")
    now = abos.Case(store).mark(
        subject,
        picture=sys.stdin.buffer if picture == "-" else picture,
        box=numbers_in(box, "--box"),
        at=at,
        accept=ids_in(accept, "--accept"),
        reject=ids_in(reject, "--reject"),
        clear=ids_in(clear, "--clear"),
        remove_picture=remove_picture or (),
        note=note,
        rename=rename,
        reason=reason,
    )
    if as_json:
        print_json_lines([vars(now)])
    elif not (picture or accept or reject or clear or remove_picture or note is not None or rename is not None):
        lines = [f"picture {number}: {label}" for number, label in now.pictures.items()]
        lines += [
            f"{name}: {listed(ids, len(ids))}" for name, ids in vars(now).items() if isinstance(ids, list) and ids
        ]
        lines += [f"note: {now.note}"] * bool(now.note) + [f"note on {n}: {text}" for n, text in now.notes.items()]
        print(*map(inert, lines), sep="\n", flush=True)
    marks = f"{len(now.accepted)} accepted and {len(now.rejected)} rejected"
    say(f"{now.name} has {counted(len(now.pictures), 'picture')}, {marks}.")
    return Exit.DONE


def _gap_json(gap: "abos.Gap | None") -> Row | None:
    if gap is None:
        return None
    times = {"start": iso(gap.start), "end": iso(gap.end), "seconds": gap.seconds}
    return times | {"cameras": gap.cameras, "candidates": list(map(candidate_json, gap.candidates))}


def _print_gap(gap: "abos.Gap") -> None:
    print(f"\nGap of {duration(gap.seconds)}, from {clock(gap.start)} to {clock(gap.end)}")
    cameras = [name + f" (for {duration(x)})" * (gap.seconds - x > MAX_SEAM) for name, x in gap.cameras.items()]
    recording = f"Recording: {listed(cameras, 20)}." if cameras else "No examined footage covers it."
    print(
        textwrap.fill(inert(recording + " No undecided candidate fits." * (bool(cameras) and not gap.candidates)), 100)
    )
    print_table(candidate_cells(row) | {"rank": None} for row in gap.candidates)


def route(
    subject: SubjectArgument,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    sheet: SheetOption = None,
    report: ReportOption = None,
    whole_scenes: WholeScenesOption = False,
    store: StoreOption = None,
) -> Exit:
    """Show a subject's accepted sightings in order of time, with camera, entry and exit, and the gaps between."""
    one_form(json=as_json, csv=as_csv)
    rows = (case := abos.Case(store)).route(subject, sheet=sheet, report=report, whole_scenes=whole_scenes)
    gaps: dict[object, abos.Gap] = {} if as_csv else {gap.before_id: gap for gap in case.gaps(subject)}
    if as_json or as_csv:
        noted = any(row.note for row in rows)
        exact = (listed_json(row) | ({"note": row.note} if noted else {}) for row in rows)
        print_exactly((x if as_csv else x | {"gap_before": _gap_json(gaps.get(x["id"]))} for x in exact), as_csv)
    else:
        print_table(map(sighting_cells, rows))
        for gap in gaps.values():
            _print_gap(gap)
    say_corrections(disclosures(rows))
    if len({row.camera for row in rows}) > 1:
        say_clock_hints(case, store)
    if untimed := sum(row.time is None for row in rows):
        say(f"Last, and in no order: {counted(untimed, 'row')} without a time; `abos index --sources` gives one.")
    if not rows:
        say(f"Nothing has been accepted for {subject}.")
    return Exit.DONE if rows else Exit.NO_ROWS


def review(
    subject: Annotated[str | None, Argument(metavar="[SUBJECT]", help="The subject to begin with.")] = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="Default: any that is free.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
    store: StoreOption = None,
    reason: ReasonOption = None,
) -> Exit:
    """Work a case in a page that this machine serves to itself. Ctrl-C ends it."""
    from abos_cli.review.server import serve

    serve(abos.Case(store), subject, port, not no_browser, reason)
    return Exit.DONE
