"""Planning a run: which files, and which seconds of them, have to be read; and the summary afterwards."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from abos.index.rules import FileRules, Rulebook, unused_rows
from abos.media import FileListing, Period, Source, SourcesTable, later, read_sources, walk_files
from abos.store import DATABASE, FORGOTTEN, OUTSIDE, Files, Store
from abos.text import counted, notes
from abos_models.errors import AbosError

Seconds = tuple[float, float]


@dataclass
class IndexSummary:
    """How the files under the given paths stand after a run, whichever run read them."""

    read: int  # new and changed files, in this run
    frames: int  # frames that this run examined
    seconds: float  # how long that took
    absent: list[Path]  # given paths that do not exist
    unused_sources: list[str]  # columns of the sources table that are not read, and rows that fit no file
    states: Counter[str] = field(default_factory=Counter)  # files, by state
    detections: int = 0
    troubled: list[tuple[Path, str, str]] = field(default_factory=list)  # a failed or partial file, its state and why
    remarks: list[tuple[Path, str]] = field(default_factory=list)  # notes on indexed files that this run read
    forgotten: int = 0  # files left out because they were forgotten

    @property
    def complete(self) -> bool:
        """Whether all that was asked for was wholly examined."""
        return not self.troubled and not self.absent


@dataclass(frozen=True)
class Scan:
    """What is on disk under the given paths now."""

    roots: list[Path]
    absent: list[Path]
    listing: FileListing
    table: SourcesTable | None
    unused_sources: list[str]

    def check_any(self, store: Store | None) -> None:
        """Raise if none of the paths exists, unless the store holds files from there."""
        if len(self.absent) == len(self.roots) and not (store and any(Files(store).ids_under(self.roots))):
            raise AbosError(f"{self.absent[0]} does not exist" if self.absent else "no paths were given")


def _regular(listing: FileListing) -> Iterator[Path]:
    return (Path(os.fsdecode(path)) for path, listed in listing.items() if isinstance(listed, str))


def scan(roots: list[Path], store_folder: Path, table: Path | None) -> Scan:
    absent = [root for root in roots if not os.path.lexists(root)]
    listing = walk_files((root for root in roots if root not in absent), DATABASE)
    listing.pop(os.fsencode(store_folder), None)
    if table is None:
        return Scan(roots, absent, listing, None, [])
    sources = read_sources(table)
    rows = unused_rows(sources, _regular(listing))
    unused = [
        *sources.unused,
        *(f"{row.place}: {row.path} fits none of these files; it is kept for later ones" for row in rows),
    ]
    for note in unused:
        notes.info(note)
    return Scan(roots, absent, listing, sources, unused)


def plan_run(store: Store, found: Scan, fps: float) -> tuple[FileListing, dict[Path, FileRules]]:
    """Find the new and changed files, and mark them as waiting. Returns them, and their sources-table rules."""
    listing, waiting, files = found.listing, dict(found.listing), Files(store)
    with store.transaction():
        rulebook, unlisted = Rulebook(store, found.table, found.roots), []
        file_rules = rulebook.of(_regular(listing)) if found.table else None
        # Rules apply at once to unchanged files. A changed file gets its rules when it is read.
        for place, own in (file_rules or {}).items():
            if (row := files.at(place)) and row.signature == listing[os.fsencode(place)]:
                own.apply(store, row.id, place, row.sha256 if row.media else None)
        for path, signature in files.signatures_under(found.roots, fps):
            if path not in listing:
                unlisted.append(path)
            elif listing[path] == signature:
                del waiting[path]
        for path in filter(os.path.isdir, unlisted):
            files.drop_folder(path)
        for path in waiting:
            files.expect(Path(os.fsdecode(path)))
    return waiting, rulebook.of(_regular(waiting)) if file_rules is None else file_rules


def summarise(
    store: Store, found: Scan, waiting: FileListing, frames: int, seconds: float, in_period: bool
) -> IndexSummary:
    read, indexed = sum(isinstance(listed, str) for listed in waiting.values()), 0
    summary = IndexSummary(read, frames, seconds, found.absent, found.unused_sources)
    for path, state, reason, detections in Files(store).states_under(found.roots):
        summary.detections += detections
        if path not in found.listing and not os.path.lexists(path):
            state = "missing"
        if state is None:  # indexed: nearly all files, so this path has to be cheap
            indexed += 1
            if reason and path in waiting:
                summary.remarks.append((Path(os.fsdecode(path)), reason))
            continue
        summary.states[state] += 1
        if state in ("partial", "failed") and not (in_period and reason.startswith(OUTSIDE)):
            summary.troubled.append((Path(os.fsdecode(path)), state, reason))
        elif state == "skipped" and reason == FORGOTTEN:
            summary.forgotten += 1
    summary.states += Counter(indexed=indexed)
    return summary


def _timing(
    files: Files, path: Path, signature: str, file_rules: FileRules | None
) -> tuple[datetime | None, float | None] | None:
    """A file's start time and length in seconds, from its headers alone. None if it is not media."""
    from abos.media import Still, open_media

    row = files.at(path)
    stated = files.clock_of(row.id) if row and row.signature == signature else {}
    stated |= {name: rule.value for name, rule in file_rules.rules.items() if not rule.spent_on} if file_rules else {}
    source = Source(*(stated.get(name) for name in ("start", "zone", "offset")))
    with suppress(OSError, AbosError), path.open("rb") as file:
        if isinstance(media := open_media(file, path), Still):
            return source.began(taken.isoformat() if (taken := media.taken()) else None), 0
        with media.decoding() as decoding:
            # Only a length from a header is trusted, since timestamps may jump.
            return source.began(stated.get("taken")), (media.has_header and decoding.stated) or None
    return None


def restrict_to_period(
    store: Store,
    waiting: FileListing,
    file_rules: dict[Path, FileRules],
    limits: tuple[str | datetime | None, str | datetime | None],
) -> dict[Path, Seconds]:
    """Apply --after and --before. A file whose time is not known is examined whole.

    Removes the files outside the period from `waiting`, and returns the seconds to examine of the videos that it cuts.
    """
    files, windows, outside = Files(store), {}, []
    paths = {Path(os.fsdecode(name)): signed for name, signed in waiting.items() if isinstance(signed, str)}
    timings = {
        path: known for path, signed in paths.items() if (known := _timing(files, path, signed, file_rules.get(path)))
    }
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
