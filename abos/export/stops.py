"""A hand-over's route as stops, worded alike in the film, the README and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from abos.casework import Listed, in_order
from abos.export.disclosure import Corrections
from abos.export.tables import entry_and_exit, in_sight
from abos.export.wording import copies, corrections, skimming
from abos.media import seconds_between
from abos.store import Reader, name_of
from abos.text import Row, clock, duration

UNCHANGED = "unchanged"  # a source that still has its recorded hash


@dataclass(frozen=True)
class Stop:
    """One sighting of a route."""

    found: Listed
    parts: list[Row]  # its rows of candidates.csv, in order of time
    title: str
    gap: str | None  # what lies between the stop before and this one
    corrections: Corrections
    skimming: list[str]
    copies: list[str]

    @property
    def files(self) -> Row:
        """The row of its chosen view."""
        return next(row for row in self.parts if row["id"] == self.found.id)

    @property
    def clip(self) -> str | None:
        return next((str(row["clip"]) for row in self.parts if row["clip"]), None)

    @property
    def losses(self) -> list[str]:
        """Sentences on those of its sources that could not be used."""
        lost = {Path(str(x["path"])).name: x["source_check"] for x in self.parts if x["source_check"] != UNCHANGED}
        outcome = "the clip lacks that part" if self.clip else "there is only a small stored picture of that part"
        if lost and len(self.parts) == 1:
            return [f"The source is {self.files['source_check']}, so there is only a small stored picture."]
        return [f"The source {name} is {check}, so {outcome}." for name, check in lost.items()]

    @property
    def remarks(self) -> list[str]:
        """What anyone who relies on it should know."""
        return [*self.losses, *self.skimming, *self.corrections.sentences]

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


def corrections_along(stops: Sequence[Stop]) -> list[str]:
    """A sentence for each correction that bears on the route."""
    return list(dict.fromkeys(text for stop in stops for text in stop.corrections.among_others(stop.title, stop.where)))


def _gap(last_seen: datetime | None, entry: datetime | None) -> str | None:
    if entry is None:
        return "Its place in the order is not known."
    if last_seen is None:
        return None
    if (seconds := seconds_between(last_seen, entry)) < 0:
        return f"It begins {duration(-seconds)} before an earlier sighting ends."
    return f"Gap: {duration(seconds)} since the sighting before."


def stops_of(reader: Reader, sightings: Sequence[Listed], rows: dict[int, list[Row]]) -> list[Stop]:
    """The sightings in order of time. `rows` are those of candidates.csv, by `Detection.row`."""
    stops, last_seen = [], None
    for number, found in enumerate(in_order(sightings), 1):
        (entry, left), title = entry_and_exit(found), f"Sighting {number} of {len(sightings)} ({name_of(found)})"
        said = corrections(reader, found), skimming(reader, found), copies(reader, found, named=False)
        stops.append(Stop(found, rows[found.row], title, _gap(last_seen, entry), *said))
        if left and (last_seen is None or seconds_between(last_seen, left) > 0):
            last_seen = left
    return stops


def route_row(stop: Stop) -> Row:
    """A row of route.csv."""
    columns, sighting = {"camera": "camera", "entry": "first_time", "exit": "last_time"}, stop.found.sighting
    columns |= {name: name for name in ("id", "sighting_id", "clip", "still", "time_reason")}
    return {name: stop.files[key] for name, key in columns.items()} | {
        "clip": stop.clip,
        "note": stop.found.note,
        "clock_correction": "; ".join(stop.corrections.clocks) or None,
        "ended": sighting and sighting.ended,
        "files": sighting.files if sighting else 1,
        "corrections": " ".join(stop.corrections.sighting) or None,
        "skimmed": " ".join(stop.skimming) or None,
    }
