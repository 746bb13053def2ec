"""Giving each file what the user has said of it, in this run's sources table or in an earlier one."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from abos.media.clocks import parse_zone, readings
from abos.media.kinds import is_named_as_no_media
from abos.media.names import read_name
from abos.media.sources import Row, Table, path_parts
from abos.store.rules import Parts, Rule, Rules
from abos.store.store import Store
from abos.text import notes, short_path
from abos_models.errors import AbosError


def _spans(file: Path) -> Iterator[Parts]:
    """What a row's path may be to fit the file: the end of its path or of one of its folders'. The most exact last."""
    parts = path_parts(str(file))
    return (parts[start:end] for end in range(1, len(parts) + 1) for start in reversed(range(end)))


def unused_rows(table: Table, files: Iterable[Path]) -> list[Row]:
    """Those that fit none of the files. A start that would be a guess is refused."""
    by_parts = {path_parts(row.path): row for row in table.rows}
    patterns = {parts: row.path for parts, row in by_parts.items() if "pattern" in row.cells}
    started: dict[Parts, Path] = {}
    fitted = set()
    for file in files:
        spans = [parts for parts, pattern in patterns.items() if read_name(pattern, file) is not None]
        spans += [span for span in _spans(file) if span in by_parts]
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
    """The folder that holds them all; on Windows, those of the first drive."""
    folders = (root if root.is_dir() else root.parent for root in roots if root.anchor == roots[0].anchor)
    return Path(os.path.commonpath(list(folders)))


@dataclass(frozen=True)
class Said:
    """Of one file, by column."""

    rules: dict[str, Rule]
    cleared: frozenset[str] = frozenset()

    def rotation(self) -> int | None:
        return int(self.rules["rotation"].value) if "rotation" in self.rules else None

    def apply(self, store: Store, file: int, path: Path, sha256: str | None) -> None:
        """`sha256` is that of a picture or a video. A rule given for another folder only fills what is empty."""
        rules = Rules(store)
        for column in self.cleared:
            rules.set(file, column, None)
        for column, rule in self.rules.items():
            if column != "start" or rule.named or (sha256 and rules.spend(rule, sha256)):
                rules.set(file, column, rule.value, overrule=path.is_relative_to(rule.scope))
            elif sha256 and path.is_relative_to(rule.scope) and not rules.has_start(file):
                notes.info(f"{short_path(path)} does not take the start {rule.value}, which another recording has.")


def _keep(rules: Rules, table: Table, scope: Path) -> dict[Parts, set[str]]:
    """A cell replaces what was said before of that path in that folder. Returns the columns that were emptied."""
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
    def __init__(self, store: Store, table: Table | None, roots: list[Path]) -> None:
        """Within a transaction. The table's rows are kept."""
        self.emptied = _keep(Rules(store), table, _scope(roots)) if table else {}
        self.rules: dict[Parts, list[Rule]] = defaultdict(list)
        self.patterns: list[Rule] = []
        for rule in Rules(store).all():
            (self.patterns if rule.column == "pattern" else self.rules[rule.parts]).append(rule)

    def _by_pattern(self, file: Path) -> Iterator[Rule]:
        """What the file's name says, and then the other cells of the pattern's row."""
        for pattern in self.patterns:
            if (cells := read_name(str(pattern.value), file)) is not None:
                yield from (replace(pattern, column=name, value=value, named=True) for name, value in cells.items())
                yield from self.rules.get(pattern.parts, ())

    def of(self, files: Iterable[Path]) -> dict[Path, Said]:
        """A rule given for the file's own folder beats others; then a later table's; then the more exact row's."""
        said, starting = {}, defaultdict(list)
        for file in files if self.rules or self.patterns or self.emptied else ():
            spans = list(_spans(file))
            fitting = [*self._by_pattern(file), *(rule for span in spans for rule in self.rules.get(span, ()))]
            fitting.sort(key=lambda rule: (file.is_relative_to(rule.scope), rule.batch))
            rules = {rule.column: rule for rule in fitting if rule.column != "start" or not is_named_as_no_media(file)}
            if (cleared := frozenset(column for span in spans for column in self.emptied.get(span, ()))) or rules:
                said[file] = Said(rules, cleared)
            if "start" in rules and not (rules["start"].spent_on or rules["start"].named):
                starting[rules["start"]].append(file)
        for rule, (first, *others) in starting.items():
            if others:
                notes.info(f"The start {rule.value} fits both {first} and {others[0]}, so neither takes it.")
                for file in first, *others:
                    del said[file].rules["start"]
        return said
