"""Sources-table rules: giving each file its camera, clock and rotation, from this table or an earlier one."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from abos.media import (
    AmbiguousNameError,
    SourcesRow,
    SourcesTable,
    camera_parts,
    is_named_as_no_media,
    parse_zone,
    path_parts,
    read_name,
    readings,
)
from abos.store import Files, Parts, Rule, Rules, Store
from abos.text import note_some, notes, short_path
from abos_models.errors import AbosError


def _path_suffixes(file: Path) -> Iterator[Parts]:
    """Every run of consecutive parts of the file's path, which a row's path may match. The most specific come last."""
    parts = path_parts(str(file))
    return (parts[start:end] for end in range(1, len(parts) + 1) for start in reversed(range(end)))


def unused_rows(table: SourcesTable, files: Iterable[Path]) -> list[SourcesRow]:
    """The rows that match none of the files. Raises if a start time would be ambiguous."""
    by_parts = {row.parts: row for row in table.rows if not row.by_camera}
    patterns = {parts: row.path for parts, row in by_parts.items() if "pattern" in row.cells}
    started: dict[Parts, Path] = {}
    fitted = set()
    for file in files:
        spans, named, doubt = [], False, None
        for parts, pattern in patterns.items():
            try:
                if reading := read_name(pattern, file):
                    spans.append(parts)
                    named |= bool(reading.start)
            except AmbiguousNameError as error:
                doubt = AbosError(f"{by_parts[parts].place}: {error}")
        spans += [span for span in _path_suffixes(file) if span in by_parts]
        fitted.update(spans)
        said = {name: span for span in spans for name, value in by_parts[span].cells.items() if value is not None}
        if doubt and not (named or "start" in said or is_named_as_no_media(file)):
            raise doubt
        if "start" not in said or is_named_as_no_media(file):
            continue
        row = by_parts[said["start"]]
        if (first := started.setdefault(said["start"], file)) != file:
            raise AbosError(f"{row.place}: one start time fits both {first} and {file}; give each its own row")
        zone = parse_zone(str(by_parts[said["zone"]].cells["zone"])) if "zone" in said else None
        if len(readings(datetime.fromisoformat(start := str(row.cells["start"])), zone)) > 1:
            raise AbosError(f"{row.place}: the clocks changed around {start}; add its offset from UTC, like +01:00")
    return [row for parts, row in by_parts.items() if parts not in fitted]


def _scope(roots: list[Path]) -> Path:
    """The common folder of the roots; on Windows, of those on the first drive."""
    folders = (root if root.is_dir() else root.parent for root in roots if root.anchor == roots[0].anchor)
    return Path(os.path.commonpath(list(folders)))


@dataclass(frozen=True)
class FileRules:
    """The rules that match one file, by column; and the columns that the table has cleared."""

    rules: dict[str, Rule]
    cleared: frozenset[str] = frozenset()

    def stated_rotation(self) -> int | None:
        return int(self.rules["rotation"].value) if "rotation" in self.rules else None

    def apply(self, store: Store, file: int, path: Path, sha256: str | None) -> None:
        """Write the rules to the file's row. `sha256` is None unless it is media.

        A rule that was given for another folder only fills empty columns.
        """
        rules = Rules(store)
        for column in self.cleared:
            rules.set(file, column, None)
        for column, rule in self.rules.items():
            overrule = path.is_relative_to(rule.scope)
            if column != "start":
                rules.set(file, column, rule.value, overrule)
            elif rule.named or (sha256 and rules.spend(rule, sha256)):
                rules.set(file, "start_from", rule.origin, overrule or not rules.has_start(file))
                rules.set(file, "start", rule.value, overrule)
                if "end" not in self.rules:
                    rules.set(file, "end", None, overrule)
            elif sha256 and overrule and not rules.has_start(file):
                notes.info(f"{short_path(path)} does not take the start {rule.value}, which another recording has.")


def _keep(rules: Rules, table: SourcesTable, scope: Path) -> dict[Parts, set[str]]:
    """Store a table's cells as rules, replacing earlier ones for the same path and folder. Returns cleared columns."""
    earlier, emptied = defaultdict(list), defaultdict(set)
    kept = rules.all()
    for rule in kept:
        if scope.is_relative_to(rule.scope) or rule.scope.is_relative_to(scope):
            earlier[rule.parts, rule.column].append(rule)
    batch = max((rule.batch for rule in kept), default=0) + 1
    for row in table.rows:
        parts = row.parts
        for column, value in row.cells.items():
            before = earlier[parts, column]
            rules.remove(rule for rule in before if value is None or rule.scope.is_relative_to(scope))
            if value is not None:
                spent_on = next((rule.spent_on for rule in before if rule.value == value), None)
                rules.add(batch, scope, parts, column, value, spent_on)
            elif before:
                emptied[parts].add(column)
                notes.info(f"{row.place}: the {column} of {row.path} is empty now, so {before[-1].value} is dropped")
    return emptied


