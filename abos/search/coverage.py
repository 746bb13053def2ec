"""The hours that each camera's examined footage covers, and the gaps between them."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from abos.media.clocks import later, seconds_between, time_origin
from abos.store.reading import Extent, Reader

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


def coverage(reader: Reader) -> Coverage:
    timed: dict[str | None, list[tuple[datetime, list[Seconds], bool]]] = defaultdict(list)
    untimed = 0
    for extent in reader.extents():
        if (began := extent.began) and not extent.lapse and (seconds := examined_seconds(reader, extent)):
            timed[extent.camera].append((began, seconds, extent.video))
        else:
            untimed += 1
    spans = []
    for camera in sorted(timed, key=lambda name: (name is None, name)):
        origin, videos, stills = time_origin(began for began, _, _ in timed[camera]), list[Seconds](), list[Seconds]()
        assert origin
        for began, seconds, video in timed[camera]:
            offset = seconds_between(origin, began)
            (videos if video else stills).extend((offset + first, offset + last) for first, last in seconds)
        edges = [later(origin, x) for span in merged(videos + merged(stills, BETWEEN_STILLS), SEAM) for x in span]
        spans += [Span(camera, edges[n], edges[n + 1], n % 2 == 0) for n in range(len(edges) - 1)]
    return Coverage(spans, untimed)
