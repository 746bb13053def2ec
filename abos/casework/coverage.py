"""Coverage: the hours that each camera's examined footage spans, and the gaps between them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice, pairwise
from typing import Any, Literal

import numpy as np

from abos.media import (
    MAX_SEAM,
    Seconds,
    common_intervals,
    in_zone,
    later,
    merge_intervals,
    seconds_between,
    time_origin,
)
from abos.search import examined_seconds
from abos.store import MICROSECONDS, UNKNOWN, Catalogue, Files, FileSelection, Reader, Skims, Timing

BETWEEN_STILLS = 10.0  # seconds between two pictures that make no gap

# A number is for skimmed video: the most seconds between its examined frames.
Kind = Literal["video", "stills", "unexamined"] | float


@dataclass(frozen=True)
class Span:
    """The attributes are the keys of `abos status --coverage --json`."""

    camera: str | None
    start: datetime
    end: datetime
    examined: bool  # false for a gap
    skimmed: float | None = None  # the most seconds between its examined frames, if it was only skimmed

    @property
    def state(self) -> str:
        """In words."""
        return f"skimmed every {self.skimmed:g} s" if self.skimmed else "examined" if self.examined else "GAP"


@dataclass(frozen=True)
class Coverage:
    spans: list[Span]  # by camera, and then by time
    untimed: int  # examined files that are in no span, since their time is not known
    failed: int = 0  # files that could not be read. Those without a time and a length are in no span either


def _runs_of_stills(reader: Reader, camera: str | None, most: int | None) -> Iterator[tuple[datetime, list[Seconds]]]:
    """Runs of catalogued stills that are close in time: each one's start and length."""
    catalogue = Catalogue(reader.store, FileSelection([camera] if camera else []))
    files, clocks, ahead = catalogue.columns("id clock ahead")
    timed = clocks != UNKNOWN
    seconds = (clocks - np.where(ahead == UNKNOWN, 0, ahead))[timed] / MICROSECONDS
    order = np.argsort(seconds)
    files, seconds = files[timed][order], seconds[order]
    firsts = np.flatnonzero(np.diff(seconds, prepend=-np.inf) > BETWEEN_STILLS)
    for first, beyond in islice(pairwise(chain(map(int, firsts), [len(files)])), most):
        if began := reader.file(int(files[first])).began:
            yield began, [(0, float(seconds[beyond - 1] - seconds[first]))]


def _with_gaps(examined: list[Seconds], known: list[Seconds]) -> list[tuple[float, float, bool]]:
    """The examined intervals and the gaps between them. Footage that is only `known` extends those at both ends."""
    first, last = min(start for start, _ in examined + known), max(end for _, end in examined + known)
    if not examined:
        return [(first, last, False)]
    edges = [first, *chain.from_iterable(examined), last]
    spans = [(start, end, n % 2 == 1) for n, (start, end) in enumerate(pairwise(edges))]
    return [(start, end, done) for start, end, done in spans if done or end - start > MAX_SEAM]


def _by_closeness(start: float, end: float, kinds: dict[Kind, list[Seconds]]) -> list[tuple[float, float, Kind]]:
    """An examined interval, cut where a skim begins or ends. Where footage overlaps, the closest look counts."""
    ranked = [("video", kinds["video"]), *((x, kinds[x]) for x in sorted(x for x in kinds if isinstance(x, float)))]
    within = [(kind, merge_intervals(common_intervals(own, [(start, end)]), MAX_SEAM)) for kind, own in ranked]
    parts: list[tuple[float, float, Kind]] = []
    for a, b in pairwise(sorted({start, end, *(edge for _, own in within for pair in own for edge in pair)})):
        kind: Any = next((kind for kind, own in within if any(c <= a and b <= d for c, d in own)), None)
        if parts and kind in (None, parts[-1][2]):  # None is a seam between two files
            a, _, kind = parts.pop()
        parts.append((a, b, kind or "stills"))
    return parts or [(start, end, "stills")]


def coverage_of(reader: Reader, most: int | None = None) -> Coverage:
    """The examined spans and the gaps of every camera; with `most`, only the first so many."""
    footage: dict[str | None, list[tuple[datetime, list[Seconds], Kind]]] = defaultdict(list)
    untimed, spans, timing = Catalogue(reader.store, FileSelection()).untimed(), list[Span](), Timing(reader.store)
    for extent in reader.extents(FileSelection()):
        if (began := extent.clock.began) and not extent.clock.lapse and (seconds := examined_seconds(reader, extent)):
            if extent.clock.video and (coarse := Skims(reader.store).coarseness(extent.content)):
                footage[extent.camera].append((began, seconds, coarse.spacing))
                seconds = common_intervals(seconds, coarse.filled)
            footage[extent.camera].append((began, seconds, "video" if extent.clock.video else "stills"))
        else:
            untimed += 1
    zone = timing.zone()
    for camera, began, length in timing.unexamined():
        footage[camera].append((in_zone(began, zone), [(0, length)], "unexamined"))
    for camera in *sorted({*Files(reader.store).cameras(), *filter(None, footage)}), None:
        if most and len(spans) >= most:
            break
        own = footage[camera]
        own += [(began, seconds, "stills") for began, seconds in _runs_of_stills(reader, camera, most)]
        if not (origin := time_origin(began for began, _, _ in own)):
            continue
        kinds: dict[Kind, list[Seconds]] = defaultdict(list)
        for began, seconds, kind in own:
            offset = seconds_between(origin, began)
            kinds[kind] += ((offset + first, offset + last) for first, last in seconds)
        skimmed = [pair for kind, own in kinds.items() if isinstance(kind, float) for pair in own]
        stills = merge_intervals(kinds["stills"], BETWEEN_STILLS)
        examined = merge_intervals(kinds["video"] + skimmed + stills, MAX_SEAM)
        for start, end, done in _with_gaps(examined, kinds["unexamined"]):
            for a, b, look in _by_closeness(start, end, kinds) if done and skimmed else [(start, end, "video")]:
                spacing = look if isinstance(look, float) else None
                spans.append(Span(camera, later(origin, a), later(origin, b), done, spacing))
    return Coverage(spans[:most], untimed, sum(file.outcome == "failed" for file in reader.gaps()))
