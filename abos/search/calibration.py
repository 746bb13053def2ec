"""Calibration: each camera's mean embedding, and how strangers score in this footage (the false-match rate).

`calibrate` measures both without labels, whenever the detections have changed, so that no search has to.
docs/commands.md gives the method.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

import msgspec
import numpy as np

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
    facts_of_rows,
    first_rowid,
    is_grey_detection,
    last_rowid,
    pack,
    refresh_index,
)
from abos_models.false_matches import FEWEST_PAIRS, Strangers, apart, share_above, unseen_look_alikes
from abos_models.pictures import Floats

FRAMES = 400  # the most frames that are sampled, evenly over the store
MOST_IN_FRAME = 20
ROWS = 500  # the most sightings or stills that are sampled for one camera; twice as many for the whole site
DIFFERENT = 60  # the fewest distinct pairs of people in one frame, for such pairs to serve as known strangers
SIGHTING_FRAMES = 32  # views sampled from each sighting

Frames = list[list[SampledDetection]]

# Expected strangers at or below which a row stands out. At most one search in five for an absent person has one.
STANDS_OUT = 0.2
LOOK_ALIKE = 0.01  # added to the model's `same_sighting`, for `unseen_look_alikes`

Basis = Literal["footage", "model"]


def sampled_frames(reader: Reader) -> Frames:
    starts = np.linspace(first_rowid(reader.store), last_rowid(reader.store), 4 * FRAMES)
    frames = reader.frames_at(np.unique(starts.round()).astype(int).tolist())
    return [reader.in_frame(*frame, MOST_IN_FRAME) for frame in frames[:: -(-len(frames) // FRAMES) or 1]]


def _sure(store: Store, frames: Frames) -> list[SampledDetection]:
    sure = store.info().inference.sure_confidence
    people = [person for frame in frames for person in frame if person.confidence >= sure]
    return people[:: len(people) // (2 * ROWS) + 1]


def _chances(store: Store, frames: Frames) -> float:
    """How much an average row counts. A visit counts 1, and a fragment as much as fragments' share of the detections.

    Strangers' scores are sampled by the detection, so they are mostly those of whole visits, which score higher.
    """
    facts = facts_of_rows(store, [person.row for frame in frames for person in frame])
    if not facts.fragment.any():
        return 1
    # A row is in the sample as often as it has views.
    return float(np.average(np.where(facts.fragment, facts.fragment.mean(), 1), weights=1 / facts.views))


def site_statistics(store: Store, frames: Frames) -> SiteStatistics:
    """The statistics of all cameras together, as yet without the strangers' scores."""
    people = _sure(store, frames)
    count, mean = people_and_mean(store, row_embeddings(store, [(person.rowid, person.track_id) for person in people]))
    grey = sum(is_grey_detection(store, person.rowid) for person in people) / max(1, len(people))
    return SiteStatistics(count, pack(mean), grey, _chances(store, frames))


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
    """Bring the FAISS files, the cameras' means and the strangers' scores up to date.

    Needs the writer's lock, and no transaction.
    """
    if not store.get("model_name"):
        return
    refresh_index(store)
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
    rows: float  # how many the search chooses from, with fragments counting for less
    grey: bool = False  # it was measured mostly on footage without colour
    at_least: Callable[[float], float] = lambda _: 0  # strangers, whatever the number of rows

    def strangers(self, similarity: float) -> float:
        return max(self.rows * self.share_above(similarity), self.at_least(similarity))


def false_match_rate(reader: Reader, statistics: CameraStatistics, rows: int, plain: bool) -> FalseMatchRate | None:
    """From the footage if it has enough people, else from figures stored with the model. None if neither can tell."""
    if not last_rowid(reader.store):
        return None
    if site := statistics.site:
        known = site.plain if plain else site.scored
    else:  # not calibrated yet
        site = site_statistics(reader.store, frames := sampled_frames(reader))
        known = measure_strangers(reader, CameraStatistics(reader.store, site), frames, plain=True)
    chances = max(1, rows * site.chances)
    if known:
        look_alike = reader.store.info().inference.same_sighting + LOOK_ALIKE
        unseen = partial(unseen_look_alikes, look_alike=look_alike, people=site.people)
        return FalseMatchRate("footage", known.share_above, chances, site.grey > 0.5, unseen)
    stored = reader.store.info().strangers
    return FalseMatchRate("model", partial(share_above, stored), chances) if stored else None
