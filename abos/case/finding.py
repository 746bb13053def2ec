"""The methods of `Case` that find people: search, list and show."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from abos.case.access import AnyId, AnyPath, StoreAccess, names_in, refuse
from abos.search import Filters, SearchOptions
from abos.text import id_number, notes, sighting_name
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.casework import Listed, Listing
    from abos.media import Picture
    from abos.search import Results
    from abos_models.colours import Part
    from abos_models.pictures import Floats


MOST_ON_A_SHEET = 240  # views of one sighting


class Finding(StoreAccess):
    def search(
        self,
        *queries: Picture,
        ids: Iterable[AnyId] = (),
        vectors: Iterable[Sequence[float] | Floats] = (),
        subject: str | None = None,
        words: str | None = None,
        box: Sequence[float] | Floats | None = None,
        at: float | None = None,
        frame: int | None = None,
        combine: bool = False,
        rerank: bool | None = None,
        top: int = 20,
        min_similarity: float | None = None,
        camera: str | Iterable[str] = (),
        path: AnyPath | Iterable[AnyPath] = (),
        after: str | datetime | None = None,
        before: str | datetime | None = None,
        region: Sequence[float] | None = None,
        min_confidence: float | None = None,
        sort: Literal["similarity", "time"] = "similarity",
        every_detection: bool = False,
        sheet: AnyPath | None = None,
        report: AnyPath | None = None,
        whole_scenes: bool = False,
        skip_unusable: bool = False,
        reason: str | None = None,
    ) -> Results:
        """Rank the people in the store by how much they look like each query, or with `combine` like all together.

        A query is a path, an open binary file, a PIL image, an RGB array, a detection among `ids`, or an embedding
        among `vectors`. `box`, `at` and `frame`
        say where the person is in a single picture or video. A `subject` asks with its pictures and marks,
        and `words` with a description such as "red jacket, backpack".
        `sheet` and `report` are files to write, in which `whole_scenes` hides nobody. A query that cannot be used
        raises, unless `skip_unusable` is set: then the others are answered, and the results' `failed` names it.
        """
        options = SearchOptions(
            pictures=queries,
            ids=list(map(id_number, ids)),
            vectors=list(vectors),
            subject=subject,
            words=words,
            box=box,
            at=at,
            frame=frame,
            combine=combine,
            rerank=rerank,
            top=int(top),
            min_similarity=None if min_similarity is None else float(min_similarity),
            filters=Filters(
                camera=names_in(camera),
                path=names_in(path),
                after=after,
                before=before,
                region=region,
                min_confidence=min_confidence,
            ),
            sort=sort,
            every_detection=every_detection,
            skip_unusable=skip_unusable,
            reason=reason,
        )
        options.check()
        with self._open(log=True) as store:
            if queries:
                self._model.runtime(store, ahead=True)
            # The model loads on other threads meanwhile, which takes about as long as these imports.
            from abos.export import Outputs
            from abos.search import run_search

            outputs = Outputs(sheet, report, whole_scenes)
            results = run_search(store, self._model, options, partial(outputs.draw_search, limits=options.limits()))
            outputs.write(store, reason)
        if results.failed and not skip_unusable:
            raise AbosError("; ".join(f"{label}: {cause}" for label, cause in results.failed))
        return results

    @contextmanager
    def listing(
        self,
        *,
        sightings: bool = False,
        people: bool = False,
        camera: str | Iterable[str] = (),
        path: AnyPath | Iterable[AnyPath] = (),
        after: str | datetime | None = None,
        before: str | datetime | None = None,
        region: Sequence[float] | None = None,
        min_confidence: float | None = None,
        upper: str | None = None,
        lower: str | None = None,
        top: int | None = None,
        sheet: AnyPath | None = None,
        report: AnyPath | None = None,
        whole_scenes: bool = False,
    ) -> Iterator[Listing]:
        """What `abos list` shows, for a `with`: its rows one at a time, and what it could not cover."""
        from abos.casework import list_rows, people_in
        from abos.export import Outputs
        from abos_models.colours import colour_named

        refuse((top is not None and top < 1, "--top must be at least 1"))
        outputs = Outputs(sheet, report, whole_scenes)
        given: dict[Part, str | None] = {"upper": upper, "lower": lower}
        colours = {part: colour_named(name) for part, name in given.items() if name is not None}
        filters = Filters(
            camera=names_in(camera),
            path=names_in(path),
            after=after,
            before=before,
            region=region,
            min_confidence=min_confidence,
        )
        with self._reading() as reader:
            most, group = top and min(top, sys.maxsize), people_in if people else None
            rows = list_rows(reader, filters, sightings=sightings or people, colours=colours, top=most, group=group)
            title = "People" if people else "Sightings" if sightings else "Detections"
            rows = outputs.draw_listing(reader, rows, title, filters.for_log() | {**colours})
            self._write(outputs)
            yield rows

    def sightings(self, **options: Any) -> list[Listed]:
        """The rows of `abos list --sightings`. It takes the options of `listing`."""
        with self.listing(sightings=True, **options) as rows:
            return list(rows)

    def people(self, **options: Any) -> list[Listed]:
        """The rows of `abos list --people`, each with its `sighting_ids`. It takes the options of `listing`."""
        with self.listing(people=True, **options) as rows:
            return list(rows)

    def show(self, id: AnyId, *, sheet: AnyPath | None = None, whole_scenes: bool = False) -> list[Listed]:
        """Every view of a sighting, in order of time. Each has the whole as its `sighting`."""
        from abos.casework import views_of
        from abos.export import Outputs

        outputs = Outputs(sheet, None, whole_scenes)
        with self._reading() as reader:
            listing = views_of(reader, id_number(id))
            views = list(listing)
            name = sighting_name(views[0].sighting_id or views[0].id)
            if (step := -(-len(views) // MOST_ON_A_SHEET)) > 1 and outputs:
                notes.info(f"The sheet shows one view in every {step}.")
            outputs.draw_listing(reader, replace(listing, rows=iter(views[::step])), f"Views of {name}", {})
        self._write(outputs)
        return views
