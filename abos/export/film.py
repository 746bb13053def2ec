"""film.mp4: a whole route, with a card before each sighting.

It is made from the hand-over's own clips and stills, so it can show nothing that they hide.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from av import Packet
from PIL import Image, ImageOps

from abos.export.fonts import draw_text, wrapped
from abos.export.mp4 import mp4_writer, packets_of, read_mp4, write_packets
from abos.export.sequence import LONGEST_PAUSE
from abos.export.stops import Stop
from abos.export.wording import ending
from abos_models.pictures import Pixels

FILM, ORIGIN = "film.mp4", "the clips and stills beside it"
SMALLEST, LARGEST = (640, 480), (1920, 1440)  # width and height. The latter has room for 1080p with its caption
HELD, STEP = 3.0, 0.2  # seconds for which a card or a still shows, and between its repeated frames
MOST_REMARKS = 6  # lines of small print on a card
CAUTION = "A candidate by appearance, not an identification."


def _held(pixels: Pixels) -> Iterator[tuple[float, Pixels]]:
    return ((step * STEP, pixels) for step in range(round(HELD / STEP)))


def _frames(folder: Path, stop: Stop) -> Iterator[tuple[float, Pixels]]:
    if stop.clip:
        return read_mp4(folder / stop.clip)
    return _held(np.asarray(Image.open(folder / str(stop.files["still"]))))


def _fitted(pixels: Pixels, width: int, height: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    return np.asarray(ImageOps.pad(Image.fromarray(pixels), (width, height), Image.Resampling.BILINEAR))


def _card(stop: Stop, size: tuple[int, int]) -> Pixels:
    card, unit = Image.new("RGB", size, "#14181d"), min(size[0] // 32, size[1] // 20)
    width, small = size[0] - 2 * unit, unit * 7 // 10
    lines = [(text, unit) for text in (stop.where, stop.when, ending(stop.found.sighting), stop.gap) if text]
    remarks = wrapped(" ".join(stop.remarks), small, width)
    remarks = [*remarks[: MOST_REMARKS - 1], "… see report.pdf"] if remarks[MOST_REMARKS:] else remarks
    lines = [(stop.title, unit * 3 // 2), *lines, *((text, small) for text in remarks)]
    top = (size[1] - unit - sum(letters * 8 // 5 for _, letters in lines)) // 2
    for text, letters in lines:
        draw_text(card, text, (unit, top), letters, "white" if letters > unit else "#dfe3e8", width, centred=True)
        top += letters * 8 // 5
    draw_text(card, CAUTION, (unit, size[1] - 2 * unit), unit * 3 // 4, "#a5adb7", width, centred=True)
    return np.asarray(card)


def write_film(folder: Path, stops: Sequence[Stop], on_frame: Callable[[float], object]) -> None:
    """`on_frame` is given the share that is done. A clip of the film's own size is copied without encoding it again."""
    sizes = [next(_frames(folder, stop))[1].shape[1::-1] for stop in stops]
    width, height = (np.clip(np.max(sizes, 0), SMALLEST, LARGEST) // 2 * 2).tolist()
    size, piece = (width, height), folder / f"piece-of-{FILM}"

    def encoded(frames: Iterable[tuple[float, Pixels]], share: float) -> Path:
        with mp4_writer(piece, ORIGIN) as write:
            for seconds, pixels in frames:
                write(_fitted(pixels, width, height), seconds)
                on_frame(share)
        return piece

    def pieces() -> Iterator[Path]:
        for number, (stop, own) in enumerate(zip(stops, sizes, strict=True)):
            yield encoded(_held(_card(stop, size)), share := number / len(stops))
            yield folder / stop.clip if stop.clip and own == size else encoded(_frames(folder, stop), share)

    def packets() -> Iterator[tuple[float, Packet]]:
        now = -STEP
        for path in pieces():
            before = -STEP
            for seconds, packet in packets_of(path):
                now, before = now + min(seconds - before, LONGEST_PAUSE), seconds
                yield now, packet

    write_packets(folder / FILM, ORIGIN, packets())
    piece.unlink()
