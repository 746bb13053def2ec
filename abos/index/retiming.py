"""Logging the times that change when `index` reads again what an earlier release has dated."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from abos.media import seconds_between
from abos.store import Reader, Store, Timing, audit
from abos.text import Row, counted, iso, notes

MOST_LOGGED = 1000  # files whose changes are spelled out in one entry

Times = list[datetime | None]


def _times(reader: Reader, file: int, ids: list[int]) -> Times:
    return [reader.file(file).began, *(found.time for found in reader.detections_with(ids))]


def _differ(before: Times, now: Times) -> bool:
    pairs = zip(before, now, strict=False)
    return any(abs(seconds_between(a, b)) > 0.01 if a and b else a is not b for a, b in pairs)


@contextmanager
def logging_new_times(store: Store, reason: str | None) -> Iterator[None]:
    """Compares each doubtful file's start, and the times of its first and last detections, before and after."""
    reader = Reader(store)
    watched = {file: reader.first_and_last(file) for file in Timing(store).doubtful()}
    before = {file: _times(reader, file, ids) for file, ids in watched.items()}
    try:
        yield
    finally:
        reader, changes = Reader(store), list[Row]()
        for file, ids in watched.items():
            if _differ(before[file], now := _times(reader, file, ids)):
                times = {"before": list(map(iso, before[file])), "now": list(map(iso, now))}
                changes.append({"sha256": reader.file(file).sha256, "ids": ids, **times})
        if changes:
            with store.transaction():
                audit.append(store, "retime", reason, files=len(changes), changes=changes[:MOST_LOGGED])
            notes.info(f"Corrected the times of {counted(len(changes), 'file')}; `abos log --json` has the changes.")
