"""Which of a video's frames are examined: so many a second, and any that is unlike its neighbours."""

import math
from collections.abc import Container, Iterable, Iterator

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from abos.media.decoding import Decoded, levels_of

Cells = NDArray[np.uint8]  # a frame's brightness, coarsely

ACROSS, CELL = 240, (4, 8)  # cells along a frame, as far as their side in pixels stays in this range
CONTRAST = 20  # levels of 255 by which a cell must differ
SMALLEST, FILLED = (3, 7), 14  # the width and height of the smallest person, and how many of those cells must differ
ELSEWHERE, UNRELATED = 0.15, 0.15  # another view differs in this share of the cells, and no shift correlates this well
QUICK = 0.13  # seconds, in which nobody comes and goes


class Sampler:
    """Takes the first frame in each 1/fps of a second. Ask it about every frame, in order."""

    def __init__(self, fps: float) -> None:
        self.fps = fps
        self.slot: int | None = None

    def takes(self, pace: float) -> bool:
        last, self.slot = self.slot, math.floor((pace + 1e-6) * self.fps)
        return self.slot != last


def _cells(picture: av.VideoFrame) -> Cells:
    side = min(max(CELL[0], round(max(picture.width, picture.height) / ACROSS)), CELL[1])
    if not (picture.format.is_planar and picture.format.components[0].bits == 8):
        picture = picture.reformat(format="gray", src_colorspace="ITU709", dst_colorspace="ITU709")
    levels = levels_of(picture.planes[0])
    return np.asarray(cv2.resize(levels, (picture.width // side or 1, picture.height // side or 1)), np.uint8)


def _differ(a: Cells, b: Cells) -> NDArray[np.bool_]:
    return cv2.absdiff(a, b) > CONTRAST if a.shape == b.shape else np.ones(a.shape, np.bool_)


def _solid(cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The middles of patches that could be a person, standing or lying."""
    sums = (
        cv2.boxFilter(cells.view(np.uint8), -1, shape, normalize=False, borderType=cv2.BORDER_CONSTANT)
        for shape in (SMALLEST, SMALLEST[::-1])
    )
    return (np.maximum(*sums) >= FILLED) & cells


def _is_other_view(now: Cells, before: Cells, changed: int) -> bool:
    if now.shape != before.shape or changed < ELSEWHERE * now.size or min(now.shape) < 8:
        return now.shape != before.shape
    window = cv2.createHanningWindow(now.shape[::-1], cv2.CV_32F)
    return cv2.phaseCorrelate(*((x - x.mean()).astype(np.float32) for x in (now, before)), window)[1] < UNRELATED  # type: ignore[call-overload]


def _stands_alone(now: Cells, one: Cells, other: Cells, likely: bool) -> bool:
    """Whether something is in this frame that two neighbours lack, and that did not just move on from nearby."""
    own = _differ(now, one) & _differ(now, other)
    if np.count_nonzero(own) < FILLED or not now.shape == one.shape == other.shape:
        return False
    moved = _differ(one, other)
    own = own if likely else own & ~moved
    if not (solid := _solid(own)).any() or likely:
        return bool(solid.any())
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(own.view(np.uint8))
    return any(
        4 * np.count_nonzero(moved[max(0, y - 2) : y + height + 2, max(0, x - height) : x + width + height]) < area
        for x, y, width, height, area in boxes[np.unique(labels[solid])].tolist()
    )


class Sampling:
    """Besides the first frame in each 1/fps of a second, it takes one that shows another view than the frame before,
    as where cameras take turns; and one that shows something which the pictures around it do not, as in a time-lapse.

    Outside a time-lapse it judges by nothing from before the last regular frame, so the spans of a video give
    what one pass does.
    """

    def __init__(self, fps: float, also: Container[int | None]) -> None:
        self.sampler, self.also = Sampler(fps), also
        self.between = self.changes = self.sudden = 0  # of the frames between the regular ones
        self.lapsed = False  # it has been like a time-lapse, so that any change is likely to be someone

    def like_a_time_lapse(self, fewest: int = 3) -> bool:
        """People come and go from one frame to the next, so the video's time is not theirs."""
        return self.sudden >= max(fewest, self.changes / 2, self.between / 6)

    def of(self, stream: Iterable[Decoded]) -> Iterator[tuple[Decoded, bool]]:
        """The frames that are due, and those that are `also` wanted, each with whether it is due."""
        pictures: list[Cells] = []  # the last three that differed, each as it was last
        held, likely, quick, pace = None, False, False, 0.0  # the first frame of the latest, until its end
        for decoded in stream:
            cells, due = _cells(decoded.picture), self.sampler.takes(decoded.pace)
            changed = int(np.count_nonzero(_differ(cells, pictures[-1]))) if pictures else 0
            new = changed >= FILLED or not pictures
            if new and held and (likely := _stands_alone(pictures[-1], pictures[-2], cells, likely or self.lapsed)):
                self.sudden += quick
                self.lapsed |= self.like_a_time_lapse()
                yield held, True
            self.between += not due
            self.changes += new and not due
            due = due or (new and _is_other_view(cells, pictures[-1], changed))
            if due or decoded.number in self.also:
                held, likely = None, likely and not due
                yield decoded, due
            elif new:
                held, quick = decoded, decoded.seconds is not None and decoded.pace - pace <= QUICK
            pictures, pace = [*(pictures[-2:] if new else pictures[:-1]), cells], decoded.pace
        if held and _stands_alone(pictures[-1], pictures[-2], pictures[-min(3, len(pictures))], likely or self.lapsed):
            yield held, True
