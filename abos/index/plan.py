"""Planning a run: which files have to be read; and the summary afterwards."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from abos.index.options import IndexOptions
from abos.index.rules import FileRules, Rulebook, unused_rows
from abos.media import FileListing, SourcesTable, camera_parts, read_sources, suggest_pattern, walk_files
from abos.store import DATABASE, FORGOTTEN, NOT_ASKED_FOR, SKIMMED, Files, Rules, Store, Timing
from abos.text import note_some, notes, short_path
from abos_models.errors import AbosError

MOST_GUESSED = 200  # undated files whose names are searched for a time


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
    skimmed: int = 0  # partial videos of which only keyframes were examined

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


def regular_files(listing: FileListing) -> Iterator[Path]:
    return (Path(os.fsdecode(path)) for path, listed in listing.items() if isinstance(listed, str))


def scan(roots: list[Path], store_folder: Path, table: Path | None) -> Scan:
    absent = [root for root in roots if not os.path.lexists(root)]
    listing = walk_files((root for root in roots if root not in absent), DATABASE)
    listing.pop(os.fsencode(store_folder), None)
    if table is None:
        return Scan(roots, absent, listing, None, [])
    sources = read_sources(table)
    rows = unused_rows(sources, regular_files(listing))
    unfitted = [f"{row.place}: {row.path} fits none of these files; it is kept for later ones" for row in rows]
    for note in sources.unused:
        notes.info(note)
    note_some(unfitted, "more rows fit none")
    return Scan(roots, absent, listing, sources, sources.unused + unfitted)


def _read_names_again(store: Store, rulebook: Rulebook, listing: FileListing) -> None:
    """Replace the starts that an earlier release read from names."""
    files, rules = Files(store), Rules(store)
    unchecked = {path: file for path, file in Timing(store).unchecked().items() if os.fsencode(path) in listing}
    file_rules = rulebook.of(unchecked, files)
    for path, file in unchecked.items():
        for column in "start", "start_from":
            rules.set(file, column, None)
        if path in file_rules and (row := files.at(path)):
            file_rules[path].apply(store, file, path, row.sha256 if row.media else None)


def plan_run(store: Store, found: Scan, options: IndexOptions) -> tuple[FileListing, dict[Path, FileRules]]:
    """Find the new and changed files, and mark them as waiting. Returns them, and their sources-table rules."""
    listing, waiting, files = found.listing, dict(found.listing), Files(store)
    with store.transaction():
        rulebook, unlisted = Rulebook(store, found.table, found.roots), []
        _read_names_again(store, rulebook, listing)
        file_rules = rulebook.of(regular_files(listing), files) if found.table else None
        # Rules apply at once to unchanged files. A changed file gets its rules when it is read.
        for place, own in (file_rules or {}).items():
            if (row := files.at(place)) and row.signature == listing[os.fsencode(place)]:
                own.apply(store, row.id, place, row.sha256 if row.media else None)
        for path, signature in files.signatures_under(found.roots, options.fps, options.depth):
            if path not in listing:
                unlisted.append(path)
            elif listing[path] == signature:
                del waiting[path]
        for path in filter(os.path.isdir, unlisted):
            files.drop_folder(path)
        for path in waiting:
            files.expect(Path(os.fsdecode(path)))
    return waiting, rulebook.of(regular_files(waiting), files) if file_rules is None else file_rules


def suggest_rows(undated: Iterable[Path]) -> None:
    """Note the rows of a sources table that would read the times in these files' names."""
    examples = {suggest_pattern(path): path for path in islice(undated, MOST_GUESSED)}
    note_some(
        [
            f"{short_path(path)} has no time, but its name seems to hold one. To read it, give --sources a table with "
            f"the heading path and the row {pattern}; --dry-run shows what that makes of the files."
            for pattern, path in examples.items()
            if pattern
        ],
        "more kinds of name",
        most=3,
    )


def remark_on_times(store: Store, found: Scan, waiting: FileListing) -> None:
    """After a run: suggest patterns for the files that it left undated, and name a table's unknown cameras."""
    files, timing = Files(store), Timing(store)
    rows = (files.at(path) for path in islice(regular_files(waiting), MOST_GUESSED))
    suggest_rows(row.path for row in rows if row and row.media and not timing.clock_of(row.id).evidence)
    if by_camera := [row for row in found.table.rows if row.by_camera] if found.table else []:
        cameras = set(map(camera_parts, files.cameras()))
        rest = "no file has the camera {}; the row is kept for later ones"
        unfitted = [f"{row.place}: {rest.format(row.path)}" for row in by_camera if row.parts not in cameras]
        note_some(unfitted, "more rows fit none")
        found.unused_sources.extend(unfitted)


def summarise(
    store: Store, found: Scan, waiting: FileListing, frames: int, seconds: float, in_part: bool
) -> IndexSummary:
    """`in_part` says that the run was asked for less than everything, so that what it left is no trouble."""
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
        summary.skimmed += state == "partial" and SKIMMED in reason
        if state in ("partial", "failed") and not (in_part and reason.startswith(NOT_ASKED_FOR)):
            summary.troubled.append((Path(os.fsdecode(path)), state, reason))
        elif state == "skipped" and reason == FORGOTTEN:
            summary.forgotten += 1
    summary.states += Counter(indexed=indexed)
    return summary
