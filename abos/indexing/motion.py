"""Where a fixed camera sees something new, so that the detector need look nowhere else."""

import cv2
import numpy as np

from abos.media.decoding import Decoded
from abos.media.sampling import Sampler
from abos_models.pictures import Floats, Pixels
from abos_models.settings import InferenceSettings
from abos_models.tiling import first_scale

LONGEST_REST = 30  # seconds, after which the detector looks at the whole frame even if nothing has changed
CELL = 4  # pixels, at the detector's scale. A cell's mean evens out noise
CONTRAST, FAINTEST = 8, 2  # levels of 255 by which a cell must differ in light, and half that in colour; if dim, less
# So many rows of cells within a window must differ. The smallest person who can be found has more; a clock has fewer.
ROWS, WINDOW = 5, (3, 10)

NOWHERE = np.empty((0, 4), np.float32)


class MotionGate:
    """Give it one video's sampled frames in order."""

    def __init__(self, settings: InferenceSettings, turn: int) -> None:
        self.settings, self.turn, self.rest = settings, turn, Sampler(1 / LONGEST_REST)
        self.seen: np.ndarray = np.empty(0)  # each cell as the detector last saw it
        self.contrast, self.stirred = 0.0, False

    def _differing(self, cells: Pixels, contrast: float) -> tuple[np.ndarray, np.ndarray]:
        """The cells that differ, and those among enough others to be someone."""
        light, red, blue = cv2.split(cv2.absdiff(cells, self.seen))
        changed = ((light > int(contrast)) | (cv2.max(red, blue) > max(FAINTEST, int(contrast / 2)))).view(np.uint8)
        rows = cv2.dilate(changed, np.ones((1, WINDOW[0]), np.uint8))
        counts = cv2.boxFilter(rows, -1, (1, WINDOW[1]), normalize=False, borderType=cv2.BORDER_CONSTANT)
        return changed, (counts >= ROWS) & (changed > 0)

    def changes(self, decoded: Decoded, afresh: bool) -> Floats | None:
        """Boxes around what is new, against the last look there, so that a slow change adds up. None for all of it.

        `afresh` is for every few seconds. Then even a faint change since the last whole look asks for another.
        """
        width, height = decoded.layouts[0].turned(self.turn).size
        side = min(round(CELL / min(1, first_scale(height, width, self.settings))), height, width)
        cells = decoded.coarse(side, self.turn)
        whole = self.rest.takes(decoded.pace) or cells.shape != self.seen.shape
        if whole or (afresh and (self.stirred or self._differing(cells, max(FAINTEST, self.contrast / 2))[1].any())):
            self.seen, self.stirred = cells, False
            self.contrast = float(np.clip(np.median(cells[::4, ::4, 0]) / 12, FAINTEST, CONTRAST))
            return None
        changed, solid = self._differing(cells, self.contrast)
        if not solid.any():
            return NOWHERE
        _, labels, places, _ = cv2.connectedComponentsWithStats(cv2.dilate(changed, np.ones((3, 3), np.uint8)))
        places = np.asarray(places[np.unique(labels[solid]), :4], np.intp)
        places[:, 2:] += places[:, :2]
        for x1, y1, x2, y2 in places.tolist():
            self.seen[y1:y2, x1:x2] = cells[y1:y2, x1:x2]
        self.stirred = True
        return (places * np.tile([width / cells.shape[1], height / cells.shape[0]], 2)).astype(np.float32)
