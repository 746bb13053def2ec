"""Listing without a query: the detections or sightings that pass some filters, by time or by colour."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path

import numpy as np

from abos.casework.stays import entry_and_exit
from abos.media import decode_thumbnail, seconds_between
from abos.search import Filters, Scope, StaticObjects, Unsearched, scope_of
from abos.store import MICROSECONDS, UNKNOWN, Catalogue, Detection, Reader, Sighting, on_the_clock
from abos.text import notes
from abos_models.colours import NAMES, Part, colour_score, colours_of
from abos_models.errors import AbosError

COLOUR_VIEWS = 5  # views of a sighting by which its colours are judged
MOST_BY_COLOUR = 50_000  # rows


@dataclass(frozen=True)
class Listed(Detection):
    """A row of `abos list --sightings` or `abos route`, with their keys as attributes."""

    sighting: Sighting | None = None
    upper: str | None = None  # the apparent colours of its clothes, if colours were asked for
    lower: str | None = None
    note: str | None = None  # the reviewer's, in a route
    copies: tuple[Path, ...] = ()  # the other paths that hold its file
    sighting_ids: list[int] | None = field(default=None, hash=False)  # among people: the sightings that look alike
    members: tuple["Listed", ...] = field(default=(), repr=False)  # and their rows


@dataclass(frozen=True)
class Listing(Unsearched):
    """The rows of `abos list`, to be read once."""

    rows: Iterator[Listed]

    def __iter__(self) -> Iterator[Listed]:
        return self.rows


def as_listed(reader: Reader, found: Detection) -> Listed:
    return Listed(**vars(found), sighting=reader.sighting(found), copies=reader.copies_of(found))


def detections_in(reader: Reader, scope: Scope | None) -> Iterator[Detection]:
    if scope is None:
        return reader.detections()
    files = sorted([*scope.listed.tolist(), *scope.began])
    return (found for file in files for found in scope.in_file(reader, file))


def _sightings_of(reader: Reader, scope: Scope, file: int, seen: set[int]) -> list[Listed]:
    """A file's sightings that have not been `seen` in an earlier file or in a copy.

    Each is shown by its clearest view; or if that is filtered out, by its most confident other one.
    """
    if scope.by_box or scope.began.get(file):
        views = sorted(scope.in_file(reader, file), key=lambda found: found.confidence)
    else:
        views = list(reader.one_of_each(reader.file(file)))
    rows = {found.row: found for found in views if found.row not in seen}
    seen.update(rows)
    shown = ((reader.clearest(found), found) for found in rows.values())
    return [as_listed(reader, best if scope.lets_through(best) else found) for best, found in shown]


def _by_start(reader: Reader, scope: Scope) -> Iterator[tuple[float, int]]:
    """The files with people that pass, by start in seconds. A time without a zone is taken to be in the others'."""
    catalogue, limits = Catalogue(reader.store, scope.selection, not scope.period), vars(scope.period).values()
    others = [
        [file, *(UNKNOWN if x is None else x for x in (on_the_clock(began) if began else (None, None)))]
        for file, began in ((file, reader.file(file).began) for file in scope.began)
    ]
    listed = np.array(catalogue.columns("id clock ahead", *limits))
    files, clocks, ahead = np.hstack([listed, np.array(others, np.int64).reshape(-1, 3).T])
    ahead = np.where(ahead == UNKNOWN, next(iter(ahead[ahead != UNKNOWN]), 0), ahead)
    starts = np.where(clocks == UNKNOWN, math.inf, (clocks - ahead) / MICROSECONDS)
    order = np.lexsort([files, starts])
    order = order[np.isin(files[order], np.r_[scope.listed, list(scope.began)])]  # the others show nobody
    return zip(map(float, starts[order]), map(int, files[order]), strict=True)


