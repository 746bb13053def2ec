"""The page layout of report.pdf, on fpdf2. Its text is never read as markup."""

import io
from collections.abc import Sequence
from datetime import UTC, datetime, time
from pathlib import Path

from fpdf import FPDF
from PIL import Image

from abos.export.fonts import built_in, font_for, legible

FAMILY, SIZE, LINE = "text", 10, 5  # the size is in points, and other lengths in millimetres
FAINT = 89, 99, 110
MOST_PIXELS = 1400, 1400


class Document(FPDF):
    def __init__(self, title: str, scratch: Path) -> None:
        """fpdf2 takes fonts only from files, so they are put in the folder `scratch`, which must outlast it."""
        super().__init__(format="A4")
        for style in "", "B":
            (path := scratch / f"FiraGO{style}.ttf").write_bytes(built_in(bold=bool(style)))
            self.add_font(FAMILY, style, path)
        self.fallbacks: dict[Path, str] = {}
        self.alias_nb_pages("")  # or "{nb}" in a user's text would be replaced
        self.set_title(title)
        self.set_creator("abos")
        # Only the day, so that the same export has the same hash when it is repeated.
        self.set_creation_date(datetime.combine(datetime.now(UTC), time(), UTC))
        self.set_lang("en")
        self.set_margins(20, 18)
        self.set_text_shaping(True, direction="ltr")
        self.add_page()

    def footer(self) -> None:
        self.set_y(-14)
        self.set_font(FAMILY, size=SIZE - 2)
        self.set_text_color(FAINT)
        self.cell(0, LINE, f"Candidates by appearance, not identifications. Page {self.page_no()}", align="C")

    def _with_fonts(self, text: str) -> str:
        """The text as it can be shown, once the fonts that it needs are loaded."""
        for font in map(font_for, text := legible(text)):
            if font and font.path and font.path not in self.fallbacks:
                self.add_font(self.fallbacks.setdefault(font.path, f"fallback{len(self.fallbacks)}"), "", font.path)
                self.set_fallback_fonts(list(self.fallbacks.values()), exact_match=False)
        return text

    def paragraph(
        self, text: str, *, size: int = SIZE, bold: bool = False, faint: bool = False, gap: float = 2
    ) -> None:
        self.set_font(FAMILY, "B" * bold, size)
        self.set_text_color(FAINT if faint else 0)
        self.multi_cell(0, LINE * size / SIZE, self._with_fonts(text), align="L", new_x="LMARGIN", new_y="NEXT")
        self.ln(gap)

    def heading(self, text: str, level: int = 0, room: float = 25) -> None:
        """It starts a new page unless there is this much `room` for what follows."""
        if self.will_page_break(room):
            self.add_page()
        self.ln(3)
        self.start_section(text, level)
        self.paragraph(text, size=14 - 3 * level, bold=True)

    def pictures(self, images: Sequence[Image.Image], height: float) -> None:
        """A row of pictures, each at most this high."""
        if self.will_page_break(height):
            self.add_page()
        left, widest, tallest = self.l_margin, self.epw / len(images) - 2, 0.0
        for image in images:
            image.thumbnail(MOST_PIXELS)
            image.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=90)
            scale = min(height / image.height, widest / image.width)
            self.image(jpeg, left, self.y, image.width * scale, image.height * scale)
            left, tallest = left + image.width * scale + 2, max(tallest, image.height * scale)
        self.ln(tallest + 3)
