"""Routes for pictures: thumbnails, a sighting's views, whole frames and playback."""

import json
from itertools import chain, islice

from flask import Blueprint, Response, request

from abos.casework import as_listed
from abos.media import media_type
from abos.text import Row
from abos_cli.review.context import review
from abos_cli.review.rows import row_json, view_json

STRIP = 10  # views whose thumbnails come with a sighting

routes = Blueprint("pictures", __name__)


@routes.get("/small/<int:number>")
def thumbnail(number: int) -> Response:
    with review().previews.reading() as reader:
        picture = reader.thumbnail(reader.detection(number).rowid)
    return Response(picture, mimetype=media_type(picture))


@routes.get("/picture/<int:number>")
def subject_picture(number: int) -> Response:
    return Response(review().previews.subject_picture(number), mimetype="image/jpeg")


@routes.get("/sighting/<int:number>")
def sighting(number: int) -> Row:
    with review().previews.reading() as reader:
        views = reader.views_of(found := reader.detection(number))
        spread = sorted({round(n * (len(views) - 1) / (STRIP - 1)) for n in range(STRIP)})
        return {
            "row": row_json(as_listed(reader, found)),
            "views": list(map(view_json, views)),
            "strip": [{"place": n, "picture": review().previews.thumbnail_url(reader, views[n])} for n in spread],
        }


@routes.get("/scene/<int:number>")
def scene(number: int) -> Row:
    frame, people = review().previews.scene(number)
    return frame | {"people": list(map(view_json, people))}


@routes.get("/frame/<int:file>")
def frame(file: int) -> Row:
    return review().previews.frame(file, request.args.get("at", type=float))


@routes.get("/play/<int:number>")
def play(number: int) -> Response:
    frames = review().previews.play(number, whole="whole" in request.args)
    first = list(islice(frames, 1))  # so that a missing source is an error, and not an empty response
    return Response((json.dumps(frame) + "\n" for frame in chain(first, frames)), mimetype="application/x-ndjson")
