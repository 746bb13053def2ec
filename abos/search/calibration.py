"""Calibration: each camera's mean embedding, and how strangers score in this footage (the false-match rate).

`calibrate` measures both without labels, whenever the detections have changed, so that no search has to.
docs/commands.md gives the method.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Literal

import msgspec
import numpy as np

from abos.search.filters import Scope
from abos.search.scoring import (
    FEWEST_PEOPLE,
    CameraStatistics,
    SiteStatistics,
    people_and_mean,
    row_embeddings,
    track_score,
)
from abos.store import (
    Cameras,
    DamageError,
    Reader,
    SampledDetection,
    Sightings,
    Store,
    embeddings_of,
    first_rowid,
    is_grey_detection,
    last_rowid,
    pack,
)
from abos_models.false_matches import FEWEST_PAIRS, Strangers, apart, share_above
from abos_models.pictures import Floats

FRAMES = 400  # the most frames that are sampled, evenly over the store
MOST_IN_FRAME = 20
ROWS = 500  # the most sightings or stills that are sampled for one camera; twice as many for the whole site
DIFFERENT = 60  # the fewest distinct pairs of people in one frame, for such pairs to serve as known strangers
SIGHTING_FRAMES = 32  # views sampled from each sighting

Frames = list[list[SampledDetection]]

# Expected strangers at or below which a row stands out. So one search in five for an absent person has such a row.
STANDS_OUT = 0.2
COUNTED = 5000  # detections sampled to estimate how many rows a search has
LISTED = 10 * COUNTED  # in a store with more detections, the sample is drawn from the range of row ids instead

Basis = Literal["footage", "model"]


def sampled_frames(reader: Reader) -> Frames:
    starts = np.linspace(first_rowid(reader.store), last_rowid(reader.store), 4 * FRAMES)
    frames = reader.frames_at(np.unique(starts.round()).astype(int).tolist())
    return [reader.in_frame(*frame, MOST_IN_FRAME) for frame in frames[:: -(-len(frames) // FRAMES) or 1]]


def _sure(store: Store, frames: Frames) -> list[SampledDetection]:
    sure = store.info().inference.sure_confidence
    people = [person for frame in frames for person in frame if person.confidence >= sure]
    return people[:: len(people) // (2 * ROWS) + 1]


def site_statistics(store: Store, frames: Frames) -> SiteStatistics:
    """The statistics of all cameras together, as yet without the strangers' scores."""
    people = _sure(store, frames)
    count, mean = people_and_mean(store, row_embeddings(store, [(person.rowid, person.track_id) for person in people]))
    return SiteStatistics(
        count, pack(mean), sum(is_grey_detection(store, person.rowid) for person in people) / max(1, len(people))
    )


def _scorer(
    reader: Reader, statistics: CameraStatistics, frames: Frames, plain: bool
) -> Callable[[list[SampledDetection], list[SampledDetection]], Floats]:
    """A function that scores sampled detections as queries against others, the way that a search would."""
    store, people = reader.store, [person for frame in frames for person in frame]
    own = embeddings_of(store, [person.rowid for person in people])
    query_vectors = dict(zip(people, statistics.centred(own, [None] * len(people)), strict=True))
    tracks, rows = {} if plain else Sightings(store).embeddings(person.track_id for person in people), {}
    for person, embedding in zip(people, own, strict=True):
        if person.row not in rows:
            rowids = reader.spread_over(person.track_id, SIGHTING_FRAMES) if person.track_id else []
            views = np.vstack(
                [tracks.get(person.row, embedding), embedding, *(embeddings_of(store, rowids) if rowids else ())]
            )
            rows[person.row] = statistics.centred(views, [person.camera_key] * len(views))

    def score(queries: list[SampledDetection], others: list[SampledDetection]) -> Floats:
        stacked = [rows[other.row] for other in others]  # each begins with its sighting's embedding
        starts = np.cumsum([0, *map(len, stacked[:-1])])
        cosines = np.array([query_vectors[person] for person in queries]) @ np.vstack(stacked).T
        whole = cosines[:, starts]
        cosines[:, starts] = -1
        best = np.maximum.reduceat(cosines, starts, axis=1)
        return np.where([other.row in tracks for other in others], track_score(whole, best, best), best)

    return score


