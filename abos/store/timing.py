"""What the database says of files' times: each one's clock, the case's one zone, and the files that were left unread.

The caller holds a transaction around each change.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from abos.media import Source, case_zone, later, parse_zone
from abos.store.database import Store

NO_START = "the file does not say when it was taken, and no sources table has"
TWICE = "it was taken in the hour in which the clocks changed; give its start with an offset from UTC"
OTHER_PACE = "its length is not the time from its stated start to its stated end, as in a time-lapse"
UNCHECKED = "unchecked"  # `files.start_from` of a start that format 5 read from a name

# Selects a column of the latest correction of a file's clock, which outranks the offset in a sources table.
CORRECTED = "(SELECT {} FROM corrections c WHERE c.camera = files.camera ORDER BY c.id DESC)"
# Selects a `Clock` from `files` joined with `contents`.
CLOCK = f"""
    start, zone, coalesce({CORRECTED.format("seconds")}, clock_offset), ending, start_from, taken, fps NOTNULL,
    length, lapse, untimed, contents.reason LIKE '%cut short%', (SELECT value FROM meta WHERE key = 'zone')
"""


class Clock(NamedTuple):
    """The evidence for a file's times. What a table or a name states outranks the file, and both its pictures."""

    start: str | None
    zone: str | None
    offset: float | None
    end: str | None
    start_from: str | None
    taken: str | None  # the file's own start
    video: bool
    length: float | None
    looks_lapsed: bool
    fault: str | None  # why some frames have no time, as found on reading it
    cut_short: bool
    case_zone: str | None

    @property
    def source(self) -> Source:
        return Source(self.start, self.zone, self.offset, self.end)

    @property
    def began(self) -> datetime | None:
        return self.source.began(self.taken, parse_zone(self.case_zone) if self.case_zone else None)

    @property
    def evidence(self) -> str | None:
        """Where `began` comes from."""
        if self.start:
            return "table" if self.start_from == "table" else "name"
        return self.taken and ("metadata" if self.video else "exif")

    @property
    def undated(self) -> str:
        """Why it has no `began`, if it has none."""
        return TWICE if self.start or self.taken else NO_START

    @property
    def _runs_true(self) -> bool | None:
        whole = not self.cut_short and (self.looks_lapsed or not self.fault)
        return self.source.runs_true(self.taken, self.length, whole) if self.end else None

    @property
    def lapse(self) -> bool:
        """Whether the video's seconds are not those of the clock."""
        return bool(self.looks_lapsed) if (true := self._runs_true) is None else not true

    @property
    def untimed(self) -> str | None:
        """Why some of its frames have no time."""
        if (true := self._runs_true) is False:
            return OTHER_PACE
        return None if true and self.looks_lapsed else self.fault


class Unexamined(NamedTuple):
    """A file whose time is known, and of which some or all was not examined."""

    camera: str | None
    began: datetime
    length: float


class Timing:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def clock_of(self, file: int) -> Clock:
        query = f"SELECT {CLOCK} FROM files JOIN contents ON contents.id = content WHERE files.id = ?"
        return Clock._make(self.db.execute(query, (file,)).fetchone())

    def corrected_offset(self, camera: str | None) -> float | None:
        """The seconds that a reviewer has added to a camera's clock, in place of any from a sources table."""
        return self.store.value(f"SELECT {CORRECTED.format('seconds')} FROM (SELECT ? AS camera) files", camera)

    def zone(self) -> tzinfo | None:
        """The zone in which the case's times are shown, and periods are read."""
        return parse_zone(name) if (name := self.store.get("zone")) else None

    def zones(self, new: bool = False) -> Counter[tuple[str, bool]]:
        """How many files have each zone, and whether a table stated it. The `new` ones are not in the catalogue."""
        query = f"""
            SELECT coalesce(zone, substr(coalesce(start, taken), -6)), zone NOTNULL, count(*)
            FROM files LEFT JOIN contents ON contents.id = content
            WHERE iif(zone NOTNULL, coalesce(start, taken, unread) NOTNULL,
                coalesce(start, taken) GLOB '*[+-]??:??')
                {"AND place IS NULL AND content NOTNULL" * new}
            GROUP BY 1, 2
        """
        return Counter({(zone, bool(stated)): count for zone, stated, count in self.db.execute(query)})

    def settle_zone(self, recount: bool) -> None:
        """Choose the case's zone, if new files may change it, or if told to `recount`.

        The catalogue holds local times, so the files that have a zone leave it when the case's changes.
        """
        before = self.store.get("zone")
        if before is not None and not recount and all(zone == before for zone, _ in self.zones(new=True)):
            return
        if (zone := case_zone(self.zones()) or "") != before:
            self.store.put("zone", zone)
            self.db.execute("UPDATE files SET zone = zone WHERE place NOTNULL AND ahead NOTNULL")

    def expect(self, file: int, camera: str | None, clock: Clock, length: float | None) -> None:
        """Keep what is known of a file that is left unread, so that it shows as a gap."""
        if began := clock._replace(offset=None).began:
            query = "UPDATE files SET camera = ?, zone = ?, unread = ? WHERE id = ? AND content IS NULL"
            unread = json.dumps([began.isoformat(), length or 0, clock.offset or 0])
            self.db.execute(query, (camera, clock.zone, unread, file))

    def unexamined(self) -> Iterator[Unexamined]:
        """The files that were left unread, failed or were read in part, as far as their times are known."""
        query = f"SELECT camera, unread, {CORRECTED.format('seconds')} FROM files WHERE state IN ('partial', 'failed')"
        for camera, unread, corrected in self.db.execute(f"{query} AND unread NOTNULL"):
            began, length, offset = json.loads(unread)
            offset = offset if corrected is None else corrected
            yield Unexamined(camera, later(datetime.fromisoformat(began), offset), length)
        query = f"""
            SELECT camera, {CLOCK} FROM contents CROSS JOIN files ON content = contents.id
            WHERE contents.state IN ('partial', 'failed') AND +files.state IS NOT 'skipped'
        """
        for camera, *columns in self.db.execute(query):
            if began := (clock := Clock._make(columns)).began:
                length = clock.source.stated_length(clock.taken) or (0 if clock.lapse else clock.length)
                yield Unexamined(camera, began, max(0, length or 0))

    def unchecked(self) -> dict[Path, int]:
        """The files whose names have to be read again."""
        rows = self.db.execute(f"SELECT path, id FROM files WHERE start_from = '{UNCHECKED}' AND NOT replaced")
        return {Path(os.fsdecode(path)): number for path, number in rows}

    def doubtful(self) -> list[int]:
        """The files whose times an earlier release worked out."""
        query = f"""
            SELECT id FROM files WHERE start_from = '{UNCHECKED}'
            UNION SELECT files.id FROM contents CROSS JOIN files ON content = contents.id WHERE outdated = 1
        """
        return [number for (number,) in self.db.execute(query)]
