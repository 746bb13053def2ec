"""Who was there: sightings that look like one person, grouped by agglomerative clustering. Nothing is stored.

Axes: N sightings, D embedding size.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from abos.casework.listing import Listed
from abos.media import seconds_between, time_origin
from abos.search import CameraStatistics
from abos.store import Reader, Sightings, embeddings_of
from abos_models.errors import AbosError
from abos_models.pictures import Floats, unit

MOST = 5000  # sightings; the memory that it takes grows with their square
# Added to the model's `same_sighting`: the cosine at which two groups are one person, and a fragment joins one.
ONE_PERSON, FRAGMENT = 0.07, 0.0
CENTRED = -0.12  # and more where the cameras' means have been taken off, which makes everyone less alike
TOGETHER = 1.0  # seconds for which two sightings must overlap in one camera, to be two people
ENOUGH_VIEWS = 20  # more than these give a sighting no more weight in its group


def _views(row: Listed) -> int:
    return row.sighting.detections if row.sighting else 1


def _seen_together(rows: Sequence[Listed]) -> NDArray[np.bool_]:
    """[N, N]: whether one camera saw both at once."""
    origin, places, stays = time_origin(filter(None, (row.time for row in rows))), dict[object, int](), []
    for row in rows:
        place, seconds, sighting = row.file.content, [-TOGETHER, TOGETHER], row.sighting  # all of a still
        if sighting and sighting.first_time and sighting.last_time and origin:
            place = row.file.camera_key or place
            seconds = [seconds_between(origin, time) for time in (sighting.first_time, sighting.last_time)]
        elif sighting and sighting.first_seconds is not None and sighting.last_seconds is not None:
            seconds = [sighting.first_seconds, sighting.last_seconds]
        elif sighting:
            seconds = [0, 0]
        stays.append([places.setdefault(place, len(places)), *seconds])
    where, first, last = np.array(stays).T
    lasting = last - first >= TOGETHER
    overlap = last[:, None] - TOGETHER >= first
    return (where[:, None] == where) & overlap & overlap.T & lasting & lasting[:, None]


def _clusters(totals: Floats, apart: NDArray[np.bool_], threshold: float) -> list[list[int]]:
    """Merge the two groups whose means are most alike, until none are. `totals` [N, D] and `apart` are used up."""
    groups, means = [[row] for row in range(len(totals))], unit(totals)
    similarity = np.where(apart | np.eye(len(apart), dtype=np.bool_), np.float32(-1), means @ means.T)
    nearest, rows = similarity.argmax(1), np.arange(len(totals))
    while similarity[one := int(similarity[rows, nearest].argmax()), other := int(nearest[one])] >= threshold:
        groups[one], groups[other] = groups[one] + groups[other], []
        totals[one] += totals[other]
        means[one] = unit(totals[one])
        apart[one] = apart[:, one] = apart[one] | apart[other]
        apart[one, one] = apart[other] = apart[:, other] = True
        similarity[one] = similarity[:, one] = np.where(apart[one], -1, means @ means[one])
        similarity[other] = similarity[:, other] = -1
        stale = (nearest == one) | (nearest == other) | (similarity[one] > similarity[rows, nearest])
        nearest[stale] = similarity[stale].argmax(1)
    return [sorted(group) for group in groups if group]


def grouped(reader: Reader, rows: Sequence[Listed]) -> list[list[Listed]]:
    """Each group keeps the rows' order. A fragment joins a group that it looks like, or stays alone."""
    store, statistics = reader.store, CameraStatistics.of(reader.store)
    is_fragment = np.array([bool(row.sighting and row.sighting.fragment) for row in rows], np.bool_)
    if is_fragment.all():
        return [[row] for row in rows]
    known, own = (
        Sightings(store).embeddings(row.track_id for row in rows),
        embeddings_of(store, [x.rowid for x in rows]),
    )
    embeddings = np.array([known.get(row.row, alone) for row, alone in zip(rows, own, strict=True)])
    embeddings = statistics.centred(embeddings, [row.file.camera_key for row in rows])
    totals = embeddings * np.sqrt(np.array([min(_views(row), ENOUGH_VIEWS) for row in rows], np.float32))[:, None]
    same, whole = store.info().inference.same_sighting + CENTRED * bool(statistics), np.flatnonzero(~is_fragment)
    apart = _seen_together([rows[n] for n in whole.tolist()])
    groups = [whole[group].tolist() for group in _clusters(totals[whole], apart, same + ONE_PERSON)]
    similarity, rest = embeddings[is_fragment] @ unit(np.array([totals[group].sum(0) for group in groups])).T, []
    for fragment, alike in zip(np.flatnonzero(is_fragment).tolist(), similarity, strict=True):
        if alike.max() >= same + FRAGMENT:
            groups[alike.argmax()].append(fragment)
        else:
            rest.append([fragment])
    return [[rows[n] for n in group] for group in (*sorted(groups), *rest)]


def people_in(reader: Reader, sightings: Iterable[Listed]) -> list[Listed]:
    """A row for each group, by its clearest sighting, in order of their first. Lone fragments come last."""
    if len(rows := list(islice(sightings, MOST + 1))) > MOST:
        raise AbosError(f"at most {MOST:,} sightings can be grouped at once; give a camera, a time or a region too")

    def clearness(row: Listed) -> tuple[bool, float]:
        return not (row.sighting and row.sighting.fragment), row.confidence**2 * min(_views(row), ENOUGH_VIEWS)

    return [
        replace(max(group, key=clearness), members=tuple(group), sighting_ids=[x.sighting_id or x.id for x in group])
        for group in grouped(reader, rows)
    ]
