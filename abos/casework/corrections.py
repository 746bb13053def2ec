"""A reviewer's corrections: splitting and joining sightings, adding someone, setting a clock, and undoing those.

Each function runs within a transaction, and checks before it changes anything or raises so that nothing is kept.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from pathlib import Path

import numpy as np

from abos.index import settle
from abos.media import Period, is_grey, read_picture, rotated, seconds_between
from abos.search import Filters, scope_of
from abos.store import (
    Box,
    Corrections,
    Detection,
    Files,
    FrameResult,
    FullEmbeddings,
    Marks,
    Reader,
    Sightings,
    StoredCorrection,
    Timing,
    Writer,
    checked_note,
    name_of,
)
from abos.text import check_box_fits, clock, clock_corrected, duration, format_box, position
from abos_models.boxes import iou
from abos_models.encoder import Encoder
from abos_models.errors import AbosError

LONGEST_JOIN = 300  # seconds out of sight, beyond which two sightings are two visits whoever they show
SAME_BOX_IOU = 0.7
LARGEST_OFFSET = 100 * 365 * 86_400  # a recorder that lost power may be back in 1970


@dataclass(frozen=True)
class Correction:
    """What a reviewer has corrected. The attributes are the keys of `abos correct --json`."""

    number: int
    kind: str  # split, join, add or clock
    text: str  # as it is disclosed
    ids: list[int] = field(default_factory=list)  # the sightings that it bears on
    remarks: list[str] = field(default_factory=list)  # what became of their marks


def _when(found: Detection) -> str:
    return clock(found.time) or (found.path.name if found.frame is None else position(found.frame, found.seconds))


def _signed(reason: str | None) -> str:
    basis = checked_note(reason or "")
    return f"on {date.today()}" + (f' (reason: "{basis}")' if basis else "")


def _views(reader: Reader, stored: StoredCorrection) -> list[Detection]:
    rowids = filter(None, (stored.other, stored.detection))
    return [view for rowid in rowids for view in sorted(reader.detections_of([rowid]), key=lambda x: x.id)[:1]]


def described(reader: Reader, stored: StoredCorrection) -> Correction:
    ids = list(dict.fromkeys(view.sighting_id or view.id for view in _views(reader, stored)))
    text = f"{stored.camera}: {clock_corrected(stored.seconds or 0)}, which rests on {stored.text}."
    return Correction(stored.number, stored.kind, text if stored.camera else stored.text, ids)


def _marks_on(reader: Reader, views: Collection[Detection]) -> dict[int, set[tuple[str, bool]]]:
    """For each of these views' rows, the subjects that it is marked for, and whether it is accepted."""
    marks, rows, found = Marks(reader.store), {view.row for view in views}, defaultdict(set)
    for name, subject in marks.subjects().items():
        for mark in (mark for mark in marks.of(subject) if mark.row in rows):
            found[mark.row].add((name, mark.accepted))
    return found


def _applied(reader: Reader, stored: StoredCorrection, full: FullEmbeddings) -> Correction:
    """Settle the sightings that a split or a join, just made or just undone, bears on. Says how their marks fare."""
    before = _views(reader, stored)
    had, rowids = _marks_on(reader, before), [view.rowid for view in before]
    settle(reader.store, rowids, full, by_reviewer=True, anchors=rowids if stored.kind == "join" else ())
    remarks, has = [], _marks_on(reader, after := _views(reader, stored))
    for then, now in zip(before, after, strict=True):
        for name, accepted in sorted(has[now.row] ^ had[then.row]):
            if {(name, True), (name, False)} <= has[now.row]:
                raise AbosError(
                    f"that would make one sighting of {' and '.join(map(name_of, before))}, but one is accepted for "
                    f"{name} and the other rejected; clear one of those marks first"
                )
            verdict = f"{'accepted' if accepted else 'rejected'} for {name}"
            if (name, accepted) in has[now.row]:
                remarks.append(f"The views of {name_of(then)} are now {verdict} too.")
            else:
                remarks.append(
                    f"{name_of(now)} is undecided, and no longer {verdict}: the mark was made on the other part."
                )
    return replace(described(reader, stored), remarks=remarks)