class Rulebook:
    """All of a store's rules, for matching against files."""

    def __init__(self, store: Store, table: SourcesTable | None, roots: list[Path]) -> None:
        """Stores the table's rows, so it needs a transaction."""
        self.emptied = _keep(Rules(store), table, _scope(roots)) if table else {}
        self.rules: dict[Parts, list[Rule]] = defaultdict(list)
        self.patterns: list[Rule] = []
        for rule in Rules(store).all():
            (self.patterns if rule.column == "pattern" else self.rules[rule.parts]).append(rule)
        self.by_camera = any(not parts[0] for parts in (*self.rules, *self.emptied))

    def _fitting(self, file: Path, doubts: dict[Path, str], shared: dict[object, list[Path]]) -> Iterator[Rule]:
        """Rules from patterns, each with the other cells of its row; and then those that name the file or a folder.

        An ambiguous name goes into `doubts`, and a file that is dated by its folder's name into `shared`.
        """
        for pattern in self.patterns:
            try:
                reading = read_name(str(pattern.value), file)
            except AmbiguousNameError as error:
                doubts[file] = f"{error}."
                continue
            if reading:
                yield from (replace(pattern, column=name, value=x, named=True) for name, x in reading.cells.items())
                yield from self.rules.get(pattern.parts, ())
                if reading.of_folder:
                    shared[reading, file.parent, file.suffix].append(file)
        yield from (rule for span in _path_suffixes(file) for rule in self.rules.get(span, ()))

    def _of(self, file: Path, fitting: list[Rule], files: Files | None) -> FileRules:
        """A rule that was given for the file's own folder wins; then a later table's; then the more specific."""

        def winners(rules: list[Rule]) -> dict[str, Rule]:
            return {x.column: x for x in sorted(rules, key=lambda rule: (file.is_relative_to(rule.scope), rule.batch))}

        rules, keys = winners(fitting), list(_path_suffixes(file))
        row = files.at(file) if files and self.by_camera else None
        if self.by_camera and (camera := rules["camera"].value if "camera" in rules else row and row.camera):
            keys.append(camera_parts(str(camera)))
            rules = winners(fitting + self.rules.get(keys[-1], []))
        if is_named_as_no_media(file):
            rules.pop("start", None)
        if "end" in rules and rules["end"].named and not ("start" in rules and rules["start"].id == rules["end"].id):
            del rules["end"]  # it goes with a start that has been overruled
        return FileRules(rules, frozenset(column for key in keys for column in self.emptied.get(key, ())))

    def of(self, paths: Iterable[Path], files: Files | None) -> dict[Path, FileRules]:
        """Each file's rules. `files` knows the cameras that no rule gives."""
        said, doubts, shared = dict[Path, FileRules](), dict[Path, str](), defaultdict[object, list[Path]](list)
        for file in paths if self.rules or self.patterns or self.emptied else ():
            if (own := self._of(file, list(self._fitting(file, doubts, shared)), files)).rules or own.cleared:
                said[file] = own
            if (start := own.rules.get("start")) or is_named_as_no_media(file):
                doubts.pop(file, None)
            if start and not (start.spent_on or start.named):
                shared[start].append(file)
        for key, sharing in shared.items():
            starts = {file: rule for file in sharing if file in said and (rule := said[file].rules.get("start"))}
            rivals = [file for file, rule in starts.items() if rule.named or rule == key]
            if len(rivals) > 1:
                start = starts[rivals[0]]
                doubts[rivals[0]] = (
                    f"The start {start.value} fits both {rivals[0]} and {rivals[1]}, so neither takes it."
                )
                for file in rivals:
                    del said[file].rules["start"]
        note_some(list(doubts.values()), "more files have no time for such a reason")
        return said
