"""Single pictures, redacted by the same rules as clips: a detection's frame, and a crop of one person."""

from contextlib import suppress

import numpy as np

from abos.export.bystanders import Detected
from abos.export.interpolation import key_of
from abos.export.occlusion import OCCLUDED, stored_neighbours, stored_occluded_heads
from abos.export.ownership import pixels_of
from abos.export.redaction import NOBODY, Figure, FramePeople, Mask, as_boxes, redacted
from abos.export.redactor import LOST, STILL_FOUND, Redactor
from abos.export.sequence import FrameSequence
from abos.media import decode_thumbnail
from abos.store import Detection, Reader, SourceError
from abos_models.boxes import area, intersection
from abos_models.outlines.segmenter import Segmenter
from abos_models.pictures import Floats, Pixels

SLIVER = 0.1  # the least share of a thumbnail that is in a neighbour's box, for them to be outlined in it


def redacted_still(redactor: Redactor, view: Detection, pixels: Pixels) -> tuple[Pixels, str | None]:
    """The frame of one of the sighting's views, and any doubt about it. In video, the frames around it count too."""
    if view.frame is not None and key_of(view) not in redactor.seen:
        redactor = redactor.afresh()
        with suppress(SourceError):
            redactor.learn_background([(view.file, view.frame, view.frame)], lambda: None)
            sequence = FrameSequence(redactor.reader, view, [[view]], OCCLUDED)
            steps = redactor.detect(shown for _, shown in sequence.frames())
            redactor.watch((shown for _, shown in sequence.frames()), steps)
    if (key := key_of(view)) not in redactor.seen:
        redactor.watch_still(view, pixels)
    for _ in range(2):
        if not redactor.failing([(key, result := redactor.redacted(key, pixels))]):
            return result, redactor.doubt(key) if redactor.seen[key].subject else LOST
    return result, STILL_FOUND


def redacted_crop(
    segmenter: Segmenter, crop: Pixels, others: Floats = NOBODY, hidden: Floats = NOBODY
) -> tuple[Pixels, Mask]:
    """A crop in which only the person who fills it is sharp, and which pixels those are. The boxes are in its own."""
    (box,), known = as_boxes([(0, 0, crop.shape[1], len(crop))]), np.ones(len(others), bool)
    owned = pixels_of(segmenter, crop, box, Detected(others, known.astype(np.float32), known))
    figure = Figure(box, owned.window, owned.own, owned.heads)
    return redacted(crop, FramePeople(figure, tallest=len(crop), hidden=np.vstack([hidden, owned.heads.carried_boxes])))


def redacted_thumbnail(segmenter: Segmenter, reader: Reader, found: Detection) -> tuple[Pixels, Mask]:
    """Without whoever the store knows to be in it."""
    view = reader.thumbnail_source(found)
    crop, (box,) = decode_thumbnail(reader.thumbnail(view.rowid)), as_boxes([view.box])
    others = stored_neighbours(reader, view)
    others, hidden = others[intersection(box, others) > SLIVER * area(box)], stored_occluded_heads(reader, view)
    corner, scale = np.tile(box[:2], 2), np.tile(crop.shape[1::-1] / (box[2:] - box[:2]), 2).astype(np.float32)
    return redacted_crop(segmenter, crop, (others - corner) * scale, (hidden - corner) * scale)