def split(reader: Reader, full: FullEmbeddings, number: int, reason: str | None) -> Correction:
    views = reader.views_of(found := reader.detection(number))
    if not (place := [view.rowid for view in views].index(found.rowid)):
        raise AbosError(
            f"id {number} is the first view of {name_of(found)} already; give the id of the view that is to begin the "
            "new sighting, from `abos show`"
        )
    text = f"A reviewer split a sighting in two at {_when(found)}, {_signed(reason)}."
    stored = StoredCorrection(0, "split", text, found.rowid, views[place - 1].rowid)
    return _applied(reader, Corrections(reader.store).add(stored), full)


def _seconds_apart(earlier: Detection, later: Detection) -> float | None:
    if earlier.file.content == later.file.content and earlier.seconds is not None and later.seconds is not None:
        return later.seconds - earlier.seconds
    return seconds_between(earlier.time, later.time) if earlier.time and later.time else None


def join(reader: Reader, full: FullEmbeddings, numbers: tuple[int, int], reason: str | None) -> Correction:
    one, other = map(reader.detection, numbers)
    both, (a, b) = f"{name_of(one)} and {name_of(other)}", map(reader.views_of, (one, other))
    instead = "if they show one person, accept both for a subject"
    if one.row == other.row:
        raise AbosError(f"the ids {numbers[0]} and {numbers[1]} are one sighting already, {name_of(one)}")
    same_file = {view.file.content for view in a} & {view.file.content for view in b}
    if not same_file and (one.camera or one.path.parent) != (other.camera or other.path.parent):
        raise AbosError(f"{both} are from different cameras, and a sighting is one visit to one; {instead}")
    if {(view.file.content, view.frame) for view in a} & {(view.file.content, view.frame) for view in b}:
        raise AbosError(f"{both} are in one frame together, so they cannot be one visit; split off the overlap first")
    gaps = [x for x in (_seconds_apart(a[-1], b[0]), _seconds_apart(b[-1], a[0])) if x is not None]
    if len(gaps) < 2 and not same_file:
        raise AbosError(f"{both} are in different files whose times are not known, so they have no order; {instead}")
    if (gap := max(gaps, default=0)) > LONGEST_JOIN:
        raise AbosError(f"{both} are {duration(gap)} apart, and the limit is {duration(LONGEST_JOIN)}; {instead}")
    unseen = f", between which the person was out of sight for {duration(gap)}" if gap >= 1 else ""
    text = f"A reviewer joined two sightings{unseen}, {_signed(reason)}."
    return _applied(reader, Corrections(reader.store).add(StoredCorrection(0, "join", text, other.row, one.row)), full)


def picture_to_add(
    reader: Reader, encoder: Encoder, path: Path, box: Box, seconds: float | None
) -> tuple[int, FrameResult]:
    """The content, and the frame with the one person in it, embedded. It needs no transaction."""
    from abos.index import examine  # it loads the decoders, which other corrections do without

    if not (row := Files(reader.store).at(Path(os.path.realpath(path)))) or not row.media:
        raise AbosError(f"{path} is not in the store; index it first")
    if (file := reader.file(row.id)).fps and seconds is None:
        raise AbosError(f"{path} is a video; give --at SECONDS")
    try:
        frame, sha256 = read_picture(path, seconds=seconds)
        pixels = np.ascontiguousarray(rotated(frame.pixels, file.rotation or 0))
        frame = replace(frame, pixels=pixels, rotation=file.rotation or 0)
    except AbosError as error:
        raise AbosError(f"{path}: {error}") from error
    check_box_fits(box, frame.pixels.shape)
    boxes = np.array([box], np.float32)
    if sha256 != file.sha256:
        raise AbosError(f"{path} has changed since it was indexed; index it again first")
    for found in reader.in_picture(file, frame.number):
        if iou(np.array(found.box), boxes[0]) >= SAME_BOX_IOU:
            raise AbosError(f"the store has that person already, as id {found.id} at {format_box(found.box)}")
    bare = FrameResult(frame.number, frame.seconds, frame.ref, is_grey(frame.pixels))
    return file.content or 0, examine(encoder, frame, bare, boxes)


