"""What sources tables have said, cell by cell, kept for the files that come later."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from abos.store.store import Store

COLUMNS = {"camera": "camera", "start": "start", "zone": "zone", "offset": "clock_offset", "rotation": "rotation"}

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Rule:
    id: int  # a later table's are higher
    batch: int  # the same for those of one table
    scope: Path  # the folder that was being indexed when it was given
    parts: Parts  # of the row's path
    column: str
    value: str | float
    spent_on: str | None  # a start belongs to one recording: the hash of the first that took it
    named: bool = False  # it was read from the file's name, by the `pattern` that a row's path is


class Rules:
    """The caller holds a transaction around each change."""

    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def all(self) -> list[Rule]:
        return [
            Rule(number, batch, Path(os.fsdecode(scope)), tuple(path.split("/")), *rest)
            for number, batch, scope, path, *rest in self.db.execute("SELECT * FROM rules")
        ]

    def add(self, batch: int, scope: Path, parts: Parts, column: str, value: str | float, spent_on: str | None) -> None:
        row = batch, os.fsencode(scope), "/".join(parts), column, value, spent_on
        self.db.execute("INSERT INTO rules VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)

    def remove(self, rules: Iterable[Rule]) -> None:
        self.db.executemany("DELETE FROM rules WHERE id = ?", [(rule.id,) for rule in rules])

    def spend(self, rule: Rule, sha256: str) -> bool:
        """False if another recording has that start."""
        query = "UPDATE rules SET spent_on = ?1 WHERE id = ?2 AND coalesce(spent_on, ?1) = ?1"
        return bool(self.db.execute(query, (sha256, rule.id)).rowcount)

    def hand_on(self, earlier: str, sha256: str) -> None:
        """To the same recording, grown longer."""
        self.db.execute("UPDATE rules SET spent_on = ? WHERE spent_on = ?", (sha256, earlier))

    def set(self, file: int, column: str, value: str | float | None, overrule: bool = True) -> None:
        name = COLUMNS[column]
        self.db.execute(f"UPDATE files SET {name} = ? WHERE id = ? AND (? OR {name} IS NULL)", (value, file, overrule))

    def has_start(self, file: int) -> bool:
        return bool(self.store.value("SELECT start FROM files WHERE id = ?", file))
