"""The hours that each camera's examined footage covers, and the gaps between them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice, pairwise

import numpy as np

from abos.media.clocks import later, seconds_between, time_origin
from abos.store.catalogue import MICROSECONDS, UNKNOWN, Catalogue, Choice
from abos.store.files import Files
from abos.store.reading import Reader
from abos.store.records import Extent

SEAM = 2.0  # seconds between two recordings that make no gap
BETWEEN_STILLS = 10.0  # and between two pictures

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


def merged(spans: Iterable[Seconds], seam: float) -> list[Seconds]:
    whole: list[Seconds] = []
    for start, end in sorted(spans):
        if whole and start <= whole[-1][1] + seam:
            whole[-1] = whole[-1][0], max(end, whole[-1][1])
        else:
            whole.append((start, end))
    return whole


def examined_seconds(reader: Reader, extent: Extent) -> list[Seconds]:
    """From the file's start."""
    if not extent.video:
        return [(0, 0)]
    if extent.spans:
        return merged(map(tuple, json.loads(extent.spans)), 0)
    length = extent.length or reader.sampled_seconds(extent)
    return [] if length is None else [(0, length)]


def _runs_of_stills(reader: Reader, camera: str | None, most: int | None) -> Iterator[tuple[datetime, list[Seconds]]]:
    """Of the catalogued ones: when each run begins, and how long it is."""
    catalogue = Catalogue(reader.store, Choice([camera] if camera else []))
    files, clocks, ahead = catalogue.columns("id clock ahead")
    timed = clocks != UNKNOWN
    seconds = (clocks - np.where(ahead == UNKNOWN, 0, ahead))[timed] / MICROSECONDS
    order = np.argsort(seconds)
    files, seconds = files[timed][order], seconds[order]
    firsts = np.flatnonzero(np.diff(seconds, prepend=-np.inf) > BETWEEN_STILLS)
    for first, beyond in islice(pairwise(chain(map(int, firsts), [len(files)])), most):
        if began := reader.file(int(files[first])).began:
            yield began, [(0, float(seconds[beyond - 1] - seconds[first]))]


def coverage(reader: Reader, most: int | None = None) -> Coverage:
    """With `most`, only so many spans."""
    timed: dict[str | None, list[tuple[datetime, list[Seconds], bool]]] = defaultdict(list)
    untimed, spans = Catalogue(reader.store, Choice()).untimed(), list[Span]()
    for extent in reader.extents(Choice()):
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
        edges = [later(origin, x) for span in merged(videos + merged(stills, BETWEEN_STILLS), SEAM) for x in span]
        spans += [Span(camera, edges[n], edges[n + 1], n % 2 == 0) for n in range(len(edges) - 1)]
    return Coverage(spans[:most], untimed)
