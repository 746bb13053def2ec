"""What the subject looks like, and which of a sighting's views are known to show them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from abos.store import Detection, Reader, Sightings, embeddings_of
from abos_models.pictures import Floats

UNLIKE_THE_CHOSEN = 0.25  # by which the cosine with the chosen view may fall short of the model's `same_sighting`
RIVAL_MARGIN = 0.1  # by which a part of someone is more like a rival than like the subject, if it is the rival


def _track_means(reader: Reader, views: list[Detection]) -> Floats:
    """[K, D] the mean embedding of each of the tracker's tracks among the views."""
    stored = Sightings(reader.store).with_rowids([view.rowid for view in views])
    stored = stored[stored.keyframes]
    own, tracks = embeddings_of(reader.store, stored.rowids.tolist()), stored.parts
    sums = np.array([own[tracks == track].sum(0) for track in np.unique(tracks)], np.float32).reshape(-1, own.shape[1])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


@dataclass(frozen=True)
class Appearance:
    """The embeddings of the subject, and of those who are known to be someone else."""

    chosen: Floats  # [K, D] of the thumbnail that the reviewer saw
    sighting: Floats  # [K, D]
    rivals: Floats  # [M, D] of those who share a frame with the subject
    least: float

    @classmethod
    def of(cls, reader: Reader, found: Detection, *, rivals: bool = True) -> "Appearance":
        """A reviewer may have joined tracks that look unlike each other. Each of those then counts by itself."""
        views, chosen = reader.views_of(found), embeddings_of(reader.store, [found.rowid])
        beside = {other.track_id for view in views for other in reader.beside(view)} if rivals else {found.track_id}
        embeddings = Sightings(reader.store).embeddings(beside)
        own = embeddings.pop(found.row, chosen[0])[None]
        if (sighting := reader.sighting(found)) and sighting.corrections:
            means = _track_means(reader, views)
            chosen, own = np.vstack([chosen, means]), np.vstack([own, means])
        others = np.array(list(embeddings.values()), np.float32).reshape(-1, own.shape[1])
        return cls(chosen, own, others, reader.store.info().inference.same_sighting)

    def fits(self, embedding: Floats, allowance: float = 0, looks: Iterable[Floats] = ()) -> bool:
        """`looks` are further embeddings that count as the chosen view does."""
        alike, as_chosen = (self.sighting @ embedding).max(), (np.vstack([self.chosen, *looks]) @ embedding).max()
        nearest = (self.rivals @ embedding).max(initial=self.least - allowance)
        return bool(alike >= nearest and as_chosen >= self.least - UNLIKE_THE_CHOSEN)

    def is_rival(self, embedding: Floats) -> bool:
        """Whether it is well nearer someone else than the subject, or like nobody."""
        nearest = max((self.rivals @ embedding).max(initial=0) - RIVAL_MARGIN, self.least - UNLIKE_THE_CHOSEN)
        return bool((self.sighting @ embedding).max() < nearest)


def alike_views(reader: Reader, found: Detection) -> list[Detection]:
    """The views of its sighting whose embedding fits it, in order of time. Some may only borrow that embedding."""
    views, appearance = reader.views_of(found), Appearance.of(reader, found, rivals=False)
    embeddings = embeddings_of(reader.store, [view.rowid for view in views])
    return [view for view, own in zip(views, embeddings, strict=True) if view.id == found.id or appearance.fits(own)]


def checked_views(reader: Reader, found: Detection) -> list[Detection]:
    """Those of them that were embedded themselves. In a store of 0.3.0, the rest could be of anyone."""
    views = alike_views(reader, found)
    embedded = reader.with_own_thumbnail(view.rowid for view in views)
    return [view for view in views if view.rowid in embedded]


def spread(views: list[Detection], count: int) -> list[Detection]:
    """At most so many, from the first to the last."""
    return [views[n] for n in np.unique(np.linspace(0, len(views) - 1, count).round().astype(int))] if views else []
