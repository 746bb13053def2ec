"""film.mp4: a whole route, with a card before each sighting.

It is made from the hand-over's own clips and stills, so it can show nothing that they hide.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from abos.export.fonts import draw_text
from abos.export.mp4 import mp4_writer, read_mp4
from abos.export.stops import Stop, clock_change
from abos_models.pictures import Pixels

FILM = "film.mp4"
SMALLEST, LARGEST = (640, 480), (1920, 1200)  # width and height
HELD, STEP = 3.0, 0.2  # seconds for which a card or a still shows, and between its repeated frames
LONGEST_PAUSE = 2.0  # seconds; a recorder's longer pause is cut to this, and the clip's own clock shows the jump
CAUTION = "A candidate by appearance, not an identification."


def _held(pixels: Pixels) -> Iterator[tuple[float, Pixels]]:
    return ((step * STEP, pixels) for step in range(round(HELD / STEP)))


def _frames(folder: Path, stop: Stop) -> Iterator[tuple[float, Pixels]]:
    if stop.files["clip"]:
        return read_mp4(folder / str(stop.files["clip"]))
    return _held(np.asarray(Image.open(folder / str(stop.files["still"]))))


def _card_lines(stop: Stop) -> list[str]:
    change, lost = clock_change(stop.found), stop.found.frame is not None and not stop.files["clip"]
    lines = [stop.title, stop.where, stop.when, change and f"({change})", stop.gap]
    lines += [f"There is no clip: the source is {stop.files['source_check']}."] * lost
    return list(filter(None, lines))


def _card(stop: Stop, size: tuple[int, int]) -> Pixels:
    card, unit = Image.new("RGB", size, "#14181d"), min(size[0] // 32, size[1] // 20)
    title, *lines = _card_lines(stop)
    top, width = size[1] // 2 - (len(lines) + 3) * unit * 4 // 5, size[0] - 2 * unit
    draw_text(card, title, (unit, top), unit * 3 // 2, "white", width, centred=True)
    for row, line in enumerate(lines, 2):
        draw_text(card, line, (unit, top + row * unit * 8 // 5), unit, "#dfe3e8", width, centred=True)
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
