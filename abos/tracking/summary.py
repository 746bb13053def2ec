"""What a track amounts to: its clearest views, how it ended, and whether it is a visit at all.

Distances are in body heights.
"""

from typing import Literal

import numpy as np

from abos.tracking.merging import FEWEST_VIEWS, MIN_STATIC_DETECTIONS, is_static
from abos.tracking.views import Track, Views

MOST_CLEAREST, VIEWS_PER_CLEAREST = 3, 12
STATIC_SHARE = 0.8  # of its files, for which a static object must be in view
NEAR_THE_EDGE, AHEAD = 0.1, 1.0  # someone has left who would be this near the edge within so many seconds
CLEAR_CONFIDENCE, CLEAR_OCCLUSION = 0.75, 0.15  # a view that is surer and less overlapped shows a whole person


def clearest_views(views: Views, track: Track) -> Track:
    """The best view in each stretch of the track. A short track gets none: such tracks are many, and few matter."""
    parts = min(MOST_CLEAREST, -(-(len(track) - FEWEST_VIEWS) // VIEWS_PER_CLEAREST))
    chosen = [part[views.quality[part].argmax()] for part in np.array_split(track, parts)] if parts > 0 else []
    return np.array(chosen, np.intp)


def is_static_object(views: Views, track: Track, share: float) -> bool:
    """Whether it stays in one place throughout, as a poster does. `share` is how much of its files it lasts."""
    return len(track) >= MIN_STATIC_DETECTIONS and share >= STATIC_SHARE and is_static(views.boxes[track])


def is_fragment(views: Views, track: Track, sure_confidence: float) -> bool:
    """Whether it is a glimpse without one clear view, or a doubtful box that never moves."""
    if len(track) >= FEWEST_VIEWS:
        return bool(np.median(views.confidences[track]) < sure_confidence) and is_static(views.boxes[track])
    clear = (views.confidences[track] >= CLEAR_CONFIDENCE) & (views.occlusion[track] <= CLEAR_OCCLUSION)
    return not (clear & ~(views.margins[track] <= 0)).any()


def exit_of(views: Views, track: Track) -> Literal["left", "hidden"] | None:
    """Whether the person went out at the picture's edge, or out of sight within it. None if that is not known."""
    margins = views.margins[track[-3:]]
    if np.isnan(margins).any():
        return None
    step = max(0, margins[0] - margins[-1]) / max(1, len(margins) - 1)  # towards the edge, from one view to the next
    seconds = np.diff(views.times[track[-3:]]).max(initial=0) or 1
    return "left" if margins[-1] - max(2, AHEAD / seconds) * step <= NEAR_THE_EDGE else "hidden"
