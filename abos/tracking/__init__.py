"""Detections to tracks, and tracks to sightings. Arrays in and out: it opens no file and no store."""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports

if TYPE_CHECKING:
    from abos.tracking.corrections import corrected
    from abos.tracking.merging import MAX_OCCLUDED_GAP, is_same_static_object
    from abos.tracking.summary import clearest_views, exit_of, is_fragment, is_static_object
    from abos.tracking.tracker import find_tracks, keeping
    from abos.tracking.views import Track, Views, grouped
else:
    __getattr__ = lazy_exports(__name__)
