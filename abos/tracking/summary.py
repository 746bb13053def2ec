"""What a track amounts to: its clearest views, how it ended, and whether it is a visit at all.

Distances are in body heights.
"""

from typing import Literal

import numpy as np

from abos.tracking.merging import FEWEST_VIEWS, MIN_STATIC_DETECTIONS, is_static
from abos.tracking.views import Track, Views

MOST_CLEAREST, VIEWS_PER_CLEAREST = 3, 12
STATIC_SHARE = 0.8  # of its files, for which a static object must be in view
NEAR_THE_EDGE, AHEAD = 0.1, 1.5  # someone has left who would be this near the edge within so many seconds
APPROACHING = 0.1  # the least speed towards an edge, in a second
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
    return not (clear & ~views.cut_at_side[track]).any()


def exit_of(views: Views, track: Track) -> Literal["left", "hidden"] | None:
    """Whether the person went out at the picture's edge, or out of sight within it. None if that is not known."""
    last = track[-3:]
    if np.isnan(margins := views.margins[last[-1]]).any():
        return None
    first_box, box = views.boxes[last[[0, -1]]]
    step = np.diff(views.times[last]).max(initial=0) or 1  # a burst's stills have no seconds
    velocity = (box - first_box).reshape(2, 2).mean(0) / max(1, box[3] - box[1]) / (step * max(1, len(last) - 1))
    towards = np.hstack([-velocity, velocity])
    arriving = (towards >= APPROACHING) & (margins - max(AHEAD, step) * towards <= NEAR_THE_EDGE)
    return "left" if arriving.any() or views.cut_at_side[last[-1]] else "hidden"
