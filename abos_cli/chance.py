"""How many strangers a search should be expected to list at a given similarity. docs/commands.md gives the method."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from abos_cli.store.reading import Reader
from abos_cli.store.vectors import embeddings_of, last_person
from abos_models.pictures import Floats
from abos_models.strangers import FEWEST_PAIRS, apart, quantiles, share_above

STANDS_OUT = 0.2  # strangers a search, so at most one search in five for an absent person says that someone does
FRAMES = 1000  # the most that are sampled, evenly over the store
MOST_IN_FRAME = 20
SIGHTING_FRAMES = 8  # that stand for a whole sighting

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


def chance_in(reader: Reader, among: Sequence[int] | None, grouped: bool) -> Chance | None:
    """For a search of those people, or of everyone. None if neither the footage nor the model can tell."""
    if not last_person(reader.store):
        return None
    info = reader.store.info()
    rows = reader.store.value(
        f"SELECT count({'DISTINCT coalesce(sighting, id)' if grouped else '*'}) FROM people"
        + ("" if among is None else " WHERE id IN (SELECT value FROM json_each(?))"),
        *([] if among is None else [json.dumps(among)]),
    )
    similarities, different = _pairs(reader, info.inference.sure_confidence, grouped)
    if different >= FEWEST_PAIRS:
        return Chance("footage", quantiles(similarities), rows)
    return Chance("model", info.strangers, rows) if info.strangers else None
