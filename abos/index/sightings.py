"""Running the tracker on a video's stored detections, and storing its tracks as sightings.

It needs the database alone, so a video can be tracked again without its file.
"""

import numpy as np

from abos.media import ASSUMED_RATE
from abos.store import Marks, Sightings, Store, TrackSummary, VideoDetections, embeddings_of
from abos.tracking import Track, Tracker, split_at_marks


class _StoredVideo:
    def __init__(self, store: Store, content: int, detections: VideoDetections) -> None:
        self.store, self.detections = store, detections
        self.fps, self.last_frame = Sightings(store).timing(content)
        self.tracker = Tracker(
            frames=detections.frames,
            times=np.where(np.isnan(detections.seconds), detections.frames / ASSUMED_RATE, detections.seconds),
            boxes=detections.boxes,
            confidences=detections.confidences,
            embeddings=lambda rows: embeddings_of(store, detections.rowids[rows].tolist()),
        )

    def tracks(self) -> list[Track]:
        return self.tracker.tracks(self.fps, self.store.info().inference.same_sighting)

    def summary(self, track: Track) -> TrackSummary:
        tracker, rowids = self.tracker, self.detections.rowids[track]
        clearest = int(rowids[(tracker.quality[track] * self.detections.keyframes[track]).argmax()])
        static = tracker.is_static_object(track, self.last_frame)
        return TrackSummary(rowids.tolist(), clearest, tracker.embedding(track), static)


def track_video(store: Store, content: int) -> bool:
    """Track a whole video, and return whether its sightings changed. Needs the writer's lock, and no transaction."""
    sightings = Sightings(store)
    video = _StoredVideo(store, content, detections := sightings.detections(content))
    tracks = video.tracks()
    with store.transaction():  # so that no mark is made between reading the marks and storing the tracks
        if rowids := Marks(store).rowids_in(content):
            marked = np.isin(detections.rowids, list(rowids))
            tracks = [part for track in tracks for part in split_at_marks(track, detections.track_ids, marked)]
        return sightings.put(content, map(video.summary, tracks), replace=True)


def track_so_far(store: Store, content: int, first_frame: int) -> None:
    """Track the untracked detections from a frame on, so that a long video can be searched while it is indexed."""
    sightings = Sightings(store)
    video = _StoredVideo(store, content, sightings.detections(content, first_frame, untracked=True))
    summaries = list(map(video.summary, video.tracks()))
    with store.transaction():
        sightings.put(content, summaries, replace=False)


def summarise_again(store: Store, content: int) -> None:
    """Keep a video's tracks, and recompute their embeddings after its detections' were repaired."""
    sightings = Sightings(store)
    video = _StoredVideo(store, content, detections := sightings.detections(content))
    order = np.argsort(ids := detections.track_ids, kind="stable")
    tracks = np.split(order, np.flatnonzero(np.diff(ids[order])) + 1)
    with store.transaction():
        sightings.put(content, (video.summary(track) for track in tracks if ids[track[0]]), replace=True)