def measure_strangers(reader: Reader, statistics: CameraStatistics, frames: Frames, plain: bool) -> Strangers | None:
    """The distribution of scores between different people. None if the footage has too few people."""
    if not statistics.site or statistics.site.people <= FEWEST_PEOPLE:
        return None
    score = _scorer(reader, CameraStatistics(reader.store, None) if plain else statistics, frames, plain)
    queries, sure = _sure(reader.store, frames), reader.store.info().inference.sure_confidence
    rows = list({person.row: person for frame in frames for person in frame}.values())
    rows = rows[:: len(rows) // (2 * ROWS) + 1]
    others = np.array([[person.row] for person in queries]) != [row.row for row in rows]
    pairs, different = [], set()
    for frame in frames:
        usable = apart(np.array([p.box for p in frame])) & np.array([[p.confidence >= sure] for p in frame])
        pairs += score(frame, frame)[usable].tolist()
        different |= {frozenset((frame[a].row, frame[b].row)) for a, b in np.argwhere(usable).tolist()}
    enough = len(pairs) >= FEWEST_PAIRS and len(different) >= DIFFERENT
    return Strangers.of(score(queries, rows)[others], pairs if enough else [], statistics.site.people)


def calibrate(store: Store) -> None:
    """Recompute stale camera statistics and the strangers' scores. Needs the writer's lock, and no transaction."""
    if not store.get("model_name"):
        return
    cameras, reader, sure = Cameras(store), Reader(store), store.info().inference.sure_confidence
    with suppress(DamageError):  # the next search reports the damage
        with store.transaction():
            cameras.assign_camera_keys()
            store.put("unlearned", 1)
        for camera_key in cameras.stale():
            rows = row_embeddings(store, cameras.sample(camera_key, ROWS, sure))
            with store.transaction():
                cameras.put(camera_key, *people_and_mean(store, rows))
        frames = sampled_frames(reader)
        statistics = CameraStatistics(store, site := site_statistics(store, frames))
        plain, scored = (measure_strangers(reader, statistics, frames, plain) for plain in (True, False))
        with store.transaction():
            store.put("site", msgspec.msgpack.encode(msgspec.structs.replace(site, plain=plain, scored=scored)))
            store.put("unlearned", 0)


@dataclass(frozen=True)
class FalseMatchRate:
    """How many rows of other people a search should be expected to have at or above a score."""

    basis: Basis
    share_above: Callable[[float], float]  # the share of strangers' rows that score above a similarity
    rows: int  # the number of rows that the search chooses from
    grey: bool = False  # it was measured mostly on footage without colour

    def strangers(self, similarity: float) -> float:
        return self.rows * self.share_above(similarity)


def _rows(reader: Reader, scope: Scope | None) -> int:
    """Estimate the rows in scope. A sighting counts once, since its views are not independent chances of a match."""
    rowids = np.flatnonzero(scope.rowids) if scope else np.array(reader.first_rowids(LISTED), np.int64)
    too_many = scope is None and len(rowids) == LISTED
    count = last_rowid(reader.store) if too_many else len(rowids)
    places = np.array(sorted(Random(0).sample(range(count), min(count, COUNTED))), np.intp)
    rows = {
        rowid: sighting
        for rowid, file, seconds, sighting in reader.sighting_members(
            (places + 1 if too_many else rowids[places]).tolist()
        )
        if scope is None or scope.admits(file, seconds)
    }
    firsts = sum(rowid == row for rowid, row in rows.items())  # exactly one detection of each row is its first
    return max(1, len(set(rows.values())), round(firsts * count / max(1, len(places))))


def false_match_rate(
    reader: Reader, statistics: CameraStatistics, scope: Scope | None, plain: bool
) -> FalseMatchRate | None:
    """From the footage if it has enough people, else from figures stored with the model. None if neither can tell."""
    if not last_rowid(reader.store):
        return None
    if site := statistics.site:
        known = site.plain if plain else site.scored
    else:  # not calibrated yet
        site = site_statistics(reader.store, frames := sampled_frames(reader))
        known = measure_strangers(reader, CameraStatistics(reader.store, site), frames, plain=True)
    rows = _rows(reader, scope)
    if known:
        return FalseMatchRate("footage", known.share_above, rows, site.grey > 0.5)
    stored = reader.store.info().strangers
    return FalseMatchRate("model", partial(share_above, stored), rows) if stored else None
