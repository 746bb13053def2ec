"""film.mp4: a whole route, with a card before each sighting.

It is made from the hand-over's own clips and stills, so it can show nothing that they hide.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from abos.export.fonts import draw_text, wrapped
from abos.export.mp4 import mp4_writer, read_mp4
from abos.export.sequence import LONGEST_PAUSE
from abos.export.stops import Stop
from abos.export.wording import ending
from abos_models.pictures import Pixels

FILM = "film.mp4"
SMALLEST, LARGEST = (640, 480), (1920, 1200)  # width and height
HELD, STEP = 3.0, 0.2  # seconds for which a card or a still shows, and between its repeated frames
MOST_REMARKS = 6  # lines of small print on a card
CAUTION = "A candidate by appearance, not an identification."


def _held(pixels: Pixels) -> Iterator[tuple[float, Pixels]]:
    return ((step * STEP, pixels) for step in range(round(HELD / STEP)))


def _frames(folder: Path, stop: Stop) -> Iterator[tuple[float, Pixels]]:
    if stop.clip:
        return read_mp4(folder / stop.clip)
    return _held(np.asarray(Image.open(folder / str(stop.files["still"]))))


def _card(stop: Stop, size: tuple[int, int]) -> Pixels:
    card, unit = Image.new("RGB", size, "#14181d"), min(size[0] // 32, size[1] // 20)
    width, small = size[0] - 2 * unit, unit * 7 // 10
    lines = [(text, unit) for text in (stop.where, stop.when, ending(stop.found.sighting), stop.gap) if text]
    remarks = wrapped(" ".join([*stop.losses, *stop.corrections]), small, width)
    remarks = [*remarks[: MOST_REMARKS - 1], "… see report.pdf"] if remarks[MOST_REMARKS:] else remarks
    lines = [(stop.title, unit * 3 // 2), *lines, *((text, small) for text in remarks)]
    top = (size[1] - unit - sum(letters * 8 // 5 for _, letters in lines)) // 2
    for text, letters in lines:
        draw_text(card, text, (unit, top), letters, "white" if letters > unit else "#dfe3e8", width, centred=True)
        top += letters * 8 // 5
    draw_text(card, CAUTION, (unit, size[1] - 2 * unit), unit * 3 // 4, "#a5adb7", width, centred=True)
    return np.asarray(card)


def write_film(folder: Path, stops: Sequence[Stop], on_frame: Callable[[float], object]) -> None:
    """`on_frame` is given the share that is done."""
    shapes = [next(_frames(folder, stop))[1].shape[1::-1] for stop in stops]
    width, height = (np.clip(np.max(shapes, 0), SMALLEST, LARGEST) // 2 * 2).tolist()
    with mp4_writer(folder / FILM, "the clips and stills beside it") as write:
        now = -STEP
        for number, stop in enumerate(stops):
            for part in _held(_card(stop, (width, height))), _frames(folder, stop):
                before = -STEP
                for seconds, pixels in part:
                    if pixels.shape[:2] != (height, width):
                        pixels = np.asarray(ImageOps.pad(Image.fromarray(pixels), (width, height)))
                    now, before = write(pixels, now + min(seconds - before, LONGEST_PAUSE)), seconds
                    on_frame(number / len(stops))