def add(reader: Reader, full: FullEmbeddings, content: int, found: FrameResult, reason: str | None) -> Correction:
    rowid = Writer(reader.store).add_by_hand(content, found)
    when = _when(next(reader.detections_of([rowid])))
    text = f"A reviewer drew the box at {when}, where the detector had none, {_signed(reason)}."
    stored = Corrections(reader.store).add(StoredCorrection(0, "add", text, rowid))
    settle(reader.store, [rowid], full, by_reviewer=True)
    return described(reader, stored)


def _moment(given: str | datetime, option: str, days: Callable[[], list[date]]) -> datetime:
    try:
        moment = Period.of(given, None, days).after
    except AbosError as error:
        raise AbosError(f"{option}: {error}") from error
    assert moment
    return moment


def set_clock(
    reader: Reader, camera: str, shows: str | datetime, was: str | datetime, reason: str | None
) -> Correction:
    """A time of day without a date is taken to be on the other's day."""
    camera, *_ = scope_of(reader, Filters(camera=[camera])).selection.cameras or [camera]  # as the store spells it
    undated = date(2000, 1, 3)
    given = {"--shows": shows, "--was": was}
    dates = [_moment(time, option, lambda: [undated]).date() for option, time in given.items()]
    day = next((x for x in dates if x != undated), undated)
    shown, true = (_moment(time, option, lambda: [day]) for option, time in given.items())
    if bool(shown.tzinfo) != bool(true.tzinfo):
        if not (zone := Timing(reader.store).zone()):
            raise AbosError("give both times with a zone, or neither: the footage has none")
        shown, true = (x if x.tzinfo else x.replace(tzinfo=zone) for x in (shown, true))
    if undated in dates and abs(seconds_between(shown, true)) > 12 * 3600:
        raise AbosError("those times may be on different days; give both with their dates")
    if abs(seconds := seconds_between(shown, true)) > LARGEST_OFFSET:
        raise AbosError("those times are over a hundred years apart")
    one, other = (x.timetz().isoformat() if day == undated else x.isoformat(" ") for x in (shown, true))
    text = f"a reviewer's statement, {_signed(reason)}, that the camera's clock showed {one} when it was {other}"
    return described(
        reader, Corrections(reader.store).add(StoredCorrection(0, "clock", text, None, None, camera, seconds))
    )


def undo(reader: Reader, full: FullEmbeddings, number: int | None) -> Correction:
    """Take back the latest correction; if a `number` is given, only if that is still the latest."""
    corrections = Corrections(reader.store)
    if not (latest := next(reversed(corrections.all()), None)):
        raise AbosError("there is no correction to undo")
    if number not in (None, latest.number):
        raise AbosError(f"correction {number} is not the latest; only the latest can be undone")
    corrections.remove(latest)
    if latest.kind in ("split", "join"):
        return _applied(reader, latest, full)
    done = described(reader, latest)
    for added in _views(reader, latest):
        if names := sorted(name for name, _ in _marks_on(reader, [added])[added.row]):
            raise AbosError(f"{name_of(added)} is marked for {', '.join(names)}; clear that mark first")
        others = [view.rowid for view in reader.views_of(added) if view.rowid != added.rowid]
        Sightings(reader.store).remove_view(added.rowid)
        settle(reader.store, others, full, anew=True, by_reviewer=True)
    return replace(done, ids=[])
