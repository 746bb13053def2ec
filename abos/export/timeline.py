"""Rows laid out in lanes by their time, for the report and the review page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from abos.casework import Listed
from abos.export.tables import entry_and_exit
from abos.media import sample_time, seconds_between, time_origin
from abos.search import Candidate
from abos.text import clock, position, short_path

LABEL = 17  # percent of a lane that a bar's label may take


@dataclass(frozen=True)
class Bar:
    id: int
    left: float  # percent of the lane
    width: float
    level: int  # bars that would overlap stand under each other
    label: str  # its time of entry


@dataclass(frozen=True)
class Lane:
    name: str
    start: str
    end: str
    bars: list[Bar]


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    left_out: list[int]  # the ids of stills whose time is not known


_Stay = tuple[float, float, int, str]  # from, to, id, label


def _bars(stays: list[_Stay], first: float, last: float) -> list[Bar]:
    scale, bars = (100 - LABEL) / max(last - first, 1e-9), list[Bar]()
    for start, end, number, label in sorted(stays):
        left = (start - first) * scale
        taken = {bar.level for bar in bars if bar.left + max(bar.width, LABEL) > left}
        level = min(set(range(len(taken) + 1)) - taken)
        bars.append(Bar(number, round(left, 2), round((end - start) * scale, 2), level, label))
    return bars


def timeline_of(rows: Sequence[Listed | Candidate]) -> Timeline:
    """A lane for each camera, all on one clock; then one for each video whose time is not known, on its own."""
    timed, untimed, ends, left_out = defaultdict(list), defaultdict(list), list[tuple[float, str | None]](), []
    origin = time_origin(filter(None, (entry_and_exit(row)[0] for row in rows)))
    for row in rows:
        (entry, left), sighting = entry_and_exit(row), row.sighting
        if origin and entry:
            seconds = [seconds_between(origin, time) for time in (entry, left or entry)]
            timed[row.camera or "no camera named"].append((seconds[0], seconds[1], row.id, f"{entry:%H:%M:%S}"))
            ends += zip(seconds, (clock(entry), clock(left or entry)), strict=True)
        elif row.frame is not None:
            first = (sighting.first_frame or 0, sighting.first_seconds) if sighting else (row.frame, row.seconds)
            last = sample_time(sighting.last_frame or 0, sighting.last_seconds) if sighting else sample_time(*first)
            untimed[row.file].append((sample_time(*first), last, row.id, position(*first)))
        else:
            left_out.append(row.id)
    lanes = [
        Lane(name, str(min(ends)[1]), str(max(ends)[1]), _bars(stays, min(ends)[0], max(ends)[0]))
        for name, stays in sorted(timed.items(), key=lambda lane: min(lane[1]))
    ]
    for file, stays in untimed.items():
        name = f"{file.camera + ': ' if file.camera else ''}{short_path(file.path)} (no clock)"
        lanes.append(Lane(name, "start of the file", "last exit", _bars(stays, 0, max(stay[1] for stay in stays))))
    return Timeline(lanes, left_out)
