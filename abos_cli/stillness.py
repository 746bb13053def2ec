"""Telling when a fixed camera sees nothing new, so that the detector need not look again."""

import cv2
import numpy as np

from abos_cli.media.frames import Frame
from abos_cli.media.sampling import Sampler, pace
from abos_models.looks import first_scale
from abos_models.settings import InferenceSettings

REFRESH = 5  # seconds, after which it looks again all the same
CELL = 4  # pixels, at the detector's scale. A cell's mean evens out noise
CONTRAST = 8  # levels of 255 by which a cell must differ; in dim footage, less
# So many rows of cells within a window must differ. The smallest person who can be found has more; a clock has fewer.
ROWS, WINDOW = 5, (3, 10)


class Stillness:
    """Give it one video's sampled frames in order."""

    def __init__(self, settings: InferenceSettings) -> None:
        self.settings, self.refresh = settings, Sampler(1 / REFRESH)
        self.seen: np.ndarray = np.empty(0)
        self.contrast = 0.0

    def is_new(self, frame: Frame) -> bool:
        """Against the last frame that was new, so that a slow change adds up."""
        height, width = frame.pixels.shape[:2]
        side = min(round(CELL / min(1, first_scale(height, width, self.settings))), height, width)
        whole = frame.pixels[: height - height % side, : width - width % side]
        cells = cv2.resize(whole, (width // side, height // side), interpolation=cv2.INTER_AREA)
        if not self.refresh.takes(0, pace(frame.number or 0, frame.seconds)) and cells.shape == self.seen.shape:
            differs = cv2.absdiff(cells, self.seen) > self.contrast
            changed = (differs[..., 0] | differs[..., 1] | differs[..., 2]).view(np.uint8)
            rows = cv2.dilate(changed, np.ones((1, WINDOW[0]), np.uint8))
            if cv2.boxFilter(rows, -1, (1, WINDOW[1]), normalize=False, borderType=cv2.BORDER_CONSTANT).max() < ROWS:
                return False
        self.seen, self.contrast = cells, float(np.clip(np.median(cells[::4, ::4]) / 12, 2, CONTRAST))
        return True
