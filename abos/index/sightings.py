"""Running the tracker on a video's stored detections, and storing its tracks as sightings.

It needs the database alone, so a video can be tracked again without its file.
"""

from collections.abc import Callable

import numpy as np

from abos.media import ASSUMED_RATE, TRACK_OFFSET
from abos.store import (
    FullEmbeddings,
    Marks,
    Sightings,
    Store,
    TrackSummary,
    VideoDetections,
    embeddings_of,
    single_pass_of,
)
from abos.tracking import Track, Tracker, split_at_marks
from abos_models.pictures import Floats, Pixels, unit

FULL_WEIGHT = 0.25  # in a cascade: of a sighting's clearest views by the full embedder, against all by the quick one

Embed = Callable[[list[Pixels]], Floats]  # the full embedder


class _StoredVideo:
    def __init__(self, store: Store, content: int, detections: VideoDetections, embed: Embed | None = None) -> None:
        self.store, self.detections = store, detections
        self.fps, self.last_frame = Sightings(store).timing(content)
        self.full = FullEmbeddings(store, embed) if embed and store.info().network.cascade else None
        seconds = np.where(np.isnan(detections.seconds), detections.frames / ASSUMED_RATE, detections.seconds)
        self.tracker = Tracker(
            frames=detections.frames,
            times=seconds + TRACK_OFFSET * detections.video_tracks,
            boxes=detections.boxes,
            confidences=detections.confidences,
            embeddings=lambda rows: embeddings_of(store, detections.rowids[rows].tolist()),
            single_pass=lambda rows: single_pass_of(store, detections.rowids[rows].tolist()),
        )

    def tracks(self) -> list[Track]:
        return self.tracker.tracks(self.fps, self.store.info().inference.same_sighting)

    def stored_tracks(self) -> list[Track]:
        """The sightings as the store has them now."""
        order = np.argsort(ids := self.detections.track_ids, kind="stable")
        return [track for track in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1) if ids[track[0]]]

    def _clearest(self, track: Track) -> list[int]:
        return self.detections.rowids[self.tracker.clearest(track)].tolist()

    def embed_clearest(self, tracks: list[Track]) -> None:
        """Ahead of `put`, so that the networks do not run within its transaction."""
        if self.full:
            self.full.of([rowid for track in tracks for rowid in self._clearest(track)])

    def _summary(self, track: Track) -> TrackSummary:
        tracker, rowids = self.tracker, self.detections.rowids[track]
        clearest = int(rowids[(tracker.quality[track] * self.detections.keyframes[track]).argmax()])
        embedding = tracker.embedding(track)
        if self.full and (chosen := self._clearest(track)):
            embedding = unit(embedding + FULL_WEIGHT * (unit(self.full.of(chosen).sum(0)) - embedding))
        return TrackSummary(rowids.tolist(), clearest, embedding, tracker.is_static_object(track, self.last_frame))

    def put(self, content: int, tracks: list[Track], replace: bool) -> bool:
        """Within a transaction."""
        changed = Sightings(self.store).put(content, map(self._summary, tracks), replace)
        if self.full:
            self.full.save()
        return changed


def track_video(store: Store, content: int, embed: Embed, keep_marked: bool = False) -> bool:
    """Track a whole video, and return whether its sightings changed. Needs the writer's lock, and no transaction.

    With `keep_marked`, a sighting that a reviewer has marked keeps its views, whatever the tracker makes of them.
    """
    video = _StoredVideo(store, content, detections := Sightings(store).detections(content), embed)
    video.embed_clearest(tracks := video.tracks())
    with store.transaction():  # so that no mark is made between reading the marks and storing the tracks
        if rowids := Marks(store).rowids_in(content):
            marked = np.isin(detections.rowids, list(rowids))
            tracks = [part for track in tracks for part in split_at_marks(track, detections.track_ids, marked)]
            if keep_marked:
                kept = [track for track in video.stored_tracks() if marked[track].any()]
                kept_rows = np.array([row for track in kept for row in track])
                rest = (track[~np.isin(track, kept_rows)] for track in tracks)
                tracks = [*filter(len, rest), *kept]
        return video.put(content, tracks, replace=True)


def track_so_far(store: Store, content: int, first_frame: int) -> None:
    """Track the untracked detections from a frame on, so that a long video can be searched while it is indexed."""
    video = _StoredVideo(store, content, Sightings(store).detections(content, first_frame, untracked=True))
    tracks = video.tracks()
    with store.transaction():
        video.put(content, tracks, replace=False)


def summarise_again(store: Store, content: int, embed: Embed) -> None:
    """Keep a video's tracks, and recompute their embeddings after its detections' were repaired."""
    video = _StoredVideo(store, content, Sightings(store).detections(content), embed)
    video.embed_clearest(tracks := video.stored_tracks())
    with store.transaction():
        video.put(content, tracks, replace=True)
