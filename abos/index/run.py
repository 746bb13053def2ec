"""One run of `index`, from its options to its summary. A run over unchanged files imports nothing heavy."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from abos.index.options import IndexOptions
from abos.index.plan import IndexSummary, plan_run, restrict_to_period, scan, summarise
from abos.media import Period
from abos.model import Checkpoint, PortableModel, bind, check_device, indexing_runtime, model_for_a_store
from abos.progress import Progress
from abos.store import DATABASE, Store, audit

if TYPE_CHECKING:
    from abos.index.workers import Workers


def _workers(store: Store, checkpoint: Checkpoint | None, options: IndexOptions) -> "Workers":
    if options.ray is not None:
        from abos.index.ray import Cluster

        return Cluster(PortableModel.of(store, checkpoint), options.device)
    from abos.index.workers import Workers

    return Workers(*indexing_runtime(store, checkpoint, options.device, options.float32))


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
        checkpoint = bind(store, asked_for, needed=options.float32 or options.device in ("cuda", "mps"))
        with store.transaction():
            audit.append(store, "index", options.reason, **options.for_log())
        (waiting, file_rules), windows, frames, seconds = plan_run(store, found, options.fps), {}, 0, 0.0
        if any(options.limits):
            windows = restrict_to_period(store, waiting, file_rules, options.limits)
        if waiting:
            from abos.index.indexer import Indexer

            with closing(_workers(store, checkpoint, options)) as workers:
                started = time.perf_counter()
                frames = Indexer(store, workers, options, file_rules, windows).run(waiting, progress)
                seconds = time.perf_counter() - started
        return summarise(store, found, waiting, frames, seconds, any(options.limits))
