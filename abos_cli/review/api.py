"""What the page asks for. Each answer is one call to the library, put as JSON."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from flask import Blueprint, Response, request, send_file

import abos
from abos.export import HiddenRegion, Previews, entry_and_exit, how_often, in_sight, timeline_of
from abos.media import media_type
from abos.search import AmbiguousQueryError
from abos.text import Row, clock, inert, position, short_path
from abos_cli.commands.options import numbers_in
from abos_cli.review.job import Job
from abos_models.colours import NAMES
from abos_models.errors import AbosError

MOST_ROWS = 5000

T = TypeVar("T")


class _Asked(msgspec.Struct):
    subject: str = ""
    camera: str = ""
    after: str = ""
    before: str = ""
    region: list[float] | None = None
    upper: str = ""
    lower: str = ""
    top: Annotated[int, msgspec.Meta(ge=1, le=MOST_ROWS)] = 100

    def filters(self) -> dict[str, Any]:
        times = {"after": self.after.strip() or None, "before": self.before.strip() or None}
        return {"camera": self.camera or (), "region": self.region, **times}


class _Marking(msgspec.Struct):
    subject: str
    accept: list[int] = []
    reject: list[int] = []
    clear: list[int] = []
    remove_picture: list[int] = []


class _Handing(msgspec.Struct):
    subject: str
    reason: str = ""
    whole_scenes: bool = False
    originals: bool = False


class _Hiding(msgspec.Struct):
    region: HiddenRegion | None  # None takes back the latest


def _body(kind: type[T]) -> T:
    try:
        return msgspec.json.decode(request.get_data(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise AbosError(f"the request cannot be read: {error}") from error


def _view(found: abos.Detection) -> Row:
    at = None if found.frame is None else position(found.frame, found.seconds)
    return {
        "id": found.id,
        "row": found.row,
        "box": found.box,
        "frame": found.frame,
        "at": at,
        "time": clock(found.time),
    }


def _row(row: abos.Listed | abos.Candidate) -> Row:
    entry, left = map(clock, entry_and_exit(row))
    cells = _view(row) | {"camera": row.camera, "entry": entry, "exit": left, "in_sight": in_sight(row.sighting)}
    cells |= {"path": inert(short_path(row.path)), "name": inert(row.path.name), "missing": row.missing}
    if (sighting := row.sighting) and (stay := round((sighting.last_seconds or 0) - (sighting.first_seconds or 0))):
        cells["stay"] = f"{stay} s" if stay < 120 else f"{round(stay / 60)} min"
    if isinstance(row, abos.Candidate):
        cells |= {name: getattr(row, name) for name in ("rank", "similarity", "stands_out", "beside_query", "repeats")}
        cells["strangers"] = None if row.strangers is None else how_often(row.strangers)
    return cells


def _remarks(found: abos.Listing | abos.Results, empty: bool) -> list[str]:
    return [*([f"No rows: {found.why_none}."] if empty else []), *found.remarks]


def _free_folder(subject: str) -> Path:
    stem = "hand-over-" + re.sub(r"\W+", "-", subject).strip("-")[:40]
    return next(path for n in count(1) if not (path := Path(f"{stem}-{n}").absolute()).exists())


def api(case: abos.Case, reason: str | None, job: Job) -> Blueprint:
    routes, previews = Blueprint("api", __name__), Previews(case.folder)
    clips: dict[int, bytes] = {}  # the latest preview, which is kept in memory alone

    def subject_now(name: str) -> Row:
        """The subject; or an empty one, if nothing has been stored for it yet."""
        known = next((each for each in case.subjects() if each.casefold() == name.casefold()), None)
        if not known:
            return {"name": name, "pictures": [], "accepted": [], "marks": {}}
        subject = case.subject(known)
        return {
            "name": known,
            "pictures": list(subject.pictures),
            "accepted": subject.accepted,
            "marks": previews.marks(known),
        }

    @routes.get("/case")
    def about() -> Row:
        return {"store": inert(short_path(case.folder)), "cameras": previews.cameras(), "colours": NAMES}

    @routes.get("/subject")
    def subject() -> Row:
        return {"subjects": case.subjects(), "subject": subject_now(request.args.get("name", ""))}

    @routes.post("/browse")
    def browse() -> Row:
        asked = _body(_Asked)
        colours: dict[str, Any] = {"upper": asked.upper or None, "lower": asked.lower or None}
        with case.listing(sightings=True, **asked.filters(), **colours) as listing:
            rows = list(map(_row, islice(listing, asked.top + 1)))
            return {"rows": rows[: asked.top], "more": len(rows) > asked.top, "remarks": _remarks(listing, not rows)}

    @routes.post("/search")
    def search() -> Row:
        asked = _body(_Asked)
        found = case.search(subject=asked.subject, top=asked.top, reason=reason, **asked.filters())
        remarks = found.remarks if found or not found.uncovered else _remarks(found, empty=True)
        rows = list(map(_row, found))
        return {"rows": rows, "more": len(rows) == asked.top, "verdict": found.answers[0].verdict, "remarks": remarks}

    @routes.post("/route")
    def route() -> Row:
        rows = case.route(_body(_Asked).subject)
        return {"rows": list(map(_row, rows)), "timeline": msgspec.to_builtins(timeline_of(rows))}

    @routes.post("/rejected")
    def rejected() -> Row:
        return {"rows": list(map(_row, previews.rejected(_body(_Asked).subject)))}

    @routes.post("/mark")
    def mark() -> Row:
        asked = msgspec.structs.asdict(_body(_Marking))
        return subject_now(case.mark(**asked, reason=reason).name)

    @routes.post("/picture")
    def picture() -> Row:
        content, name = request.get_data(), request.args.get("subject", "")
        try:
            box = numbers_in(request.args.get("box"), "box")
            return subject_now(case.mark(name, picture=io.BytesIO(content), box=box, reason=reason).name)
        except AmbiguousQueryError as ambiguity:
            return previews.picture(io.BytesIO(content)) | {"choices": ambiguity.boxes.tolist()}

    @routes.post("/export")
    def export() -> Row:
        asked = _body(_Handing)
        out, why = _free_folder(asked.subject), asked.reason.strip() or reason
        with job.running() as progress:
            options: dict[str, Any] = msgspec.structs.asdict(asked) | {"reason": why}
            done = case.export(out=out, **options, progress=progress)
        lost = [f"{inert(row['path'])} is {row['source_check']}, so it has no clip." for row in done.unchecked]
        return {
            "folder": inert(out),
            "count": len(done.rows),
            "sha256": done.manifest_sha256,
            "lost": lost,
            "to_check": done.to_check,
        }

    @routes.post("/preview/<int:number>")
    def make_preview(number: int) -> Row:
        with job.running() as progress:
            clips.clear()
            clips[number], facts = previews.redacted_clip(number, progress)
        return facts

    @routes.get("/preview/<int:number>")
    def preview(number: int) -> Response:
        previews.sighting(number)  # it may have been forgotten since
        if not (clip := clips.get(number)):
            raise AbosError("that preview is gone; ask for it again")
        return send_file(io.BytesIO(clip), "video/mp4")

    @routes.post("/hide/<int:number>")
    def hide(number: int) -> Row:
        previews.hide(number, _body(_Hiding).region, reason)
        return {}

    @routes.get("/progress")
    def share_done() -> Row:
        return {"share": job.share}

    @routes.post("/cancel")
    def cancel() -> Row:
        job.cancel()
        return {}

    @routes.get("/small/<int:number>")
    def small(number: int) -> Response:
        return Response(picture := previews.thumbnail(number), mimetype=media_type(picture))

    @routes.get("/picture/<int:number>")
    def kept_picture(number: int) -> Response:
        return Response(previews.subject_picture(number), mimetype="image/jpeg")

    @routes.get("/sighting/<int:number>")
    def sighting(number: int) -> Row:
        row, views = previews.sighting(number)
        return {"row": _row(row), "views": list(map(_view, views))}

    @routes.get("/scene/<int:number>")
    def scene(number: int) -> Row:
        frame, people = previews.scene(number)
        return frame | {"people": list(map(_view, people))}

    @routes.get("/play/<int:number>")
    def play(number: int) -> Response:
        frames = previews.play(number)
        first = list(islice(frames, 1))  # so that a missing source is an error, and not an empty response
        lines: Iterator[str] = (json.dumps(frame) + "\n" for frame in chain(first, frames))
        return Response(lines, mimetype="application/x-ndjson")

    return routes
