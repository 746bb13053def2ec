"""How many strangers a search should be expected to list at a given similarity. docs/commands.md gives the method."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from abos_cli.filters import Scope
from abos_cli.store.embeddings import embeddings_of, last_person
from abos_cli.store.reading import Reader
from abos_cli.store.store import Store
from abos_models.pictures import Floats
from abos_models.strangers import FEWEST_PAIRS, apart, quantiles, share_above

STANDS_OUT = 0.2  # strangers a search, so at most one search in five for an absent person says that someone does
FRAMES = 1000  # the most that are sampled, evenly over the store
MOST_IN_FRAME = 20
SIGHTING_FRAMES = 8  # that stand for a whole sighting
COUNTED = 5000  # people. The rows among more are estimated from so many
LISTED = 10 * COUNTED  # people. Among more, the sample is drawn from every id up to the last, forgotten or not

Basis = Literal["footage", "model"]


@dataclass(frozen=True)
class Chance:
    basis: Basis
    quantiles: Sequence[float]  # of a stranger's row's similarity
    rows: int  # that a search chooses from

    def strangers(self, similarity: float) -> float:
        return self.rows * share_above(self.quantiles, similarity)


def _sampled_frames(reader: Reader) -> list[tuple[int, int | None]]:
    first, last = reader.store.value("SELECT min(person) FROM embeddings") or 0, last_person(reader.store)
    starts = np.unique(np.linspace(first, last, 4 * FRAMES).round()).astype(int).tolist()
    query = """
        SELECT DISTINCT content, frame FROM json_each(?)
        JOIN people ON people.id = (SELECT min(id) FROM people WHERE id >= value) ORDER BY content, frame
    """
    frames = reader.db.execute(query, (json.dumps(starts),)).fetchall()
    return frames[:: -(-len(frames) // FRAMES) or 1]


def _pairs(reader: Reader, sure: float, grouped: bool) -> tuple[list[float], int]:
    """Each sure person's similarity to the row of everyone else in their frame, and how many pairs differ."""
    walk: Callable[[int], Floats] = cache(lambda s: embeddings_of(reader.store, reader.spread_over(s, SIGHTING_FRAMES)))
    query = """
        SELECT id, sighting, confidence, x1, y1, x2, y2 FROM people WHERE content = ? AND frame IS ? ORDER BY id LIMIT ?
    """
    similarities, different = [], set()
    for frame in _sampled_frames(reader):
        people = reader.db.execute(query, (*frame, MOST_IN_FRAME)).fetchall()
        embeddings = embeddings_of(reader.store, [row[0] for row in people])
        alike = embeddings @ embeddings.T
        for column, (_, sighting, *_) in enumerate(people):
            if grouped and sighting:  # a row shows its sighting's most similar frame
                alike[:, column] = np.maximum(alike[:, column], (embeddings @ walk(sighting).T).max(1))
        usable = apart(np.array([row[3:] for row in people])) & np.array([[row[2] >= sure] for row in people])
        similarities += alike[usable].tolist()
        names = [row[1] or row[0] for row in people]
        different |= {frozenset((names[a], names[b])) for a, b in np.argwhere(usable).tolist()}
    return similarities, len(different)


def _measured(reader: Reader, grouped: bool) -> tuple[list[int], list[float]]:
    """What the record was like, and its strangers' quantiles then. They are empty if the footage cannot tell."""
    store = reader.store
    state = [last_person(store), store.get("erasures") or 0, grouped]
    if (kept := json.loads(store.get("strangers") or "[]")) and kept[0] == state:
        return kept
    similarities, different = _pairs(reader, store.info().inference.sure_confidence, grouped)
    return state, list(quantiles(similarities)) if different >= FEWEST_PAIRS else []


def remember_strangers(store: Store) -> None:
    """After the people have changed, so that searches need not measure them."""
    if last_person(store):
        measured = _measured(Reader(store), grouped=True)
        with store.transaction():
            store.put("strangers", json.dumps(measured))


def _few_ids(store: Store) -> NDArray[np.int64] | None:
    """Everyone's, unless there are too many to list."""
    query = "SELECT json_group_array(id) FROM (SELECT id FROM people WHERE id > 0 ORDER BY id LIMIT ?)"
    ids = json.loads(store.value(query, LISTED))
    return np.array(ids, np.int64) if len(ids) < LISTED else None


def _rows(store: Store, scope: Scope | None, grouped: bool) -> int:
    ids = np.flatnonzero(scope.people) if scope else _few_ids(store)
    count = last_person(store) if ids is None else len(ids)
    places = np.sort(np.random.default_rng(0).choice(count, COUNTED, False)) if count > COUNTED else np.arange(count)
    query = """
        SELECT person, file, seconds, coalesce(sighting, person) FROM json_each(?)
        JOIN people ON people.id = value JOIN detections ON person = value
    """
    sample = store.db.execute(query, (json.dumps((places + 1 if ids is None else ids[places]).tolist()),))
    rows = {
        person: sighting if grouped else person
        for person, file, seconds, sighting in sample
        if scope is None or scope.admits(file, seconds)
    }
    firsts = sum(person == row for person, row in rows.items())  # each row has one
    return max(1, len(set(rows.values())), round(firsts * count / max(1, len(places))))


def chance_in(reader: Reader, scope: Scope | None, grouped: bool) -> Chance | None:
    """None if neither the footage nor the model can tell."""
    if not last_person(reader.store):
        return None
    rows = _rows(reader.store, scope, grouped)
    if known := _measured(reader, grouped)[1]:
        return Chance("footage", known, rows)
    stored = reader.store.info().strangers
    return Chance("model", stored, rows) if stored else None
