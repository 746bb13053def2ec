"""Single pictures, redacted by the same rules as clips: a detection's frame, and a crop of one person."""

from contextlib import suppress

from abos.export.interpolation import InterpolatedTrack
from abos.export.occlusion import OCCLUDED
from abos.export.ownership import pixels_of
from abos.export.redaction import Figure, FramePeople, as_boxes, redacted
from abos.export.redactor import STILL_FOUND, Redactor
from abos.store import SourceError, opened_source
from abos_models.outlines.segmenter import Segmenter
from abos_models.pictures import Pixels


def redacted_still(redactor: Redactor, pixels: Pixels) -> tuple[Pixels, str | None]:
    """The frame of the redactor's detection, and any doubt about it. In video, the frames around it count too."""
    found, number = redactor.found, redactor.found.frame or 0
    if found.frame is not None and number not in redactor.seen:
        with suppress(SourceError), opened_source(found.file, rehash=False) as source:
            redactor.learn_background(source, number, number, lambda: None)
            redactor.watch(InterpolatedTrack(redactor.reader, found, OCCLUDED, one_view=True).frames(source))
    if number not in redactor.seen:
        redactor.watch_still(pixels)
    for _ in range(2):
        if redactor.check(number, result := redactor.redacted(number, pixels)):
            return result, redactor.doubt(number)
    return result, STILL_FOUND


def redacted_crop(segmenter: Segmenter, crop: Pixels) -> Pixels:
    """A crop in which only the outline of the person who fills it is sharp."""
    (box,) = as_boxes([(0, 0, crop.shape[1], len(crop))])
    outline = pixels_of(segmenter, crop, box)
    return redacted(crop, FramePeople(Figure(box, outline.window, outline.own), tallest=len(crop)))[0]
