"""Starting with no picture: the store's detections or sightings that pass some filters, by time or by colour."""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from abos.media.clocks import seconds_between, time_origin
from abos.media.stills import pixels_of
from abos.search.filters import Scope
from abos.search.fixtures import Fixtures
from abos.store.reading import Detection, Extent, Reader, Sighting
from abos_models.colours import NAMES, Part, colours_of, nearness
from abos_models.errors import AbosError

COLOUR_VIEWS = 5  # of a sighting, by which its colours are judged
MOST_BY_COLOUR = 50_000  # rows


@dataclass(frozen=True)
class Listed(Detection):
    """A row of `abos list --sightings` or `abos route`, with their keys as attributes."""

    sighting: Sighting | None = None
    upper: str | None = None  # the colours that its clothes seem to have, if those were asked about
    lower: str | None = None


def as_listed(reader: Reader, found: Detection) -> Listed:
    return Listed(**vars(found), sighting=reader.sighting(found))


def detections_in(reader: Reader, scope: Scope | None) -> Iterator[Detection]:
    if scope is None:
        return reader.detections()
    return (found for extent in scope.extents for found in reader.in_file(extent.file) if scope.lets_through(found))


def _sightings_of(reader: Reader, scope: Scope, extent: Extent) -> list[Listed]:
    """Each by its clearest view; or if the filters rule that out, by the surest one that they let through."""
    rows = {found.row: found for found in reader.clearest_in(extent)}
    if scope.by_box or scope.began[extent.file]:
        passing = sorted(filter(scope.lets_through, reader.in_file(extent.file)), key=lambda found: found.confidence)
        clearest = {found.id for found in rows.values()}
        rows = {found.row: found for found in sorted(passing, key=lambda found: found.id in clearest)}
    return [as_listed(reader, found) for found in rows.values()]


def sightings_in(reader: Reader, scope: Scope) -> Iterator[Listed]:
    """In order of their entry; and then those without a time, file by file. A file is read when its turn comes."""
    starts = [(extent.began, extent) for extent in scope.extents]
    origin, order = time_origin(filter(None, (began for began, _ in starts))), count()
    seconds = ((seconds_between(origin, began) if origin and began else math.inf, each) for began, each in starts)
    files, waiting = deque(sorted(seconds, key=lambda pair: pair[0])), list[tuple[float, int, Listed]]()
    fixtures = Fixtures(reader)
    while files or waiting:
        while files and (not waiting or files[0][0] < waiting[0][0]):
            start, extent = files.popleft()
            for row in sorted(_sightings_of(reader, scope, extent), key=lambda row: row.sighting_id or row.id):
                entry = row.sighting.first_seconds if row.sighting else row.seconds
                heapq.heappush(waiting, (start + (entry or 0) if row.time else math.inf, next(order), row))
        if waiting and fixtures.is_new(row := heapq.heappop(waiting)[-1]):
            yield row


def by_colour(reader: Reader, rows: Iterable[Listed], wanted: dict[Part, str]) -> list[Listed]:
    """All of them, the nearest to the wanted colours first."""
    if len(rows := list(islice(rows, MOST_BY_COLOUR + 1))) > MOST_BY_COLOUR:
        raise AbosError(f"colour can order at most {MOST_BY_COLOUR:,} rows; give a camera, a time or a region too")
    scored = []
    for row in rows:
        keys = {row.key, *(reader.spread_over(row.walk, COLOUR_VIEWS - 1) if row.walk and row.sighting else ())}
        crops = [pixels_of(reader.thumbnail(key)) for key in keys]
        shares = {part: np.mean([colours_of(crop, part) for crop in crops], axis=0) for part in wanted}
        seems = {part: NAMES[int(own.argmax())] for part, own in shares.items()}
        score = math.prod(0.02 + nearness(shares[part], name) for part, name in wanted.items())
        scored.append((score, replace(row, upper=seems.get("upper"), lower=seems.get("lower"))))
    return [row for _, row in sorted(scored, key=lambda pair: -pair[0])]
