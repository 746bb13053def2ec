"""Finding the subject in a frame, by position and appearance."""

from collections import deque
from itertools import chain

import numpy as np

from abos.export.appearance import Appearance
from abos.export.bystanders import SUPPRESSED, Detected
from abos.export.ownership import ColourModel, pixels_of
from abos.export.redaction import OWN, PAINT, SURELY_OWN, Figure, FramePeople, Mask
from abos.export.tracklets import Hint
from abos_models.boxes import area, intersection, iou
from abos_models.encoder import NARROWEST, Encoder
from abos_models.outlines.segmenter import Segmenter
from abos_models.pictures import Floats, Pixels

NEAR = 0.35  # the least IoU of the subject's box with where they are expected
MOST_CANDIDATES, MOST_LOOKS = 3, 200
TALLER = 1.15  # a box that is this much taller than the subject's last few may be around two people
GROWTH = 1.01  # allowed for from frame to frame, since they may be coming nearer
ALLOWANCE = 0.15  # by which the cosine of someone who is partly hidden may fall short of `same_sighting`
UNCHANGED = 0.7  # the least cosine of someone's embeddings in frames that follow each other
MOST_FOREIGN = 0.25  # the share of their outline that may have colours which the subject has not shown
SHARED = 0.3  # the share of the subject's box within someone else's, from which it may be outlined as theirs
LEAST_SHOWN = 0.06  # of the box's area
CONTESTED = 0.5  # a frame is listed if this share of the subject's outline had to be hidden

MOSTLY_HIDDEN = "someone else may overlap most of the person, and both are hidden there"


def _among(boxes: Floats, others: Floats) -> Mask:
    return np.asarray((iou(boxes[:, None], others) > SUPPRESSED).any(1))


class SubjectFinder:
    """It learns the subject's colours as it goes, so give it a clip's frames in order."""

    def __init__(self, encoder: Encoder, segmenter: Segmenter, appearance: Appearance) -> None:
        self.encoder, self.segmenter, self.appearance, self.colours = encoder, segmenter, appearance, ColourModel()
        self.heights: deque[float] = deque(maxlen=15)
        self.looks: deque[Floats] = deque(maxlen=MOST_LOOKS)  # their embeddings where nobody could be taken for them
        self.latest: Floats | None = None  # their embedding in the last frame, if they were recognised there

    def _embedding(self, pixels: Pixels, box: Floats) -> Floats:
        return self.encoder.embed_boxes(pixels, box[None], quick=True)[0]

    def _recognises(self, pixels: Pixels, box: Floats, latest: Floats | None, alone: bool, hint: Hint) -> bool:
        """A box needs less of a likeness if it is `alone`, or hardly differs from the one that was just recognised.

        One that is linked to the subject's views both before and after need only not look like someone else.
        """
        embedding = self._embedding(pixels, box)
        follows = latest is not None and float(embedding @ latest) >= UNCHANGED
        linked = hint.own is not None and bool(iou(box, hint.own) > SUPPRESSED)
        fits = self.appearance.fits(embedding, ALLOWANCE * (follows or alone or linked), self.looks)
        if fits := fits or bool(linked and hint.confirmed and not self.appearance.is_rival(embedding)):
            self.latest = embedding
            if linked and alone:  # they may turn away from how they look in the chosen view
                self.looks.append(embedding)
        return fits

    def _as_subject(
        self, pixels: Pixels, box: Floats, others: Detected, earlier: Floats, recognised: bool
    ) -> FramePeople | None:
        """What would show must look like the subject by itself, unless the box was `recognised` and is theirs alone.

        A box that holds two people may be recognised by one, and outlined as the other.
        """
        owned = pixels_of(self.segmenter, pixels, box, others, earlier)
        own, around = owned.own, pixels[owned.window]
        if recognised and owned.alone:
            self.colours.learn(around, own >= SURELY_OWN)
        elif self.colours.known:
            foreign = self.colours.foreign(around, own >= OWN)
            if not recognised and foreign.sum() > MOST_FOREIGN * (own >= OWN).sum():
                return None
            own = own * ~foreign
        if (shown := own >= OWN).sum() < LEAST_SHOWN * area(box):
            return None
        if not recognised or (intersection(box, np.vstack([owned.others, earlier])) > SHARED * area(box)).any():
            erased = pixels.copy()
            erased[owned.window][~shown] = PAINT
            embedding = self._embedding(erased, box)
            fits = self.appearance.fits(embedding, ALLOWANCE, self.looks)
            if self.appearance.is_rival(embedding) if recognised else not fits:
                return None
        doubt = MOSTLY_HIDDEN if shown.sum() < (1 - CONTESTED) * owned.outlined else None
        return FramePeople(Figure(box, owned.window, own, owned.heads), owned.others, doubt=doubt)

    def _unmerged(self, box: Floats, neighbours: Floats) -> Floats:
        """A box that grows at once towards a neighbour lower down is around both, and is cut back."""
        usual = max(self.heights, default=np.inf)  # the shorter ones may be of their upper body alone
        lower = neighbours[neighbours[:, 1] > box[1] + (TALLER - 1) * usual]
        merged = box[3] - box[1] > TALLER * usual and (intersection(box, lower) > 0).any()
        return np.array([*box[:3], box[1] + usual], np.float32) if merged else box

    def find(
        self, pixels: Pixels, found: Detected, expected: Floats, present: bool, earlier: Floats, hint: Hint
    ) -> FramePeople:
        """The subject is the best box near one of the `expected` that has their appearance. The rest are bystanders.

        Someone who is partly hidden may have no box. So if they must be `present`, the first expected one is tried.
        `earlier` are the bystanders of the last few frames, who are still there if they have lost their box.
        """
        latest, self.latest = self.latest, None
        overlap = iou(expected[:, None], found.boxes).max(0, initial=0)
        overlap[_among(found.boxes, hint.others)] = 0
        near = [n for n in np.argsort(-overlap * found.confidences) if overlap[n] >= NEAR][:MOST_CANDIDATES]
        sized = [(self._unmerged(box, earlier), box) for box in found.boxes[near]]
        sized.sort(key=lambda pair: pair[0] is not pair[1])
        apart = [(box, found.others_than(whole)) for box, whole in sized]
        guessed = expected[: int(present)].clip(0, pixels.shape[1::-1] * 2).astype(np.float32)
        guessed = guessed[~_among(guessed, hint.others)]
        candidates = chain(
            (
                (box, others, True)
                for box, others in apart
                if self._recognises(
                    pixels, box, latest, not intersection(box, np.vstack([others.boxes, earlier])).any(), hint
                )
            ),
            ((box, others, False) for box, others in apart),
            ((self._unmerged(x, earlier), found, False) for x in guessed if (x[2:] - x[:2] >= NARROWEST).all()),
        )
        for box, others, recognised in candidates:
            if seen := self._as_subject(pixels, box, others, earlier, recognised):
                self.heights.append(float(box[3] - box[1]) * GROWTH)
                return seen
        return FramePeople(None, found.boxes)
