"""The false-match rate: how many strangers a search should list at a similarity. docs/commands.md gives the method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Literal

import numpy as np

from abos.search.filters import Scope
from abos.search.learning import measure_strangers, sampled_frames, survey
from abos.search.site import Site
from abos.store.embeddings import last_key
from abos.store.reading import Reader
from abos_models.false_matches import share_above

STANDS_OUT = 0.2  # strangers a search: one search in five for an absent person may say that someone does
COUNTED = 5000  # detections. The rows among more are estimated from so many
LISTED = 10 * COUNTED  # detections. Among more, the sample is drawn from every key up to the last, forgotten or not

Basis = Literal["footage", "model"]


@dataclass(frozen=True)
class FalseMatchRate:
    basis: Basis
    share_above: Callable[[float], float]  # of strangers' rows, at a similarity
    rows: int  # that a search chooses from
    grey: bool = False  # it was measured mostly on footage without colour

    def strangers(self, similarity: float) -> float:
        return self.rows * self.share_above(similarity)


def _rows(reader: Reader, scope: Scope | None) -> int:
    """Sightings and stills' detections. A walk's views score alike, so each is no further chance for a stranger."""
    keys = np.flatnonzero(scope.keys) if scope else np.array(reader.first_keys(LISTED), np.int64)
    too_many = scope is None and len(keys) == LISTED
    count = last_key(reader.store) if too_many else len(keys)
    places = np.array(sorted(Random(0).sample(range(count), min(count, COUNTED))), np.intp)
    rows = {
        key: sighting
        for key, file, seconds, sighting in reader.places((places + 1 if too_many else keys[places]).tolist())
        if scope is None or scope.admits(file, seconds)
    }
    firsts = sum(key == row for key, row in rows.items())  # each row has one
    return max(1, len(set(rows.values())), round(firsts * count / max(1, len(places))))


def false_match_rate(reader: Reader, site: Site, scope: Scope | None, plain: bool) -> FalseMatchRate | None:
    """None if neither the footage nor the model can tell."""
    if not last_key(reader.store):
        return None
    if learned := site.learned:
        known = learned.plain if plain else learned.scored
    else:  # a store from 0.2.0, or one whose first run is not over
        learned = survey(reader.store, frames := sampled_frames(reader))
        known = measure_strangers(reader, Site(reader.store, learned), frames, plain=True)
    rows = _rows(reader, scope)
    if known:
        return FalseMatchRate("footage", known.share_above, rows, learned.grey > 0.5)
    stored = reader.store.info().strangers
    return FalseMatchRate("model", partial(share_above, stored), rows) if stored else None
