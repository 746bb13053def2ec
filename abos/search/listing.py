"""Starting with no picture: the store's detections or sightings that pass some filters, by time or by colour."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from abos.media.stills import pixels_of
from abos.search.filters import Scope
from abos.search.fixtures import Fixtures
from abos.store.catalogue import MICROSECONDS, UNKNOWN, Catalogue, on_the_clock
from abos.store.reading import Reader
from abos.store.records import Detection, Sighting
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
    files = sorted([*scope.listed.tolist(), *scope.began])
    return (found for file in files for found in reader.in_file(file) if scope.lets_through(found))


def _sightings_of(reader: Reader, scope: Scope, file: int) -> list[Listed]:
    """Each by its clearest view; or if the filters rule that out, by the surest one that they let through."""
    rows = {found.row: found for found in reader.clearest_in(reader.file(file))}
    if scope.by_box or scope.began.get(file):
        passing = sorted(filter(scope.lets_through, reader.in_file(file)), key=lambda found: found.confidence)
        clearest = {found.id for found in rows.values()}
        rows = {found.row: found for found in sorted(passing, key=lambda found: found.id in clearest)}
    return [as_listed(reader, found) for found in rows.values()]


def _by_start(reader: Reader, scope: Scope) -> Iterator[tuple[float, int]]:
    """The files that pass, each with its start in seconds on one clock. A time without a zone is in the others'."""
    catalogue, limits = Catalogue(reader.store, scope.choice, not scope.period), vars(scope.period).values()
    others = [
        [file, *(UNKNOWN if x is None else x for x in (on_the_clock(began) if began else (None, None)))]
        for file, began in ((file, reader.file(file).began) for file in scope.began)
    ]
    listed = np.array(catalogue.columns("id clock ahead", *limits))
    files, clocks, ahead = np.hstack([listed, np.array(others, np.int64).reshape(-1, 3).T])
    ahead = np.where(ahead == UNKNOWN, next(iter(ahead[ahead != UNKNOWN]), 0), ahead)
    starts = np.where(clocks == UNKNOWN, math.inf, (clocks - ahead) / MICROSECONDS)
    order = np.lexsort([files, starts])
    return zip(map(float, starts[order]), map(int, files[order]), strict=True)


def sightings_in(reader: Reader, scope: Scope) -> Iterator[Listed]:
    """In order of their entry; and then those without a time, file by file. A file is read when its turn comes."""
    files, order, fixtures = _by_start(reader, scope), count(), Fixtures(reader)
    coming, waiting = next(files, None), list[tuple[float, int, Listed]]()
    while coming or waiting:
        while coming and (not waiting or coming[0] < waiting[0][0]):
            for row in sorted(_sightings_of(reader, scope, coming[1]), key=lambda row: row.sighting_id or row.id):
                entry = row.sighting.first_seconds if row.sighting else row.seconds
                heapq.heappush(waiting, (coming[0] + (entry or 0) if row.time else math.inf, next(order), row))
            coming = next(files, None)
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
