"""Signs that a camera's clock is out: it sees the same people as another camera, always by about as much later.

A walk from one camera to the other looks the same if everyone takes it one way. So it is the reviewer who decides.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import combinations, islice, product

import numpy as np

from abos.casework.listing import Listed, sightings_in
from abos.casework.people import grouped
from abos.casework.stays import entry_and_exit
from abos.media import later, seconds_between
from abos.search import Filters, scope_of
from abos.store import Files, Reader
from abos.text import duration

SAMPLE = 480  # sightings, shared among the cameras
FEWEST_PEOPLE, AGREEING = 3, 0.75  # who were seen by both; and the share of them who must agree
LEAST_OFFSET = 8.0  # seconds; less may be the step from one view into the other
WIDEST = 60.0  # seconds by which one person's difference may be off the estimate, and still agree


@dataclass(frozen=True)
class ClockHint:
    camera: str
    reference: str  # the camera that it is compared with
    seconds: float  # to add to the times that are now shown for `camera`
    people: int
    shows: datetime  # these two would apply it, given to `Case.set_clock`
    was: datetime

    @property
    def text(self) -> str:
        way, state = ("later", "fast") if self.seconds < 0 else ("earlier", "slow")
        return (
            f"{self.camera} sees the same {self.people} people about {duration(abs(self.seconds))} {way} than "
            f"{self.reference} does. Unless that is the walk between them, its clock is that much {state}, or the "
            "other's is out the other way."
        )


def _offset(differences: list[np.ndarray]) -> tuple[float, int] | None:
    """The difference on which most people agree, and how many do. Each person has one for each pair of sightings."""

    def nearest(guess: float) -> np.ndarray:
        return np.array([own[np.abs(own - guess).argmin()] for own in differences])

    guesses = np.concatenate(differences)
    best = min(guesses[:: len(guesses) // 200 + 1], key=lambda x: np.abs(nearest(x) - x).clip(max=WIDEST).sum())
    agreeing = nearest(best)[np.abs(nearest(best) - best) <= WIDEST]
    # With people who walk both ways, the offset lies midway between the two directions' differences.
    low, high = np.quantile(agreeing, [0.25, 0.75])
    enough = len(agreeing) >= max(FEWEST_PEOPLE, AGREEING * len(differences))
    return ((low + high) / 2, len(agreeing)) if enough and (low > LEAST_OFFSET or high < -LEAST_OFFSET) else None


def hints_from(groups: Iterable[Sequence[Listed]]) -> list[ClockHint]:
    """From groups of sightings that look like one person each."""
    differences: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    examples: dict[str, tuple[datetime, float]] = {}  # a time of each camera, and the offset in force
    for group in groups:
        entries = defaultdict(list)
        for row in group:
            if row.camera and (entry := entry_and_exit(row)[0]) and not (row.sighting and row.sighting.fragment):
                entries[row.camera].append(entry)
                examples.setdefault(row.camera, (entry.replace(microsecond=0), row.file.clock_offset or 0))
        for one, other in combinations(sorted(entries), 2):
            pairs = islice(product(entries[one], entries[other]), SAMPLE)
            differences[one, other].append(np.array([seconds_between(a, b) for a, b in pairs]))
    offsets = {pair: found for pair, own in differences.items() if (found := _offset(own))}
    disagreements, hints = Counter(camera for pair in offsets for camera in pair), dict[str, ClockHint]()
    for (one, other), (ahead, people) in sorted(offsets.items(), key=lambda item: -item[1][1]):
        # The suspect is the one that disagrees with more cameras; or else the one whose clock nobody has checked.
        if (disagreements[one], not examples[one][1]) > (disagreements[other], not examples[other][1]):
            one, other, ahead = other, one, -ahead
        (shown, in_force), seconds = examples[other], -round(ahead)
        hints.setdefault(other, ClockHint(other, one, seconds, people, later(shown, -in_force), later(shown, seconds)))
    return list(hints.values())


def clock_hints(reader: Reader) -> list[ClockHint]:
    """From each camera's first sightings."""
    if len(cameras := Files(reader.store).cameras()) < 2:
        return []
    scopes = (scope_of(reader, Filters(camera=[camera])) for camera in cameras)
    rows = {row.row: row for scope in scopes for row in islice(sightings_in(reader, scope), SAMPLE // len(cameras))}
    return hints_from(grouped(reader, list(rows.values())))
