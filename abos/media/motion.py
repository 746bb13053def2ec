"""Frame differencing, and the two decisions that rest on it.

`FrameSelector` chooses which of a video's frames are examined. `MotionGate` finds where in those something has moved,
so that the detector runs only there. Both compare downscaled frames, whose pixels are called cells.
"""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cache

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from abos.media.decoding import Decoded, levels_of
from abos_models.pictures import Floats, Pixels
from abos_models.settings import InferenceSettings
from abos_models.tiling import first_scale

Cells = NDArray[np.uint8]  # a downscaled frame: [H, W] of luma, or [H, W, 3] of YCrCb

ACROSS, CELL = 240, (4, 8)  # cells along a frame's longer side, as long as a cell's side in pixels stays in this range
CONTRAST = 20  # levels of 255 by which a cell must differ
SMALLEST, FILLED = (3, 7), 14  # the smallest person's width and height in cells, and how many of those must differ
# A scene cut changes this share of the cells, and has a lower phase correlation than this.
ELSEWHERE, UNRELATED = 0.15, 0.15
QUICK = 0.13  # seconds between frames in which no real person could appear and vanish
SHORTEST_VISIT = 0.3  # seconds in view, for which nobody should fall between two samples
PROBE_REACH = 0.25  # heights of a thing in a probe, within which motion between the samples accounts for it
LOWEST_RATE = 1  # samples a second, below which the user has chosen to skim, and nothing between them is probed

FULL_PASS_INTERVAL = 30  # seconds after which the detector gets the whole frame, even without motion
GATE_CELL = 4  # pixels at the detector's scale. Averaging over a cell suppresses noise
GATE_CONTRAST = 8  # levels of 255 by which a cell's luma must differ, and half that in chroma
MIN_CONTRAST = 2  # in dim footage the threshold falls, as far as this
# In a shadow it falls to this share of the brightness there, and as far as 1. A shadow is at least so many cells wide.
SHADOW_SHARE, SHADOW = 1 / 8, 9
# Motion needs ROWS changed rows of cells within a window. The smallest detectable person has more; a clock has fewer.
ROWS, WINDOW = 5, (3, 10)

SHADED_CONTRAST = ((np.arange(256) - 16) / 4).clip(3, CONTRAST).astype(np.uint8)  # by a cell's luma, black being 16
NO_BOXES = np.empty((0, 4), np.float32)


class RateSampler:
    """Takes the first frame in each 1/fps of a second. Call it for every frame, in order."""

    def __init__(self, fps: float) -> None:
        self.fps = fps
        self.slot: int | None = None

    def takes(self, sample_time: float) -> bool:
        last, self.slot = self.slot, math.floor((sample_time + 1e-6) * self.fps)
        return self.slot != last


def changed_cells(a: Cells, b: Cells, contrast: Sequence[int] = (CONTRAST,)) -> NDArray[np.bool_]:
    """The frame differencer: the cells in which any channel differs by more than its `contrast`."""
    if a.shape != b.shape:
        return np.ones(a.shape[:2], np.bool_)
    if len(contrast) == 1:
        return cv2.absdiff(a, b) > contrast[0]
    return cv2.inRange(cv2.absdiff(a, b), np.zeros(len(contrast)), np.array(contrast, float)) == 0


def _changed_in_shade(a: Cells, b: Cells) -> NDArray[np.bool_]:
    """Like `changed_cells`, but where both are dark, a smaller difference counts."""
    if a.shape != b.shape:
        return changed_cells(a, b)
    return cv2.absdiff(a, b) > cv2.LUT(cv2.max(a, b), SHADED_CONTRAST)


@cache
def _has_luma_plane(pixel_format: str) -> bool:
    return (form := av.VideoFormat(pixel_format)).is_planar and form.components[0].bits == 8


