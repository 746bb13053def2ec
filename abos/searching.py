"""A search and a list, from what was asked to their rows and the files that show them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from abos.binding import StoredModel
from abos.handover.own_files import check_destination
from abos.search.filters import Filters, Scope, scope_of
from abos.search.likeness import Likeness
from abos.search.listing import Listed, by_colour, detections_in, sightings_in
from abos.search.marking import query_for, route_of, subject_named
from abos.search.queries import Asking, Pointer, Query
from abos.search.ranking import Searcher, Wishes, in_time_order
from abos.search.results import Listing, Results, Unsearched
from abos.store import audit
from abos.store.embeddings import last_key
from abos.store.reading import Reader
from abos.store.store import Store
from abos.text import notes
from abos_models.colours import Part, colour_named
from abos_models.errors import AbosError
from abos_models.files import write_atomically

if TYPE_CHECKING:
    from abos.handover.report import Section
    from abos.media.pictures import Picture

MOST_DRAWN = 1000  # rows. Neither a sheet nor a report takes more


@dataclass(frozen=True)
class Outputs:
    sheet: Path | None
    report: Path | None

    def check(self) -> None:
        """A file that may not be written is refused before any work is done."""
        for path, suffixes in (self.sheet, (".png",)), (self.report, (".html", ".htm")):
            if path:
                check_destination(path, suffixes)

    def draw(
        self, reader: Reader, sheet: Callable[[], bytes], sections: Callable[[], list[Section]], left_out: list[str]
    ) -> dict[Path, bytes]:
        drawn = {self.sheet: sheet()} if self.sheet else {}
        if self.report:
            from abos.handover.report import render_report

            drawn[self.report] = render_report(reader, parts, left_out) if (parts := sections()) else b""
        return drawn


def _write(drawn: dict[Path, bytes]) -> None:
    for file, content in drawn.items():
        if content:
            write_atomically(file, content)
            notes.info(f"Wrote {file}")


@dataclass(frozen=True)
class Question:
    pictures: Sequence[Picture]
    ids: list[int]
    subject: str | None
    pointer: Pointer
    combine: bool
    rerank: bool | None
    top: int
    floor: float | None
    by_time: bool
    every_detection: bool
    skip_unusable: bool


def _unsearched(reader: Reader, scope: Scope | None) -> Unsearched:
    facts = (scope.untimed, scope.unplaced, scope.gap, scope.partial_gap) if scope else (0, 0, None, None)
    return Unsearched(reader.gap_count(), not last_key(reader.store), *facts)


def _left_out(limits: dict[str, object], unsearched: Unsearched) -> list[str]:
    words = {name: ", ".join(map(str, x)) if isinstance(x, list) else x for name, x in limits.items()}
    limited = "; ".join(f"{name.replace('_', ' ')}: {value}" for name, value in words.items())
    uncovered = unsearched.uncovered and f"Nothing could pass the filters: {unsearched.uncovered}."
    return list(filter(None, (limited and f"Limited by {limited}.", uncovered, *unsearched.remarks)))


def _queries(reader: Reader, asked: Question, asking: Asking) -> list[Query]:
    if asked.subject is not None:
        if not (query := query_for(reader, asked.subject)).views:
            raise AbosError(f"{query.subject} has no picture and no accepted sighting to search with")
        return [query]
    views = asking.views(asked.pictures, asked.ids)
    if not views or (asking.failed and not asked.skip_unusable):
        return []
    return [Query(views)] if asked.combine else [Query([view]) for view in views]


def search(
    store: Store, model: StoredModel, asked: Question, filters: Filters, outputs: Outputs, reason: str | None
) -> Results:
    outputs.check()
    limits = filters.for_log() | ({} if asked.floor is None else {"min_similarity": asked.floor})
    with store.transaction("DEFERRED"):
        reader, encoder = Reader(store), partial(model.encoder, store)
        scope, reranker = scope_of(reader, filters) if filters else None, model.reranker(store, asked.rerank)
        floor, plain = -math.inf if asked.floor is None else asked.floor, asked.rerank is False
        wishes = Wishes(asked.top, floor, not asked.every_detection, plain, reranker)
        searcher, asking = Searcher(Likeness(reader, encoder), scope, wishes), Asking(reader, asked.pointer, encoder)
        answers = list(map(searcher.answer, _queries(reader, asked, asking)))
        answers = list(map(in_time_order, answers)) if asked.by_time else answers
        unsearched = _unsearched(reader, scope)

        def sheet() -> bytes:
            from abos.handover.sheet import draw_sheet

            return draw_sheet(reader, answers, asking.doubts) if answers or asking.doubts else b""

        def sections() -> list[Section]:
            from abos.handover.report import Section, subject_sections

            own = [Section(f"Query: {x.query.label}", x.candidates, x.query.views, x.verdict) for x in answers]
            if subject := next((answer.query.subject for answer in answers), None):
                route, *rejected = subject_sections(reader, subject)
                return [route, replace(own[0], title=f"Unreviewed candidates for {subject}"), *rejected]
            return own

        failures = [f"The query {label} could not be used: {cause}" for label, cause in asking.failed]
        drawn = outputs.draw(reader, sheet, sections, [*failures, *_left_out(limits, unsearched)])
    details = {"queries": [answer.for_log() for answer in answers], "failed": [label for label, _ in asking.failed]}
    how = {"top": asked.top, "filters": limits, "rerank": bool(reranker), "every_detection": asked.every_detection}
    audit.append_soon(store, "search", reason, **details, **how, plain=plain, statistics=searcher.scorer.site.sha256)
    searcher.vectors.save_if_free()
    _write(drawn)
    if asking.failed and not asked.skip_unusable:
        raise AbosError("; ".join(f"{label}: {cause}" for label, cause in asking.failed))
    return Results(**vars(unsearched), answers=answers, failed=asking.failed)


def _draw_rows(reader: Reader, outputs: Outputs, title: str, rows: Sequence[Listed], left_out: list[str]) -> None:
    from abos.handover.report import Section
    from abos.handover.sheet import draw_list

    section = Section(title, rows, on_timeline=any(row.sighting for row in rows))
    _write(outputs.draw(reader, partial(draw_list, reader, rows, title), lambda: [section], left_out))


def listing(
    reader: Reader, filters: Filters, sightings: bool, colours: dict[Part, str], top: int | None, outputs: Outputs
) -> Listing:
    """Within a transaction, which has to last until the rows have been read."""
    outputs.check()
    wanted = {part: colour_named(name) for part, name in colours.items()}
    scope = scope_of(reader, filters) if filters or sightings else None
    rows: Iterator[Listed]
    if scope and sightings:
        rows = sightings_in(reader, scope)
    else:
        rows = (Listed(**vars(found)) for found in detections_in(reader, scope))
    rows = islice(by_colour(reader, rows, wanted) if wanted else rows, top)
    unsearched = _unsearched(reader, scope if filters else None)
    if outputs.sheet or outputs.report:
        kept, title = list(islice(rows, MOST_DRAWN + 1)), "Sightings" if sightings else "Detections"
        _draw_rows(reader, outputs, title, kept, _left_out(filters.for_log() | {**wanted}, unsearched))
        rows = iter(kept)
    return Listing(**vars(unsearched), rows=rows)


def route(reader: Reader, subject: str, outputs: Outputs) -> list[Listed]:
    outputs.check()
    name, rows = subject_named(reader.store, subject).name, route_of(reader, subject)
    if outputs.sheet or outputs.report:
        from abos.handover.report import subject_sections
        from abos.handover.sheet import draw_list

        sheet = partial(draw_list, reader, rows, f"Route of {name}")
        _write(outputs.draw(reader, sheet, partial(subject_sections, reader, name), []))
    return rows
