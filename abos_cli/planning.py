"""Which files a run has to read, and how they stand after it. A run over unchanged files needs nothing heavier."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from abos_cli.media.clocks import Source
from abos_cli.media.walking import Listing
from abos_cli.store.filing import FORGOTTEN, Filer
from abos_cli.store.reading import ranges_under
from abos_cli.store.store import Store


@dataclass
class Summary:
    states: Counter[str] = field(default_factory=Counter)
    detections: int = 0
    forgotten: int = 0
    troubled: list[tuple[bytes, str, str]] = field(default_factory=list)  # path, state and reason


def _rows(store: Store, roots: list[Path], columns: str) -> Iterator[Any]:
    query = f"SELECT {columns} FROM files LEFT JOIN contents ON contents.id = content WHERE path >= ? AND path < ?"
    for bounds in ranges_under(roots):
        yield from store.db.execute(query, bounds)


def holds_any(store: Store, roots: list[Path]) -> bool:
    return any(_rows(store, roots, "1"))


def plan(store: Store, roots: list[Path], listing: Listing, sources: dict[Path, Source], fps: float) -> Listing:
    """The new and changed files, which the record marks as waiting."""
    settled = f"NOT replaced AND (files.state IS NOT NULL OR finished AND coalesce(fps, {fps}) >= {fps})"
    waiting, filer = dict(listing), Filer(store)
    with store.transaction():
        unlisted = []
        for path, signature in _rows(store, roots, f"path, iif({settled}, signature, NULL)"):
            if path not in listing:
                unlisted.append(path)
            elif listing[path] == signature:
                del waiting[path]
        for path in filter(os.path.isdir, unlisted):
            filer.drop_folder(path)
        for path in waiting:
            filer.expect(Path(os.fsdecode(path)))
        # A changed file gets its source once it is read. Until then its row describes the earlier content.
        for place, source in sources.items():
            if os.fsencode(place) not in waiting:
                filer.set_source(place, source)
    return waiting


def summarise(store: Store, roots: list[Path], listing: Listing) -> Summary:
    summary, indexed = Summary(), 0
    columns = """
        path, nullif(iif(replaced, 'missing', coalesce(files.state, contents.state)), 'indexed'),
        coalesce(files.reason, contents.reason), (SELECT count(*) FROM detections WHERE file = files.id)
    """
    for path, state, reason, detections in _rows(store, roots, columns):
        summary.detections += detections
        if path not in listing and not os.path.lexists(path):
            state = "missing"
        if state is None:  # nearly all of them, so they cost least
            indexed += 1
            continue
        summary.states[state] += 1
        if state in ("partial", "failed"):
            summary.troubled.append((path, state, reason))
        elif state == "skipped" and reason == FORGOTTEN:
            summary.forgotten += 1
    summary.states += Counter(indexed=indexed)
    return summary
