"""Routes for handing over: a clip's preview, hiding more of it, the export, and verifying a folder."""

import io
from pathlib import Path

import msgspec
from flask import Blueprint, Response, send_file

import abos
from abos.export import MANIFEST, HiddenRegion
from abos.text import Row, inert
from abos_cli.review.context import body, free_path, review
from abos_cli.review.jobs import Job, Report
from abos_models.errors import AbosError

routes = Blueprint("handover", __name__)


class Handing(msgspec.Struct):
    subject: str
    accepted: list[int]  # the ids of the marks that the reviewer saw
    reason: str = ""
    whole_scenes: bool = False
    originals: bool = False
    labels: bool = False  # training data, instead of a hand-over


class Hiding(msgspec.Struct):
    regions: dict[int, HiddenRegion]  # by the id of a detection in each file


class Unhiding(msgspec.Struct):
    ids: list[int]


class Checking(msgspec.Struct):
    folder: str


@routes.post("/export")
def export() -> Row:
    asked, served = body(Handing), review()
    subject, reason = served.case.subject(asked.subject), served.why(asked.reason)
    if set(subject.accepted) != set(asked.accepted):
        raise AbosError(f"the route of {subject.name} was changed elsewhere meanwhile; look at it again")

    def write(progress: Report) -> Row:
        out = free_path(f"{'labels' if asked.labels else 'hand-over'} {subject.name}")
        if asked.labels:
            done = served.case.export_labels(out, subject.name, reason=reason)
        else:
            done = served.case.export(
                out=out,
                subject=subject.name,
                whole_scenes=asked.whole_scenes,
                originals=asked.originals,
                reason=reason,
                progress=progress,
            )
        loss = "it is left out" if asked.labels else "it is in no clip"
        return {
            "folder": inert(out),
            "shows_everyone": asked.whole_scenes or asked.originals or asked.labels,
            "sha256": done.manifest_sha256,
            "lost": [f"{inert(row['path'])} is {row['source_check']}, so {loss}." for row in done.unchecked],
            "to_check": done.to_check,
        }

    title = f"{'Training labels' if asked.labels else 'Hand-over'} of {subject.name}"
    return vars(served.jobs.start(Job("export", title, cancellable=not asked.labels), write))


@routes.post("/preview/<int:number>")
def make_preview(number: int) -> Row:
    served, job = review(), Job("preview", "Redacting the clip", cancellable=True)

    def redact(progress: Report) -> Row:
        served.clips.clear()
        served.clips[job.key], facts = served.previews.redacted_clip(number, progress)
        return facts

    return vars(served.jobs.start(job, redact))


@routes.get("/preview/<int:number>/<key>")
def preview(number: int, key: str) -> Response:
    with review().previews.reading() as reader:
        reader.detection(number)  # raises if it has been forgotten since
    if not (clip := review().clips.get(key)):
        raise AbosError("that preview is gone; ask for it again")
    return send_file(io.BytesIO(clip), "video/mp4")


@routes.post("/hide")
def hide() -> Row:
    review().previews.hide(body(Hiding).regions, review().reason)
    return {}


@routes.post("/unhide")
def unhide() -> Row:
    review().previews.unhide(body(Unhiding).ids, review().reason)
    return {}


def _folders() -> dict[str, Path]:
    """The exports in the folder in which the server was started. No other folder can be named."""
    return {inert(path.parent.name): path.parent for path in sorted(Path().glob(f"[!.]*/{MANIFEST}"))}


@routes.get("/folders")
def folders() -> Row:
    return {"within": inert(Path.cwd()), "folders": list(_folders())}


@routes.post("/verify")
def verify() -> Row:
    if not (folder := _folders().get(name := body(Checking).folder)):
        raise AbosError(f"{name} is gone, or has lost its {MANIFEST}")
    checked = abos.verify(folder)
    return {
        "files": len(checked.files) - len(checked.litter),
        "differences": [f"{verdict}: {inert(name)}" for name, verdict in checked.differences.items()],
        "sha256": checked.manifest_sha256,
    }


@routes.get("/job/<key>")
def job(key: str) -> Row:
    return vars(review().jobs.find(key))


@routes.post("/job/<key>/cancel")
def cancel(key: str) -> Row:
    review().jobs.cancel(key)
    return job(key)
