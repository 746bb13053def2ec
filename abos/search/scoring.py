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
from abos.store import Cameras, DamageError, Store, embeddings_of_rows, mean_from
from abos_models.false_matches import Strangers
from abos_models.pictures import Floats, unit

FEWEST_PEOPLE = 8  # a mean of fewer people is mostly their own appearance, and is not used
HALF_TRUSTED = 8  # with this many people beyond FEWEST_PEOPLE, half of the mean is subtracted
ONE_PERSON = 0.05  # added to the model's `same_sighting`: the cosine above which two rows count as one person

TRACK_WEIGHT = 0.6  # of the sighting's embedding in a score
BEST_VIEW_WEIGHT = 0.37  # of its best view; the rest is the view's own
REJECTED_WEIGHT = 0.5  # the penalty, as a share of how much more a row resembles a rejected one than the query

ALIKE = -0.15  # added to the model's `same_sighting`: the similarity from which two rows may well be one person
NEIGHBOURS_WEIGHT = 0.99  # of the mean score of a row and its look-alikes, against its own score
LINKED = -0.2  # added to that similarity: the least at which one row pulls another
SHARPNESS = 4  # the power of a link's strength, so that one close look-alike outweighs many faint ones


class SiteStatistics(msgspec.Struct, frozen=True):
    """The statistics of all cameras together, as `calibrate` stores them."""

    people: float
    mean: bytes
    grey: float = 0  # the share of its detections whose frames have no colour
    chances: float = 1  # of a false match, for each row. Fragments are many, and seldom score high
    plain: Strangers | None = None  # strangers' scores by the cosine alone
    scored: Strangers | None = None  # and by the default score


def row_embeddings(store: Store, sample: Sequence[tuple[int, int | None]]) -> Floats:
    """For pairs of row id and track id: each sighting's embedding once, and each other detection's own."""
    return embeddings_of_rows(store, list(dict.fromkeys(track_id or rowid for rowid, track_id in sample)))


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
        if not self or not len(embeddings):
            return embeddings
        keys, places = np.unique([camera_key or 0 for camera_key in camera_keys], return_inverse=True)
        return unit(embeddings - np.array([self.mean(key or None) for key in keys.tolist()])[places])


def track_score(track: Floats, best: Floats, own: Floats) -> Floats:
    """Blend the similarities of a sighting's embedding, of its best view, and of the view itself."""
    return own + np.float32(TRACK_WEIGHT) * (track - own) + np.float32(BEST_VIEW_WEIGHT) * (best - own)


def diffused(scores: Floats, centred: Floats, views: np.ndarray, alike: float) -> Floats:
    """[R] scores, each moved towards those of the rows that look more like it than the query does (graph diffusion).

    Rows of one person then rise or fall together: a bad view is carried by the good ones, and a stranger's lucky view
    is held back by the others. Unlike query expansion, it leaves someone who is seen only once where they are.
    """
    strengths, own = (centred @ centred.T - scores.clip(min=alike + LINKED)[:, None]).clip(0), np.eye(len(scores))
    # The query's own picture has no link, even to itself.
    weights = strengths**SHARPNESS * np.sqrt(views) + 1e-12 * own
    weights /= weights.sum(1, keepdims=True)
    return np.linalg.solve(own - NEIGHBOURS_WEIGHT * weights, (1 - NEIGHBOURS_WEIGHT) * scores).astype(np.float32)


class Scorer:
    def __init__(self, statistics: CameraStatistics, plain: bool) -> None:
        """With `plain`, a score is just the cosine of the embeddings."""
        self.statistics, self.plain = CameraStatistics(statistics.store, None) if plain else statistics, plain

    def _centred(self, views: Sequence[View]) -> Floats:
        embeddings = [view.embedding if self.plain or view.whole is None else view.whole for view in views]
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

    def view_scores(self, query_vectors: Floats, embeddings: Floats, camera_keys: Iterable[int | None]) -> Floats:
        """[N] similarities of single views. `query_vectors` [N, D] has the query's form, colour or grey, for each."""
        return (self.statistics.centred(embeddings, camera_keys) * query_vectors).sum(1)

    def less_rejected(self, query: Query, scores: Floats, centred: Floats) -> Floats:
        """[N] scores, lowered where an embedding in `centred` [N, D] is more like a rejected row than the query."""
        if query.rejected and not self.plain:
            return scores - REJECTED_WEIGHT * ((centred @ self._centred(query.rejected).T).max(1) - scores).clip(0)
        return scores
