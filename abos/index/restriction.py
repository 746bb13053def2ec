"""Restricting a run to the cameras and the period that were asked for."""

import math
import os
from pathlib import Path

from abos.index.options import IndexOptions
from abos.index.preview import Header, in_case_zone, read_headers
from abos.index.rules import FileRules
from abos.media import MAX_SEAM, FileListing, Period, Seconds, camera_parts, later
from abos.store import OTHER_CAMERA, OUTSIDE, Files, Store, Timing
from abos.text import counted, notes
from abos_models.errors import AbosError


def _of_other_cameras(store: Store, headers: dict[Path, Header], wanted: list[str]) -> list[Path]:
    known = {*Files(store).cameras(), *filter(None, (header.camera for header in headers.values()))}
    if unknown := [name for name in wanted if camera_parts(name) not in map(camera_parts, known)]:
        names = ", ".join(sorted(known)) or "none; --sources names them"
        raise AbosError(f"no file has the camera {unknown[0]} (they have: {names})")
    keys = set(map(camera_parts, wanted))
    return [path for path, header in headers.items() if keys and camera_parts(header.camera or "") not in keys]


def restrict(
    store: Store, waiting: FileListing, file_rules: dict[Path, FileRules], options: IndexOptions
) -> dict[Path, Seconds]:
    """Apply --camera, --after and --before. A file whose time is not known is examined whole.

    Removes the other files from `waiting`, and returns the seconds to examine of the videos that the period cuts.
    """
    files, timing, windows = Files(store), Timing(store), dict[Path, Seconds]()
    headers = in_case_zone(read_headers(store, waiting, file_rules), timing.zones())
    left = dict.fromkeys(_of_other_cameras(store, headers, list(options.cameras)), OTHER_CAMERA)
    clocks = {path: header.clock for path, header in headers.items() if path not in left and any(options.limits)}
    timed = {
        path: (began, clock.length if clock.video else 0)
        for path, clock in clocks.items()
        if (began := clock.began) and not clock.lapse
    }
    days = [later(began, x).date() for began, length in timed.values() for x in (0, max(0, (length or 0) - MAX_SEAM))]
    period = Period.of(*options.limits, lambda: days) if clocks else Period()
    for path, (began, length) in timed.items():
        start, end = period.window(began)
        row = files.at(path)
        content = files.content(row.sha256) if row and row.signature == waiting[os.fsencode(path)] else None
        window = max(0, start), end
        examined = content and files.was_examined(
            content.id, (window[0], min(end, length or end)), options.fps, options.depth
        )
        if end < 0 or (length is not None and start > length):
            left[path] = OUTSIDE
        elif row and content and examined:
            # Unless all of it has to be read again, as closely as before.
            if not content.outdated and row.stated_rotation in (None, content.rotation):
                del waiting[os.fsencode(path)]
            elif not content.finished:
                windows[path] = window
        elif length != 0 and (start > 0 or end < (length or math.inf)):
            windows[path] = window
    with store.transaction():
        for path, reason in left.items():
            del waiting[os.fsencode(path)]
            header = headers[path]
            timing.expect(files.leave_for_later(path, reason), header.camera, header.clock, header.length)
    outside = sum(reason == OUTSIDE for reason in left.values())
    parts = [counted(outside, "file")] * bool(outside) + [f"parts of {counted(len(windows), 'video')}"] * bool(windows)
    if parts:
        notes.info(f"Outside that time, and not examined in this run: {' and '.join(parts)}.")
    if others := sum(reason == OTHER_CAMERA for reason in left.values()):
        notes.info(f"Of other cameras, and not examined in this run: {counted(others, 'file')}.")
    if untimed := len(clocks) - len(timed):
        notes.info(f"Examined whole, since their time is not known: {counted(untimed, 'file')}.")
    return windows
