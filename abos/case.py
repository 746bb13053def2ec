"""The front door: a store, and everything that can be done with it. It sees to it that each act is logged.

Heavy imports wait inside the methods, so that a command loads only what it needs.
"""

from __future__ import annotations

import hashlib
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from abos.binding import Portable, StoredModel, bind, for_indexing, model_for_a_store
from abos.model import Checkpoint, Device, check_device
from abos.store import audit
from abos.store.files import Files
from abos.store.store import RECORD, Store, no_store_at, open_store, store_folder
from abos.text import notes
from abos_models.errors import AbosError
from abos_models.files import sha256_of, write_atomically

if TYPE_CHECKING:
    from abos.handover.export import Export
    from abos.indexing.planning import IndexSummary
    from abos.indexing.workers import Workers
    from abos.media.pictures import Picture
    from abos.progress import Progress
    from abos.repairing import RepairSummary
    from abos.search.queries import Doubt
    from abos.search.results import Answer, Results
    from abos.store.embeddings import Detections
    from abos.store.reading import Detection, FileStatus, Reader
    from abos.upgrading import UpgradeSummary
    from abos_models.pictures import Floats

    Drawer = Callable[[Reader, list[Answer], list[Doubt]], bytes]  # empty if there is nothing to draw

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
        from abos.indexing.planning import plan, summarise, survey

        listed = _names(listed)
        _refuse(
            (not 0.001 <= fps <= 1000, "--fps must be between 0.001 and 1000"),
            (ray is not None and (float32 or device == "mps"), "--ray takes neither --float32 nor --device mps"),
            ("" in (*paths, *listed), "a PATH is empty"),
        )
        named, roots = (list(dict.fromkeys(Path(os.path.realpath(x)) for x in xs)) for xs in (paths, (*paths, *listed)))
        if not self._named and (around := next(filter(self.folder.is_relative_to, roots), None)):
            raise AbosError(
                f"the store {self.folder} would be inside {around}, which is being indexed; give --store DIR"
            )
        asked_for, table = model_for_a_store(model), None if sources is None else Path(sources)
        check_device(device, float32, here=ray is None)
        found = survey(roots, self.folder, table)
        if not (self.folder / RECORD).exists():
            found.check_any(None)
        with ExitStack() as stack:
            if ray is not None:
                from abos.indexing.cluster import connected

                stack.enter_context(connected(ray))
            store = stack.enter_context(self._writing())
            found.check_any(store)
            checkpoint = bind(store, asked_for, needed=float32 or device in ("cuda", "mps"))
            flags = {"include_forgotten": include_forgotten, "examine_unchanged": examine_unchanged}
            hashed = table and {"path": os.path.abspath(table), "sha256": sha256_of(table)}
            details = {"paths": list(map(str, named)), "fps": float(fps), "sources": hashed, "ray": ray}
            if listed:
                digest = hashlib.sha256(b"".join(os.fsencode(name) + b"\0" for name in listed)).hexdigest()
                details["listed"] = {"count": len(listed), "sha256": digest}
            with store.transaction():
                audit.append(store, "index", reason, **details, **flags, float32=float32)
            frames, seconds = 0, 0.0
            waiting, said = plan(store, found, fps)
            if waiting:
                from abos.indexing.indexer import Choices, Indexer

                choices = Choices(fps, examine_unchanged, include_forgotten, said)
                with closing(_workers(store, checkpoint, device, float32, ray)) as workers:
                    started = time.perf_counter()
                    frames = Indexer(store, workers, choices).run(waiting, progress)
                    seconds = time.perf_counter() - started
            if Files(store).unlearned():
                from abos.search.learning import learn

                learn(store)
            return summarise(store, found, waiting, frames, seconds)

    def search(
        self,
        *queries: Picture,
        ids: Iterable[int] = (),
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
        sort: Literal["similarity", "time"] = "similarity",
        every_detection: bool = False,
        sheet: AnyPath | None = None,
        report: AnyPath | None = None,
        skip_unusable: bool = False,
        reason: str | None = None,
    ) -> Results:
        """Rank the people in the store by how much they look like each query, or with `combine` like all together.

        A query is a path, an open binary file, a PIL image, an RGB array, or a detection among `ids`. `box`, `at` and
        `frame` say where the person is in a single picture or video. `camera`, `path`, `after` and `before` filter the
        rows. `sheet` and `report` are files to write. A query that cannot be used raises, unless `skip_unusable` is
        set: then the others are answered, and the results' `failed` names it.
        """
        ids, pointed = list(map(int, ids)), any(place is not None for place in (box, at, frame))
        _refuse(
            (not queries and not ids, "give a QUERY picture or an --id"),
            (pointed and len(queries) != 1, "--box, --at and --frame need exactly one QUERY file"),
            (at is not None and frame is not None, "give --at or --frame, not both"),
            (top < 1, "--top must be at least 1"),
            (not -1 <= (min_similarity or 0) <= 1, "--min-similarity must be between -1 and 1"),
            (sort not in ("similarity", "time"), "--sort takes similarity or time"),
        )
        cameras, paths, floor = _names(camera), _names(path), None if min_similarity is None else float(min_similarity)
        asked = {"camera": cameras, "path": paths, "after": after and str(after), "before": before and str(before)}
        limits: dict[str, object] = {name: value for name, value in asked.items() if value}
        limits |= {} if floor is None else {"min_similarity": floor}

        with self._open(log=True) as store:
            with store.transaction("DEFERRED"):
                if queries:
                    self._model.runtime(store, ahead=True)
                # These take as long to import as the model takes to load.
                from abos.search.filters import Filters, scope_of
                from abos.search.likeness import Likeness
                from abos.search.queries import Asking, Pointer, Query
                from abos.search.ranking import Searcher, Wishes, in_time_order
                from abos.search.results import Results
                from abos.store.embeddings import last_key
                from abos.store.reading import Reader

                reader, encoder = Reader(store), partial(self._model.encoder, store)
                asking, likeness = Asking(reader, Pointer.of(box, frame, at), encoder), Likeness(reader, encoder)
                filters, drawers = Filters.of(cameras, paths, after, before), _drawers(sheet, report, limits)
                scope, reranker = scope_of(reader, filters) if filters else None, self._model.reranker(store, rerank)
                least = -math.inf if floor is None else floor
                searcher = Searcher(likeness, scope, Wishes(top, least, not every_detection, rerank is False, reranker))
                views, failed = asking.views(queries, ids), asking.failed
                refused = bool(failed) and not skip_unusable
                groups = [] if refused or not views else [views] if combine else [[view] for view in views]
                answers = [searcher.answer(Query(group)) for group in groups]
                answers = list(map(in_time_order, answers)) if sort == "time" else answers
                drawn = {file: draw(reader, answers, asking.doubts) for file, draw in drawers.items()}
                results = Results(answers, failed, reader.gap_count(), 0, not last_key(store))
                if scope:
                    results = replace(results, untimed=scope.untimed, unplaced=scope.unplaced, uncovered=scope.gap)
            details: dict[str, object] = {
                "queries": [answer.for_log() for answer in answers],
                "failed": [label for label, _ in failed],
            }
            details |= {"plain": rerank is False, "every_detection": every_detection}
            details |= {"statistics": searcher.scorer.site.sha256}
            audit.append_soon(store, "search", reason, **details, top=int(top), filters=limits, rerank=bool(reranker))
            searcher.vectors.save_if_free()
        for file, content in drawn.items():
            if content:
                write_atomically(file, content)
                notes.info(f"Wrote {file}")
        if refused:
            raise AbosError("; ".join(f"{label}: {cause}" for label, cause in failed))
        return results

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
        self, ids: Iterable[int], out: AnyPath, *, whole_scenes: bool = False, reason: str | None = None
    ) -> Export:
        """Write chosen detections to a new or empty folder, which `abos.verify` can check without the store."""
        from abos.handover.export import export
        from abos.store.reading import Reader

        with self._open(log=True) as store:
            return export(Reader(store), list(map(int, ids)), Path(out), whole_scenes, reason)

    def forget(
        self,
        *paths: AnyPath,
        everything: bool = False,
        dry_run: bool = False,
        confirm: Callable[[list[FileStatus]], bool] = lambda _: True,
        reason: str | None = None,
    ) -> list[FileStatus]:
        """Erase what the store holds of some files and of their copies, and return those files.

        `confirm` is shown them first, while no other writer can add any. If it says no, `AbosError` is raised.
        """
        from abos.search.learning import learn
        from abos.store.erasing import erase, scrub, select
        from abos.store.reading import Reader
        from abos.store.vectors import refresh_index

        _refuse((bool(paths) == everything or "" in paths, "give the PATHs to forget, or --all"))
        with self._open(write=not dry_run) as store:
            if completed := not dry_run and scrub(store):
                notes.info("The erasure that was held up is complete now.")
            reader = Reader(store)
            files = select(store, reader.files(), list(map(Path, paths)), completed) if paths else reader.files()
            statuses = reader.statuses(files)
            if not dry_run and (files or (everything and not completed)):
                _refuse((not confirm(statuses), "nothing was erased"))
                erase(store, files, everything, reason)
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
        from abos.store.erasing import scrub

        with self._open(write=True) as store:
            scrub(store)
            yield store


