"""Tracking across the seams between files: a recorder's consecutive videos, and a burst of stills.

Each video has been tracked by itself. The tracker now runs on the seconds around each seam, and where one of its
tracks crosses, the tracks on either side are linked.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from abos.index.sightings import Embed, settle, views_of
from abos.media import MAX_SEAM, TRACK_OFFSET, later, seconds_between
from abos.store import File, FullEmbeddings, Link, Links, Reader, Sightings, Store, VideoDetections, files_in_order
from abos.tracking import MAX_OCCLUDED_GAP, find_tracks, grouped

BURST = 5.0  # seconds between two stills of one burst
BATCH, CONTEXT = 128, 3  # seams that are tracked together, and further files on each side that the tracker sees
SAME_SECOND = 0.3  # seconds between stills whose times, given to the second, are the same


def _is_timed(file: File) -> bool:
    return bool(file.began and not (file.lapse or file.untimed) and (file.length or not file.fps))


def _gap(before: File, after: File) -> float:
    assert before.began and after.began
    return seconds_between(before.began, after.began) - (before.length or 0)


def _recordings(files: list[File]) -> Iterator[list[File]]:
    """The runs of one camera's files that follow each other without a gap."""
    for video in True, False:
        ordered = files_in_order(file for file in files if bool(file.fps) == video)
        ordered = list({file.content: file for file in ordered}.values())  # copies count once
        gaps = np.array([_gap(*pair) for pair in pairwise(ordered)])
        # A folder of videos that overlap holds several cameras, and without names there is no telling them apart.
        if ordered and (ordered[0].camera or gaps.min(initial=0) >= -MAX_SEAM):
            breaks = np.flatnonzero(np.abs(gaps) > (MAX_SEAM if video else BURST)) + 1
            yield from (ordered[start:end] for start, end in pairwise([0, *breaks.tolist(), len(ordered)]))


def _with_neighbours(reader: Reader, changed: list[File]) -> Iterator[list[File]]:
    """For each camera, or folder of files without one: its changed files, and the others that may adjoin them."""

    def camera_of(file: File) -> str | Path:
        return file.camera or file.path.parent

    cameras: dict[str | Path, list[File]] = defaultdict(list)
    for file in filter(_is_timed, changed):
        cameras[camera_of(file)].append(file)
    for camera, files in cameras.items():
        first, *_, last = files_in_order(files) * 2
        assert first.began and last.began
        near = map(
            reader.file, Links(reader.store).files_near(first.camera, first.began, later(last.began, last.length or 0))
        )
        yield list(
            {file.id: file for file in (*files, *near) if camera_of(file) == camera and _is_timed(file)}.values()
        )


def _around_seams(store: Store, files: list[File]) -> tuple[VideoDetections, np.ndarray, float]:
    """The detections near the seams in order of time, their seconds from the first file's start, and their rate."""
    starts = [0.0]
    for before, after in pairwise(files):  # names give times to the second, so files may seem to overlap
        starts.append(starts[-1] + (before.length or 0) + max(_gap(before, after), 0 if before.fps else SAME_SECOND))
    start_of = {file.content or 0: start for file, start in zip(files, starts, strict=True)}
    found = Sightings(store).at_ends(start_of, MAX_OCCLUDED_GAP)
    times = np.array([start_of[content] for content in found.contents.tolist()]) + np.nan_to_num(found.seconds)
    order = np.argsort(times := times + TRACK_OFFSET * found.video_tracks, kind="stable")
    return found[order], times[order], min(file.fps or 1 / np.diff(starts).max() for file in files)


