"""The caption under each frame of a clip: its clock, its camera and sighting, and what is to be disclosed."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from abos.export.disclosure import clock_change
from abos.export.fonts import draw_text, wrapped
from abos.export.interpolation import TrackedFrame
from abos.export.mp4 import playable_size
from abos.export.wording import copies, corrections, ending, skimming
from abos.store import Detection, Reader, name_of
from abos.text import position
from abos_models.pictures import Pixels, resize

MOST_REMARKS = 8  # lines
LINE, GREY = 1.4, "#c4c9d0"  # a line's height, in letter sizes


def _letters(width: int) -> tuple[int, int]:
    """The size of the first two lines, and of the remarks."""
    return max(11, width // 44), max(10, width // 64)


def _strip(width: int, lines: Sequence[str], size: int, colour: str) -> Pixels:
    image = Image.new("RGB", (width, len(lines) * round(LINE * size)))
    for row, line in enumerate(lines):
        draw_text(image, line, (size // 2, round((0.1 + LINE * row) * size)), size, colour, width - size)
    return np.asarray(image).reshape(-1, width, 3)


class Captions:
    """For frames that are scaled like the first one, whose `shape` is given."""

    def __init__(self, reader: Reader, found: Detection, shape: tuple[int, ...]) -> None:
        self.name, self._last = name_of(found), (("", ""), np.empty(0, np.uint8))
        remarks = [
            *corrections(reader, found).sentences,
            *filter(None, [ending(reader.sighting(found))]),
            *skimming(reader, found),
            *copies(reader, found, named=False),
        ]
        self.size = playable_size(shape[0], shape[1])
        lines = self._lines(remarks)
        self.size = playable_size(shape[0], shape[1], below=len(lines) * LINE / 64)
        self._remarks = _strip(self.width, self._lines(remarks), _letters(self.width)[1], GREY) if lines else None

    @property
    def width(self) -> int:
        return self.size[1] + self.size[1] % 2

    def _lines(self, remarks: list[str]) -> list[str]:
        size = _letters(self.width)[1]
        lines = wrapped(" ".join(remarks), size, self.width - size)
        return [*lines[: MOST_REMARKS - 1], "… see report.pdf"] if lines[MOST_REMARKS:] else lines

    def under(self, shown: TrackedFrame, pixels: Pixels) -> Pixels:
        file, frame = shown.file, shown.frame
        if time := file.time_at(frame.seconds):
            when = f"{time:%Y-%m-%d %H:%M:%S %z}" + (f"  ({change})" if (change := clock_change(file)) else "")
        elif frame.number is None:
            when = "Time not known"
        else:
            when = f"{position(frame.number, frame.seconds).partition('.')[0]} into the file"
        if self._last[0] != (lines := (when, f"{file.camera or file.path.name}  {self.name}  (derived copy)")):
            size = _letters(self.width)[0]
            strips = [_strip(self.width, [x], size, colour) for x, colour in zip(lines, ("white", GREY), strict=True)]
            caption = np.vstack(strips if self._remarks is None else [*strips, self._remarks])
            self._last = lines, np.pad(caption, ((0, len(caption) % 2), (0, 0), (0, 0)))
        pixels = pixels if pixels.shape[:2] == self.size else resize(pixels, *self.size)
        if self.size[0] % 2 or self.size[1] % 2:
            pixels = np.pad(pixels, ((0, self.size[0] % 2), (0, self.size[1] % 2), (0, 0)), "edge")
        return np.vstack([pixels, self._last[1]])
