"""Single pictures, redacted by the same rules as clips: a detection's frame, and a crop of one person."""

from contextlib import suppress

from abos.export.interpolation import key_of
from abos.export.occlusion import OCCLUDED
from abos.export.ownership import pixels_of
from abos.export.redaction import Figure, FramePeople, as_boxes, redacted
from abos.export.redactor import LOST, STILL_FOUND, Redactor
from abos.export.sequence import FrameSequence
from abos.store import Detection, SourceError
from abos_models.outlines.segmenter import Segmenter
from abos_models.pictures import Pixels


def redacted_still(redactor: Redactor, view: Detection, pixels: Pixels) -> tuple[Pixels, str | None]:
    """The frame of one of the sighting's views, and any doubt about it. In video, the frames around it count too."""
    if view.frame is not None and key_of(view) not in redactor.seen:
        redactor = redactor.afresh()
        with suppress(SourceError):
            redactor.learn_background([(view.file, view.frame, view.frame)], lambda: None)
            redactor.watch(shown for _, shown in FrameSequence(redactor.reader, view, [[view]], OCCLUDED).frames())
    if (key := key_of(view)) not in redactor.seen:
        redactor.watch_still(view, pixels)
    for _ in range(2):
        if redactor.check(key, result := redactor.redacted(key, pixels)):
            return result, redactor.doubt(key) if redactor.seen[key].subject else LOST
    return result, STILL_FOUND


def redacted_crop(segmenter: Segmenter, crop: Pixels) -> Pixels:
    """A crop in which only the outline of the person who fills it is sharp."""
    (box,) = as_boxes([(0, 0, crop.shape[1], len(crop))])
    outline = pixels_of(segmenter, crop, box)
    return redacted(crop, FramePeople(Figure(box, outline.window, outline.own, outline.heads), tallest=len(crop)))[0]
