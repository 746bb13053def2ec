"""Routes for corrections: splitting and joining sightings, adding someone, setting a clock, and undoing."""

from datetime import timedelta

import msgspec
from flask import Blueprint

import abos
from abos.casework import as_listed
from abos.export import entry_and_exit
from abos.media import seconds_between
from abos.text import Row, clock
from abos_cli.review.context import body, review
from abos_cli.review.rows import row_json
from abos_cli.review.wording import for_the_page

NEARBY, MOST_NEARBY = timedelta(minutes=5), 24  # the sightings that are offered to join

routes = Blueprint("corrections", __name__)


class Split(msgspec.Struct, tag="split"):
    id: int
    reason: str = ""


class Join(msgspec.Struct, tag="join"):
    id: int
    other: str
    reason: str = ""


class Add(msgspec.Struct, tag="add"):
    file: int
    box: tuple[float, float, float, float]
    at: float | None = None
    reason: str = ""


class Clock(msgspec.Struct, tag="clock"):
    camera: str
    shows: str
    was: str
    reason: str = ""


class Undo(msgspec.Struct, tag="undo"):
    number: int  # so that it never undoes a later correction, made elsewhere
    reason: str = ""


class Asked(msgspec.Struct):
    correction: Split | Join | Add | Clock | Undo


def _correction_json(correction: abos.Correction) -> Row:
    remarks = list(map(for_the_page, correction.remarks))
    return {"number": correction.number, "text": correction.text, "ids": correction.ids, "remarks": remarks}


@routes.post("/correct")
def correct() -> Row:
    asked, case = body(Asked).correction, review().case
    reason = review().why(asked.reason)
    match asked:
        case Split():
            done = case.split(asked.id, reason=reason)
        case Join():
            done = case.join(asked.id, asked.other.strip(), reason=reason)
        case Add():
            with review().previews.reading() as reader:
                path = review().previews.file(reader, asked.file).path
            done = case.add(path, asked.box, at=asked.at, reason=reason)
        case Clock():
            done = case.set_clock(asked.camera, asked.shows, asked.was, reason=reason)
        case Undo():
            done = case.undo(asked.number, reason=reason)
    return _correction_json(done)


@routes.get("/corrections")
def corrections() -> Row:
    return {"corrections": list(map(_correction_json, review().case.corrections()))}


@routes.get("/clock-hints")
def clock_hints() -> Row:
    hints = [
        {"camera": hint.camera, "shows": clock(hint.shows), "was": clock(hint.was), "text": hint.text}
        for hint in review().case.clock_hints()
    ]
    return {"hints": hints}


@routes.get("/nearby/<int:number>")
def nearby(number: int) -> Row:
    """The same camera's other sightings, nearest in time first. Those that overlap it come last."""
    with review().previews.reading() as reader:
        own = as_listed(reader, reader.detection(number))
    entry, left = entry_and_exit(own)

    def distance(row: abos.Listed) -> tuple[bool, float]:
        start, end = entry_and_exit(row)
        if not (entry and left and start and end):
            return False, abs((row.frame or 0) - (own.frame or 0))
        apart = max(seconds_between(left, start), seconds_between(end, entry))
        return apart <= 0, abs(apart)

    if own.camera and entry and left:
        rows = review().case.sightings(camera=own.camera, after=entry - NEARBY, before=left + NEARBY)
    else:
        rows = review().case.sightings(path=own.path)
    others = sorted((row for row in rows if row.row != own.row), key=distance)
    return {"rows": list(map(row_json, others[:MOST_NEARBY]))}
