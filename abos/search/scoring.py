"""Scoring: a row's similarity to the query, from its whole sighting and with its camera's mean taken off.

A camera's light and colours add much the same vector to everyone's embedding, which makes its people look alike.
Subtracting the camera's mean removes that. A row also loses score for resembling a rejected one.

Axes: N detections, D embedding size.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property

import msgspec
import numpy as np

from abos.search.query import Query, View
from abos.store import Cameras, DamageError, Detection, Sightings, Store, embeddings_of, mean_from
from abos_models.false_matches import Strangers
from abos_models.pictures import Floats, unit

FEWEST_PEOPLE = 8  # a mean of fewer people is mostly their own appearance, and is not used
HALF_TRUSTED = 8  # with this many people beyond FEWEST_PEOPLE, half of the mean is subtracted
ONE_PERSON = 0.05  # added to the model's `same_sighting`: the cosine above which two rows count as one person

TRACK_WEIGHT = 0.6  # of the sighting's embedding in a score
BEST_VIEW_WEIGHT = 0.3  # of its best view; the rest is the view's own
REJECTED_WEIGHT = 0.5  # the penalty, as a share of how much more a row resembles a rejected one than the query


class SiteStatistics(msgspec.Struct, frozen=True):
    """The statistics of all cameras together, as `calibrate` stores them."""

    people: float
    mean: bytes
    grey: float = 0  # the share of its detections whose frames have no colour
    plain: Strangers | None = None  # strangers' scores by the cosine alone
    scored: Strangers | None = None  # and by the default score


def row_embeddings(store: Store, sample: Sequence[tuple[int, int | None]]) -> Floats:
    """For pairs of row id and track id: each sighting's embedding once, and each other detection's own."""
    tracks = Sightings(store).embeddings(track_id for _, track_id in sample)
    alone = embeddings_of(store, [rowid for rowid, track_id in sample if track_id not in tracks])
    return np.array([*tracks.values(), *alone], np.float32).reshape(-1, store.dimensions)


def people_and_mean(store: Store, rows: Floats) -> tuple[float, Floats]:
    """An estimate of the number of distinct people, and their mean embedding, in which each counts once."""
    weights = 1 / (rows @ rows.T > store.info().inference.same_sighting + ONE_PERSON).sum(1).clip(1)
    return float(weights.sum()), (weights @ rows / max(1, weights.sum())).astype(np.float32)


def _shrinkage_weight(people: float) -> float:
    beyond = max(0, people - FEWEST_PEOPLE)
    return beyond / (beyond + HALF_TRUSTED)


class CameraStatistics:
    """The mean embedding of each camera and of the site. With `site` None, nothing is subtracted."""

    def __init__(self, store: Store, site: SiteStatistics | None) -> None:
        self.store, self.site = store, site
        self._means: dict[int | None, Floats] = {}

    @classmethod
    def of(cls, store: Store) -> "CameraStatistics":
        packed = Cameras(store).statistics()
        try:
            return cls(store, msgspec.msgpack.decode(packed, type=SiteStatistics) if packed else None)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DamageError("the store's statistics of its site") from error

    def __bool__(self) -> bool:
        """Whether enough people have been seen for the means to be used."""
        return bool(self.site and _shrinkage_weight(self.site.people))

    @cached_property
    def sha256(self) -> str | None:
        return hashlib.sha256(msgspec.msgpack.encode(self.site)).hexdigest() if self else None

    def mean(self, camera_key: int | None) -> Floats:
        """The camera's mean, shrunk towards the site's if it has seen few people."""
        assert self.site
        if camera_key not in self._means:
            mean = mean_from(self.store, self.site.mean) * np.float32(_shrinkage_weight(self.site.people))
            people, own = Cameras(self.store).get(camera_key) or (0, mean)
            self._means[camera_key] = mean + np.float32(_shrinkage_weight(people)) * (own - mean)
        return self._means[camera_key]

    def centred(self, embeddings: Floats, camera_keys: Iterable[int | None]) -> Floats:
        """[N, D] unit vectors, without their cameras' means."""
        return (
            unit(embeddings - np.array([self.mean(camera_key) for camera_key in camera_keys])) if self else embeddings
        )


def track_score(track: Floats, best: Floats, own: Floats) -> Floats:
    """Blend the similarities of a sighting's embedding, of its best view, and of the view itself."""
    return own + np.float32(TRACK_WEIGHT) * (track - own) + np.float32(BEST_VIEW_WEIGHT) * (best - own)


class Scorer:
    def __init__(self, statistics: CameraStatistics, plain: bool) -> None:
        """With `plain`, a score is just the cosine of the embeddings."""
        self.statistics, self.plain = CameraStatistics(statistics.store, None) if plain else statistics, plain

    def _centred(self, views: Sequence[View]) -> Floats:
        embeddings = [
            view.embedding if self.plain or view.track_embedding is None else view.track_embedding for view in views
        ]
        return self.statistics.centred(np.array(embeddings), [view.camera_key for view in views])

    def query_vector(self, views: Sequence[View]) -> Floats:
        """[D]: the normalised mean of the views' embeddings, without their cameras' means."""
        return unit(self._centred(views).sum(0))

    def agreement(self, query: Query) -> float:
        """A factor that makes a similarity to this query comparable with one to a single picture, for calibration.

        The mean of several pictures is more similar to everyone. About half of that gain shows in the tail of the
        strangers' scores, hence the square root.
        """
        singles = [view.embedding[None] if self.plain or view.frames is None else view.frames for view in query.views]
        centred = (
            self.statistics.centred(x, [view.camera_key] * len(x)) for x, view in zip(singles, query.views, strict=True)
        )
        return max(0, float(np.mean([x.mean(0) for x in centred], axis=0) @ self.query_vector(query.views))) ** 0.5

    def tracks(self, rows: Sequence[Detection]) -> dict[int, Floats]:
        return {} if self.plain else Sightings(self.statistics.store).embeddings(found.track_id for found in rows)

    def score(
        self,
        query: Query,
        query_vectors: Floats,
        rows: Sequence[Detection],
        embeddings: Floats,
        tracks: dict[int, Floats],
    ) -> Floats:
        """[N] similarities. `query_vectors` [N, D] has the query's form, colour or grey, for each detection."""
        camera_keys = [found.file.camera_key for found in rows]
        track_embedding = np.array([tracks.get(found.row, own) for found, own in zip(rows, embeddings, strict=True)])
        track_embedding = self.statistics.centred(track_embedding, camera_keys)
        own = (self.statistics.centred(embeddings, camera_keys) * query_vectors).sum(1)
        groups = np.unique([found.row if found.row in tracks else -found.rowid for found in rows], return_inverse=True)[
            1
        ]
        best = np.full(len(rows), -1, np.float32)
        np.maximum.at(best, groups, own)
        scores = track_score((track_embedding * query_vectors).sum(1), best[groups], own)
        if query.rejected and not self.plain:
            scores -= REJECTED_WEIGHT * ((track_embedding @ self._centred(query.rejected).T).max(1) - scores).clip(0)
        return scores.clip(-1, 1)
