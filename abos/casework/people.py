"""Who was there: sightings that look like one person, grouped by agglomerative clustering. Nothing is stored.

Axes: N sightings, D embedding size.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from abos.casework.listing import Listed
from abos.media import seconds_between, time_origin
from abos.search import CameraStatistics
from abos.store import Reader, embeddings_of_rows
from abos_models.errors import AbosError
from abos_models.pictures import Floats, unit

MOST = 100_000  # sightings; the time that it takes grows with their square
AT_ONCE = 2000  # sightings that are clustered together; the memory that it takes grows with their square
MOST_PRODUCTS = 2**23  # similarities that are in memory at a time
# Added to the model's `same_sighting`: the cosine at which two groups are one person, and a fragment joins one.
ONE_PERSON, FRAGMENT = 0.07, 0.0
CENTRED = -0.12  # and more where the cameras' means have been taken off, which makes everyone less alike
NEARLY = 0.1  # a sighting that falls short of a group by less may yet join it, once merged with others
TOGETHER = 1.0  # seconds for which two sightings must overlap in one camera, to be two people
ENOUGH_VIEWS = 20  # more than these give a sighting no more weight in its group


def _views(row: Listed) -> int:
    return row.sighting.detections if row.sighting else 1


def _seen_together(rows: Sequence[Listed]) -> NDArray[np.intp]:
    """[2, P]: the pairs that one camera saw at once."""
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
    lasting = np.flatnonzero(last - first >= TOGETHER)
    # Complex numbers sort by their real part first. Each is paired with the later entries before its own exit.
    order = lasting[np.argsort((where + 1j * first)[lasting])]
    ends = np.searchsorted((where + 1j * first)[order], (where + 1j * (last - TOGETHER))[order], "right")
    counts = (ends - np.arange(len(order)) - 1).clip(0)
    later = np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())
    return np.array([np.repeat(order, counts), order[later]])


def _nearest(vectors: Floats, means: Floats) -> tuple[NDArray[np.intp], Floats]:
    """For each vector, the place of the mean that is most like it, and their similarity."""
    parts = np.array_split(vectors, len(vectors) * len(means) // MOST_PRODUCTS + 1)
    places = np.concatenate([(part @ means.T).argmax(1) for part in parts])
    return places, (vectors * means[places]).sum(1)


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


def _labels(weighted: Floats, together: NDArray[np.intp], threshold: float) -> NDArray[np.intp]:
    """[N]: for each sighting, the place of the first in its group.

    They come a batch at a time, and are clustered with the earlier groups that are nearest to any of them.
    """
    labels, totals = np.arange(len(weighted)), weighted.copy()
    for start in range(0, len(labels), AT_ONCE):
        chosen, earlier = labels[start : start + AT_ONCE].copy(), np.unique(labels[:start])
        if start:
            places, similarity = _nearest(unit(totals[chosen]), unit(totals[earlier]))
            chosen = np.union1d(earlier[places[similarity >= threshold - NEARLY]], chosen)
        places, apart = np.full(len(labels), -1), np.zeros((len(chosen), len(chosen)), np.bool_)
        places[chosen] = np.arange(len(chosen))
        one, other = (pairs := places[labels[together]])[:, (pairs >= 0).all(0)]
        apart[one, other] = apart[other, one] = True
        merged = np.arange(len(labels))
        for group in (chosen[group] for group in _clusters(totals[chosen], apart, threshold) if len(group) > 1):
            merged[group], totals[group[0]] = group[0], totals[group].sum(0)
        labels = merged[labels]
    return labels


def grouped(reader: Reader, rows: Sequence[Listed]) -> list[list[Listed]]:
    """Each group keeps the rows' order. A fragment joins a group that it looks like, or stays alone."""
    store, statistics = reader.store, CameraStatistics.of(reader.store)
    is_fragment = np.array([bool(row.sighting and row.sighting.fragment) for row in rows], np.bool_)
    if is_fragment.all():
        return [[row] for row in rows]
    embeddings = embeddings_of_rows(store, [row.row for row in rows])
    embeddings = statistics.centred(embeddings, [row.file.camera_key for row in rows])
    totals = embeddings * np.sqrt(np.array([min(_views(row), ENOUGH_VIEWS) for row in rows], np.float32))[:, None]
    same, whole = store.info().inference.same_sighting + CENTRED * bool(statistics), np.flatnonzero(~is_fragment)
    together, groups = _seen_together([rows[n] for n in whole.tolist()]), defaultdict[int, list[int]](list)
    for row, label in zip(whole.tolist(), _labels(totals[whole], together, same + ONE_PERSON).tolist(), strict=True):
        groups[label].append(row)
    people, rest = list(groups.values()), []
    nearest = _nearest(embeddings[is_fragment], unit(np.array([totals[group].sum(0) for group in people])))
    for fragment, place, alike in zip(np.flatnonzero(is_fragment).tolist(), *nearest, strict=True):
        if alike >= same + FRAGMENT:
            people[place].append(fragment)
        else:
            rest.append([fragment])
    return [[rows[n] for n in group] for group in (*people, *rest)]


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
