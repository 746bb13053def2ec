"""abos list, show, status and log"""

import sys
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import abos
from abos.export import detection_cells, disclosures, person_cells, sighting_cells
from abos.media import seconds_between
from abos.text import clock, counted, duration, iso, listed, sighting_name
from abos_cli.commands.options import (
    AfterOption,
    BeforeOption,
    CameraOption,
    ConfidenceOption,
    CsvOption,
    Exit,
    JsonOption,
    PathOption,
    RegionOption,
    ReportOption,
    SheetOption,
    StoreOption,
    WholeScenesOption,
    numbers_in,
    one_form,
)
from abos_cli.output.log import log_cells
from abos_cli.output.rows import (
    detection_json,
    file_cells,
    file_json,
    listed_json,
    print_exactly,
    say_clock_hints,
    say_corrections,
    tally,
)
from abos_cli.output.terminal import print_json_lines, print_table, say


def list_detections(
    sightings: Annotated[
        bool, Option("--sightings", help="A row for each sighting, by its clearest view, in order of time.")
    ] = False,
    people: Annotated[bool, Option("--people", help="A row for each group of sightings that look alike.")] = False,
    camera: CameraOption = None,
    after: AfterOption = None,
    before: BeforeOption = None,
    path: PathOption = None,
    region: RegionOption = None,
    min_confidence: ConfidenceOption = None,
    upper: Annotated[
        str | None, Option(metavar="COLOUR", help="Put those first whose upper clothes are nearest this colour.")
    ] = None,
    lower: Annotated[str | None, Option(metavar="COLOUR", help="Likewise, for trousers or a skirt.")] = None,
    top: Annotated[int | None, Option(metavar="N", min=1, help="Only so many rows. Default: all.")] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    sheet: SheetOption = None,
    report: ReportOption = None,
    whole_scenes: WholeScenesOption = False,
    store: StoreOption = None,
) -> Exit:
    """Show the store's detections or sightings. It needs no picture of anyone.

    A red jacket, about 14:03: abos list --sightings --upper red --after 14:00 --before 14:06 --sheet sheet.png
    """
    one_form(json=as_json, csv=as_csv)
    one_form(sightings=sightings, people=people)
    with (case := abos.Case(store)).listing(
        sightings=sightings,
        people=people,
        camera=camera or (),
        path=path or (),
        after=after,
        before=before,
        region=numbers_in(region, "--region"),
        min_confidence=min_confidence,
        upper=upper,
        lower=lower,
        top=top,
        sheet=sheet,
        report=report,
        whole_scenes=whole_scenes,
    ) as listing:
        for remark in listing.remarks:
            say(remark)
        if (first := next(listing.rows, None)) is None:
            say(f"No rows: {listing.why_none}.")
            return Exit.DONE if listing.store_is_empty else Exit.NO_ROWS
        corrections: dict[str, None] = {}

        def noted(row: abos.Listed) -> abos.Listed:
            corrections.update(dict.fromkeys(disclosures(row.members or [row])))
            return row

        rows = map(noted, chain([first], listing))
        if as_json or as_csv:
            print_exactly((listed_json(row, sightings or people) for row in rows), as_csv)
        elif people or sightings:
            print_table(map(person_cells if people else sighting_cells, rows))
        else:
            print_table(map(detection_cells, rows), needed=["id"])
    say_corrections(list(corrections))
    if people:
        say("A row groups sightings that look alike. It may hold two people, and one person may have two rows.")
        say_clock_hints(case, store)
    return Exit.DONE


def show(
    number: Annotated[str, Argument(metavar="ID", help="A sighting, such as S12, or any detection in it.")],
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    sheet: SheetOption = None,
    whole_scenes: WholeScenesOption = False,
    store: StoreOption = None,
) -> Exit:
    """Show every view of a sighting, in order of time."""
    one_form(json=as_json, csv=as_csv)
    views = abos.Case(store).show(number, sheet=sheet, whole_scenes=whole_scenes)
    if as_json or as_csv:
        print_exactly(map(detection_json, views), as_csv)
    else:
        print_table(map(detection_cells, views), needed=["id", "box"])
    sys.stdout.flush()
    if sighting := views[0].sighting:
        from abos.export import ENDINGS

        extent = f"{counted(len(views), 'view')} in {counted(sighting.files, 'file')}"
        kind = "a fragment of" if sighting.fragment else "a sighting of"
        say(f"{sighting_name(views[0].sighting_id or 0)} is {kind} {extent}. {ENDINGS[sighting.ended]}")
    say_corrections(disclosures(views[:1]))
    return Exit.DONE


def _print_coverage(coverage: "abos.Coverage", as_json: bool, as_csv: bool) -> None:
    if as_json or as_csv:
        print_exactly(
            (vars(span) | {"start": iso(span.start), "end": iso(span.end)} for span in coverage.spans), as_csv
        )
    else:
        print_table(
            {
                "camera": span.camera or "no camera named",
                "start": clock(span.start),
                "end": clock(span.end),
                "length": duration(seconds_between(span.start, span.end)),
                "state": span.state,
            }
            for span in coverage.spans
        )
    sys.stdout.flush()
    if coverage.failed:
        say(f"Not examined: {counted(coverage.failed, 'file')} that could not be read; `abos status` gives the causes.")
    if coverage.untimed:
        say(f"Left out {counted(coverage.untimed, 'file')} whose time is not known; `abos index --sources` gives one.")
    elif not coverage.spans:
        say("The store holds no examined files.")


def _say_clocks(case: "abos.Case", store: Path | None) -> None:
    for text in {x.text.partition(":")[0]: x.text for x in case.corrections() if x.kind == "clock"}.values():
        say(text)
    say_clock_hints(case, store)


def status(
    coverage: Annotated[bool, Option("--coverage", help="Show the hours that each camera covers instead.")] = False,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    store: StoreOption = None,
) -> Exit:
    """Show every file, and what became of it."""
    one_form(json=as_json, csv=as_csv)
    case = abos.Case(store)
    if coverage:
        _print_coverage(case.coverage(), as_json, as_csv)
        _say_clocks(case, store)
        return Exit.DONE
    if as_json or as_csv:
        print_exactly(map(file_json, case.status()), as_csv)
        return Exit.DONE
    totals, detections, files = case.overview()
    print_table(map(file_cells, files), needed=["path"])
    sys.stdout.flush()
    bound = f" Model: {model['name']} ({model['sha256'][:12]})." if (model := case.model) else ""
    say(tally(Counter(totals.states), detections) + bound)
    if totals.remark:
        say(f"{totals.remark} Of so many, only those not wholly examined are listed; --json and --csv list all.")
    if subjects := case.subjects():
        say(f"Subjects: {', '.join(subjects)}.")
    _say_clocks(case, store)
    return Exit.DONE


def log(as_json: JsonOption = False, store: StoreOption = None) -> Exit:
    """Show every index, search, mark, correction, export, forget, upgrade and repair.

    It also checks the chain of their hashes.
    """
    rows = abos.Case(store).log()
    if as_json:
        print_json_lines(rows)
    else:
        print_table(map(log_cells, rows))
    sys.stdout.flush()
    if broken := [row["number"] for row in rows if not row["intact"]]:
        say(f"The log has been altered: its chain of hashes breaks at entry {listed(broken)}.")
        return Exit.IN_PART
    if (hashes := [row["hash"] for row in rows if row["hash"]]) and not as_json:
        say(f"The chain of hashes is whole. Its head is {hashes[-1]}")
    return Exit.DONE