def _cells(picture: av.VideoFrame) -> Cells:
    side = min(max(CELL[0], round(max(picture.width, picture.height) / ACROSS)), CELL[1])
    if not _has_luma_plane(picture.format.name):
        picture = picture.reformat(format="gray", src_colorspace="ITU709", dst_colorspace="ITU709")
    levels = levels_of(picture.planes[0])
    return np.asarray(cv2.resize(levels, (picture.width // side or 1, picture.height // side or 1)), np.uint8)


def _solid(cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The changed cells at the centre of a patch that could be a person, standing or lying."""
    sums = (
        cv2.boxFilter(cells.view(np.uint8), -1, shape, normalize=False, borderType=cv2.BORDER_CONSTANT)
        for shape in (SMALLEST, SMALLEST[::-1])
    )
    return (np.maximum(*sums) >= FILLED) & cells


def _phase_correlation(now: Cells, before: Cells) -> tuple[tuple[float, float], float]:
    """The shift from one to the other, and how well that explains them."""
    window = cv2.createHanningWindow(now.shape[::-1], cv2.CV_32F)
    return cv2.phaseCorrelate(*((x - x.mean()).astype(np.float32) for x in (now, before)), window)  # type: ignore[call-overload]


def _is_scene_cut(now: Cells, before: Cells, changed: int) -> bool:
    if now.shape != before.shape or changed < ELSEWHERE * now.size or min(now.shape) < 8:
        return now.shape != before.shape
    return _phase_correlation(now, before)[1] < UNRELATED


def _camera_moved(now: Cells, before: Cells) -> bool:
    """Whether the background lines up much better after a shift than as it is."""
    if now.shape != before.shape or min(now.shape) < 8:
        return False
    x, y = _phase_correlation(now, before)[0]
    shifted = cv2.warpAffine(now, np.array([[1, 0, x], [0, 1, y]]), now.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    return bool(np.median(cv2.absdiff(shifted, before)) + 0.5 < 0.6 * np.median(cv2.absdiff(now, before)))


def _has_transient(now: Cells, one: Cells, other: Cells, likely: bool = False, probe: bool = False) -> bool:
    """Whether `now` shows something that both other frames lack, and that is not just passing through.

    If a transient is `likely`, as in a time-lapse, the second condition is dropped. A `probe` is judged more keenly.
    """
    differ, reach = (_changed_in_shade, PROBE_REACH) if probe else (changed_cells, 1)
    own = differ(now, one) & differ(now, other)
    if np.count_nonzero(own) < FILLED or not now.shape == one.shape == other.shape:
        return False
    moved = differ(one, other)
    own = own if likely else own & ~moved
    if not (solid := _solid(own)).any() or likely:
        return bool(solid.any())
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(own.view(np.uint8))
    for x, y, width, height, area in boxes[np.unique(labels[solid])].tolist():
        side = round(reach * height)
        if 4 * np.count_nonzero(moved[max(0, y - 2) : y + height + 2, max(0, x - side) : x + width + side]) < area:
            return True
    return False


def _is_still(one: Cells, other: Cells) -> bool:
    return not _solid(_changed_in_shade(one, other)).any()


class _Probes:
    """Chooses among the probes, the frames halfway between two samples.

    One is taken if it shows something that the samples do not account for, such as someone who passes quickly. It is
    also taken where motion begins or ends in a still scene: that visitor may be in only one sample, and hidden in it.
    """

    def __init__(self, fps: float) -> None:
        self.samples, self.halves, self.spans = map(RateSampler, (fps, 2 * fps, 1 / FULL_PASS_INTERVAL))
        self.sample: tuple[int, Cells] = -1, np.empty(0, np.uint8)  # the latest, with its number
        self.probe: tuple[Decoded, Cells] | None = None  # since that sample
        self.doubtful: Decoded | None = None  # the probe before that sample, if it is wanted should the motion end
        self.latest, self.was_still = self.sample[1], False  # the latter from the probe before to that sample
        self.judged = -1  # the number of the frame up to which every verdict is in

    def see(self, decoded: Decoded, cells: Cells) -> list[Decoded]:
        """Give it every frame. Returns the probes that it has just decided to take."""
        halfway, self.latest, taken = self.halves.takes(decoded.sample_time), cells, []
        if self.samples.takes(decoded.sample_time):
            taken = self.end()
            self.was_still = bool(self.probe and _is_still(self.probe[1], cells))
            if self.spans.takes(decoded.sample_time):  # a span's worker sees nothing beyond its first and last frames
                self.doubtful, self.was_still = None, False
            self.judged = self.sample[0] if self.doubtful else decoded.number
            self.sample, self.probe = (decoded.number, cells), None
        elif halfway:
            taken = [self.doubtful] if self.doubtful and _is_still(self.sample[1], cells) else []
            self.probe, self.doubtful = (decoded, cells), None
        return taken

    def end(self) -> list[Decoded]:
        """The verdict on the present probe, with the latest frame as the sample after it."""
        self.doubtful = None
        if not self.probe:
            return []
        decoded, frames = self.probe[0], (self.probe[1], self.sample[1], self.latest)
        if not _has_transient(*frames, likely=True, probe=True):
            return []
        if self.was_still or _has_transient(*frames, probe=True):
            return [decoded]
        self.doubtful = decoded
        return []


class FrameSelector:
    """Selects the first frame in each 1/fps of a second, and three kinds of frame in between.

    Those are the first after a scene cut, as in footage that switches between cameras; one with a transient, something
    that its neighbours lack, as in a time-lapse; and some of the `_Probes`.

    Outside a time-lapse it remembers nothing across the start of a span, so the spans of a video give the same frames
    as one pass does.
    """

    def __init__(self, fps: float, also: Container[int | None]) -> None:
        self.sampler, self.also = RateSampler(fps), also
        self.probes = _Probes(fps) if LOWEST_RATE <= fps < 1 / SHORTEST_VISIT else None
        # Frames between regular ones: all, those that changed, and those with a sudden transient.
        self.between = self.changes = self.sudden = 0
        self.lapsed = False  # it has looked like a time-lapse, so any transient is likely to be someone

    def like_a_time_lapse(self, fewest: int = 3) -> bool:
        """Whether things come and go from one frame to the next. Only the detector can tell people from rain."""
        return self.sudden >= max(fewest, self.changes / 2, self.between / 6)

    def of(self, stream: Iterable[Decoded]) -> Iterator[tuple[Decoded, bool]]:
        """The selected frames with True, and those that are only in `also` with False."""
        if not self.probes:
            yield from ((decoded, due) for decoded, _, due in self._judged(stream) if due is not None)
            return
        # Selected frames wait here for the verdicts on earlier probes, the last of which comes a sample later.
        selected, judged = dict[int, tuple[Decoded, bool]](), -1
        for decoded, cells, due in self._judged(stream):
            if due is not None:
                selected[decoded.number] = decoded, due
            if cells is not None:
                selected |= {probe.number: (probe, True) for probe in self.probes.see(decoded, cells)}
            if judged < (judged := self.probes.judged):
                yield from [selected.pop(number) for number in sorted(selected) if number <= judged]
        selected |= {probe.number: (probe, True) for probe in self.probes.end()}
        yield from (selected[number] for number in sorted(selected))

    def _judged(self, stream: Iterable[Decoded]) -> Iterator[tuple[Decoded, Cells | None, bool | None]]:
        """Every frame with its cells, and None if it is not selected. A transient comes again, without cells."""
        pictures: list[Cells] = []  # the last three distinct images, each in its latest state
        # `held` is the first frame of the latest image, if it was not selected. The next image shows whether it has a
        # transient.
        held, likely, quick, sample_time = None, False, False, 0.0
        for decoded in stream:
            cells, due = _cells(decoded.picture), self.sampler.takes(decoded.sample_time)
            changed = int(np.count_nonzero(changed_cells(cells, pictures[-1]))) if pictures else 0
            new = changed >= FILLED or not pictures
            if new and held:
                likely = _has_transient(pictures[-1], pictures[-2], cells, likely or self.lapsed)
                likely = likely and not any(_camera_moved(pictures[-1], other) for other in (pictures[-2], cells))
            if new and held and likely:
                self.sudden += quick
                self.lapsed |= self.like_a_time_lapse()
                yield held, None, True
            self.between += not due
            self.changes += new and not due
            due = due or (new and _is_scene_cut(cells, pictures[-1], changed))
            if due or decoded.number in self.also:
                held, likely = None, likely and not due
            elif new:
                held, quick = decoded, decoded.seconds is not None and decoded.sample_time - sample_time <= QUICK
            yield decoded, cells, due if due or decoded.number in self.also else None
            pictures, sample_time = [*(pictures[-2:] if new else pictures[:-1]), cells], decoded.sample_time
        if held and _has_transient(pictures[-1], pictures[-2], pictures[-min(3, len(pictures))], likely or self.lapsed):
            yield held, None, True


class MotionGate:
    """Finds motion in one video from a fixed camera. Give it the selected frames in order."""

    def __init__(self, settings: InferenceSettings, rotation: int) -> None:
        self.settings, self.rotation, self.full_passes = settings, rotation, RateSampler(1 / FULL_PASS_INTERVAL)
        self.background: np.ndarray = np.empty(0)  # each cell as the detector last saw it
        self.contrast, self.moved, self.size = 0.0, False, (0, 0)
        self.shade: np.ndarray = np.empty(0)  # each cell's threshold by the brightness around it

    def _differing(self, cells: Pixels, contrast: float) -> tuple[np.ndarray, np.ndarray]:
        """The cells that differ from the background, and those of them in a patch large enough to be someone."""
        chroma = max(MIN_CONTRAST, int(contrast / 2))
        differs = changed_cells(cells, self.background, (int(contrast), chroma, chroma))
        changed = (differs | (cv2.absdiff(cells[..., 0], self.background[..., 0]) > self.shade)).view(np.uint8)
        rows = cv2.dilate(changed, np.ones((1, WINDOW[0]), np.uint8))
        counts = cv2.boxFilter(rows, -1, (1, WINDOW[1]), normalize=False, borderType=cv2.BORDER_CONSTANT)
        return changed, (counts >= ROWS) & (changed > 0)

    def changes(self, decoded: Decoded, afresh: bool) -> Floats | None:
        """Boxes around motion, or None if the whole frame needs a detector pass.

        Each cell is compared with its state at the detector's last pass there, so slow changes add up. With `afresh`,
        at the start of a chunk, even a faint change since the last whole-frame pass asks for another.
        """
        width, height = decoded.transforms[0].rotated(self.rotation).size
        side = min(round(GATE_CELL / min(1, first_scale(height, width, self.settings))), height, width)
        cells = decoded.coarse(side, self.rotation)
        whole = self.full_passes.takes(decoded.sample_time) or (width, height) != self.size
        if whole or (afresh and (self.moved or self._differing(cells, max(MIN_CONTRAST, self.contrast / 2))[1].any())):
            self.background, self.moved, self.size = cells, False, (width, height)
            self.contrast = float(np.clip(np.median(cells[::4, ::4, 0]) / 12, MIN_CONTRAST, GATE_CONTRAST))
            brightest = cv2.dilate(cv2.medianBlur(cells[..., 0], 5), np.ones((SHADOW, SHADOW), np.uint8))
            least = 1 if self.contrast >= GATE_CONTRAST / 2 else MIN_CONTRAST  # a camera's gain makes dim footage noisy
            self.shade = np.maximum(least, brightest * SHADOW_SHARE).astype(np.uint8)
            return None
        changed, solid = self._differing(cells, self.contrast)
        if not solid.any():
            return NO_BOXES
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(changed, np.ones((3, 3), np.uint8)))
        boxes = np.asarray(boxes[np.unique(labels[solid]), :4], np.intp)
        boxes[:, 2:] += boxes[:, :2]
        for x1, y1, x2, y2 in boxes.tolist():
            self.background[y1:y2, x1:x2] = cells[y1:y2, x1:x2]
        self.moved = True
        return (boxes * np.tile([width / cells.shape[1], height / cells.shape[0]], 2)).astype(np.float32)
