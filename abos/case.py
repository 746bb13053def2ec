"""The front door: a store, and everything that can be done with it. It sees to it that each act is logged.

Heavy imports wait inside the methods, so that a command loads only what it needs.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from abos.binding import StoredModel, model_for_a_store
from abos.model import Device, check_device
from abos.store import audit
from abos.store.marks import Marks
from abos.store.scrubbing import scrub
from abos.store.store import RECORD, Store, no_store_at, open_store, store_folder
from abos.text import counted, notes
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.handover.export import Export
    from abos.indexing.planning import IndexSummary
    from abos.media.pictures import Picture
    from abos.progress import Progress
    from abos.repairing import RepairSummary
    from abos.search.coverage import Coverage
    from abos.search.filters import Filters
    from abos.search.listing import Listed
    from abos.search.marking import Subject
    from abos.search.results import Listing, Results
    from abos.searching import Outputs
    from abos.store.embeddings import Detections
    from abos.store.reading import Reader
    from abos.store.records import Detection, FileStatus, Totals
    from abos.upgrading import UpgradeSummary
    from abos_models.colours import Part
    from abos_models.pictures import Floats

AnyPath = str | os.PathLike[str]


class Case:
    """One store. Each method does what the command of its name does, and `reason` goes into the log.

    A method opens the store for as long as it runs, so threads and other programs may use the store in between.
    Bad input raises `AbosError`.
    """

    def __init__(self, folder: AnyPath | None = None, *, create: bool = False) -> None:
        """`folder` defaults to $ABOS_STORE, else ./.abos. With `create`, its first use makes a store if need be."""
        self.folder = store_folder(folder)
        self._named, self._create, self._model = folder is not None, create, StoredModel()
        if not create and not (self.folder / RECORD).is_file():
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
        after: str | datetime | None = None,
        before: str | datetime | None = None,
        include_forgotten: bool = False,
        examine_unchanged: bool = False,
        ray: str | None = None,
        device: Device = "auto",
        float32: bool = False,
        listed: Iterable[AnyPath] = (),
        reason: str | None = None,
        progress: Callable[[Progress], object] = lambda _: None,
    ) -> IndexSummary:
        """Find and embed the people in files and folders. A second run reads only new and changed files.

        A file that cannot be read raises nothing: see the summary's `complete` and `troubled`. `model` is a built-in
        model's name or a file, `sources` a table of cameras and clocks, and `ray` a cluster's address. `listed` are
        further paths, of which the log keeps only a count and a hash.
        """
        from abos.index_run import Order, run_index

        listed, table = _names(listed), None if sources is None else Path(sources)
        _refuse(
            (not 0.001 <= fps <= 1000, "--fps must be between 0.001 and 1000"),
            (ray is not None and (float32 or device == "mps"), "--ray takes neither --float32 nor --device mps"),
            ("" in (*paths, *listed), "a PATH is empty"),
        )
        how = float(fps), (after, before), include_forgotten, examine_unchanged, ray, device, float32
        order = Order(_names(paths), listed, model, table, *how)
        if not self._named and (around := next(filter(self.folder.is_relative_to, order.roots), None)):
            raise AbosError(
                f"the store {self.folder} would be inside {around}, which is being indexed; give --store DIR"
            )
        return run_index(self.folder, self._writing, order, reason, progress)

    def search(
        self,
        *queries: Picture,
        ids: Iterable[int] = (),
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
        skip_unusable: bool = False,
        reason: str | None = None,
    ) -> Results:
        """Rank the people in the store by how much they look like each query, or with `combine` like all together.

        A query is a path, an open binary file, a PIL image, an RGB array, or a detection among `ids`. `box`, `at` and
        `frame` say where the person is in a single picture or video. A `subject` asks with its pictures and marks.
        `sheet` and `report` are files to write. A query that cannot be used raises, unless `skip_unusable` is
        set: then the others are answered, and the results' `failed` names it.
        """
        ids, pointed = list(map(int, ids)), any(place is not None for place in (box, at, frame))
        _refuse(
            (not queries and not ids and subject is None, "give a QUERY picture, an --id or a --subject"),
            (bool(queries or ids) and subject is not None, "a --subject is searched for alone; `abos mark` adds to it"),
            (pointed and len(queries) != 1, "--box, --at and --frame need exactly one QUERY file"),
            (at is not None and frame is not None, "give --at or --frame, not both"),
            (top < 1, "--top must be at least 1"),
            (not -1 <= (min_similarity or 0) <= 1, "--min-similarity must be between -1 and 1"),
            (sort not in ("similarity", "time"), "--sort takes similarity or time"),
        )
        with self._open(log=True) as store:
            if queries:
                self._model.runtime(store, ahead=True)
            # These take as long to import as the model takes to load.
            from abos.search.queries import Pointer
            from abos.searching import Question, search

            floor = None if min_similarity is None else float(min_similarity)
            how = combine, rerank, int(top), floor, sort == "time", every_detection, skip_unusable
            asked = Question(queries, ids, subject, Pointer.of(box, frame, at), *how)
            filters = _filters(camera, path, after, before, region, min_confidence)
            return search(store, self._model, asked, filters, _outputs(sheet, report), reason)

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
    ) -> Iterator[Listing]:
        """What `abos list` shows, for a `with`: its rows one at a time, and what it could not cover."""
        from abos.searching import listing

        _refuse((top is not None and top < 1, "--top must be at least 1"))
        given: dict[Part, str | None] = {"upper": upper, "lower": lower}
        colours = {part: name for part, name in given.items() if name is not None}
        filters = _filters(camera, path, after, before, region, min_confidence)
        with self._reading() as reader:
            yield listing(reader, filters, sightings, colours, top and min(top, sys.maxsize), _outputs(sheet, report))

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
        accept: Iterable[int] = (),
        reject: Iterable[int] = (),
        clear: Iterable[int] = (),
        remove_picture: Iterable[int] = (),
        reason: str | None = None,
    ) -> Subject:
        """Give a subject a picture, or mark sightings for it by any of their ids. All or nothing is kept."""
        from abos.search.marking import mark
        from abos.search.queries import Asking, Pointer
        from abos.store.reading import Reader

        _refuse((picture is None and (box is not None or at is not None), "--box and --at need a --picture"))
        asked = {"accept": accept, "reject": reject, "clear": clear, "remove_picture": remove_picture}
        ids = {name: list(map(int, numbers)) for name, numbers in asked.items()}
        verdicts = [(n, x) for name, x in (("accept", True), ("reject", False), ("clear", None)) for n in ids[name]]
        if picture is None and not any(ids.values()):
            return self.subject(subject)
        with self._open(log=True) as store, store.transaction():
            asking = Asking(reader := Reader(store), Pointer.of(box, None, at), partial(self._model.encoder, store))
            views = [] if picture is None else [asking.of_picture(picture)]
            now = mark(reader, subject, views, ids["remove_picture"], verdicts)
            audit.append(store, "mark", reason, subject=now.name, pictures=[view.for_log() for view in views], **ids)
        return now

    def subject(self, name: str) -> Subject:
        from abos.search.marking import subject_named

        with self._reading() as reader:
            return subject_named(reader.store, name)

    def subjects(self) -> list[str]:
        with self._reading() as reader:
            return list(Marks(reader.store).subjects())

    def route(self, subject: str, *, sheet: AnyPath | None = None, report: AnyPath | None = None) -> list[Listed]:
        """A subject's accepted sightings, in order of time."""
        from abos.searching import route

        with self._reading() as reader:
            return route(reader, subject, _outputs(sheet, report))

    def coverage(self) -> Coverage:
        """For each camera, the spans that were examined, and the gaps between them."""
        from abos.search.coverage import coverage

        with self._reading() as reader:
            return coverage(reader)

    def detections(self) -> Detections:
        """Every detection, with its embedding, as parallel arrays. They take about a kilobyte each."""
        from abos.store.embeddings import all_detections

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
        """For `abos status`: its totals, the number of detections, and every file; of very many, only the gaps."""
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
        ids: Iterable[int] = (),
        out: AnyPath = "hand-over",
        *,
        subject: str | None = None,
        whole_scenes: bool = False,
        reason: str | None = None,
        progress: Callable[[Progress], object] = lambda _: None,
    ) -> Export:
        """Write chosen detections, or a subject's accepted ones, to a new or empty folder with their clips."""
        from abos.handover.export import export
        from abos.search.marking import route_of, subject_named
        from abos.store.reading import Reader

        chosen = list(map(int, ids))
        _refuse((bool(chosen) and subject is not None, "give --id or --subject, not both"))
        with self._open(log=True) as store:
            if subject is not None:
                subject, chosen = (
                    subject_named(store, subject).name,
                    [row.id for row in route_of(Reader(store), subject)],
                )
            encoder = partial(self._model.encoder, store)
            return export(Reader(store), encoder, chosen, subject, Path(out), whole_scenes, reason, progress)

    def export_labels(self, out: AnyPath, subject: str | None = None, *, reason: str | None = None) -> Export:
        """Write the accepted sightings of a subject, or of all, as a data set to train on."""
        from abos.handover.labels import export_labels
        from abos.store.reading import Reader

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
        from abos.search.learning import learn
        from abos.search.marking import checked_name
        from abos.store.erasing import erase, pictures_at, select
        from abos.store.reading import Reader
        from abos.store.vectors import refresh_index

        names, places = _names(subject), list(map(Path, paths))
        _refuse((bool(paths or names) == everything or "" in paths, "give the PATHs to forget, a --subject, or --all"))
        with self._open(write=not dry_run) as store:
            if completed := not dry_run and scrub(store):
                notes.info("The erasure that was held up is complete now.")
            reader = Reader(store)
            files = reader.files() if everything else select(store, places, completed)
            subjects = [Marks(store).named(checked_name(name))[1] for name in names]
            statuses, pictures = reader.statuses(files), [n for place in places for n in pictures_at(store, place)]
            if pictures:
                notes.info(f"That includes {counted(len(pictures), 'picture')} of a subject.")
            if not dry_run and (files or subjects or pictures or (everything and not completed)):
                _refuse((not confirm(statuses), "nothing was erased"))
                erase(store, files, everything, subjects, pictures, reason)
            if not dry_run:
                refresh_index(store)
                learn(store)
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
        from abos.search.learning import learn
        from abos.store.vectors import refresh_index
        from abos.upgrading import upgrade

        check_device(device)
        asked_for = model_for_a_store(model)
        with self._writing() as store:
            summary = upgrade(store, asked_for, device, reason, progress)
            refresh_index(store)
            learn(store)
        return summary

    def repair(self, model: AnyPath | None = None, *, reason: str | None = None) -> RepairSummary:
        """Mend damaged embeddings and small pictures, and the store's copy of its `model`. Ids and boxes stay."""
        from abos.repairing import repair
        from abos.search.learning import learn
        from abos.store.vectors import refresh_index

        asked_for = model_for_a_store(model)
        self.close()
        with self._writing() as store:
            summary = repair(store, asked_for, reason, partial(self._model.runtime, store))
            refresh_index(store)
            learn(store)
        return summary

    @contextmanager
    def _open(self, write: bool = False, log: bool = False) -> Iterator[Store]:
        with open_store(self.folder, write=write, create=self._create, log=log) as store:
            audit.settle(store)
            yield store

    @contextmanager
    def _reading(self) -> Iterator[Reader]:
        from abos.store.reading import Reader

        with self._open() as store, store.transaction("DEFERRED"):
            yield Reader(store)

    @contextmanager
    def _writing(self) -> Iterator[Store]:
        with self._open(write=True) as store:
            scrub(store)
            yield store


def _refuse(*checks: tuple[bool, str]) -> None:
    for wrong, message in checks:
        if wrong:
            raise AbosError(message)


def _names(given: AnyPath | Iterable[AnyPath]) -> list[str]:
    return [os.fspath(name) for name in ([given] if isinstance(given, str | os.PathLike) else given)]


def _filters(camera: str | Iterable[str], path: AnyPath | Iterable[AnyPath], *others: Any) -> Filters:
    from abos.search.filters import Filters

    return Filters(_names(camera), _names(path), *others)


def _outputs(sheet: AnyPath | None, report: AnyPath | None) -> Outputs:
    from abos.searching import Outputs

    return Outputs(Path(sheet) if sheet else None, Path(report) if report else None)
