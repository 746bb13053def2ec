"""What a store has learned of its site and of each camera, with no labels: the mean of the people whom they have seen.

A camera's light and colours add much the same to everyone's embedding. Taken off, they no longer make its people alike.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property

import msgspec
import numpy as np

from abos.store.cameras import Cameras, mean_from
from abos.store.embeddings import embeddings_of
from abos.store.sightings import Sightings
from abos.store.store import DamageError, Store
from abos_models.false_matches import Strangers
from abos_models.pictures import Floats, unit

FEWEST_PEOPLE = 8  # The mean of fewer is mostly what they themselves look like
HALF_TRUSTED = 8  # people beyond those, at which half of a mean is taken off
ONE_PERSON = 0.05  # above the model's `same_sighting`: the cosine from which two rows count as one person


class Learned(msgspec.Struct, frozen=True):
    """Of the whole site."""

    people: float
    mean: bytes
    grey: float = 0  # the share of its detections whose frames have no colour
    plain: Strangers | None = None  # by the cosine alone
    scored: Strangers | None = None  # by the default score


def row_embeddings(store: Store, sample: Sequence[tuple[int, int | None]]) -> Floats:
    """For keys with their sightings: one for each sighting that has one, and one for each other key."""
    walks = Sightings(store).embeddings(walk for _, walk in sample)
    alone = embeddings_of(store, [key for key, walk in sample if walk not in walks])
    return np.array([*walks.values(), *alone], np.float32).reshape(-1, store.dimensions)


def people_and_mean(store: Store, rows: Floats) -> tuple[float, Floats]:
    """Each person counts once, however many rows they have."""
    weights = 1 / (rows @ rows.T > store.info().inference.same_sighting + ONE_PERSON).sum(1).clip(1)
    return float(weights.sum()), (weights @ rows / max(1, weights.sum())).astype(np.float32)


def _trust(people: float) -> float:
    beyond = max(0, people - FEWEST_PEOPLE)
    return beyond / (beyond + HALF_TRUSTED)


class Site:
    def __init__(self, store: Store, learned: Learned | None) -> None:
        self.store, self.learned = store, learned
        self._means: dict[int | None, Floats] = {}

    @classmethod
    def of(cls, store: Store) -> "Site":
        packed = Cameras(store).site()
        try:
            return cls(store, msgspec.msgpack.decode(packed, type=Learned) if packed else None)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DamageError("the store's statistics of its site") from error

    def __bool__(self) -> bool:
        """Whether there is enough to go on."""
        return bool(self.learned and _trust(self.learned.people))

    @cached_property
    def sha256(self) -> str | None:
        return hashlib.sha256(msgspec.msgpack.encode(self.learned)).hexdigest() if self else None

    def mean(self, place: int | None) -> Floats:
        """A camera that has seen few people, or one that is not known, has the site's."""
        assert self.learned
        if place not in self._means:
            mean = mean_from(self.store, self.learned.mean) * np.float32(_trust(self.learned.people))
            people, own = Cameras(self.store).get(place) or (0, mean)
            self._means[place] = mean + np.float32(_trust(people)) * (own - mean)
        return self._means[place]

    def centred(self, embeddings: Floats, places: Iterable[int | None]) -> Floats:
        """[N, D] unit vectors, without their cameras' means."""
        return unit(embeddings - np.array([self.mean(place) for place in places])) if self else embeddings
