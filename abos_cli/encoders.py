"""Giving a store its model, and a model its runtime. On a CPU that is a graph, and torch stays out of this process."""

import ctypes
import hashlib
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from abos_cli import __version__
from abos_cli.store.store import Binding, Store, read_graph
from abos_models.devices import pick_device
from abos_models.errors import AbosError
from abos_models.files import sha256_of, write_atomically
from abos_models.model_file import BUILT_IN, find_model, read_info
from abos_models.runtimes.graphs import Graphs
from abos_models.settings import ModelInfo

if TYPE_CHECKING:
    from abos_models.encoder import Runtime

Say = Callable[[str], None]


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("ABOS_CACHE") or user_cache_path("abos"))


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    sha256: str

    @classmethod
    def find(cls, name: str) -> "Checkpoint":
        path = find_model(name)
        if path.parent != BUILT_IN:
            read_info(path)  # a wrong file is refused before anything is done
        return cls(path, sha256_of(path))

    @cached_property
    def info(self) -> ModelInfo:
        return read_info(self.path)

    @property
    def key(self) -> str:
        """Names what is cached of it. Another version of abos may convert or run it differently."""
        return f"{self.sha256[:32]}-{__version__}"

    @property
    def features_key(self) -> str:
        """Models that differ in their re-rankers alone share their embeddings."""
        return f"{(self.info.embeds_as or self.sha256)[:32]}-{__version__}"

    def binding(self, say: Say) -> Binding:
        graphs = self.graphs(say)
        return Binding(self.info, self.sha256, graphs.network, graphs.reranker)

    def graphs(self, say: Say) -> Graphs:
        return msgspec.msgpack.decode(self._converted(say), type=Graphs)

    def _converted(self, say: Say) -> bytes:
        """Once, by another process, into the user's cache. The name there ends in the content's own hash."""
        cache = cache_folder()
        for path in cache.glob(f"{self.key}-*"):
            if path.name.endswith(hashlib.sha256(packed := path.read_bytes()).hexdigest()[:32]):
                return packed
        say(f"Preparing the model {self.info.name}. This happens once.")
        command = [sys.executable, "-P", "-m", "abos_models.runtimes.convert", str(self.path.absolute())]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit code {done.returncode}"
            raise AbosError(f"cannot prepare the model: {cause}")
        with suppress(OSError):  # without a cache, each new store converts again
            cache.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(cache / f"{self.key}-{hashlib.sha256(done.stdout).hexdigest()[:32]}", done.stdout)
        return done.stdout


def on_graph(graph: bytes, threads: int | None = None) -> "Runtime":
    from abos_models.runtimes.on_onnx import OnnxRuntime

    return OnnxRuntime(graph, threads)


def _may_have_accelerator() -> bool:
    """Asks the driver, since asking torch takes seconds."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def on_torch(checkpoint: Checkpoint, device: str, float32: bool = False) -> "Runtime | None":
    """None if the work falls to the model's graph."""
    if not float32 and (
        device == "cpu" or (device == "auto" and not _may_have_accelerator()) or pick_device(device).type == "cpu"
    ):
        return None
    from abos_models.runtimes.on_torch import load_runtime

    return load_runtime(checkpoint.path, device, float32)


def stored_graph(store: Store) -> Callable[[], bytes]:
    """What reads it, on any thread."""
    folder, sha256, name = store.folder, store.get("graph_sha256"), store.get("model_name") or "default"

    def read() -> bytes:
        if (graph := read_graph(folder, sha256)) is None:
            raise AbosError(
                f"the copy of the model in {folder} is missing or damaged; "
                f"`abos index` restores it from the model {name}, and `abos upgrade` replaces it"
            )
        return graph

    return read


def start_loading(store: Store) -> "Future[Runtime]":
    """The store's model, on another core. The import stays on this thread, which is about to import numpy too."""
    from abos_models.runtimes.on_onnx import OnnxRuntime

    read = stored_graph(store)
    return ThreadPoolExecutor(1).submit(lambda: OnnxRuntime(read()))


def bind(store: Store, checkpoint: Checkpoint, asked_for: bool, needed: bool, say: Say) -> bool:
    """Bind a store to the checkpoint, unless it has another model. Returns whether it is the store's."""
    bound = store.get("model_sha256")
    same = bound == checkpoint.sha256
    if same or (not store.value("SELECT 1 FROM contents WHERE state != 'failed'") and (asked_for or not bound)):
        if not same or store.graph() is None:
            with store.binding(checkpoint.binding(say)):
                pass
        return True
    made_with = f"{store.folder} was made with the model {store.get('model_name')} ({bound[:12]})"
    if asked_for:
        raise AbosError(
            f"{made_with}, not {checkpoint.info.name} ({checkpoint.sha256[:12]}); "
            "leave out --model, use another --store, or move this one with `abos upgrade`"
        )
    if needed or store.graph() is None:
        raise AbosError(
            f"{made_with}; to run it on a GPU or in float32, or to restore its copy, give its file as --model "
            "or run `abos upgrade`"
        )
    if store.get("model_name") == checkpoint.info.name:
        say("This store keeps an earlier default model. `abos upgrade` moves it to the current one.")
    return False
