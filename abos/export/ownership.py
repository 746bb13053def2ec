"""Telling a person's pixels from their neighbours', by outline and by colour. Contested pixels are nobody's."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from abos.export.bystanders import Detected, not_among
from abos.export.heads import CORE, TOUCHING, Heads, heads_in, with_lower_heads
from abos.export.redaction import NOBODY, OWN, SURELY_OWN, Mask, dilated
from abos_models.boxes import intersection, iou
from abos_models.outlines.segmenter import Outline, Segmenter, Window, window_of
from abos_models.pictures import Floats, Pixels

CLAIMED = 0.5  # a pixel is contested if it is this likely to be someone else's
# A pixel that is only this likely to be theirs shows too, if it is so unlikely, or so much less, to be another's.
FRINGE, UNCLAIMED, ODDS = 0.2, 0.1, 2.0
SPECK = 0.03  # the share of their largest part, below which a part that is apart from it is hidden
SEAM = 0.008  # of the person's height: the strip beside someone else's pixels that is hidden too
WITHIN = 0.85  # a box is of the same person again if this share of its outline is surely theirs
HEAD = np.array([0.25, 0, 0.75, 0.16], np.float32)  # where a head is in a box, as shares of its width and height
SAME_SHAPE = 0.55  # the IoU of two boxes of one person, once their tops are level
KNOWN = 0.5  # the IoU of a bystander's boxes in frames that follow each other
BEHIND = 0.04  # of the person's height, by which the feet of someone behind them are higher
ALONE = 0.02  # the most that is contested of the outline of someone who stands alone
LEVELS, RARE = 16, 5e-4  # a colour histogram's bins in each channel; and the share below which a colour is foreign


@dataclass(frozen=True)
class Ownership:
    window: Window
    own: Floats  # the probability that each pixel in the window is the person's. It is 0 where that is contested
    outlined: int  # how many pixels their outline had, with the contested ones
    others: Floats  # the boxes that are of other people
    alone: bool
    heads: Heads


def head_of(box: Floats) -> Floats:
    return np.tile(box[:2], 2) + HEAD * np.tile(box[2:] - box[:2], 2)


def _is_shifted_down(other: Floats, box: Floats) -> bool:
    """Detectors tend to find someone again, lower down. A child in front would have a smaller box."""
    raised = other - (other[1] - box[1]) * np.array([0, 1, 0, 1], np.float32)
    return bool(other[1] > box[1] and iou(box, raised) >= SAME_SHAPE)


def second_head(other: Floats, box: Floats) -> Floats | None:
    """Where the head in the `other` box is, if that cannot be the head or the body of the person in `box`."""
    return None if intersection(head_of(box), head_of(other)) or _is_shifted_down(other, box) else head_of(other)


def _is_headless(other: Floats, theirs: Outline, own: Floats) -> bool:
    """Whether all that the `other` box outlines where its head should be is surely the person's."""
    extra, head = np.zeros(own.shape, bool), window_of(head_of(other), own.shape)
    extra[theirs.window] = (theirs.own >= OWN) & (own[theirs.window] < SURELY_OWN)
    return bool(extra[head].sum() <= (1 - WITHIN) * extra[head].size)


def _is_behind(other: Floats, box: Floats) -> bool:
    return bool(other[3] < box[3] - BEHIND * (box[3] - box[1]))


def _strays(shown: Mask, heads: Heads, window: Window) -> Mask:
    """The parts of an outline that are apart from the body, and are tiny, or are beside the head and not of it."""
    _, parts, stats, middles = cv2.connectedComponentsWithStats(shown.view(np.uint8))
    sizes = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
    stray = sizes < SPECK * sizes.max()
    if heads.own is not None:
        across, down = (middles - heads.own + np.array([window[1].start, window[0].start])).T / heads.radius
        stray |= (np.abs(across) > CORE) & (down < TOUCHING) & (sizes < sizes.max())
    return np.asarray(stray[parts] & shown)


def pixels_of(
    segmenter: Segmenter, pixels: Pixels, box: Floats, others: Detected | None = None, earlier: Floats = NOBODY
) -> Ownership:
    """The person's outline, without what the outlines in the `others` boxes claim.

    A box that continues one of the `earlier` bystanders is never taken for the person. One that nothing continues
    makes its claim all the same, since the two may have been detected as one.
    """
    outline, (own, claims) = segmenter.outline(pixels, box), np.zeros((2, *pixels.shape[:2]), np.float32)
    own[outline.window], claims[outline.window] = outline.own, outline.other
    detected, certain = (others.boxes, others.sure) if others else (NOBODY, np.empty(0, bool))
    boxes = np.vstack([detected, not_among(earlier, detected)])
    people = np.ones(len(boxes), bool)
    for index in np.flatnonzero(intersection(box, boxes) > 0):
        theirs = segmenter.outline(pixels, other := boxes[index])
        surely_own, outlined = own[theirs.window] >= SURELY_OWN, theirs.own >= OWN
        known = bool((iou(other, earlier) >= KNOWN).any()) and not _is_behind(other, box)
        sure = index >= len(detected) or certain[index]
        same = not known and outlined.any() and surely_own[outlined].mean() >= WITHIN
        repeat = _is_shifted_down(other, box)
        if same and (repeat or not sure):
            people[index] = False
            continue
        # In a box that is mostly covered by the person, the network tends to outline the person again.
        headless = repeat and _is_headless(other, theirs, own)
        people[index] = not headless
        overruled = surely_own & (same or headless or _is_behind(other, box))
        claims[theirs.window] = np.maximum(claims[theirs.window], theirs.own * ~overruled)
        # It may also have merged the two, so a second head is hidden whatever it says.
        if sure and overruled[outlined].any() and (head := second_head(other, box)) is not None:
            claims[window_of(head, claims.shape)] = 1
    contested = dilated(claims[outline.window] >= CLAIMED, max(1, round(SEAM * (box[3] - box[1]))))
    heads = with_lower_heads(heads_in(outline, box), segmenter, pixels, box, outline)
    contested |= heads.foreign(outline.window)
    size = int((outline.own >= OWN).sum())
    alone = (claims[window_of(box, claims.shape)] >= CLAIMED).sum() <= ALONE * size
    alone &= not intersection(box, earlier).any()
    fringe = (outline.own >= FRINGE) & (claims[outline.window] < np.maximum(UNCLAIMED, outline.own / ODDS))
    own = np.maximum(outline.own, OWN * fringe, dtype=np.float32) * ~contested
    own *= ~_strays(own >= OWN, heads, outline.window)
    return Ownership(outline.window, own, size, detected[people[: len(detected)]], bool(alone), heads)


class ColourModel:
    """A histogram of the colours that a person has shown while they stood alone."""

    def __init__(self) -> None:
        self.counts = np.zeros((LEVELS,) * 3, np.float32)

    @property
    def known(self) -> bool:
        return bool(self.counts.any())

    def learn(self, pixels: Pixels, own: Mask) -> None:
        self.counts += cv2.calcHist([pixels], [0, 1, 2], own.view(np.uint8), [LEVELS] * 3, [0, 256] * 3)

    def foreign(self, pixels: Pixels, within: Mask) -> Mask:
        """The patches `within` a mask whose colours are far from all that the person has shown."""
        # A colour counts for its neighbouring bins too.
        near = sliding_window_view(np.pad(self.counts, 1), (3, 3, 3)).sum((3, 4, 5))
        rare = (near < RARE * self.counts.sum())[tuple(np.moveaxis(pixels // (256 // LEVELS), 2, 0))] & within
        patches = cv2.morphologyEx(rare.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0
        return dilated(patches, 2) & within
