"""Examining only what was recorded in a period. A file whose time is not known is examined whole."""

import json
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from abos.indexing.rules import Said
from abos.media.clocks import Period, Source, later
from abos.media.opening import open_media
from abos.media.stills import Still
from abos.media.walking import Listing
from abos.store.files import Files
from abos.store.store import Store
from abos.text import counted, notes
from abos_models.errors import AbosError

Seconds = tuple[float, float]


def _timing(files: Files, path: Path, signature: str, said: Said | None) -> tuple[datetime | None, float | None] | None:
    """When it began and how long it lasts, from headers alone. None for what is no picture or video."""
    row = files.at(path)
    stated = files.clock_of(row.id) if row and row.signature == signature else {}
    stated |= {name: rule.value for name, rule in said.rules.items() if not rule.spent_on} if said else {}
    source = Source(*(stated.get(name) for name in ("start", "zone", "offset")))
    with suppress(OSError, AbosError), path.open("rb") as file:
        if isinstance(media := open_media(file, path), Still):
            return source.began(taken.isoformat() if (taken := media.taken()) else None), 0
        with media.decoding() as decoding:
            # Only a header's length can be believed: timestamps may jump, and hide the true one.
            return source.began(stated.get("taken")), (media.has_header and decoding.stated) or None
    return None


def within(
    store: Store, waiting: Listing, said: dict[Path, Said], limits: tuple[str | datetime | None, str | datetime | None]
) -> dict[Path, Seconds]:
    """Takes the files with nothing to add out of `waiting`. Returns the seconds to examine of those that are cut."""
    files, windows, outside = Files(store), {}, []
    paths = {Path(os.fsdecode(name)): signed for name, signed in waiting.items() if isinstance(signed, str)}
    timings = {path: known for path, signed in paths.items() if (known := _timing(files, path, signed, said.get(path)))}
    timed = {path: (began, length) for path, (began, length) in timings.items() if began}
    days = [later(began, x).date() for began, length in timed.values() for x in (0, max(0, (length or 0) - 2))]
    period = Period.of(*limits, lambda: days) if timings else Period()
    for path, (began, length) in timed.items():
        start, end = period.window(began)
        row = files.at(path)
        content = files.content(row.sha256) if row and row.signature == paths[path] else None
        if end < 0 or (length is not None and start > length):
            outside.append(path)
        elif content and any(a <= max(0, start) and min(end, length or end) <= b for a, b in json.loads(content.spans)):
            del waiting[os.fsencode(path)]
        elif not (content and content.whole) and length != 0 and (start > 0 or end < (length or float("inf"))):
            windows[path] = max(0, start), end
    with store.transaction():
        for path in outside:
            del waiting[os.fsencode(path)]
            files.leave_for_later(path)
    if outside or windows:
        left = f"{counted(len(outside), 'file')} and parts of {counted(len(windows), 'video')}"
        notes.info(f"Outside that time, and not examined: {left}.")
    if untimed := len(timings) - len(timed):
        notes.info(f"Examined whole, since their time is not known: {counted(untimed, 'file')}.")
    return windows
