"""Which head in an outline is the person's. The outline network can merge two, but it seldom misses one."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from abos_models.outlines.segmenter import Outline, Segmenter, Window
from abos_models.pictures import Floats, Pixels

RADIUS = np.array([0.15, 0.062], np.float32)  # a head's half width is the larger of these shares of its box's sides
TALL = 1.25  # a head's height over its width
SAME = 0.5  # in radii: peaks that are nearer than this are one head
TOUCHING, LOWER = 3.0, 0.3  # in radii: the most between two heads that touch, and the least by which one is lower
CORE, AROUND = 1.2, 1.6  # in radii: what is surely the person's head, and what may be someone else's
CLEAR, RIVAL = 0.4, 0.15  # the least confidence of the person's head, and of a second one
IN_OUTLINE = 0.35  # a head could be the person's if its middle is this likely to be theirs
# To find a head on the person's body: by how much of its height their box is moved down, and the least confidence.
LOWERED, LOWER_HEAD = 0.25, 0.45
# To confirm it: how far down in a second box it is put, the least confidence there, and in radii how near it stays.
DEEPER, CONFIRMED, STEADY = 0.2, 0.3, 0.6
OWN_FACE = np.array([1.2, 2.6], np.float32)  # in radii: how far beside and below their head the person's own chin is


@dataclass(frozen=True)
class Heads:
    """The heads in and beside one person's outline, as x and y in the picture."""

    own: Floats | None  # None unless one is clear, and no other could be theirs
    others: Floats  # [K, 2]
    radius: float
    doubled: bool  # more than one could be theirs. All of those are among the `others`
    # Heads on the person's body, which are not among the `others`.
    carried: Floats = field(default_factory=lambda: np.empty((0, 2), np.float32))
    unsure: bool = False  # there may be one more there, which is not hidden

    def _distances(self, window: Window, heads: Floats) -> Floats:
        """[K, H, W] in radii."""
        rows, columns = (np.arange(side.start, side.stop, dtype=np.float32) + 0.5 for side in window)
        across, down = columns - heads[:, 0, None, None], rows[:, None] - heads[:, 1, None, None]
        return np.asarray(np.hypot(across, down / TALL) / self.radius, np.float32)

    def foreign(self, window: Window) -> NDArray[np.bool_]:
        """The pixels around other heads, unless they are well nearer the person's own."""
        nearest = self._distances(window, self.others).min(0, initial=np.inf)
        own = np.inf if self.own is None else self._distances(window, self.own[None])[0]
        return (nearest < AROUND) & (nearest < 1.4 * own)

    @property
    def carried_boxes(self) -> Floats:
        reach = np.float32(AROUND) * self.radius
        return np.hstack([self.carried - reach, self.carried + reach])

    def single(self, window: Window) -> NDArray[np.bool_]:
        """The pixels that leave no room for a second head: the middle of the person's, and all below their chin."""
        rows = np.arange(window[0].start, window[0].stop)[:, None]
        assert self.own is not None
        return (self._distances(window, self.own[None])[0] < CORE) | (rows > self.own[1] + TALL * self.radius)


def _in_outline(outline: Outline, peaks: Floats) -> NDArray[np.bool_]:
    rows, columns = (
        (peaks[:, axis].astype(int) - side.start).clip(0, side.stop - side.start - 1)
        for axis, side in zip((1, 0), outline.window, strict=True)
    )
    return outline.own[rows, columns] >= IN_OUTLINE


def with_lower_heads(heads: Heads, segmenter: Segmenter, pixels: Pixels, box: Floats, outline: Outline) -> Heads:
    """Add those on the person's body, such as a child's.

    The network expects heads near the top of a box, so the box is moved down. It then also takes a shoulder or a bag
    for one, but such a peak moves with the box, while a real head stays where it is.
    """
    height = box[3] - box[1]

    def peaks_below(top: float, least: float) -> Floats:
        lowered = box + np.array([0, 1, 0, 1], np.float32) * (min(top, len(pixels) - 1) - box[1])
        peaks = segmenter.outline(pixels, lowered).heads
        return peaks[peaks[:, 2] >= least, :2]

    def stays(peak: Floats) -> bool:
        again = peaks_below(peak[1] - DEEPER * height, CONFIRMED)
        return bool((np.hypot(*(again - peak).T) < STEADY * heads.radius).any())

    peaks = peaks_below(box[1] + LOWERED * height, LOWER_HEAD)
    likeliest = outline.heads[:1, :2] if heads.own is None else heads.own[None]
    own = (np.abs(peaks[:, None] - likeliest) < OWN_FACE * heads.radius).all(2).any(1)
    peaks = peaks[_in_outline(outline, peaks) & ~own]
    carried = peaks[np.array([*map(stays, peaks)], bool)]
    return replace(heads, carried=carried, unsure=len(carried) < len(peaks))


def heads_in(outline: Outline, box: Floats) -> Heads:
    radius, kept = float((RADIUS * (box[2:] - box[:2])).max()), list[Floats]()
    for peak in outline.heads[outline.heads[:, 2] >= RIVAL]:
        if all(np.hypot(*(peak - other)[:2]) >= SAME * radius for other in kept):
            kept.append(peak)
    peaks = np.array(kept, np.float32).reshape(-1, 3)
    theirs = _in_outline(outline, peaks)
    if theirs.sum() != 1:
        return Heads(None, peaks[:, :2], radius, bool(theirs.any()))
    (own,), others = peaks[theirs], peaks[~theirs, :2]
    # A box tends to reach up to the head of someone behind. The person's own is then the lower one, just beside it.
    lower = (np.hypot(*(others - own[:2]).T) < TOUCHING * radius) & (others[:, 1] > own[1] + LOWER * radius)
    if (lower & (others[:, 0] > box[0]) & (others[:, 0] < box[2])).any():
        return Heads(None, peaks[:, :2], radius, True)
    return Heads(own[:2] if own[2] >= CLEAR else None, others, radius, False)
