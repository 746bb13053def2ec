"""Which files a run has to read, and how they stand after it. A run over unchanged files needs nothing heavier."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from abos.indexing.rules import Rulebook, Said, unused_rows
from abos.media.sources import Table, read_sources
from abos.media.walking import Listing, walk
from abos.store.files import FORGOTTEN, OUTSIDE, Files
from abos.store.store import RECORD, Store
from abos.text import notes
from abos_models.errors import AbosError


@dataclass
class IndexSummary:
    """How the files under the given paths stand after a run, whichever run read them."""

    read: int  # new and changed files, in this run
    frames: int  # that this run examined,
    seconds: float  # and how long that took
    absent: list[Path]  # given paths that do not exist
    unused_sources: list[str]  # columns of the sources table that are not read, and rows that fit no file
    states: Counter[str] = field(default_factory=Counter)  # files, by state
    detections: int = 0
    troubled: list[tuple[Path, str, str]] = field(default_factory=list)  # a failed or partial file, its state and why
    remarks: list[tuple[Path, str]] = field(default_factory=list)  # of an indexed file that this run read
    forgotten: int = 0  # files left out because they were forgotten

    @property
    def complete(self) -> bool:
        """Whether all that was asked for was wholly examined."""
        return not self.troubled and not self.absent


@dataclass(frozen=True)
class Survey:
    """What is under the given paths now."""

    roots: list[Path]
    absent: list[Path]
    listing: Listing
    table: Table | None
    unused_sources: list[str]

    def check_any(self, store: Store | None) -> None:
        """Paths that are all gone are refused, unless the store holds something from there."""
        if len(self.absent) == len(self.roots) and not (store and any(Files(store).ids_under(self.roots))):
            raise AbosError(f"{self.absent[0]} does not exist" if self.absent else "no paths were given")


def _regular(listing: Listing) -> Iterator[Path]:
    return (Path(os.fsdecode(path)) for path, listed in listing.items() if isinstance(listed, str))


def survey(roots: list[Path], store_folder: Path, table: Path | None) -> Survey:
    absent = [root for root in roots if not os.path.lexists(root)]
    listing = walk((root for root in roots if root not in absent), RECORD)
    listing.pop(os.fsencode(store_folder), None)
    if table is None:
        return Survey(roots, absent, listing, None, [])
    sources = read_sources(table)
    rows = unused_rows(sources, _regular(listing))
    unused = [
        *sources.unused,
        *(f"{row.place}: {row.path} fits none of these files; it is kept for later ones" for row in rows),
    ]
    for note in unused:
        notes.info(note)
    return Survey(roots, absent, listing, sources, unused)


def plan(store: Store, found: Survey, fps: float) -> tuple[Listing, dict[Path, Said]]:
    """The new and changed files, which the record marks as waiting; and what sources tables say of them."""
    listing, waiting, files = found.listing, dict(found.listing), Files(store)
    with store.transaction():
        rulebook, unlisted = Rulebook(store, found.table, found.roots), []
        said = rulebook.of(_regular(listing)) if found.table else None
        # A changed file hears of it once it is read. Until then its row describes the earlier content.
        for place, own in (said or {}).items():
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
    return waiting, rulebook.of(_regular(waiting)) if said is None else said


def summarise(
    store: Store, found: Survey, waiting: Listing, frames: int, seconds: float, in_period: bool
) -> IndexSummary:
    read, indexed = sum(isinstance(listed, str) for listed in waiting.values()), 0
    summary = IndexSummary(read, frames, seconds, found.absent, found.unused_sources)
    for path, state, reason, detections in Files(store).states_under(found.roots):
        summary.detections += detections
        if path not in found.listing and not os.path.lexists(path):
            state = "missing"
        if state is None:  # nearly all of them, so they cost least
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
