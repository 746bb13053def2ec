"""The report: a record to read and print. It is one HTML page, with no script, that asks the network for nothing."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from abos.casework import Listed, coverage_of, route_of
from abos.export.appearance import checked_views, spread
from abos.export.own_files import PAGE_MARK
from abos.export.row_pictures import RowPictures
from abos.export.tables import candidate_cells, sighting_cells
from abos.export.timeline import timeline_of
from abos.export.wording import copies, corrections, ending, look_alikes
from abos.media import media_type, thumbnail
from abos.search import Candidate, View
from abos.store import Detection, Reader, marks_of, name_of, original_frames
from abos.text import Row, clock, inert, position
from abos_models.errors import AbosError

MOST_ROWS = 500
MOST_GAPS = 200
VIEWS = 6  # thumbnails of each sighting
SCENE = (960, 720)


@dataclass(frozen=True)
class Section:
    title: str
    rows: Sequence[Listed | Candidate]
    views: Sequence[View] = ()  # of the query
    notes: Sequence[str] = ()
    on_timeline: bool = True


def subject_sections(reader: Reader, subject: str) -> list[Section]:
    route, rejected = route_of(reader, subject), route_of(reader, subject, accepted=False)
    rejections = [Section(f"Rejected for {subject}", rejected, on_timeline=False)] if rejected else []
    return [Section(f"Route of {subject}", route, notes=[] if route else ["Nothing has been accepted."]), *rejections]


def _data_url(jpeg: bytes) -> str:
    return f"data:{media_type(jpeg)};base64," + base64.b64encode(jpeg).decode()


def _views(pictures: RowPictures, found: Detection) -> list[tuple[str, str]]:
    """Thumbnails spread over a sighting, as data URLs, each with its time."""
    checked, own = checked_views(pictures.reader, found), pictures.reader.thumbnail_source(found)
    shown = {own, *spread(checked, VIEWS - 1)}
    views = [view for view in checked if view in shown] or [own]
    moments = (
        f"{v.time:%H:%M:%S}" if v.time else "" if v.frame is None else position(v.frame, v.seconds) for v in views
    )
    return [(_data_url(pictures.thumbnail(view)), moment) for view, moment in zip(views, moments, strict=True)]


def _cells(reader: Reader, row: Listed | Candidate) -> Row:
    cells, sighting = candidate_cells(row) if isinstance(row, Candidate) else sighting_cells(row), row.sighting
    several = [part[0].path.name for part in reader.parts_of(row)] if sighting and sighting.files > 1 else []
    return cells | {
        "sighting": name_of(row) if sighting else None,
        "files": ", ".join(several) or None,
        "ended": ending(sighting),
        "look alike": look_alikes(row),
        "copies": " ".join(copies(reader, row, named=True)) or None,
        "corrections": " ".join(corrections(reader, row).sentences) or None,
    }


def render_report(
    pictures: RowPictures, sections: Sequence[Section], left_out: Sequence[str], subject: str | None
) -> bytes:
    """`left_out` says what this search or list could not cover, beyond the store's own gaps.

    It shows the marks of its own `subject` alone.
    """
    reader = pictures.reader
    if sum(len(section.rows) for section in sections) > MOST_ROWS:
        raise AbosError(f"a report holds at most {MOST_ROWS} rows, and these are more; lower --top, or give a filter")
    rows: dict[int, Detection] = {row.id: row for section in sections for row in section.rows}
    scenes, absent, marks = {}, {}, defaultdict(list)
    for found, pixels in original_frames(reader, list(rows.values()), rehash=False):
        if isinstance(pixels, str):
            absent[found.id] = pixels
        else:
            scenes[found.id] = _data_url(thumbnail(pictures.scene(found, pixels), SCENE))
    for mark in marks_of(reader.store, subject) if subject else ():
        marks[mark.row].append(("accepted" if mark.accepted else "rejected", subject))
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else inert(value),
    )
    page = environment.from_string(files("abos.export").joinpath("report.html").read_text("utf-8")).render(
        mark=Markup(PAGE_MARK),
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        model=reader.store.model(),
        left_out=left_out,
        sections=sections,
        scenes=scenes,
        absent=absent,
        marks=marks,
        totals=reader.totals(),
        gaps=reader.gaps() + reader.skipped_links(),
        hours=coverage_of(reader, MOST_GAPS + 1),
        most_gaps=MOST_GAPS,
        timeline=timeline_of,
        cells=lambda row: _cells(reader, row),
        views=lambda row: _views(pictures, row),
        clock=clock,
        data_url=cache(lambda jpeg: _data_url(pictures.crop(jpeg))),
        whole_scenes=pictures.whole_scenes,
    )
    return page.encode()