def _crossings(store: Store, files: list[File]) -> Iterator[Link]:
    """For each track that crosses a seam, a view of the track on either side."""
    found, times, fps = _around_seams(store, files)
    parts, taken = np.where(found.parts != 0, found.parts, found.rowids), set[tuple[int, bool]]()
    ends = {int(parts[rows[0]]): (times[rows[0]], times[rows[-1]]) for rows in grouped(parts)}
    for track in find_tracks(views_of(store, found, times), fps, store.info().inference):
        for before, after in pairwise(track[rows] for rows in grouped(found.contents[track])):
            one, other = (Counter(parts[rows].tolist()).most_common(1)[0][0] for rows in (before, after))
            # If either has views nearer the seam than this track has, the two runs of the tracker disagree.
            overrun = max(ends[one][1] - times[before[-1]], times[after[0]] - ends[other][0])
            if overrun <= 2 / fps and taken.isdisjoint(sides := {(one, True), (other, False)}):
                taken |= sides
                rows = [before[parts[before] == one][-1], after[parts[after] == other][0]]
                yield Link(*found.rowids[rows].tolist(), *found.contents[rows].tolist())


def _new_links(store: Store, run: list[File], changed: set[int]) -> Iterator[Link]:
    """The links across those of a recording's seams that have a changed file on either side."""
    places = [place for place, file in enumerate(run) if file.content in changed]
    for start in range(max(0, places[0] - 1), min(places[-1] + 1, len(run) - 1), BATCH):
        own = {file.content for file in run[start + 1 : start + 1 + BATCH]}
        if not changed.isdisjoint({run[start].content, *own}):
            crossings = _crossings(store, run[max(0, start - CONTEXT) : min(start + BATCH, places[-1]) + CONTEXT + 2])
            yield from (x for x in crossings if x.into in own and not changed.isdisjoint((x.out_of, x.into)))


def _allowed(store: Store, links: list[Link], rows: dict[int, int], decided: set[int]) -> Iterator[Link]:
    """The links by which a reviewer's decision spreads to no other sighting, only to tracks that are new."""
    new = Links(store).unlinked({content for link in links for content in (link.out_of, link.into)})
    ends = [end for link in links for end in ((link.earlier, link.out_of), (link.later, link.into))]
    # For each row, those rows that it is linked with so far and that a reviewer may have seen.
    known = {rows[rowid]: set[int]() for rowid, _ in ends}
    known |= {rows[rowid]: {rows[rowid]} for rowid, content in ends if content not in new or rows[rowid] in decided}
    for link in links:  # in order of time, so the later row is always the chain's new end
        earlier, later = known[rows[link.earlier]], known[rows[link.later]]
        if not (earlier and later and earlier != later and not decided.isdisjoint(earlier | later)):
            earlier |= later
            known[rows[link.later]] = earlier
            yield link


def link_files(store: Store, embed: Embed, everything: bool = False) -> None:
    """Track across the seams of the files that are new or changed. Needs the writer's lock, and no transaction."""
    reader, links, sightings = Reader(store), Links(store), Sightings(store)
    files = [reader.file(number) for number in links.changed_files(everything)]
    changed = {file.content or 0 for file in files}
    runs = [run for group in _with_neighbours(reader, files) for run in _recordings(group)]
    runs = [run for run in runs if any(file.content in changed for file in run)]
    new = [link for run in runs for link in _new_links(store, run, changed)]
    run_of = {file.content: number for number, run in enumerate(runs) for file in run}
    with store.transaction():
        old, decided = links.of(changed), sightings.decided()
        ends = sightings.with_rowids({rowid for link in (*old, *new) for rowid in link[:2]})
        rows = dict(zip(ends.rowids.tolist(), ends.rows.tolist(), strict=True))
        # A marked or corrected sighting keeps its links, for as long as its files are one recording.
        stale = [x for x in old if rows[x.earlier] not in decided or run_of.get(x.out_of, -1) != run_of.get(x.into)]
        links.replace(stale, list(_allowed(store, new, rows, decided)))
    for start in range(0, len(rowids := list(rows)), BATCH):
        with store.transaction():
            settle(store, rowids[start : start + BATCH], FullEmbeddings(store, embed))
    with store.transaction():
        links.set_order(changed, ((a.content or 0, b.content or 0) for run in runs for a, b in pairwise(run)))
