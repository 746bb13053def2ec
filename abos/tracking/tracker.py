"""The tracker: one camera's detections to tracks, by association, tracklet merging, and a check of every view."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from abos.tracking.association import Associator
from abos.tracking.checking import checked
from abos.tracking.merging import Tracklet, cut_where_gone, merge_static_objects, merge_tracklets
from abos.tracking.views import BATCH, Track, Views, grouped
from abos_models.encoder import People
from abos_models.pictures import unit
from abos_models.settings import InferenceSettings

SWITCH_WINDOW = 6  # views on each side of a possible identity switch that are compared
SWITCH_OFFSET = 0.1  # added to the model's `same_sighting`: the cosine below which a tracklet is cut there


def _at_switches(views: Views, tracklet: Track, same_sighting: float) -> Iterator[Tracklet]:
    """Cut a tracklet where the views before look unlike those after: association may have switched to someone else."""
    for rows in np.array_split(tracklet, len(tracklet) // BATCH + 1):
        weighted = views.quality[rows, None] * views.embeddings(rows)
        sums, places = np.vstack([0 * weighted[:1], weighted.cumsum(0)]), np.arange(1, len(rows))
        before = unit(sums[places] - sums[(places - SWITCH_WINDOW).clip(0)])
        after = unit(sums[(places + SWITCH_WINDOW).clip(max=len(rows))] - sums[places])
        alike, cuts = (before * after).sum(1), [0, len(rows)]
        while alike.min(initial=1) < same_sighting + SWITCH_OFFSET:
            cuts.append((place := int(alike.argmin())) + 1)
            alike[max(0, place - SWITCH_WINDOW // 2) : place + SWITCH_WINDOW // 2 + 1] = 1
        yield from (Tracklet(rows[a:b], weighted[a:b].sum(0)) for a, b in pairwise(sorted(cuts)))


def _tracklets(views: Views, fps: float, same_sighting: float) -> list[Tracklet]:
    associator, labels = Associator(fps, same_sighting), np.empty(len(views.times), np.intp)
    for rows in views.by_frame:
        people = People(views.boxes[rows], views.confidences[rows], views.embeddings(rows), views.single_pass(rows))
        labels[rows] = associator.update(views.times[rows[0]], people)
    tracklets = (part for rows in grouped(labels) for part in _at_switches(views, rows, same_sighting))
    return sorted(tracklets, key=lambda tracklet: tracklet.rows[0])


def find_tracks(views: Views, fps: float, settings: InferenceSettings) -> list[Track]:
    """Each view is in exactly one track. `fps` is the sampling rate."""
    same = settings.same_sighting
    tracks = checked(views, merge_tracklets(views, _tracklets(views, fps, same), fps, same), fps, same)
    visits = sorted((part for track in tracks for part in cut_where_gone(views, track, fps)), key=lambda part: part[0])
    return merge_static_objects(views, visits, settings.sure_confidence)


def keeping(tracks: list[Track], views: Views, earlier: NDArray[np.int64], kept: NDArray[np.bool_]) -> list[Track]:
    """New tracks, in which some earlier ones keep all their views and gain only new detections.

    `earlier` [N] is each detection's previous track, or 0 for a new one. `kept` [N] flags the views of those to keep.
    """
    labels, taken = np.zeros(len(earlier), np.int64), set(zip(earlier[kept], views.frames[kept], strict=True))
    for track in tracks:
        old = track[earlier[track] > 0]
        if not kept[old].any():
            labels[track] = -1 - track[0]
            continue
        # A new detection goes with the old one that is nearest in time.
        nearest = old[np.interp(views.times[track], views.times[old], np.arange(len(old))).round().astype(np.intp)]
        own = np.where(kept[nearest], earlier[nearest], 0)
        for place in np.flatnonzero((own > 0) & (earlier[track] == 0)):
            if (slot := (own[place], views.frames[track[place]])) in taken:
                own[place] = 0
            taken.add(slot)
        # The parts on either side of a kept one stay apart.
        starts = np.maximum.accumulate(np.where(np.diff(own, prepend=-1) != 0, track, 0))
        labels[track] = np.where(own > 0, own, -1 - starts)
    return grouped(np.where(kept, earlier, labels))
