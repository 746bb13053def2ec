"""abos list, status and log"""

import sys
from collections import Counter
from itertools import chain
from typing import Annotated, Any

from typer import Option

import abos
from abos.export import detection_cells, sighting_cells
from abos.media import seconds_between
from abos.text import clock, counted, duration, iso, listed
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
from abos_cli.output.rows import file_cells, file_json, listed_json, print_exactly, tally
from abos_cli.output.terminal import print_json_lines, print_table, say

MARKINGS = "accept", "reject", "clear", "remove_picture"


def list_detections(
    sightings: Annotated[
        bool, Option("--sightings", help="A row for each sighting, by its clearest view, in order of time.")
    ] = False,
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
    with abos.Case(store).listing(
        sightings=sightings,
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
        rows = chain([first], listing)
        if as_json or as_csv:
            print_exactly((listed_json(row, sightings) for row in rows), as_csv)
        else:
            print_table(map(sighting_cells if sightings else detection_cells, rows))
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
                "state": "examined" if span.examined else "GAP",
            }
            for span in coverage.spans
        )
    sys.stdout.flush()
    if coverage.untimed:
        say(f"Left out {counted(coverage.untimed, 'file')} whose time is not known; `abos index --sources` gives one.")
    elif not coverage.spans:
        say("The store holds no examined files.")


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
        return Exit.DONE
    if as_json or as_csv:
        print_exactly(map(file_json, case.status()), as_csv)
        return Exit.DONE
    totals, detections, files = case.overview()
    print_table(map(file_cells, files))
    sys.stdout.flush()
    bound = f" Model: {model['name']} ({model['sha256'][:12]})." if (model := case.model) else ""
    say(tally(Counter(totals.states), detections) + bound)
    if totals.remark:
        say(f"{totals.remark} Of so many, only those not wholly examined are listed; --json and --csv list all.")
    if subjects := case.subjects():
        say(f"Subjects: {', '.join(subjects)}.")
    return Exit.DONE


def log(as_json: JsonOption = False, store: StoreOption = None) -> Exit:
    """Show every index, search, mark, export, forget, upgrade and repair.

    It also checks the chain of their hashes.
    """
    rows = abos.Case(store).log()
    if as_json:
        print_json_lines(rows)
    else:
        print_table(map(_cells, rows))
    sys.stdout.flush()
    if broken := [row["number"] for row in rows if not row["intact"]]:
        say(f"The log has been altered: its chain of hashes breaks at entry {listed(broken)}.")
        return Exit.IN_PART
    if (hashes := [row["hash"] for row in rows if row["hash"]]) and not as_json:
        say(f"The chain of hashes is whole. Its head is {hashes[-1]}")
    return Exit.DONE


def _details(entry: dict[str, Any]) -> str:
    match entry:
        case {"intact": False}:
            return "ALTERED"
        case {"action": "index", "paths": paths}:
            piped = entry.get("listed")
            return listed([*paths, *([f"a list of {piped['count']:,} ({piped['sha256'][:12]})"] if piped else [])])
        case {"action": "search", "queries": queries, "failed": failed}:
            answered = [
                (
                    query.get("subject")
                    or " + ".join(f"{view['query']} ({view['sha256'][:12]})" for view in query["views"])
                )
                + (f": ids {listed(query['ids'])}" if query["ids"] else ": no candidates")
                for query in queries
            ]
            return "; ".join([*answered, *(f"{label}: could not be used" for label in failed)])
        case {"action": "export" | "sheet" | "report", "ids": ids, "out": out}:
            return f"ids {listed(ids)} to {out}" + ("" if entry.get("finished", True) else ", broken off")
        case {"action": "mark", "subject": subject, "pictures": pictures}:
            acts = [f"{act.replace('_', ' ')} {listed(entry[act])}" for act in MARKINGS if entry[act]]
            acts += [] if entry.get("note") is None else [f'note "{entry["note"]}"']
            return f"{subject}: " + "; ".join([*(f"picture {view['sha256'][:12]}" for view in pictures), *acts])
        case {"action": "hide" | "unhide", "sha256": sha256, "first_frame": first, "last_frame": last}:
            return f"a region in frames {first} to {last} of {sha256[:12]}"
        case {"action": "repair", "ids": ids}:
            return counted(len(ids), "detection")
        case {"action": "retime", "files": files}:
            return f"corrected the times of {counted(files, 'file')}"
        case {"action": "forget", "files": files}:
            return counted(files, "file") + (f", {counted(n, 'subject')}" if (n := entry.get("subjects")) else "")
        case {"action": "upgrade", "before": before, "model": now}:
            return f"from {before['name']} ({str(before['sha256'])[:12]}) to {now['name']} ({now['sha256'][:12]})"
    return ""


def _cells(entry: dict[str, Any]) -> dict[str, object]:
    model = entry["model"]["name"] if entry["intact"] else None
    shown = {name: entry.get(name) for name in ("time", "user", "action")}
    shown["time"] = str(shown["time"]).replace("T", " ")
    return {"#": entry["number"], **shown, "model": model, "details": _details(entry), "reason": entry.get("reason")}
