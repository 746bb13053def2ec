"""The catalogue: columns of the `files` table as arrays, so that filtering a million pictures needs no Python loop.

A file with a camera key also has its start time and its range of row ids cached in its row. Clearing the key
invalidates them.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from abos.store.database import Store

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

EPOCH = datetime(1970, 1, 1)
MICROSECONDS = 1_000_000
SLACK = 2 * 3600 * MICROSECONDS  # the most by which summer time moves a clock
UNKNOWN = -(2**62)


def on_the_clock(moment: datetime) -> tuple[int, int | None]:
    """Microseconds since 1970 in local time, and the UTC offset in microseconds if there is one."""
    ahead, since = moment.utcoffset(), moment.replace(tzinfo=None) - EPOCH
    return since // since.resolution, None if ahead is None else ahead // ahead.resolution


@dataclass(frozen=True)
class FileSelection:
    """A choice of examined files. None means any."""

    cameras: Sequence[str] | None = None  # empty for the files that have none
    files: Sequence[int] | None = None

    def clause(self) -> tuple[str, list[str]]:
        """SQL conditions to append to a WHERE, and their parameters."""
        given = {"camera": self.cameras, "files.id": self.files}
        chosen = {column: json.dumps(list(values)) for column, values in given.items() if values}
        clauses = [f" AND {column} IN (SELECT value FROM json_each(?))" for column in chosen]
        return "".join(clauses) + " AND camera IS NULL" * (self.cameras == []), [*chosen.values()]


class Catalogue:
    """The selected files that have a camera key: only the stills, unless `videos` is set."""

    def __init__(self, store: Store, selection: FileSelection, videos: bool = False) -> None:
        clause, self.parameters = selection.clause()
        self.store, self.where = store, f"FROM files WHERE place NOTNULL AND examined {'' if videos else '= 1'}{clause}"

    @staticmethod
    def _clock(limit: datetime | None) -> str:
        """SQL for a file's start in the zone of `limit`. If either has no zone, local times are compared."""
        ahead = limit and on_the_clock(limit)[1]
        return "clock" if ahead is None else f"clock - coalesce(ahead - {ahead}, 0)"

    def _limits(self, after: datetime | None, before: datetime | None) -> str:
        limits = (after, ">="), (before, "<=")
        return "".join(f" AND {self._clock(x)} {sign} {on_the_clock(x)[0]}" for x, sign in limits if x)

    def columns(
        self, names: str, after: datetime | None = None, before: datetime | None = None
    ) -> "list[NDArray[np.int64]]":
        """An array for each of the space-separated column names, with UNKNOWN for NULL."""
        import numpy as np

        lists = ", ".join(f"group_concat(coalesce({name}, {UNKNOWN}))" for name in names.split())
        row = self.store.db.execute(f"SELECT {lists} {self.where}{self._limits(after, before)}", self.parameters)
        return [np.fromstring(text or "", np.int64, sep=",") for text in row.fetchone()]

    def videos_near(self, after: datetime | None, before: datetime | None) -> list[int]:
        """The videos that may have footage in a period, and those whose frames may lack times. Needs `videos`.

        Without limits it gives them all.
        """
        limits = [f"{self._clock(after)} + length * {MICROSECONDS} < {on_the_clock(after)[0] - SLACK}"] if after else []
        limits += [f"{self._clock(before)} > {on_the_clock(before)[0] + SLACK}"] if before else []
        query = f"""
            SELECT json_group_array(id) {self.where} AND examined = 2 AND NOT EXISTS (
                SELECT 1 FROM contents WHERE contents.id = content AND ({" OR ".join(limits) or 0})
                AND NOT lapse AND untimed IS NULL AND ending IS NULL AND recorded NOTNULL
            )
        """
        return json.loads(self.store.value(query, *self.parameters))

    def untimed(self) -> int:
        return self.store.value(f"SELECT count(*) {self.where} AND clock IS NULL", *self.parameters)

    def ends(self, after: datetime | None = None, before: datetime | None = None) -> list[int]:
        """The ids of the earliest and the latest file."""
        rest = f"({self._clock(after or before)}) {self.where}{self._limits(after, before)}"
        queries = (f"SELECT id, {end}{rest}" for end in ("min", "max"))
        rows = (self.store.db.execute(query, self.parameters).fetchone() for query in queries)
        return [file for file, clock in rows if clock is not None]


def videos_without(store: Store, files: Collection[int]) -> list[int]:
    """The contents of the catalogued videos, except those that one of these files holds."""
    query = """
        SELECT json_group_array(content) FROM files WHERE examined = 2 AND place NOTNULL AND NOT EXISTS (
            SELECT 1 FROM files copy WHERE copy.content = files.content AND +copy.id IN (SELECT value FROM json_each(?))
        )
    """
    return json.loads(store.value(query, json.dumps(list(files))))