def _by_entry(reader: Reader, scope: Scope) -> Iterator[Listed]:
    files, order, seen = _by_start(reader, scope), count(), set[int]()
    coming, waiting = next(files, None), list[tuple[float, int, Listed]]()
    while coming or waiting:
        while coming and (not waiting or coming[0] < waiting[0][0]):
            began = reader.file(coming[1]).began
            for row in sorted(_sightings_of(reader, scope, coming[1], seen), key=_place_in_file):
                entry = entry_and_exit(row)[0]
                since = coming[0] + seconds_between(began, entry) if began and entry else math.inf
                heapq.heappush(waiting, (since, next(order), row))
            coming = next(files, None)
        if waiting:
            yield heapq.heappop(waiting)[-1]


def _place_in_file(row: Listed) -> tuple[int, int]:
    return (row.sighting and row.sighting.first_frame) or 0, row.row


def sightings_in(reader: Reader, scope: Scope) -> Iterator[Listed]:
    """Sightings in order of entry; then those without a time, file by file. Files are read lazily.

    Fragments, and the repeats of a static object in other files, are set apart below the rest.
    """
    static_objects, apart = StaticObjects(reader), []
    for row in _by_entry(reader, scope):
        if (row.sighting and row.sighting.fragment) or not static_objects.is_new(row):
            apart.append(row.id)
        else:
            yield row
    yield from (as_listed(reader, found) for found in reader.detections_with(apart))


def by_colour(reader: Reader, rows: Iterable[Listed], wanted: dict[Part, str]) -> list[Listed]:
    """All the rows, sorted so that the nearest to the wanted colours come first."""
    if len(rows := list(islice(rows, MOST_BY_COLOUR + 1))) > MOST_BY_COLOUR:
        raise AbosError(f"colour can order at most {MOST_BY_COLOUR:,} rows; give a camera, a time or a region too")
    scored = []
    for row in rows:
        rowids = {
            row.rowid,
            *(reader.spread_over(row.track_id, COLOUR_VIEWS - 1) if row.track_id and row.sighting else ()),
        }
        crops = [decode_thumbnail(reader.thumbnail(rowid)) for rowid in rowids]
        shares = {part: np.mean([colours_of(crop, part) for crop in crops], axis=0) for part in wanted}
        seems = {part: NAMES[int(own.argmax())] for part, own in shares.items()}
        score = math.prod(0.02 + colour_score(shares[part], name) for part, name in wanted.items())
        scored.append((score, replace(row, upper=seems.get("upper"), lower=seems.get("lower"))))
    return [row for _, row in sorted(scored, key=lambda pair: -pair[0])]


def views_of(reader: Reader, number: int) -> Listing:
    """The rows of `abos show`."""
    whole = as_listed(reader, found := reader.detection(number))
    views = reader.views_of(found)
    if unchecked := len(views) - len(reader.with_own_thumbnail(view.rowid for view in views)):
        notes.info(f"{unchecked} of these views were never compared by appearance; `abos upgrade` checks each one.")
    rows = (Listed(**vars(view), sighting=whole.sighting) for view in views)
    return Listing(**vars(Unsearched.of(reader, None)), rows=rows)


def list_rows(
    reader: Reader,
    filters: Filters,
    *,
    sightings: bool,
    colours: dict[Part, str],
    top: int | None,
    group: Callable[[Reader, Iterable[Listed]], list[Listed]] | None = None,
) -> Listing:
    """The rows of `abos list`. They are read lazily, so the caller's transaction has to last until the end."""
    scope = scope_of(reader, filters) if filters or sightings else None
    rows: Iterator[Listed]
    if scope and sightings:
        rows = iter(group(reader, sightings_in(reader, scope))) if group else sightings_in(reader, scope)
    else:
        rows = (Listed(**vars(found)) for found in detections_in(reader, scope))
    rows = islice(by_colour(reader, rows, colours) if colours else rows, top)
    return Listing(**vars(Unsearched.of(reader, scope if filters else None)), rows=rows)