def _refuse(*checks: tuple[bool, str]) -> None:
    for wrong, message in checks:
        if wrong:
            raise AbosError(message)


def _names(given: AnyPath | Iterable[AnyPath]) -> list[str]:
    return [os.fspath(name) for name in ([given] if isinstance(given, str | os.PathLike) else given)]


def _workers(store: Store, checkpoint: Checkpoint | None, device: str, float32: bool, ray: str | None) -> Workers:
    if ray is not None:
        from abos.indexing.cluster import Cluster

        return Cluster(Portable.of(store, checkpoint), device)
    from abos.indexing.workers import Workers

    return Workers(*for_indexing(store, checkpoint, device, float32))


def _drawers(sheet: AnyPath | None, report: AnyPath | None, limits: dict[str, object]) -> dict[Path, Drawer]:
    """What draws each file that was asked for. A file that may not be written is refused now, before the search."""
    from abos.handover.own_files import check_destination

    drawers: dict[Path, Drawer] = {}
    if sheet:
        from abos.handover.sheet import draw_sheet

        check_destination(Path(sheet), (".png",))
        drawers[Path(sheet)] = lambda *given: draw_sheet(*given) if any(given[1:]) else b""
    if report:
        from abos.handover.report import render_report

        check_destination(Path(report), (".html", ".htm"))
        drawers[Path(report)] = lambda reader, answers, _: render_report(reader, answers, limits) if answers else b""
    return drawers
