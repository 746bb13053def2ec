"""One run of `index`, from what was asked to its summary. A run over unchanged files imports nothing heavy."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from abos.binding import Portable, bind, for_indexing, model_for_a_store
from abos.indexing.planning import IndexSummary, plan, summarise, survey
from abos.media.clocks import Period
from abos.model import Checkpoint, check_device
from abos.progress import Progress
from abos.store import audit
from abos.store.files import Files
from abos.store.store import RECORD, Store
from abos.text import Row
from abos_models.files import sha256_of

if TYPE_CHECKING:
    from abos.indexing.workers import Workers


def _real(names: Iterable[str]) -> list[Path]:
    return list(dict.fromkeys(Path(os.path.realpath(name)) for name in names))


@dataclass(frozen=True)
class Order:
    paths: list[str]
    listed: list[str]
    model: str | os.PathLike[str] | None
    table: Path | None
    fps: float
    limits: tuple[str | datetime | None, str | datetime | None]
    include_forgotten: bool
    examine_unchanged: bool
    ray: str | None
    device: str
    float32: bool

    @cached_property
    def roots(self) -> list[Path]:
        return _real([*self.paths, *self.listed])

    def for_log(self) -> Row:
        table = self.table and {"path": os.path.abspath(self.table), "sha256": sha256_of(self.table)}
        details: Row = {"paths": list(map(str, _real(self.paths))), "sources": table}
        details |= {
            name: vars(self)[name] for name in ("fps", "ray", "include_forgotten", "examine_unchanged", "float32")
        }
        details |= {name: str(limit) for name, limit in zip(("after", "before"), self.limits, strict=True) if limit}
        if self.listed:
            digest = hashlib.sha256(b"".join(os.fsencode(name) + b"\0" for name in self.listed)).hexdigest()
            details["listed"] = {"count": len(self.listed), "sha256": digest}
        return details


def _workers(store: Store, checkpoint: Checkpoint | None, order: Order) -> "Workers":
    if order.ray is not None:
        from abos.indexing.cluster import Cluster

        return Cluster(Portable.of(store, checkpoint), order.device)
    from abos.indexing.workers import Workers

    return Workers(*for_indexing(store, checkpoint, order.device, order.float32))


def run_index(
    folder: Path,
    writing: Callable[[], AbstractContextManager[Store]],
    order: Order,
    reason: str | None,
    progress: Callable[[Progress], object],
) -> IndexSummary:
    """Whatever can be refused is refused before a store is made."""
    for limit in order.limits:
        Period.of(limit, None, lambda: [date.min])
    asked_for = model_for_a_store(order.model)
    check_device(order.device, order.float32, here=order.ray is None)
    found = survey(order.roots, folder, order.table)
    if not (folder / RECORD).exists():
        found.check_any(None)
    with ExitStack() as stack:
        if order.ray is not None:
            from abos.indexing.cluster import connected

            stack.enter_context(connected(order.ray))
        store = stack.enter_context(writing())
        found.check_any(store)
        checkpoint = bind(store, asked_for, needed=order.float32 or order.device in ("cuda", "mps"))
        with store.transaction():
            audit.append(store, "index", reason, **order.for_log())
        (waiting, said), windows, frames, seconds = plan(store, found, order.fps), {}, 0, 0.0
        if any(order.limits):
            from abos.indexing.periods import within

            windows = within(store, waiting, said, order.limits)
        if waiting:
            from abos.indexing.indexer import Choices, Indexer

            choices = Choices(order.fps, order.examine_unchanged, order.include_forgotten, said, windows)
            with closing(_workers(store, checkpoint, order)) as workers:
                started = time.perf_counter()
                frames = Indexer(store, workers, choices).run(waiting, progress)
                seconds = time.perf_counter() - started
        if Files(store).unlearned():
            from abos.search.learning import learn

            learn(store)
        return summarise(store, found, waiting, frames, seconds, any(order.limits))
