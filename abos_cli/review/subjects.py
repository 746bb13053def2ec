"""Routes for subjects: the state that every page polls, decisions, notes, pictures, renaming and deleting.

A decision says what it expects to replace. So sending it twice does it once, undoing it is the same request the other
way round, and it never overwrites what another tab or a command has decided meanwhile.
"""

import io
from typing import Annotated

import msgspec
from flask import Blueprint, request

from abos.store import Marks, Reader, audit, checked_name, checked_note
from abos.text import Row, inert, short_path, sighting_name
from abos_cli.commands.options import numbers_in
from abos_cli.review.context import body, review
from abos_cli.review.jobs import Job
from abos_models.errors import AbosError

# Logged actions that leave the sightings and their times as they were.
LEAVE_SIGHTINGS = "search", "mark", "review", "export", "sheet", "report", "hide", "unhide"

routes = Blueprint("subjects", __name__)


class Mark(msgspec.Struct):
    """All that a subject holds about one sighting."""

    accepted: bool
    ids: Annotated[list[int], msgspec.Meta(min_length=1)]  # the views by which it was marked
    note: str | None = None


class Change(msgspec.Struct):
    id: int
    was: Mark | None
    now: Mark | None
    views: int | None = None  # how many the sighting had when the reviewer saw it


class Named(msgspec.Struct, kw_only=True):
    subject: str
    create: bool = False  # whether the subject may be one that the store lacks


class Decision(Named):
    changes: list[Change]


class Noting(Named):
    was: str | None
    now: str | None


class Renaming(Named):
    name: str


class Removal(Named):
    picture: int


def _marks(reader: Reader, subject: int) -> dict[int, Mark]:
    """A subject's marks, by row."""
    marks: dict[int, Mark] = {}
    for mark in Marks(reader.store).of(subject):
        marks.setdefault(mark.row, Mark(mark.accepted, [], mark.note)).ids.append(mark.id)
    return marks


def _subject_id(reader: Reader, asked: Named) -> int | None:
    if not (found := Marks(reader.store).find(checked_name(asked.subject))) and not asked.create:
        raise AbosError(f"there is no subject {asked.subject} now; it has been renamed or deleted")
    return found[1] if found else None


@routes.get("/state")
def state() -> Row:
    """Every subject with its marks. The `serial` lets a page drop a reply that a later one has overtaken."""
    with review().deciding, review().previews.reading() as reader:
        kept = Marks(reader.store)
        subjects = [
            {
                "name": name,
                "note": kept.subject_note(number),
                "pictures": [picture.id for picture in kept.pictures(number)],
                "marks": msgspec.to_builtins(_marks(reader, number)),
            }
            for name, number in kept.subjects().items()
        ]
        return {
            "serial": next(review().serials),
            "store": inert(short_path(review().case.folder)),
            "revision": audit.latest(reader.store, LEAVE_SIGHTINGS),
            "subjects": subjects,
            "jobs": [vars(job) for job in review().jobs.all if job.state == "running" or job.kind == "export"],
        }


@routes.post("/name")
def stored_name() -> Row:
    """A label as the store would keep it, or as it does."""
    name = checked_name(body(Named).subject)
    with review().previews.reading() as reader:
        found = Marks(reader.store).find(name)
    return {"name": found[0] if found else name, "exists": bool(found)}


def _still_to_do(reader: Reader, asked: Decision) -> list[Change]:
    number = _subject_id(reader, asked)
    marks, changes = _marks(reader, number) if number else {}, []
    for change in asked.changes:
        found = reader.detection(change.id)
        name, sighting, mark = (
            sighting_name(found.sighting_id or found.id),
            reader.sighting(found),
            marks.get(found.row),
        )
        if change.now:
            change.now.note = checked_note(change.now.note or "")
        if mark == change.now:
            continue
        if mark != change.was:
            verdict = "unmarked" if not mark else "accepted" if mark.accepted else "rejected"
            raise AbosError(f"its mark was changed elsewhere meanwhile, and {name} is {verdict} now")
        regrouped = change.now and any(reader.detection(view).row != found.row for view in change.now.ids)
        if regrouped or change.views not in (None, sighting.detections if sighting else 1):
            raise AbosError(f"{name} has gained or lost views meanwhile; look at it again")
        changes.append(change)
    return changes


@routes.post("/decide")
def decide() -> Row:
    asked = body(Decision)
    with review().deciding:
        with review().previews.reading() as reader:
            changes = _still_to_do(reader, asked)
        marks = [change.now for change in changes if change.now]
        if len({mark.note for mark in marks}) > 1:
            raise AbosError("one decision can carry only one note")
        noted = any(mark and mark.note for change in changes for mark in (change.was, change.now))
        if changes:
            review().case.mark(
                asked.subject,
                accept=[view for mark in marks if mark.accepted for view in mark.ids],
                reject=[view for mark in marks if not mark.accepted for view in mark.ids],
                clear=[change.id for change in changes if not change.now],
                note=(marks[0].note or "") if marks and noted else None,
                reason=review().reason,
            )
        return state()


@routes.post("/subject/note")
def note() -> Row:
    asked = body(Noting)
    with review().deciding:
        if (kept := review().case.subject(asked.subject).note) != checked_note(asked.now or ""):
            if kept != checked_note(asked.was or ""):
                raise AbosError("the note was changed elsewhere meanwhile")
            review().case.mark(asked.subject, note=asked.now or "", reason=review().reason)
        return state()


@routes.post("/subject/rename")
def rename() -> Row:
    asked = body(Renaming)
    with review().deciding:
        renamed = review().case.mark(asked.subject, rename=asked.name, reason=review().reason)
        return {"name": renamed.name, "state": state()}


@routes.post("/subject/delete")
def delete() -> Row:
    name, served = review().case.subject(body(Named).subject).name, review()
    job = Job("forget", f"Deleting {name}", cancellable=False)
    return vars(
        served.jobs.start(job, lambda _: {"files": len(served.case.forget(subject=name, reason=served.reason))})
    )


@routes.post("/subject/remove-picture")
def remove_picture() -> Row:
    asked = body(Removal)
    review().case.mark(asked.subject, remove_picture=[asked.picture], reason=review().reason)
    return state()


def _upload() -> tuple[io.BytesIO, list[float] | None, float | None]:
    """The picture in the request's body, with the box and the second that its address gives."""
    box = numbers_in(request.args.get("box"), "the box")
    return io.BytesIO(request.get_data()), None if box is None else list(box), request.args.get("at", type=float)


@routes.post("/picture/inspect")
def inspect_picture() -> Row:
    return review().previews.inspect(*_upload(), request.args.get("subject"))


@routes.post("/picture/add")
def add_picture() -> Row:
    (picture, box, at), name = _upload(), request.args.get("subject", "")
    with review().previews.reading() as reader:
        _subject_id(reader, Named(subject=name, create=bool(request.args.get("create"))))
    review().case.mark(name, picture=picture, box=box, at=at, reason=review().reason)
    return state()
