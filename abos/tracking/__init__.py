"""Detections to tracks, by association and tracklet merging. Arrays in and out: it opens no file and no store."""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports

if TYPE_CHECKING:
    from abos.tracking.merging import is_same_static_object
    from abos.tracking.tracker import Track, Tracker, split_at_marks
else:
    __getattr__ = lazy_exports(__name__)
