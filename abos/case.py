"""`Case`, the library's entry point: a store, with a method for each command. Every logged action starts here.

Heavy imports are inside the methods, so that a command loads only what it needs.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from abos.model import Device, StoredModel, check_device, model_for_a_store
from abos.search import Filters, SearchOptions
from abos.store import DATABASE, Files, Marks, Reader, Store, audit, no_store_at, open_store, scrub, store_folder
from abos.text import id_number
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.casework import Coverage, Listed, Listing, Subject
    from abos.export import Export, Outputs
    from abos.index import FilePreview, IndexSummary
    from abos.maintenance import RepairSummary, UpgradeSummary
    from abos.media import Picture
    from abos.progress import Progress
    from abos.search import Results
    from abos.store import Detection, Detections, FileStatus, Totals
    from abos_models.colours import Part
    from abos_models.pictures import Floats, Pixels

AnyPath = str | os.PathLike[str]
AnyId = int | str  # a detection's id, or a sighting's such as "S12"


class Case:
    """One store. Each method does what the command of its name does, and `reason` goes into the log.

    A method opens the store for as long as it runs, so threads and other programs may use the store in between.
    Bad input raises `AbosError`.
    """

    def __init__(self, folder: AnyPath | None = None, *, create: bool = False) -> None:
        """`folder` defaults to $ABOS_STORE, else ./.abos. With `create`, its first use makes a store if need be."""
        self.folder = store_folder(folder)
        self._named, self._create, self._model = folder is not None, create, StoredModel()
        if not create and not (self.folder / DATABASE).is_file():
            raise no_store_at(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the model, which stays loaded from one search to the next."""
        self._model = StoredModel()

    def index(
        self,
        *paths: AnyPath,
        model: AnyPath | None = None,
        fps: float = 2,
        sources: AnyPath | None = None,
        camera: str | Iterable[str] = (),
        after: str | datetime | None = None,
        before: str | datetime | None = None,
        include_forgotten: bool = False,
        examine_unchanged: bool = False,
        skim: bool = False,
        ray: str | None = None,
        device: Device = "auto",
        float32: bool = False,
        listed: Iterable[AnyPath] = (),
        boxes: Mapping[AnyPath, Sequence[Sequence[float]] | Floats] | None = None,
        reason: str | None = None,
        progress: Callable[[Progress], object] = lambda _: None,
    ) -> IndexSummary:
        """Find and embed the people in files and folders. A second run reads only new and changed files.

        A file that cannot be read raises nothing: see the summary's `complete` and `troubled`. `model` is a built-in
        model's name or a file, `sources` a table of cameras and clocks, and `ray` a cluster's address. `listed` are
        further paths, of which the log keeps only a count and a hash. `boxes` gives some stills' people, in
        place of the detector.
        """
        from abos.index import IndexOptions, run_index

        options = IndexOptions(
            paths=_names(paths),
            listed=_names(listed),
            boxes=boxes or {},
            model=model,
            sources=None if sources is None else Path(sources),
            fps=float(fps),
            cameras=_names(camera),
            after=after,
            before=before,
            include_forgotten=include_forgotten,
            examine_unchanged=examine_unchanged,
            skim=skim,
            ray=ray,
            device=device,
            float32=float32,
            reason=reason,
        )
        if not self._named and (around := next(filter(self.folder.is_relative_to, options.roots), None)):
            raise AbosError(
                f"the store {self.folder} would be inside {around}, which is being indexed; give --store DIR"
            )
        return run_index(self.folder, self._indexing, options, progress)

    def preview(self, *paths: AnyPath, sources: AnyPath | None = None) -> list[FilePreview]:
        """The camera and the time that `index` would give each file. It writes nothing, and makes no store."""
        from abos.index import IndexOptions, preview_index

        options = IndexOptions(paths=_names(paths), sources=None if sources is None else Path(sources))
        if not (self.folder / DATABASE).is_file():
            return preview_index(self.folder, None, options)
        with self._reading() as reader:
            return preview_index(self.folder, reader.store, options)

    def search(
        self,
        *queries: Picture,
        ids: Iterable[AnyId] = (),
        vectors: Iterable[Sequence[float] | Floats] = (),
        subject: str | None = None,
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
        say where the person is in a single picture or video. A `subject` asks with its pictures and marks.
        `sheet` and `report` are files to write, in which `whole_scenes` hides nobody. A query that cannot be used
        raises, unless `skip_unusable` is set: then the others are answered, and the results' `failed` names it.
        """
        options = SearchOptions(
            pictures=queries,
            ids=list(map(id_number, ids)),
            vectors=list(vectors),
            subject=subject,
            box=box,
            at=at,
            frame=frame,
            combine=combine,
            rerank=rerank,
            top=int(top),
            min_similarity=None if min_similarity is None else float(min_similarity),
            filters=Filters(
                camera=_names(camera),
                path=_names(path),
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
        from abos.casework import list_rows
        from abos.export import Outputs
        from abos_models.colours import colour_named

        _refuse((top is not None and top < 1, "--top must be at least 1"))
        outputs = Outputs(sheet, report, whole_scenes)
        given: dict[Part, str | None] = {"upper": upper, "lower": lower}
        colours = {part: colour_named(name) for part, name in given.items() if name is not None}
        filters = Filters(
            camera=_names(camera),
            path=_names(path),
            after=after,
            before=before,
            region=region,
            min_confidence=min_confidence,
        )
        with self._reading() as reader:
            rows = list_rows(reader, filters, sightings=sightings, colours=colours, top=top and min(top, sys.maxsize))
            title = "Sightings" if sightings else "Detections"
            rows = outputs.draw_listing(reader, rows, title, filters.for_log() | {**colours})
            self._write(outputs)
            yield rows

    def sightings(self, **options: Any) -> list[Listed]:
        """The rows of `abos list --sightings`. It takes the options of `listing`."""
        with self.listing(sightings=True, **options) as rows:
            return list(rows)

    def mark(
        self,
        subject: str,
        *,
        picture: Picture | None = None,
        box: Sequence[float] | Floats | None = None,
        at: float | None = None,
        accept: Iterable[AnyId] = (),
        reject: Iterable[AnyId] = (),
        clear: Iterable[AnyId] = (),
        remove_picture: Iterable[int] = (),
        note: str | None = None,
        reason: str | None = None,
    ) -> Subject:
        """Give a subject a picture, or mark sightings for it by any of their ids. All or nothing is kept.

        A `note` goes on the sightings that this call accepts or rejects, or else on the subject. "" takes it away.
        """
        from abos.casework import mark
        from abos.search import QueryBuilder, QueryLocation

        _refuse((picture is None and (box is not None or at is not None), "--box and --at need a --picture"))
        asked = {"accept": accept, "reject": reject, "clear": clear, "remove_picture": remove_picture}
        ids = {name: list(map(id_number, numbers)) for name, numbers in asked.items()}
        verdicts = [(n, x) for name, x in (("accept", True), ("reject", False), ("clear", None)) for n in ids[name]]
        if picture is None and note is None and not any(ids.values()):
            return self.subject(subject)
        with self._open(log=True) as store:
            with store.transaction("DEFERRED"):  # the networks run while others may write
                location, model = QueryLocation.of(box, None, at), store.model()
                builder = QueryBuilder(Reader(store), location, partial(self._model.encoder, store))
                views = [] if picture is None else [builder.of_picture(picture)]
            with store.transaction():
                _refuse((bool(views) and store.model() != model, "the store's model has just changed; try again"))
                now = mark(Reader(store), subject, views, ids["remove_picture"], verdicts, note)
                pictures = [view.for_log() for view in views]
                audit.append(store, "mark", reason, subject=now.name, pictures=pictures, note=note, **ids)
        return now

    def subject(self, name: str) -> Subject:
        """A subject's pictures and marks."""
        from abos.casework import subject_named

        with self._reading() as reader:
            return subject_named(reader.store, name)

    def subjects(self) -> list[str]:
        """The names of all subjects, oldest first."""
        with self._reading() as reader:
            return list(Marks(reader.store).subjects())

    def route(
        self, subject: str, *, sheet: AnyPath | None = None, report: AnyPath | None = None, whole_scenes: bool = False
    ) -> list[Listed]:
        """A subject's accepted sightings, in order of time."""
        from abos.casework import route_of, subject_named
        from abos.export import Outputs

        outputs = Outputs(sheet, report, whole_scenes)
        with self._reading() as reader:
            name, rows = subject_named(reader.store, subject).name, route_of(reader, subject)
            outputs.draw_route(reader, name, rows)
        self._write(outputs)
        return rows

    def coverage(self) -> Coverage:
        """For each camera, the spans that were examined, and the gaps between them."""
        from abos.casework import coverage_of

        with self._reading() as reader:
            return coverage_of(reader)

    def detections(self) -> Detections:
        """Every detection, with its embedding, as parallel arrays. They take about a kilobyte each."""
        from abos.store import all_detections

        with self._reading() as reader:
            return all_detections(reader.store)

    def iter_detections(self) -> Iterator[Detection]:
        """The rows of `abos list`, one at a time. The store stays open until the last."""
        with self._reading() as reader:
            yield from reader.detections()

    def status(self) -> list[FileStatus]:
        """Every file, and what became of it."""
        with self._reading() as reader:
            return reader.statuses(reader.files())

    def overview(self) -> tuple[Totals, int, list[FileStatus]]:
        """For `abos status`: totals, the number of detections, and every file. A very large store lists only the files
        that failed or were read in part.
        """
        with self._reading() as reader:
            totals = reader.totals()
            return (
                totals,
                reader.detection_count(),
                reader.statuses(reader.gaps() if totals.missing else reader.files()),
            )

    @property
    def model(self) -> dict[str, str] | None:
        """The `name` and `sha256` of the model that the store is bound to. None before the first `index`."""
        with self._reading() as reader:
            return model if (model := reader.store.model())["name"] else None

    def log(self) -> list[dict[str, Any]]:
        """Everything that was done with the store, oldest first. `intact` is false where an entry was altered."""
        with self._open() as store:
            return list(audit.entries(store))

    def export(
        self,
        ids: Iterable[AnyId] = (),
        out: AnyPath = "hand-over",
        *,
        subject: str | None = None,
        whole_scenes: bool = False,
        originals: bool = False,
        reason: str | None = None,
        progress: Callable[[Progress], object] = lambda _: None,
    ) -> Export:
        """Write chosen detections, or a subject's accepted ones, to a new or empty folder with their clips.

        `originals` adds the unaltered sources. To cancel, raise an exception in `progress`: nothing is left behind.
        """
        from abos.export import ExportOptions, export

        chosen, options = list(map(id_number, ids)), ExportOptions(Path(out), subject, whole_scenes, originals, reason)
        _refuse((bool(chosen) and subject is not None, "give --id or --subject, not both"))
        with self._open(log=True) as store:
            return export(Reader(store), partial(self._model.encoder, store), chosen, options, progress)

    def export_labels(self, out: AnyPath, subject: str | None = None, *, reason: str | None = None) -> Export:
        """Write the accepted sightings of a subject, or of all, as a data set to train on."""
        from abos.export import export_labels

        subjects = self.subjects() if subject is None else [self.subject(subject).name]
        with self._open(log=True) as store:
            return export_labels(Reader(store), subjects, Path(out), reason)

    def forget(
        self,
        *paths: AnyPath,
        everything: bool = False,
        subject: str | Iterable[str] = (),
        dry_run: bool = False,
        confirm: Callable[[list[FileStatus]], bool] = lambda _: True,
        reason: str | None = None,
    ) -> list[FileStatus]:
        """Erase what the store holds of some files and of their copies, or of a subject, and return those files.

        `confirm` is shown them first, while no other writer can add any. If it says no, `AbosError` is raised.
        """
        from abos.maintenance import forget, rebuild_derived

        names = _names(subject)
        _refuse((bool(paths or names) == everything or "" in paths, "give the PATHs to forget, a --subject, or --all"))
        with self._open(write=not dry_run) as store:
            statuses = forget(
                store,
                list(map(Path, paths)),
                everything=everything,
                subject_names=names,
                dry_run=dry_run,
                confirm=confirm,
                reason=reason,
                embed=self._embed(store),
            )
            if not dry_run:
                rebuild_derived(store)
        return statuses

    def upgrade(
        self,
        model: AnyPath | None = None,
        *,
        device: Device = "auto",
        reason: str | None = None,
        progress: Callable[[Progress], object] = lambda _: None,
    ) -> UpgradeSummary:
        """Move the store to another model, by default the built-in one. Ids and boxes stay."""
        from abos.maintenance import rebuild_derived, upgrade

        check_device(device)
        asked_for = model_for_a_store(model)
        with self._writing() as store:
            summary = upgrade(store, asked_for, device, reason, progress)
            rebuild_derived(store)
        return summary

    def repair(self, model: AnyPath | None = None, *, reason: str | None = None) -> RepairSummary:
        """Repair damaged embeddings and thumbnails, and the store's copy of its `model`. Ids and boxes stay."""
        from abos.maintenance import rebuild_derived, repair

        asked_for = model_for_a_store(model)
        self.close()
        with self._writing() as store:
            summary = repair(store, asked_for, reason, partial(self._model.runtime, store))
            rebuild_derived(store)
        return summary

    def _embed(self, store: Store) -> Callable[[list[Pixels]], Floats]:
        """The store's full embedder, which is loaded only if it is given something."""
        return lambda crops: self._model.encoder(store).embed_crops(crops)

    def _write(self, outputs: Outputs) -> None:
        """Log and save a sheet or a report. It opens the store anew, since its caller may still be reading."""
        if outputs:
            with self._open(log=True) as store:
                outputs.write(store)

    @contextmanager
    def _open(self, write: bool = False, log: bool = False) -> Iterator[Store]:
        with open_store(self.folder, write=write, create=self._create, log=log) as store:
            audit.flush_pending(store)
            yield store

    @contextmanager
    def _reading(self) -> Iterator[Reader]:

        with self._open() as store, store.transaction("DEFERRED"):
            yield Reader(store)

    @contextmanager
    def _writing(self) -> Iterator[Store]:
        with self._open(write=True) as store:
            scrub(store)
            yield store

    @contextmanager
    def _indexing(self) -> Iterator[Store]:
        """The store, open for writing. If files were added or changed, tracks and calibration follow afterwards."""
        with self._writing() as store:
            yield store
            if Files(store).needs_calibration():
                from abos.index import link_files
                from abos.search import calibrate

                link_files(store, self._embed(store))
                calibrate(store)


def _refuse(*checks: tuple[bool, str]) -> None:
    for wrong, message in checks:
        if wrong:
            raise AbosError(message)


def _names(given: AnyPath | Iterable[AnyPath]) -> list[str]:
    return [os.fspath(name) for name in ([given] if isinstance(given, str | os.PathLike) else given)]
