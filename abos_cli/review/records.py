"""Routes for the store as a whole: its files and coverage, its log, and its upkeep."""

import heapq
import os
from collections import Counter
from pathlib import Path

import msgspec
from flask import Blueprint, request

import abos
from abos.store import Files
from abos.text import Row, counted, inert, short_path
from abos_cli.output.log import log_cells
from abos_cli.output.rows import tally
from abos_cli.review.context import body, review
from abos_cli.review.jobs import Job, Report
from abos_cli.review.rows import file_json, span_json

MOST_SHOWN = 300  # files, or entries of the log

routes = Blueprint("records", __name__)


class Upkeep(msgspec.Struct):
    reason: str = ""


class Forgetting(Upkeep):
    paths: list[str] = []  # the file and its copies, as the reviewer was shown them


@routes.get("/cameras")
def cameras() -> Row:
    with review().previews.reading() as reader:
        return {"cameras": Files(reader.store).cameras()}


@routes.get("/footage")
def footage() -> Row:
    coverage = review().case.coverage()
    with review().previews.reading() as reader:
        totals, model = reader.totals(), reader.store.model()
        summary = tally(Counter(totals.states), reader.detection_count())
    return {
        "summary": f"{summary} {totals.remark or ''} Model: {model['name']} ({model['sha256'][:12]}).",
        "spans": list(map(span_json, coverage.spans)),
        "untimed": coverage.untimed,
        "failed": coverage.failed,
    }


@routes.get("/files")
def files() -> Row:
    """The files whose path holds some text. Those that were not wholly examined come first."""
    wanted = request.args.get("find", "").casefold()
    with review().previews.reading() as reader:
        gaps, named = {file.id for file in reader.gaps()}, Files(reader.store).paths()
        found = [
            (number not in gaps, path, number)
            for number, path in named
            if not wanted or wanted in short_path(Path(os.fsdecode(path))).casefold()
        ]
        shown = [file_json(reader.file(number)) for *_, number in heapq.nsmallest(MOST_SHOWN, found)]
    return {"files": shown, "count": len(found)}


@routes.get("/log")
def log() -> Row:
    """The log, newest first, from some way back."""
    entries, skip = review().case.log(), max(0, request.args.get("skip", 0, type=int))
    shown = map(log_cells, entries[::-1][skip : skip + MOST_SHOWN])
    return {
        "entries": [{name: inert("" if value is None else value) for name, value in cells.items()} for cells in shown],
        "count": len(entries),
        "broken": [entry["number"] for entry in entries if not entry["intact"]],
        "head": next((entry["hash"] for entry in reversed(entries) if entry["hash"]), None),
    }


def _path(file: int) -> Path:
    with review().previews.reading() as reader:
        return review().previews.file(reader, file).path


@routes.get("/forget/<int:file>")
def would_forget(file: int) -> Row:
    erased = review().case.forget(_path(file), dry_run=True)
    return {"paths": [inert(short_path(x.path)) for x in erased], "detections": sum(x.detections for x in erased)}


@routes.post("/forget/<int:file>")
def forget(file: int) -> Row:
    asked, path, served = body(Forgetting), _path(file), review()

    def as_shown(files: list[abos.FileStatus]) -> bool:
        return [inert(short_path(each.path)) for each in files] == asked.paths

    def erase(_: Report) -> Row:
        served.clips.clear()
        erased = served.case.forget(path, confirm=as_shown, reason=served.why(asked.reason))
        return {"text": f"Erased {counted(len(erased), 'file')} from the store."}

    return vars(served.jobs.start(Job("forget", "Erasing", cancellable=False), erase))


@routes.post("/repair")
def repair() -> Row:
    served, reason = review(), review().why(body(Upkeep).reason)

    def mend(_: Report) -> Row:
        done = served.case.repair(reason=reason)
        said = ["Restored the store's copy of its model."] * done.model
        said += [f"Mended {counted(len(done.mended), 'detection')}."]
        if lacking := len(done.without_source):
            said += [f"For {counted(lacking, 'thumbnail')}, plug the source in and repair again."]
        return {"text": " ".join(said)}

    return vars(served.jobs.start(Job("repair", "Repairing the store", cancellable=False), mend))


@routes.post("/upgrade")
def upgrade() -> Row:
    served, reason = review(), review().why(body(Upkeep).reason)

    def move(progress: Report) -> Row:
        done = served.case.upgrade(reason=reason, progress=progress)
        said = [f"The store has the model {done.model['name']} {'now' if done.changed else 'already'}."]
        said += [f"Tracked {counted(done.tracked, 'video')} anew."] * bool(done.tracked)
        if small := done.from_small_pictures:
            said += [f"For {counted(small, 'detection')} the source was missing, so the thumbnail was used."]
        return {"text": " ".join(said)}

    return vars(served.jobs.start(Job("upgrade", "Upgrading the store", cancellable=True), move))
