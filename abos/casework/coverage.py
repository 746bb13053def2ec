"""Coverage: the hours that each camera's examined footage spans, and the gaps between them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice, pairwise

import numpy as np

from abos.media import later, seconds_between, time_origin
from abos.search import MAX_SEAM, examined_seconds, merge_intervals
from abos.store import MICROSECONDS, UNKNOWN, Catalogue, Files, FileSelection, Reader

BETWEEN_STILLS = 10.0  # seconds between two pictures that make no gap

Seconds = tuple[float, float]


@dataclass(frozen=True)
class Span:
    """The attributes are the keys of `abos status --coverage --json`."""

    camera: str | None
    start: datetime
    end: datetime
    examined: bool  # false for a gap


@dataclass(frozen=True)
class Coverage:
    spans: list[Span]  # by camera, and then by time
    untimed: int  # examined files that are in no span, since their time is not known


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


def coverage_of(reader: Reader, most: int | None = None) -> Coverage:
    """The examined spans and the gaps of every camera; with `most`, only the first so many."""
    timed: dict[str | None, list[tuple[datetime, list[Seconds], bool]]] = defaultdict(list)
    untimed, spans = Catalogue(reader.store, FileSelection()).untimed(), list[Span]()
    for extent in reader.extents(FileSelection()):
        if (began := extent.began) and not extent.lapse and (seconds := examined_seconds(reader, extent)):
            timed[extent.camera].append((began, seconds, extent.video))
        else:
            untimed += 1
    for camera in *Files(reader.store).cameras(), None:
        if most and len(spans) >= most:
            break
        own = timed[camera] + [(*run, False) for run in _runs_of_stills(reader, camera, most)]
        if not (origin := time_origin(began for began, _, _ in own)):
            continue
        videos, stills = list[Seconds](), list[Seconds]()
        for began, seconds, video in own:
            offset = seconds_between(origin, began)
            (videos if video else stills).extend((offset + first, offset + last) for first, last in seconds)
        edges = [
            later(origin, x)
            for span in merge_intervals(videos + merge_intervals(stills, BETWEEN_STILLS), MAX_SEAM)
            for x in span
        ]
        spans += [Span(camera, edges[n], edges[n + 1], n % 2 == 0) for n in range(len(edges) - 1)]
    return Coverage(spans[:most], untimed)
