"""Sources-table rules: giving each file its camera, start, zone, offset and rotation, from this table or an earlier
one.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from abos.media import SourcesRow, SourcesTable, is_named_as_no_media, parse_zone, path_parts, read_name, readings
from abos.store import Parts, Rule, Rules, Store
from abos.text import notes, short_path
from abos_models.errors import AbosError


def _path_suffixes(file: Path) -> Iterator[Parts]:
    """Every run of consecutive parts of the file's path, which a row's path may match. The most specific come last."""
    parts = path_parts(str(file))
    return (parts[start:end] for end in range(1, len(parts) + 1) for start in reversed(range(end)))


def unused_rows(table: SourcesTable, files: Iterable[Path]) -> list[SourcesRow]:
    """The rows that match none of the files. Raises if a start time would be ambiguous."""
    by_parts = {path_parts(row.path): row for row in table.rows}
    patterns = {parts: row.path for parts, row in by_parts.items() if "pattern" in row.cells}
    started: dict[Parts, Path] = {}
    fitted = set()
    for file in files:
        spans = [parts for parts, pattern in patterns.items() if read_name(pattern, file) is not None]
        spans += [span for span in _path_suffixes(file) if span in by_parts]
        fitted.update(spans)
        said = {name: span for span in spans for name, value in by_parts[span].cells.items() if value is not None}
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
            if column != "start" or rule.named or (sha256 and rules.spend(rule, sha256)):
                rules.set(file, column, rule.value, overrule=path.is_relative_to(rule.scope))
            elif sha256 and path.is_relative_to(rule.scope) and not rules.has_start(file):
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
        parts = path_parts(row.path)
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

    def _by_pattern(self, file: Path) -> Iterator[Rule]:
        """Rules from patterns that match the file's name: the fields in the name, then the other cells of that row."""
        for pattern in self.patterns:
            if (cells := read_name(str(pattern.value), file)) is not None:
                yield from (replace(pattern, column=name, value=value, named=True) for name, value in cells.items())
                yield from self.rules.get(pattern.parts, ())

    def of(self, files: Iterable[Path]) -> dict[Path, FileRules]:
        """Each file's rules. One given for the file's own folder wins; then a later table's; then the more specific."""
        said, starting = {}, defaultdict(list)
        for file in files if self.rules or self.patterns or self.emptied else ():
            spans = list(_path_suffixes(file))
            fitting = [*self._by_pattern(file), *(rule for span in spans for rule in self.rules.get(span, ()))]
            fitting.sort(key=lambda rule: (file.is_relative_to(rule.scope), rule.batch))
            rules = {rule.column: rule for rule in fitting if rule.column != "start" or not is_named_as_no_media(file)}
            if (cleared := frozenset(column for span in spans for column in self.emptied.get(span, ()))) or rules:
                said[file] = FileRules(rules, cleared)
            if "start" in rules and not (rules["start"].spent_on or rules["start"].named):
                starting[rules["start"]].append(file)
        for rule, (first, *others) in starting.items():
            if others:
                notes.info(f"The start {rule.value} fits both {first} and {others[0]}, so neither takes it.")
                for file in first, *others:
                    del said[file].rules["start"]
        return said
