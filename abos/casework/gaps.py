"""The gaps in a route: when the subject was out of sight, which cameras were recording, and who might fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from abos.casework.coverage import Coverage
from abos.casework.listing import Listed
from abos.casework.stays import entry_and_exit
from abos.media import MAX_SEAM, seconds_between
from abos.search import Candidate

SLACK = 1.0  # seconds by which a recording may outlast a sighting's last view, without being in the gap
SHOWN = 3  # candidates for each gap
ASKED = 200  # rows of the one search that serves all gaps, unless it runs out

Search = Callable[[datetime, datetime, int], Sequence[Candidate]]  # the best undecided rows in a period


@dataclass(frozen=True)
class Gap:
    after_id: int  # the route's rows on either side
    before_id: int
    start: datetime
    end: datetime
    cameras: dict[str, float]  # those that were recording, each with the seconds of the gap that were examined
    candidates: list[Candidate]  # undecided, best first

    @property
    def seconds(self) -> float:
        return seconds_between(self.start, self.end)


def _periods(route: Sequence[Listed]) -> Iterator[tuple[int, int, datetime, datetime]]:
    """Sightings may overlap, so a gap begins when the last of those before it has ended."""
    latest: tuple[int, datetime] | None = None
    for row in route:
        entry, left = entry_and_exit(row)
        if entry and left:
            if latest and seconds_between(latest[1], entry) > MAX_SEAM:
                yield latest[0], row.id, latest[1], entry
            latest = latest if latest and seconds_between(latest[1], left) < 0 else (row.id, left)


def _recording(coverage: Coverage, start: datetime, end: datetime) -> dict[str, float]:
    cameras, length = dict[str, float](), seconds_between(start, end)
    for span in (span for span in coverage.spans if span.examined):
        first, last = max(0, seconds_between(start, span.start)), min(length, seconds_between(start, span.end))
        if first <= last and first < length - SLACK and last > SLACK:
            name = span.camera or "no camera named"
            cameras[name] = cameras.get(name, 0) + last - first
    return cameras


def _fitting(candidates: Sequence[Candidate], start: datetime, end: datetime) -> list[Candidate]:
    def fits(row: Candidate) -> bool:
        entry, left = entry_and_exit(row)
        within = entry and left and seconds_between(start, left) > 0 < seconds_between(entry, end)
        return bool(within) and not row.beside_query

    return list(filter(fits, candidates))[:SHOWN]


def gaps_in(route: Sequence[Listed], coverage: Callable[[], Coverage], search: Search) -> list[Gap]:
    if not (periods := list(_periods(route))):
        return []
    gaps, covered, best = [], coverage(), search(periods[0][2], periods[-1][3], ASKED)
    for after_id, before_id, start, end in periods:
        candidates, cameras = _fitting(best, start, end), _recording(covered, start, end)
        if cameras and not candidates and len(best) == ASKED:
            candidates = _fitting(search(start, end, 4 * SHOWN), start, end)
        gaps.append(Gap(after_id, before_id, start, end, cameras, candidates))
    return gaps
