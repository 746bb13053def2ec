"""Routes for the page's lists: sightings, people, candidates, a route and its gaps, and what limits each."""

import re
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any, Literal

import msgspec
from flask import Blueprint

import abos
from abos.casework import route_of
from abos.export import csv_file, timeline_of
from abos.media import seconds_between
from abos.search import Filters, scope_of
from abos.text import Row, clock, duration, inert, sighting_name
from abos_cli.commands.options import numbers_in
from abos_cli.output.rows import candidate_json, csv_cells, listed_json
from abos_cli.review.context import Review, body, free_path, review
from abos_cli.review.jobs import Job, Report
from abos_cli.review.rows import clock_notes, file_json, row_json, span_json
from abos_cli.review.wording import for_the_page
from abos_models.files import write_atomically
from abos_models.words.vocabulary import vocabulary

MOST_ROWS = 5000
MOST_NAMED = 50  # files, and gaps, that are named beside a list
SUFFIXES = {"sheet": ".png", "report": ".html", "csv": ".csv"}

routes = Blueprint("lists", __name__)


class Asked(msgspec.Struct, kw_only=True):
    """A list, in the words of the page's address."""

    tab: Literal["browse", "search", "route", "rejected"]
    subject: str = ""
    words: str = ""
    like: int | None = None  # a detection's id, to search with
    people: bool = False
    camera: str = ""
    path: str = ""
    after: str = ""
    before: str = ""
    region: str = ""
    confidence: float | None = None
    top: Annotated[int, msgspec.Meta(ge=1, le=MOST_ROWS)] = 100

    def filters(self) -> dict[str, Any]:
        return {
            "camera": [self.camera] if self.camera else [],
            "path": [self.path] if self.path else [],
            "after": self.after.strip() or None,
            "before": self.before.strip() or None,
            "region": numbers_in(self.region or None, "the region"),
            "min_confidence": self.confidence,
        }

    def query(self) -> dict[str, Any]:
        """What to search with. It is empty for a list that is no search."""
        if self.tab == "search":
            return {"subject": self.subject}
        return {"ids": [self.like]} if self.like else {"words": self.words} if self.words.strip() else {}


class Saving(Asked):
    form: Literal["sheet", "report", "csv"]
    whole_scenes: bool = False


class Found(msgspec.Struct):
    rows: list[abos.Listed] | list[abos.Candidate]
    more: bool = False
    verdict: list[str] = []
    remarks: list[str] = []


def _remarks(found: abos.Results | abos.Listing) -> list[str]:
    """Without the count of unexamined files, which the page names one by one."""
    return replace(found, gaps=0).remarks


def _verdict(found: abos.Results) -> list[str]:
    """With the names that the cards have, in place of ranks and detections' ids."""
    names = {str(row.rank): sighting_name(row.sighting_id or row.id) for row in found}
    (answer,) = found.answers
    understood = [f"Understood as: {answer.query.words}."] if answer.query.words else []
    return understood + [re.sub(r"rank (\d+) \([^)]*\)", lambda rank: names[rank[1]], text) for text in answer.verdict]


def _find(served: Review, asked: Asked, **outputs: Any) -> Found:
    if asked.tab == "route":
        return Found(served.case.route(asked.subject, **outputs))
    if asked.tab == "rejected":
        with served.previews.reading() as reader:
            return Found(route_of(reader, asked.subject, accepted=False))
    if query := asked.query():
        found = served.case.search(**query, top=asked.top, reason=served.reason, **asked.filters(), **outputs)
        why = [f"No rows: {found.why_none}."] if not found and (found.uncovered or asked.tab == "browse") else []
        return Found(list(found), len(found) == asked.top, _verdict(found), [*why, *_remarks(found)])
    top = asked.top + (not outputs)  # one too many tells that there are more
    with served.case.listing(
        sightings=not asked.people, people=asked.people, top=top, **asked.filters(), **outputs
    ) as listing:
        rows = list(listing)
        why = [] if rows else [f"No rows: {listing.why_none}."]
        return Found(rows[: asked.top], len(rows) > asked.top, [], [*why, *_remarks(listing)])


@routes.post("/list")
def rows() -> Row:
    found = _find(review(), asked := body(Asked))
    return {
        "rows": list(map(row_json, found.rows)),
        "more": found.more,
        "verdict": list(map(for_the_page, found.verdict)),
        "remarks": list(map(for_the_page, found.remarks)),
        "clock_notes": clock_notes(found.rows),
        "timeline": msgspec.to_builtins(timeline_of(found.rows)) if asked.tab == "route" else None,
    }


@routes.get("/vocabulary")
def words() -> Row:
    return {"kinds": [[kind, list(names)] for kind, names in vocabulary().items()]}


@routes.post("/gaps")
def gaps() -> Row:
    return {
        "gaps": [
            {
                "start": clock(gap.start),
                "end": clock(gap.end),
                "length": duration(gap.seconds),
                "cameras": [f"{name} ({duration(seconds)})" for name, seconds in gap.cameras.items()],
                "rows": list(map(row_json, gap.candidates)),
            }
            for gap in review().case.gaps(body(Asked).subject, reason=review().reason)
        ]
    }


@routes.post("/unexamined")
def unexamined() -> Row:
    """The files and the hours that were not wholly examined, of those that a list's camera and times could take in."""
    asked, spans = body(Asked), review().case.coverage().spans
    with review().previews.reading() as reader:
        period = scope_of(reader, Filters(**asked.filters())).period if asked.after or asked.before else None
        files = [*reader.gaps(), *reader.skipped_links()]

    def in_period(span: abos.Span) -> bool:
        start, end = period.window(span.start) if period else (0, 1)
        return start < seconds_between(span.start, span.end) and end > 0

    def of_camera(camera: str | None) -> bool:
        return not asked.camera or not camera or camera.casefold() == asked.camera.casefold()

    files = [file for file in files if of_camera(file.camera)]
    spans = [span for span in spans if span.skimmed or not span.examined]
    hours = [span for span in spans if of_camera(span.camera) and in_period(span)]
    return {
        "files": list(map(file_json, islice(files, MOST_NAMED))),
        "file_count": len(files),
        "hours": list(map(span_json, islice(hours, MOST_NAMED))),
        "hour_count": len(hours),
    }


@routes.post("/save")
def save() -> Row:
    """Write a list as a sheet, a report or a table."""
    asked, served = body(Saving), review()
    label = {"browse": "sightings", "search": f"candidates {asked.subject}"}.get(asked.tab, f"route {asked.subject}")

    def write(_: Report) -> Row:
        path = free_path(label, SUFFIXES[asked.form])
        if asked.form == "csv":
            found = _find(served, asked).rows
            cells = [candidate_json(x) if isinstance(x, abos.Candidate) else listed_json(x) for x in found]
            notes = [{"note": getattr(row, "note", None)} if asked.tab == "route" else {} for row in found]
            if found:
                write_atomically(path, csv_file(csv_cells(row | note) for row, note in zip(cells, notes, strict=True)))
        else:
            _find(served, asked, **{asked.form: path}, whole_scenes=asked.whole_scenes)
        return {"path": inert(path) if path.exists() else None}

    return vars(served.jobs.start(Job("save", f"Writing the {asked.form}", cancellable=False), write))
