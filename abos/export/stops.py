"""A hand-over's route as stops, worded alike in the film, the README and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from abos.casework import Listed, in_order
from abos.export.tables import entry_and_exit, in_sight
from abos.media import seconds_between
from abos.store import Detection
from abos.text import Row, clock, duration

OFFSET_BASIS = "the offset in the sources table that was given when the footage was indexed"


@dataclass(frozen=True)
class Stop:
    """One sighting of a route."""

    found: Listed
    files: Row  # its row of candidates.csv
    title: str
    gap: str | None  # what lies between the stop before and this one

    @property
    def where(self) -> str:
        return f"Camera: {self.found.camera}" if self.found.camera else f"File: {self.found.path.name}"

    @property
    def when(self) -> str:
        entry, left = entry_and_exit(self.found)
        if not (entry and left):
            return "Time not known" + (f"; {span} in its file" if (span := in_sight(self.found.sighting)) else "")
        until = f"{left:%H:%M:%S}" if left.date() == entry.date() else clock(left)
        return str(clock(entry)) if entry == left else f"{clock(entry)} to {until}"


def clock_change(found: Detection) -> str | None:
    """What was done to the times of its file, if anything."""
    offset = found.file.clock_offset
    return f"clock corrected by {offset:+.10g} s" if offset and found.file.began else None


def clock_correction(found: Detection) -> str | None:
    """The same, with what it rests on."""
    return (change := clock_change(found)) and f"{change}, which rests on {OFFSET_BASIS}"


def corrections(stops: Sequence[Stop]) -> list[str]:
    """A sentence for each correction that bears on the route."""
    texts = ((stop.where, clock_correction(stop.found)) for stop in stops)
    return list(dict.fromkeys(f"{where}: {text}." for where, text in texts if text))


def _gap(last_seen: datetime | None, entry: datetime | None) -> str | None:
    if entry is None:
        return "Its place in the order is not known."
    if last_seen is None:
        return None
    if (seconds := seconds_between(last_seen, entry)) < 0:
        return f"It begins {duration(-seconds)} before an earlier sighting ends."
    return f"Gap: {duration(seconds)} since the sighting before."


def stops_of(chosen: Sequence[Listed], rows: dict[int, Row]) -> list[Stop]:
    """The sightings in order of time, each once."""
    sightings = {(found.file.id, found.row): found for found in in_order(chosen)}.values()
    stops, last_seen = [], None
    for number, found in enumerate(sightings, 1):
        entry, left = entry_and_exit(found)
        stops.append(Stop(found, rows[found.id], f"Sighting {number} of {len(sightings)}", _gap(last_seen, entry)))
        if left and (last_seen is None or seconds_between(last_seen, left) > 0):
            last_seen = left
    return stops


def route_row(stop: Stop) -> Row:
    """A row of route.csv."""
    columns = {"camera": "camera", "entry": "first_time", "exit": "last_time"}
    columns |= {name: name for name in ("id", "sighting_id", "clip", "still", "time_reason")}
    remarks = {"note": stop.found.note, "clock_correction": clock_correction(stop.found)}
    return {name: stop.files[key] for name, key in columns.items()} | remarks
