"""The model that a store is bound to: binding it, and loading the store's own copy to search and to index."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from abos.model import Checkpoint, on_torch
from abos.store.files import Files
from abos.store.store import PARTS, DamageError, Store, read_graph
from abos.text import notes
from abos_models.devices import cores
from abos_models.errors import AbosError
from abos_models.model_file import BUILT_IN, EARLIER_BUILT_IN
from abos_models.settings import ModelInfo

if TYPE_CHECKING:
    from abos_models.encoder import QueryEncoder, Runtime
    from abos_models.reranking import Reranker
    from abos_models.runtimes.on_onnx import OnnxRuntime


def model_for_a_store(name: str | os.PathLike[str] | None) -> Checkpoint | None:
    checkpoint = Checkpoint.find(name) if name else None
    if checkpoint and not checkpoint.info.detects:
        raise AbosError(f"the model {checkpoint.info.name} is an embedder alone, and a store needs a detector too")
    return checkpoint


def successor(store: Store) -> Checkpoint | None:
    """The built-in model that a store's model is, or is an earlier release of. None for a user's own, by any name."""
    name, sha256 = store.get("model_name") or "default", store.get("model_sha256")
    if not any(path.stem == name for path in BUILT_IN.iterdir()):
        return None
    checkpoint = Checkpoint.find(name)
    return checkpoint if sha256 in (None, checkpoint.sha256, *EARLIER_BUILT_IN) else None


def bind(store: Store, asked_for: Checkpoint | None, needed: bool) -> Checkpoint | None:
    """Bind a store to a model, unless it has another. Returns the file of the store's model, if that is at hand.

    The file is `needed` by a GPU and for float32.
    """
    bound, built_in = store.get("model_sha256"), successor(store)
    checkpoint = asked_for or built_in or Checkpoint.find("default")
    same = bound == checkpoint.sha256
    if same or (not Files(store).any_examined() and (asked_for or not bound)):
        if not same or not store.has_graphs():
            with store.binding(checkpoint.info, checkpoint.sha256, checkpoint.graphs):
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
        notes.info(f"This store keeps an earlier {built_in.info.name} model. `abos upgrade` moves it to the new one.")
    return None


def stored_graphs(store: Store) -> Callable[[str], bytes]:
    """What reads a part's graph, on any thread."""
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
        self._runtimes: dict[str, OnnxRuntime] = {}  # at most one of each, by hash
        self._rerankers: dict[str, Reranker] = {}

    def runtime(self, store: Store, ahead: bool = False) -> "OnnxRuntime":
        """Its graphs are loaded when they are first used; or if `ahead`, from now on, on other threads."""
        # The import stays on this thread, which is about to import numpy too.
        from abos_models.runtimes.on_onnx import OnnxRuntime

        read, sha256 = stored_graphs(store), store.get("model_sha256")
        if not (runtime := self._runtimes.get(sha256)):
            self._runtimes = {sha256: (runtime := OnnxRuntime(store.info(), read))}
            ThreadPoolExecutor(2).map(runtime.session, PARTS * ahead)  # a failure comes again when the part is used
        return runtime

    def encoder(self, store: Store) -> "QueryEncoder":
        from abos_models.encoder import QueryEncoder

        runtime = self.runtime(store)
        return QueryEncoder(runtime, runtime.cuts_and_embeddings)

    def reranker(self, store: Store, wanted: bool | None) -> "Reranker | None":
        """If `wanted` is None, the store's model decides."""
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
            except Exception as error:  # msgspec and ONNX Runtime have many kinds
                raise DamageError("the store's copy of its re-ranker") from error
            self._rerankers = {sha256: reranker}
        return reranker


def for_indexing(
    store: Store, checkpoint: Checkpoint | None, device: str, float32: bool
) -> "tuple[Callable[[], Runtime], int]":
    """What loads the store's model, and how many threads should feed it. `checkpoint` is its file, if at hand."""
    from abos_models.runtimes.on_onnx import OnnxRuntime

    if checkpoint and (runtime := on_torch(checkpoint, device, float32)):
        return lambda: runtime, 2 * cores()  # half of them decode while half wait for their batch
    stored = OnnxRuntime(store.info(), stored_graphs(store), threads=1)  # a core with a frame waits for no other
    return lambda: stored, cores()


@dataclass(frozen=True)
class Portable:
    """A store's model, as a cluster is sent it."""

    info: ModelInfo
    key: str
    graphs: dict[str, bytes]
    checkpoint: Path | None  # which GPUs need

    @classmethod
    def of(cls, store: Store, checkpoint: Checkpoint | None) -> "Portable":
        graphs = dict(zip(PARTS, map(stored_graphs(store), PARTS), strict=True))
        return cls(store.info(), store.get("model_sha256"), graphs, checkpoint.path if checkpoint else None)
