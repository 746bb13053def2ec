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
    Store,
    embeddings_of,
    embeddings_of_rows,
    facts_of_rows,
    first_rowid,
    is_grey_detection,
    last_rowid,
    members_of_rows,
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

People = list[SampledDetection]
Frames = list[People]

# Expected strangers at or below which a row stands out. At most one search in five for an absent person has one.
STANDS_OUT = 0.2
# Expected strangers from which a row is no more alike than they are; or, among few rows, their share.
ORDINARY, ORDINARY_SHARE = 2, 0.25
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


class _Sample:
    """The people in the sampled frames: each detection as a query, and each of their rows with some of its views."""

    def __init__(self, store: Store, frames: Frames) -> None:
        self.store, self.frames, people = store, frames, [person for frame in frames for person in frame]
        self.places = {person: place for place, person in enumerate(people)}
        self.queries = embeddings_of(store, [person.rowid for person in people])
        self.rows = {person.row: person for person in people}  # each by one of its detections
        rows = list(self.rows)
        views = [each[:: -(-len(each) // SIGHTING_FRAMES)] for each in members_of_rows(store, rows)]
        self.views = embeddings_of(store, np.concatenate(views).tolist())
        ends = np.cumsum(counts := list(map(len, views))).tolist()
        self.spans = {row: np.arange(end - count, end) for row, end, count in zip(rows, ends, counts, strict=True)}
        self.camera_keys = [person.camera_key for person in self.rows.values()]
        self.view_keys = [key for key, count in zip(self.camera_keys, counts, strict=True) for _ in range(count)]
        self.tracks, self.tracked = embeddings_of_rows(store, rows), facts_of_rows(store, rows).tracked

    def _scorer(self, statistics: CameraStatistics, plain: bool) -> Callable[[People, People], Floats]:
        """A function that scores detections as queries against others' rows, the way that a search would."""
        queries = statistics.centred(self.queries, [None] * len(self.queries))
        tracks, views = (
            statistics.centred(self.tracks, self.camera_keys),
            statistics.centred(self.views, self.view_keys),
        )
        numbers = {row: number for number, row in enumerate(self.rows)}

        def score(asking: People, others: People) -> Floats:
            asked, spans = queries[[self.places[x] for x in asking]], [self.spans[other.row] for other in others]
            starts, rows = np.cumsum([0, *map(len, spans[:-1])]), [numbers[other.row] for other in others]
            best = np.maximum.reduceat(asked @ views[np.concatenate(spans)].T, starts, axis=1)
            return (
                best if plain else np.where(self.tracked[rows], track_score(asked @ tracks[rows].T, best, best), best)
            )

        return score

    def strangers(self, site: SiteStatistics, plain: bool) -> Strangers:
        """The distribution of scores between different people."""
        score = self._scorer(CameraStatistics(self.store, None if plain else site), plain)
        queries, sure = _sure(self.store, self.frames), self.store.info().inference.sure_confidence
        queries, rows = queries[:: len(queries) // ROWS + 1], list(self.rows.values())[:: len(self.rows) // ROWS + 1]
        others = np.array([[person.row] for person in queries]) != [row.row for row in rows]
        pairs, different = [], set()
        for frame in (frame for frame in self.frames if len(frame) > 1):
            usable = apart(np.array([p.box for p in frame])) & np.array([[p.confidence >= sure] for p in frame])
            pairs += score(frame, frame)[usable].tolist()
            different |= {frozenset((frame[a].row, frame[b].row)) for a, b in np.argwhere(usable).tolist()}
        enough = len(pairs) >= FEWEST_PAIRS and len(different) >= DIFFERENT
        return Strangers.of(score(queries, rows)[others], pairs if enough else [], site.people)


def measured_site(reader: Reader) -> SiteStatistics:
    """The statistics of all cameras together. They have the strangers' scores if the footage has enough people."""
    site = site_statistics(reader.store, frames := sampled_frames(reader))
    if site.people <= FEWEST_PEOPLE:
        return site
    sample = _Sample(reader.store, frames)
    return msgspec.structs.replace(site, plain=sample.strangers(site, True), scored=sample.strangers(site, False))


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
        site = measured_site(reader)
        with store.transaction():
            store.put("site", msgspec.msgpack.encode(site))
            store.put("unlearned", 0)


@dataclass(frozen=True)
class FalseMatchRate:
    """How many rows of other people a search should be expected to have at or above a score."""

    basis: Basis
    share_above: Callable[[float], float]  # the share of strangers' rows that score above a similarity
    rows: float  # how many the search chooses from, with fragments counting for less
    grey: bool = False  # it was measured mostly on footage without colour
    at_least: Callable[[float], float] = lambda _: 0  # strangers, whatever the number of rows

    def is_ordinary(self, similarity: float) -> bool:
        """Whether strangers are to be expected at a similarity."""
        return self.strangers(similarity) >= min(ORDINARY, ORDINARY_SHARE * self.rows)

    def strangers(self, similarity: float) -> float:
        return max(self.rows * self.share_above(similarity), self.at_least(similarity))


def false_match_rate(reader: Reader, statistics: CameraStatistics, rows: int, plain: bool) -> FalseMatchRate | None:
    """From the footage if it has enough people, else from figures stored with the model. None if neither can tell."""
    if not last_rowid(reader.store):
        return None
    site = statistics.site or measured_site(reader)  # before the first calibration, no mean is taken off
    known = site.plain if plain or not statistics.site else site.scored
    chances = max(1, rows * site.chances)
    if known:
        look_alike = reader.store.info().inference.same_sighting + LOOK_ALIKE
        unseen = partial(unseen_look_alikes, look_alike=look_alike, people=site.people)
        return FalseMatchRate("footage", known.share_above, chances, site.grey > 0.5, unseen)
    stored = reader.store.info().strangers
    return FalseMatchRate("model", partial(share_above, stored), chances) if stored else None
