"""`Case` itself, with the methods that fill, describe, export and maintain a store."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abos.case.access import AnyId, AnyPath, names_in, refuse
from abos.case.reviewing import Reviewing
from abos.model import Device, check_device, model_for_a_store
from abos.store import (
    DATABASE,
    Reader,
    audit,
)
from abos.text import id_number
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.export import Export
    from abos.index import FilePreview, IndexSummary
    from abos.maintenance import RepairSummary, UpgradeSummary
    from abos.progress import Progress
    from abos.store import Detection, Detections, FileStatus, Totals
    from abos_models.pictures import Floats


class Case(Reviewing):
    """One store. Each method does what the command of its name does, and `reason` goes into the log.

    A method opens the store for as long as it runs, so threads and other programs may use the store in between.
    Bad input raises `AbosError`.
    """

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
            paths=names_in(paths),
            listed=names_in(listed),
            boxes=boxes or {},
            model=model,
            sources=None if sources is None else Path(sources),
            fps=float(fps),
            cameras=names_in(camera),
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

        options = IndexOptions(paths=names_in(paths), sources=None if sources is None else Path(sources))
        if not (self.folder / DATABASE).is_file():
            return preview_index(self.folder, None, options)
        with self._reading() as reader:
            return preview_index(self.folder, reader.store, options)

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
        refuse((bool(chosen) and subject is not None, "give --id or --subject, not both"))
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

        names = names_in(subject)
        refuse((bool(paths or names) == everything or "" in paths, "give the PATHs to forget, a --subject, or --all"))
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
