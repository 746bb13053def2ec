"""The --sheet and --report files of a search, a list or a route."""

from __future__ import annotations

import hashlib
import os
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from abos.export.own_files import check_destination
from abos.search import Ambiguity, Results, Unsearched
from abos.store import Reader, Store, audit
from abos.text import notes
from abos_models.files import write_atomically

if TYPE_CHECKING:
    from abos.casework import Listed, Listing
    from abos.export.report import Section
    from abos.export.row_pictures import RowPictures

MOST_DRAWN = 1000  # rows. Neither a sheet nor a report takes more


def _left_out(limits: dict[str, object], unsearched: Unsearched) -> list[str]:
    """Sentences for a report, on what its rows do not cover."""
    words = {name: ", ".join(map(str, x)) if isinstance(x, list) else x for name, x in limits.items()}
    limited = "; ".join(f"{name.replace('_', ' ')}: {value}" for name, value in words.items())
    uncovered = unsearched.uncovered and f"Nothing could pass the filters: {unsearched.uncovered}."
    return list(filter(None, (limited and f"Limited by {limited}.", uncovered, *unsearched.remarks)))


class Outputs:
    """The `draw_` methods render the files in memory, and `write` saves them. So a search is logged in between."""

    def __init__(
        self, sheet: str | os.PathLike[str] | None, report: str | os.PathLike[str] | None, whole_scenes: bool
    ) -> None:
        """A file that may not be written is refused here, before any work is done."""
        self.sheet, self.report = Path(sheet) if sheet else None, Path(report) if report else None
        self._drawn: dict[Path, bytes] = {}
        self.whole_scenes = whole_scenes
        self._ids: list[int] = []  # of the rows whose pictures are drawn
        for path, suffixes in (self.sheet, (".png",)), (self.report, (".html", ".htm")):
            if path:
                check_destination(path, suffixes)

    def __bool__(self) -> bool:
        return bool(self.sheet or self.report)

    def _pictures(self, reader: Reader) -> RowPictures:
        from abos.export.row_pictures import RowPictures

        return RowPictures(reader, self.whole_scenes)

    def _draw_report(
        self, reader: Reader, sections: list[Section], left_out: list[str], subject: str | None = None
    ) -> None:
        from abos.export.report import render_report

        if self.report and sections:
            self._drawn[self.report] = render_report(self._pictures(reader), sections, left_out, subject)
            self._ids += [row.id for section in sections for row in section.rows]

    def _draw_list(self, reader: Reader, rows: list[Listed], title: str, remarks: list[str]) -> None:
        if self.sheet:
            from abos.export.sheet import draw_list

            self._drawn[self.sheet] = draw_list(self._pictures(reader), rows, title, remarks)
            self._ids += [row.id for row in rows]

    def draw_search(
        self, reader: Reader, results: Results, ambiguities: list[Ambiguity], *, limits: dict[str, object]
    ) -> None:
        answers = results.answers
        if self.sheet and (answers or ambiguities):
            from abos.export.sheet import draw_sheet

            self._drawn[self.sheet] = draw_sheet(self._pictures(reader), answers, ambiguities, results.remarks)
            self._ids += [row.id for answer in answers for row in answer.candidates]
        if self.report:
            from abos.export.report import Section, subject_sections

            sections = [Section(f"Query: {x.query.label}", x.candidates, x.query.views, x.verdict) for x in answers]
            if subject := next((answer.query.subject for answer in answers), None):
                route, *rejected = subject_sections(reader, subject)
                sections = [route, replace(sections[0], title=f"Unreviewed candidates for {subject}"), *rejected]
            failures = [f"The query {label} could not be used: {cause}" for label, cause in results.failed]
            self._draw_report(reader, sections, [*failures, *_left_out(limits, results)], subject)

    def draw_listing(self, reader: Reader, listing: Listing, title: str, limits: dict[str, object]) -> Listing:
        """Returns a listing to use in its place, since drawing uses up its rows."""
        if not self:
            return listing
        from abos.export.report import Section

        rows = list(islice(listing, MOST_DRAWN + 1))  # one too many, so that a longer list is refused
        self._draw_list(reader, rows, title, listing.remarks)
        section = Section(title, rows, on_timeline=any(row.sighting for row in rows))
        self._draw_report(reader, [section], _left_out(limits, listing))
        return replace(listing, rows=iter(rows))

    def draw_route(self, reader: Reader, subject: str, rows: list[Listed]) -> None:
        self._draw_list(reader, rows, f"Route of {subject}", [])
        if self.report:
            from abos.export.report import subject_sections

            self._draw_report(reader, subject_sections(reader, subject), [], subject)

    def write(self, store: Store, reason: str | None = None) -> None:
        """Each file is logged before it is saved, so that no picture leaves without an entry."""
        for file, content in self._drawn.items():
            if content:
                facts = {"ids": list(dict.fromkeys(self._ids)), "sha256": hashlib.sha256(content).hexdigest()}
                action = "sheet" if file == self.sheet else "report"
                audit.append_soon(
                    store, action, reason, out=os.path.realpath(file), whole_scenes=self.whole_scenes, **facts
                )
                write_atomically(file, content)
                notes.info(f"Wrote {file}")
