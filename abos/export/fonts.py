"""Text in any script: font fallback, and drawing on pictures.

FiraGO comes with abos, and has Latin, Greek, Cyrillic, Arabic, Hebrew, Devanagari, Georgian and Thai. Other scripts
come from the system's fonts. HarfBuzz shapes the text, since Pillow joins Arabic only where FriBiDi is installed.
"""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
import pymupdf_fonts
import uharfbuzz as hb
from PIL import Image

from abos.text import inert, notes

FOLDERS = [
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "~/.fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "~/Library/Fonts",
    "$WINDIR/Fonts",
    "$LOCALAPPDATA/Microsoft/Windows/Fonts",
]
RIGHT_TO_LEFT = "R", "AL", "AN"  # Unicode's bidirectional classes
BASELINE, LINE = 1.0, 1.3  # of the font size: from the top of a line, and its height


@dataclass(frozen=True)
class Font:
    path: Path | None  # None for the built-in font
    shaper: hb.Font

    def has(self, character: str) -> bool:
        return bool(self.shaper.get_nominal_glyph(ord(character)))


def built_in(bold: bool = False) -> bytes:
    return pymupdf_fonts.myfont("figbo" if bold else "figo")


@cache
def _built_in_font() -> Font:
    return Font(None, hb.Font(hb.Face(built_in())))


@cache
def _system_fonts() -> list[Font]:
    """Plain sans-serif fonts come first. Apple's LastResort, which has only placeholders, is left out."""
    folders = (Path(os.path.expanduser(os.path.expandvars(folder))) for folder in FOLDERS)
    paths = [path for folder in folders if folder.is_absolute() for path in folder.rglob("*.[oOtT][tT][fFcC]")]
    paths.sort(key=lambda path: ("Sans" not in path.name, "Regular" not in path.name, len(path.name), path))
    usable = (path for path in paths if "LastResort" not in path.name and os.access(path, os.R_OK) and path.is_file())
    faces = ((path, hb.Face(hb.Blob.from_file_path(path))) for path in usable)
    return [Font(path, hb.Font(face)) for path, face in faces if {"glyf", "CFF "} & set(face.table_tags)]


@cache
def font_for(character: str) -> Font | None:
    if _built_in_font().has(character) or unicodedata.category(character) == "Cf":  # joiners have no shape
        return _built_in_font()
    return next((font for font in _system_fonts() if font.has(character)), None)


@lru_cache(256)
def legible(text: str) -> str:
    """Text that can be drawn. A character that no font has becomes its code point, so that names stay distinct."""
    text = unicodedata.normalize("NFC", inert(text))
    if missing := "".join(dict.fromkeys(c for c in text if not font_for(c))):
        notes.info(f"No font here has {missing}, so code points are shown instead; install one, such as Noto Sans.")
    return "".join(f"[U+{ord(c):04X}]" if c in missing else c for c in text)


def _runs(text: str) -> Iterator[tuple[str, Font, bool]]:
    """Runs of one font and one direction, from left to right. The last item says whether one reads right to left."""
    cells = [(n, c, False) for n, c in enumerate(text)]
    if any(unicodedata.bidirectional(c) in RIGHT_TO_LEFT for c in text):
        from fpdf.bidi import BidiParagraph
        from fpdf.enums import TextDirection

        ordered = BidiParagraph(text, TextDirection.LTR, preserve_bn_chars=True).get_reordered_characters()
        cells = [(c.character_index, c.character, c.embedding_level % 2 == 1) for c in ordered]
    for (font, backwards), run in groupby(cells, lambda cell: (font_for(cell[1]) or _built_in_font(), cell[2])):
        yield "".join(character for _, character, _ in sorted(run)), font, backwards


def _glyphs(text: str, size: int) -> tuple[list[tuple[hb.Font, int, float, float]], float]:
    """Each glyph's font, id and position in pixels; and the width of all."""
    glyphs, pen = [], 0.0
    for run, font, backwards in _runs(text):
        buffer, scale = hb.Buffer(), size / font.shaper.face.upem
        buffer.add_str(run)
        buffer.direction = "rtl" if backwards else "ltr"
        buffer.guess_segment_properties()
        hb.shape(font.shaper, buffer)
        for glyph, place in zip(buffer.glyph_infos, buffer.glyph_positions, strict=True):
            glyphs.append((font.shaper, glyph.codepoint, pen + place.x_offset * scale, place.y_offset * scale))
            pen += place.x_advance * scale
    return glyphs, pen


@lru_cache(256)
def _line(text: str, size: int, widest: int, keep: Literal["start", "end"]) -> Image.Image:
    """A line's coverage mask. Text that is too wide is shortened at one end."""
    text = shown = legible(text)
    while (laid := _glyphs(shown, size))[1] > widest and text:
        fewer = max(1, int(len(text) * (1 - widest / laid[1]) / 2))
        text = text[:-fewer] if keep == "start" else text[fewer:]
        shown = f"{text}…" if keep == "start" else f"…{text}"
    raster, width, height = hb.RasterDraw(), int(laid[1]) + 2, round(LINE * size)
    raster.extents = hb.RasterExtents(0, 0, width, height, 0)
    for font, glyph, x, y in laid[0]:
        scale = size / font.face.upem
        raster.transform = scale, 0, 0, -scale, x, round(BASELINE * size) - y
        raster.draw_glyph(font, glyph)
    return Image.fromarray(np.frombuffer(raster.render().buffer, np.uint8).reshape(height, -1)[:, :width])


def wrapped(text: str, size: int, width: int) -> list[str]:
    """The text in lines that fit so many pixels. It is broken at spaces alone."""
    lines: list[str] = []
    for word in text.split():
        if lines and _glyphs(legible(longer := f"{lines[-1]} {word}"), size)[1] <= width:
            lines[-1] = longer
        else:
            lines.append(word)
    return lines


def draw_text(
    image: Image.Image,
    text: str,
    corner: tuple[int, int],
    size: int,
    colour: str,
    width: int,
    *,
    centred: bool = False,
    keep: Literal["start", "end"] = "start",
) -> None:
    """Draw one line within `width` pixels to the right of its top left `corner`."""
    mask = _line(text, size, width, keep)
    image.paste(colour, (corner[0] + (width - mask.width) // 2 * centred, corner[1]), mask)
