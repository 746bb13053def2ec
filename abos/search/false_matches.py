"""The false-match rate: how many strangers a search should list at a similarity. docs/commands.md gives the method."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from abos.search.filters import Scope
from abos.store.embeddings import embeddings_of, first_key, last_key
from abos.store.reading import Reader
from abos.store.store import DamageError, Store
from abos_models.false_matches import FEWEST_PAIRS, apart, quantiles, share_above
from abos_models.pictures import Floats

STANDS_OUT = 0.2  # strangers a search: one search in five for an absent person may say that someone does
FRAMES = 1000  # the most that are sampled, evenly over the store
MOST_IN_FRAME = 20
SIGHTING_FRAMES = 8  # that stand for a whole sighting
COUNTED = 5000  # detections. The rows among more are estimated from so many
LISTED = 10 * COUNTED  # detections. Among more, the sample is drawn from every key up to the last, forgotten or not

Basis = Literal["footage", "model"]


@dataclass(frozen=True)
class FalseMatchRate:
    basis: Basis
    quantiles: Sequence[float]  # of a stranger's row's similarity
    rows: int  # that a search chooses from

    def strangers(self, similarity: float) -> float:
        return self.rows * share_above(self.quantiles, similarity)


def _sampled_frames(reader: Reader) -> list[tuple[int, int | None]]:
    starts = np.linspace(first_key(reader.store), last_key(reader.store), 4 * FRAMES)
    frames = reader.frames_at(np.unique(starts.round()).astype(int).tolist())
    return frames[:: -(-len(frames) // FRAMES) or 1]


def _pairs(reader: Reader, sure: float, grouped: bool) -> tuple[list[float], int]:
    """Each sure person's similarity to the row of everyone else in their frame, and how many pairs differ."""
    walk: Callable[[int], Floats] = cache(lambda s: embeddings_of(reader.store, reader.spread_over(s, SIGHTING_FRAMES)))
    similarities, different = [], set()
    for frame in _sampled_frames(reader):
        people = reader.in_frame(*frame, MOST_IN_FRAME)
        embeddings = embeddings_of(reader.store, [row[0] for row in people])
        alike = embeddings @ embeddings.T
        for column, (_, sighting, *_) in enumerate(people):
            if grouped and sighting:  # a row shows its sighting's most similar frame
                alike[:, column] = np.maximum(alike[:, column], (embeddings @ walk(sighting).T).max(1))
        usable = apart(np.array([row[3] for row in people])) & np.array([[row[2] >= sure] for row in people])
        similarities += alike[usable].tolist()
        names = [row[1] or row[0] for row in people]
        different |= {frozenset((names[a], names[b])) for a, b in np.argwhere(usable).tolist()}
    return similarities, len(different)


def _measured(reader: Reader, grouped: bool) -> tuple[list[int], list[float]]:
    """What the record was like, and its strangers' quantiles then. They are empty if the footage cannot tell."""
    store = reader.store
    state = [last_key(store), store.get("erasures") or 0, grouped]
    if (kept := json.loads(store.get("strangers") or "[]")) and kept[0] == state:
        return kept
    similarities, different = _pairs(reader, store.info().inference.sure_confidence, grouped)
    return state, list(quantiles(similarities)) if different >= FEWEST_PAIRS else []


def remember_strangers(store: Store) -> None:
    """After the detections have changed, so that searches need not measure them."""
    if last_key(store):
        with suppress(DamageError):  # which the next search names
            measured = _measured(Reader(store), grouped=True)
            with store.transaction():
                store.put("strangers", json.dumps(measured))


def _rows(reader: Reader, scope: Scope | None, grouped: bool) -> int:
    keys = np.flatnonzero(scope.keys) if scope else np.array(reader.first_keys(LISTED), np.int64)
    too_many = scope is None and len(keys) == LISTED
    count = last_key(reader.store) if too_many else len(keys)
    places = np.sort(np.random.default_rng(0).choice(count, COUNTED, False)) if count > COUNTED else np.arange(count)
    rows = {
        key: sighting if grouped else key
        for key, file, seconds, sighting in reader.places((places + 1 if too_many else keys[places]).tolist())
        if scope is None or scope.admits(file, seconds)
    }
    firsts = sum(key == row for key, row in rows.items())  # each row has one
    return max(1, len(set(rows.values())), round(firsts * count / max(1, len(places))))


def false_match_rate(reader: Reader, scope: Scope | None, grouped: bool) -> FalseMatchRate | None:
    """None if neither the footage nor the model can tell."""
    if not last_key(reader.store):
        return None
    rows = _rows(reader, scope, grouped)
    if known := _measured(reader, grouped)[1]:
        return FalseMatchRate("footage", known, rows)
    stored = reader.store.info().strangers
    return FalseMatchRate("model", stored, rows) if stored else None
