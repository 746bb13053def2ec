"""Running the tracker on a video's stored detections, and working out the sightings that follow from its tracks.

It needs the database alone, so a video can be tracked again without its file.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache

import numpy as np

from abos.media import ASSUMED_RATE, TRACK_OFFSET
from abos.store import (
    Corrections,
    FullEmbeddings,
    Links,
    Marks,
    Reader,
    Sightings,
    SightingSummary,
    Store,
    VideoDetections,
    audit,
    embeddings_of,
    files_in_order,
    single_pass_of,
)
from abos.text import counted, notes, sighting_name
from abos.tracking import (
    Track,
    Views,
    clearest_views,
    corrected,
    exit_of,
    find_tracks,
    grouped,
    is_fragment,
    is_static_object,
    keeping,
)
from abos_models.pictures import Floats, Pixels, unit

FULL_WEIGHT = 0.5  # in a cascade: of a sighting's clearest views by the full embedder, against all by the quick one
BLOCK, BLOCKS = 1024, 64  # embeddings that are read at a time, and blocks that are kept

Embed = Callable[[list[Pixels]], Floats]  # the full embedder


def _fetching(read: Callable[[list[int]], Floats], rowids: np.ndarray) -> Callable[[Track], Floats]:
    """Fetch by index, through a cache of blocks, since the tracker asks for a few at a time and several times over."""
    block = lru_cache(BLOCKS)(lambda number: read(rowids[number * BLOCK : (number + 1) * BLOCK].tolist()))

    def fetch(rows: Track) -> Floats:
        numbers, places = np.divmod(rows, BLOCK)
        if np.all(numbers == numbers[:1]):
            return block(int(numbers.max(initial=0)))[places]
        return np.array([block(n)[place] for n, place in zip(numbers.tolist(), places.tolist(), strict=True)])

    return fetch


def views_of(store: Store, found: VideoDetections, times: np.ndarray | None = None) -> Views:
    """The detections as the tracker takes them. Their `times` default to the seconds in their file."""
    if times is None:
        seconds = np.where(np.isnan(found.seconds), found.frames / ASSUMED_RATE, found.seconds)
        times = seconds + TRACK_OFFSET * found.video_tracks
    frames = np.cumsum((np.diff(found.frames, prepend=0) != 0) | (np.diff(found.contents, prepend=0) != 0))
    embeddings = _fetching(lambda rowids: embeddings_of(store, rowids), found.rowids)
    single_pass = _fetching(lambda rowids: single_pass_of(store, rowids), found.rowids)
    return Views(
        frames, times, found.boxes, found.confidences, found.frame_sizes, found.occlusion, embeddings, single_pass
    )


class _Settling:
    """Some detections with all that can share a sighting with them, and the sightings that they now make."""

    def __init__(self, store: Store, rowids: Collection[int]) -> None:
        self.store, sightings, links = store, Sightings(store), Links(store)
        corrections, members, new = Corrections(store).all(), set[int](), set(rowids)
        joins = [(x.detection or 0, x.other or 0) for x in corrections if x.kind == "join"]
        while new := sightings.companions(new) - members:
            members |= new
            new = {end for pair in (*links.between(new), *joins) if not new.isdisjoint(pair) for end in pair} - members
        self.found = found = self._in_order(sightings.with_rowids(members))
        self.views, place = views_of(store, found), {rowid: n for n, rowid in enumerate(found.rowids.tolist())}
        self.place, self.corrections = place, [x for x in corrections if x.detection in place]
        self.groups = corrected(
            np.where(found.parts != 0, found.parts, found.rowids),
            ((place[earlier], place[later]) for earlier, later in links.between(members)),
            (
                (place[x.detection or 0], place[x.other or 0] if x.kind == "join" else None)
                for x in self.corrections
                if x.kind != "add"
            ),
        )

    def _in_order(self, found: VideoDetections) -> VideoDetections:
        if len(contents := np.unique(found.contents).tolist()) < 2:
            return found
        files = files_in_order(map(Reader(self.store).holder, contents))
        ranks = np.argsort([file.content or 0 for file in files])
        return found[np.argsort(ranks[np.searchsorted(contents, found.contents)], kind="stable")]

    def is_sighting(self, group: Track) -> bool:
        """Someone in a single still is none, unless there is a correction to disclose."""
        rowid, single = self.found.rowids[group[0]], len(group) == 1 and self.found.frames[group[0]] < 0
        return not single or any(rowid in (x.detection, x.other) for x in self.corrections)

    def anchor(self, group: Track, preferred: Collection[int]) -> int:
        """A sighting keeps its id for as long as it keeps that view."""
        rowids = self.found.rowids[group]
        known = rowids[(rowids == self.found.track_ids[group]) | np.isin(rowids, list(preferred))]
        return int((known if len(known) else rowids).min())

    def summary(self, group: Track, anchor: int, full: FullEmbeddings | None) -> SightingSummary:
        found, views, rowids = self.found, self.views, self.found.rowids[group].tolist()
        embedding = views.embedding(group)
        if full and full.in_use and (chosen := found.rowids[clearest_views(views, group)].tolist()):
            embedding = unit(embedding + FULL_WEIGHT * (unit(full.of(chosen).sum(0)) - embedding))
        parts = [group[rows] for rows in grouped(found.contents[group])]
        last_frames = (Sightings(self.store).timing(int(found.contents[part[0]]))[1] for part in parts)
        shares = [
            np.ptp(found.frames[part]) / last if last else 1 for part, last in zip(parts, last_frames, strict=True)
        ]
        splits = (x for x in self.corrections if x.kind == "split" and x.other in rowids)
        split = any(self.place[x.detection or 0] > group[-1] for x in splits)
        added = any(x.kind == "add" and x.detection in rowids for x in self.corrections)
        return SightingSummary(
            anchor,
            rowids,
            len(parts),
            rowids[int((views.quality[group] * found.keyframes[group]).argmax())],
            is_static_object(views, group, float(np.mean(shares))),
            not added and is_fragment(views, group, self.store.info().inference.sure_confidence),
            "split" if split else exit_of(views, group),
            embedding,
        )

    def keep_marks_whole(self, anchors: list[int]) -> None:
        """Where the tracker has cut a marked sighting, each piece gets the mark. Each change is noted, and logged."""
        marks, reader, rows = Marks(self.store), Reader(self.store), self.found.rows
        places, now = self.place, np.empty(len(rows), np.int64)
        for group, anchor in zip(self.groups, anchors, strict=True):
            now[group] = anchor
        changes: dict[tuple[int, ...], tuple[set[str], int]] = {}
        for name, rowid, _ in (mark for mark in marks.everyones() if mark[1] in places):
            pieces = np.unique(now[before := rows == rows[places[rowid]]]).tolist()
            for piece in set(pieces) - {int(now[places[rowid]])}:
                marks.copy(rowid, piece)
            if (gained := int(np.isin(now, pieces).sum() - before.sum())) or pieces[1:]:
                changes.setdefault(tuple(pieces), (set(), gained))[0].add(name)
        for anchored, (names, gained) in changes.items():
            ids = [min(view.id for view in reader.detections_of([anchor])) for anchor in anchored]
            audit.append(self.store, "track", None, subjects=sorted(names), ids=ids, gained=gained)
            said = [f"is now {len(ids)} sightings, which all keep the mark"] * (len(ids) > 1)
            said += [f"has gained {counted(gained, 'new view')}; check them with `abos show`"] * bool(gained)
            which = " and ".join(map(sighting_name, ids))
            notes.info(f"{which}: a sighting that is marked for {', '.join(sorted(names))} {', and '.join(said)}.")


def settle(
    store: Store,
    rowids: Collection[int],
    full: FullEmbeddings | None,
    *,
    anew: bool = False,
    by_reviewer: bool = False,
    anchors: Collection[int] = (),
) -> bool:
    """Bring these detections' sightings up to date, within a transaction. Returns whether any has changed.

    Those that keep their views keep their summary, unless it is made `anew`. `anchors` are ids to bring back.
    """
    work = _Settling(store, rowids)
    found, seeds = work.found, np.isin(work.found.rowids, list(rowids))
    sizes: dict[int, int] = defaultdict(int, zip(*np.unique(found.track_ids, return_counts=True), strict=True))
    chosen, summaries, alone, same = [work.anchor(group, anchors) for group in work.groups], [], list[int](), set[int]()
    for group, anchor in zip(work.groups, chosen, strict=True):
        if not work.is_sighting(group):
            alone += [anchor] * bool(found.track_ids[group[0]])
        elif (found.track_ids[group] == anchor).all() and sizes[anchor] == len(group):
            same.add(anchor)
            summaries += [work.summary(group, anchor, full)] if anew and seeds[group].any() else []
        else:
            summaries.append(work.summary(group, anchor, full))
    if not by_reviewer:
        work.keep_marks_whole(chosen)
    if full:
        full.save()
    return Sightings(store).put(summaries, set(found.track_ids.tolist()) - same - {0}, alone)


def _store_tracks(store: Store, found: VideoDetections, tracks: Iterable[Track], provisional: bool) -> None:
    Sightings(store).set_parts((found.rowids[track].tolist() for track in tracks), provisional)


def track_video(store: Store, content: int, embed: Embed | None) -> bool:
    """Track a whole video, and return whether its sightings changed. Needs the writer's lock, and no transaction.

    A track that a reviewer has marked or corrected keeps its views, whatever the tracker now makes of them.
    Without `embed`, the sightings have only their quick embeddings.
    """
    sightings, full = Sightings(store), FullEmbeddings(store, embed) if embed else None
    views = views_of(store, found := sightings.detections(content))
    tracks = find_tracks(views, sightings.timing(content)[0], store.info().inference)
    if full and full.in_use:  # ahead of the transaction, so that nobody waits for the network
        full.of([rowid for track in tracks for rowid in found.rowids[clearest_views(views, track)].tolist()])
    with store.transaction():  # so that no mark is made between reading the marks and storing the tracks
        if decided := list(sightings.decided()):
            now = sightings.with_rowids(found.rowids.tolist())
            kept = np.isin(now.rows, decided)
            earlier = np.where(kept, np.where(now.parts != 0, np.abs(now.parts), now.rowids), now.parts.clip(0))
            tracks = keeping(tracks, views, earlier, np.isin(earlier, earlier[kept]))
        _store_tracks(store, found, tracks, provisional=False)
        sightings.drop_empty(content)
        return settle(store, found.rowids.tolist(), full, anew=True)


def track_so_far(store: Store, content: int, first_frame: int) -> None:
    """Track the untracked detections from a frame on, so that a long video can be searched while it is indexed."""
    sightings = Sightings(store)
    with store.transaction():
        found = sightings.detections(content, first_frame, untracked=True)
        found = found[~np.isin(found.rows, list(sightings.decided()))]
        tracks = find_tracks(views_of(store, found), sightings.timing(content)[0], store.info().inference)
        _store_tracks(store, found, tracks, provisional=True)
        settle(store, found.rowids.tolist(), None)


def summarise_again(store: Store, anchors: list[int], embed: Embed) -> None:
    """Keep these sightings' views, and recompute their embeddings after those of their views have changed."""
    for start in range(0, len(anchors), BLOCKS):
        with store.transaction():
            settle(store, anchors[start : start + BLOCKS], FullEmbeddings(store, embed), anew=True)


def detach(store: Store, contents: list[int], embed: Embed) -> None:
    """Cut the sightings that go on from these contents into others, within a transaction. The rest keep their marks."""
    links, corrections, inside = Links(store), Corrections(store), set(contents)
    links.replace(cut := [link for link in links.of(contents) if not {link.out_of, link.into} <= inside], ())
    pairs = [link[:2] for link in cut]
    for join in (x for x in corrections.all() if x.kind == "join"):
        pair = join.detection or 0, join.other or 0
        if not inside.isdisjoint(Sightings(store).with_rowids(pair).contents.tolist()):
            corrections.remove(join)
            pairs.append(pair)
    if pairs:
        settle(store, [rowid for pair in pairs for rowid in pair], FullEmbeddings(store, embed))
