"""The store's model. A store is bound to one and keeps a copy of its graphs, so its embeddings stay comparable."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from abos.model.loader import Checkpoint, on_torch
from abos.store import DamageError, Files, Store, read_graph
from abos.text import notes
from abos_models.devices import cores
from abos_models.errors import AbosError
from abos_models.model_file import EARLIER_BUILT_IN
from abos_models.settings import ModelInfo

if TYPE_CHECKING:
    from abos_models.encoder import QueryEncoder, Runtime
    from abos_models.reranking import Reranker
    from abos_models.runtimes.on_onnx import OnnxRuntime


def model_for_a_store(name: str | os.PathLike[str] | None) -> Checkpoint | None:
    """The model that --model names, if it can both detect and embed."""
    checkpoint = Checkpoint.find(name) if name else None
    if checkpoint and not checkpoint.info.detects:
        raise AbosError(f"the model {checkpoint.info.name} is an embedder alone, and a store needs a detector too")
    return checkpoint


def built_in_successor(store: Store) -> Checkpoint | None:
    """The current release of the store's built-in model. None if the store's model is a user's own."""
    checkpoint = Checkpoint.find("default")
    return checkpoint if store.get("model_sha256") in (None, checkpoint.sha256, *EARLIER_BUILT_IN) else None


def bind(store: Store, asked_for: Checkpoint | None, needed: bool) -> Checkpoint | None:
    """Bind a new store to a model, or check an existing store's. Returns the model's file, if that is available.

    The store's own graphs are enough on a CPU. The file is `needed` for a GPU and for float32.
    """
    bound, built_in = store.get("model_sha256"), built_in_successor(store)
    checkpoint = asked_for or built_in or Checkpoint.find("default")
    same = bound == checkpoint.sha256
    if same or (not Files(store).any_examined() and (asked_for or not bound)):
        if not same or not store.has_graphs():
            with store.setting_model(checkpoint.info, checkpoint.sha256, checkpoint.graphs):
                pass
        return checkpoint
    made_with = f"{store.folder} was made with the model {store.get('model_name')} ({bound[:12]})"
    if asked_for:
        raise AbosError(
            f"{made_with}, not {checkpoint.info.name} ({checkpoint.sha256[:12]}); "
            "leave out --model, use another --store, or move this one with `abos upgrade`"
        )
    if needed or not store.has_graphs():
        raise AbosError(
            f"{made_with}; to run it on a GPU or in float32, or to restore its copy, give its file as --model "
            "or run `abos upgrade`"
        )
    if built_in:
        notes.info("This store keeps an earlier built-in model. `abos upgrade` moves it to the new one.")
    return None


def stored_graphs(store: Store) -> Callable[[str], bytes]:
    """A function that reads one of the store's graphs. It may be called from any thread."""
    folder, hashes, name = store.folder, store.graph_hashes(), store.get("model_name")
    if name is None:
        raise AbosError(f"nothing has been indexed into {folder} yet")

    def read(part: str) -> bytes:
        if (graph := read_graph(folder, hashes[part])) is None:
            raise AbosError(
                f"the copy of the model in {folder} is missing or damaged; "
                f"`abos repair` restores it from the model {name}, and `abos upgrade` replaces it"
            )
        return graph

    return read


class StoredModel:
    """A store's own model, for searching. It stays loaded for as long as the store is bound to it."""

    def __init__(self) -> None:
        self._runtimes: dict[str, OnnxRuntime] = {}  # a cache of one entry, by the model's hash
        self._rerankers: dict[str, Reranker] = {}

    def runtime(self, store: Store, ahead: bool = False) -> "OnnxRuntime":
        """Graphs load on first use. With `ahead`, they start loading now, on other threads."""
        # Import on this thread: it is about to import numpy too, and two threads should not do so at once.
        from abos_models.runtimes.on_onnx import OnnxRuntime

        read, sha256 = stored_graphs(store), store.get("model_sha256")
        if not (runtime := self._runtimes.get(sha256)):
            self._runtimes = {sha256: (runtime := OnnxRuntime(store.info(), read))}
            ThreadPoolExecutor(2).map(runtime.session, ("embedder", "detector") * ahead)  # an error recurs on first use
        return runtime

    def encoder(self, store: Store) -> "QueryEncoder":
        from abos_models.encoder import QueryEncoder

        runtime = self.runtime(store)
        return QueryEncoder(runtime, runtime.cuts_and_embeddings)

    def reranker(self, store: Store, wanted: bool | None) -> "Reranker | None":
        """The store's re-ranker, if it is to be used. If `wanted` is None, the model's settings decide."""
        if wanted is False or not store.get("model_name") or not (wanted or store.info().inference.rerank):
            return None
        from abos_models.reranking import Reranker

        name, sha256 = store.get("model_name"), store.get("model_sha256")
        if not (reranker := self._rerankers.get(sha256)):
            if not (graphs := store.get("reranker")):
                raise AbosError(
                    f"this store's model, {name}, has no re-ranker; `abos upgrade` moves it to one that has"
                )
            try:
                reranker = Reranker(graphs, stored_graphs(store))
            except AbosError:
                raise
            except Exception as error:  # msgspec and ONNX Runtime raise many kinds
                raise DamageError("the store's copy of its re-ranker") from error
            self._rerankers = {sha256: reranker}
        return reranker


def indexing_runtime(
    store: Store, checkpoint: Checkpoint | None, device: str, float32: bool
) -> "tuple[Callable[[], Runtime], int]":
    """A function that loads the store's model, and the number of threads that should feed it."""
    from abos_models.runtimes.on_onnx import OnnxRuntime

    if checkpoint and (runtime := on_torch(checkpoint, device, float32)):
        return lambda: runtime, 2 * cores()  # half of them decode while half wait for their batch
    stored = OnnxRuntime(store.info(), stored_graphs(store), threads=1)  # one thread for each frame scales best
    parts = [part for part in ("detector", "quick") if part in store.graph_hashes()]

    def load() -> "Runtime":
        ThreadPoolExecutor(2).map(stored.session, parts)  # while the first frames are decoded. An error recurs on use
        return stored

    return load, cores()


@dataclass(frozen=True)
class PortableModel:
    """A store's model, in a form that can be sent to a Ray cluster."""

    info: ModelInfo
    key: str
    graphs: dict[str, bytes]
    checkpoint: Path | None  # only GPU workers need it

    @classmethod
    def of(cls, store: Store, checkpoint: Checkpoint | None) -> "PortableModel":
        graphs = {part: stored_graphs(store)(part) for part in store.graph_hashes()}
        return cls(store.info(), store.get("model_sha256"), graphs, checkpoint.path if checkpoint else None)
