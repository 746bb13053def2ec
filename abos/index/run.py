"""One run of `index`, from its options to its summary. A run over unchanged files imports nothing heavy."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from abos.index.options import IndexOptions
from abos.index.plan import IndexSummary, plan_run, remark_on_times, scan, summarise
from abos.index.preview import FilePreview, preview_files
from abos.index.restriction import restrict
from abos.index.retiming import logging_new_times
from abos.media import Period
from abos.model import Checkpoint, PortableModel, bind, check_device, indexing_runtime, model_for_a_store
from abos.progress import Progress
from abos.store import DATABASE, Files, Reader, Store, Timing, audit
from abos_models.errors import AbosError

if TYPE_CHECKING:
    from abos.index.workers import Workers


def _workers(store: Store, checkpoint: Checkpoint | None, options: IndexOptions) -> "Workers":
    if options.ray is not None:
        from abos.index.ray import Cluster

        return Cluster(PortableModel.of(store, checkpoint), options.device)
    from abos.index.workers import Workers

    return Workers(*indexing_runtime(store, checkpoint, options.device, options.float32))


def _check_given_boxes(store: Store, options: IndexOptions) -> None:
    """Before the run, so that no box is ignored in silence: each picture is new to the store, or has those boxes."""
    for path, boxes in options.given_boxes.items():
        from abos.media import read_picture
        from abos_models.boxes import check_inside, checked_boxes, iou

        try:
            frame, sha256 = read_picture(path)
            check_inside(boxes, frame.pixels.shape[1::-1])
        except AbosError as error:
            raise AbosError(f"boxes are given for {path}: {error}") from error
        if frame.number is not None:
            raise AbosError(f"boxes are given for {path}, which is a video")
        for holder in Files(store).holders(sha256)[:1]:
            stored = checked_boxes([found.box for found in Reader(store).in_file(holder.id)])
            if len(stored) != len(boxes) or (iou(stored, boxes) < 0.95).any():
                raise AbosError(f"the store has {path} with other boxes already; give these to a new store")


def run_index(
    folder: Path,
    writing: Callable[[], AbstractContextManager[Store]],
    options: IndexOptions,
    progress: Callable[[Progress], object],
) -> IndexSummary:
    """`writing` opens the store. Bad options are refused before that, so that they leave no empty store behind."""
    for limit in options.limits:
        Period.of(limit, None, lambda: [date.min])
    asked_for = model_for_a_store(options.model)
    check_device(options.device, options.float32, here=options.ray is None)
    found = scan(options.roots, folder, options.sources)
    if not (folder / DATABASE).exists():
        found.check_any(None)
    with ExitStack() as stack:
        if options.ray is not None:
            from abos.index.ray import connected

            stack.enter_context(connected(options.ray))
        store = stack.enter_context(writing())
        found.check_any(store)
        _check_given_boxes(store, options)
        checkpoint = bind(store, asked_for, needed=options.float32 or options.device in ("cuda", "mps"))
        with store.transaction():
            audit.append(store, "index", options.reason, **options.for_log())
        stack.enter_context(logging_new_times(store, options.reason))
        (waiting, file_rules), windows, frames, seconds = plan_run(store, found, options), {}, 0, 0.0
        if options.restricted:
            windows = restrict(store, waiting, file_rules, options)
        if waiting:
            from abos.index.indexer import Indexer

            with closing(_workers(store, checkpoint, options)) as workers:
                started = time.perf_counter()
                frames = Indexer(store, workers, options, file_rules, windows).run(waiting, progress)
                seconds = time.perf_counter() - started
        with store.transaction():
            Timing(store).settle_zone(recount=options.restricted)
        remark_on_times(store, found, waiting)
        return summarise(store, found, waiting, frames, seconds, options.restricted or options.skim)


def preview_index(folder: Path, store: Store | None, options: IndexOptions) -> list[FilePreview]:
    return preview_files(store, scan(options.roots, folder, options.sources))
