"""Models: the one that a caller loads, the one that a store is bound to, and the runtime for each.

On a CPU that is a graph, and torch stays out of this process. No other module of the library picks a runtime.
"""

import ctypes
import functools
import hashlib
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import msgspec

from abos import __version__
from abos.store.files import Files
from abos.store.store import Binding, Store, read_graph
from abos.text import notes
from abos_models.devices import cores, pick_device
from abos_models.errors import AbosError
from abos_models.files import sha256_of, write_atomically
from abos_models.model_file import BUILT_IN, find_model, read_info
from abos_models.runtimes.graphs import Graphs
from abos_models.settings import ModelInfo

if TYPE_CHECKING:
    from abos.media.pictures import Picture
    from abos_models.encoder import Encoder, Runtime
    from abos_models.evaluation.features import Features
    from abos_models.pictures import Floats, Pixels
    from abos_models.reranking import SecondLook

Device = Literal["auto", "cpu", "cuda", "mps"]


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("ABOS_CACHE") or user_cache_path("abos"))


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    sha256: str

    @classmethod
    def find(cls, name: str | os.PathLike[str]) -> "Checkpoint":
        path = find_model(os.fspath(name))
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

    def binding(self) -> Binding:
        graphs = self.graphs()
        return Binding(self.info, self.sha256, graphs.network, graphs.reranker)

    def graphs(self) -> Graphs:
        return msgspec.msgpack.decode(self._converted(), type=Graphs)

    def _converted(self) -> bytes:
        """Once, by another process, into the user's cache. The name there ends in the content's own hash."""
        cache = cache_folder()
        for path in cache.glob(f"{self.key}-*"):
            if path.name.endswith(hashlib.sha256(packed := path.read_bytes()).hexdigest()[:32]):
                return packed
        notes.info(f"Preparing the model {self.info.name}. This happens once.")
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


def on_cuda(checkpoint: bytes) -> "Runtime":
    """For a cluster's worker, which is sent the file's content."""
    from abos_models.runtimes.on_torch import load_runtime

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.safetensors")).write_bytes(checkpoint)
        return load_runtime(path, "cuda")


def check_device(device: str, here: bool = True) -> None:
    """Refuse an unknown device; and if the work is to be done `here`, one that this machine lacks."""
    if device not in get_args(Device):
        raise AbosError(f"--device {device}: give one of {', '.join(get_args(Device))}")
    if here and device in ("cuda", "mps"):
        pick_device(device)


def features(checkpoint: Checkpoint, device: str, float32: bool, advance: Callable[[int], None]) -> "Features":
    """A model's embeddings of a data set, through the user's cache. `advance` is told of pictures that are done."""
    from abos_models.encoder import Encoder
    from abos_models.evaluation.features import Features

    runtime = on_torch(checkpoint, device, float32)
    precision = "float32" if float32 else "half" if runtime else "graph"
    return Features(
        functools.cache(lambda: Encoder(runtime or on_graph(checkpoint.graphs().network))),
        cache_folder() / "features" / f"{checkpoint.features_key}-{precision}",
        advance,
        checkpoint.info.inference,
    )


def open_reranker(graphs: bytes) -> "SecondLook":
    from abos_models.reranking import SecondLook
    from abos_models.runtimes.on_onnx import OnnxReranker

    return SecondLook(OnnxReranker(graphs))


@dataclass(frozen=True)
class Boxes:
    """The M people in a picture, by falling confidence."""

    boxes: "Floats"  # [M, 4] x1, y1, x2, y2 in pixels of the upright picture
    confidences: "Floats"  # [M]

    def __len__(self) -> int:
        return len(self.boxes)


class Model:
    """A detector and an embedder, without a store.

    A picture is a path, an open binary file, a PIL image, or an RGB array of uint8 with shape (height, width, 3).
    """

    def __init__(self, checkpoint: Checkpoint, device: str = "auto", float32: bool = False) -> None:
        from abos_models.encoder import Encoder

        self.name, self.sha256 = checkpoint.info.name, checkpoint.sha256
        self.encoder = Encoder(on_torch(checkpoint, device, float32) or on_graph(checkpoint.graphs().network))

    @classmethod
    def load(
        cls, model: str | os.PathLike[str] = "default", *, device: Device = "auto", float32: bool = False
    ) -> "Model":
        """A built-in model by its name, or the file that `abos train` wrote."""
        check_device(device)
        return cls(Checkpoint.find(model), device, float32)

    def detect(self, picture: "Picture") -> Boxes:
        """Find the people in a picture."""
        return Boxes(*self.encoder.detect(_pixels(picture)))

    def embed(self, picture: "Picture", boxes: "Floats | Sequence[Sequence[float]] | None" = None) -> "Floats":
        """[M, D] unit vectors for [M, 4] boxes. Without boxes, the picture is one person's crop, and M is 1."""
        import numpy as np

        pixels = _pixels(picture)
        if boxes is None:
            return self.encoder.embed_crops([pixels])
        if not len(corners := np.asarray(boxes, np.float32)):
            return self.encoder.embed_crops([])
        if corners.shape[1:] != (4,) or not np.isfinite(corners).all():
            raise AbosError("give the boxes as rows of four numbers: x1, y1, x2, y2")
        if (np.minimum(corners[:, 2:], pixels.shape[1::-1]) <= corners[:, :2].clip(0)).any():
            raise AbosError("a box holds nothing of the picture; give x1, y1, x2, y2, and not a width and height")
        return self.encoder.embed_boxes(pixels, corners)


def _pixels(picture: "Picture") -> "Pixels":
    from abos.media.pictures import label_of, read_picture

    try:
        return read_picture(picture)[0].pixels
    except AbosError as error:
        raise AbosError(f"{label_of(picture)}: {error}") from error


def stored_graph(store: Store) -> Callable[[], bytes]:
    """What reads it, on any thread."""
    folder, sha256, name = store.folder, store.get("graph_sha256"), store.get("model_name") or "default"

    if sha256 is None:
        raise AbosError(f"nothing has been indexed into {folder} yet")

    def read() -> bytes:
        if (graph := read_graph(folder, sha256)) is None:
            raise AbosError(
                f"the copy of the model in {folder} is missing or damaged; "
                f"`abos index` restores it from the model {name}, and `abos upgrade` replaces it"
            )
        return graph

    return read


class StoredModel:
    """A store's own model, for searching. It stays loaded for as long as the store is bound to it."""

    def __init__(self) -> None:
        self._runtimes: dict[str, Runtime] = {}  # at most one of each, by hash
        self._rerankers: dict[str, SecondLook] = {}

    def start_loading(self, store: Store) -> "Callable[[], Encoder]":
        """On another core. Returns what waits for it."""
        # The import stays on this thread, which is about to import numpy too.
        from abos_models.runtimes.on_onnx import OnnxRuntime

        read, sha256 = stored_graph(store), store.get("graph_sha256")
        runtime = ThreadPoolExecutor(1).submit(lambda: self._runtimes.get(sha256) or OnnxRuntime(read()))

        def wait() -> "Encoder":
            from abos_models.encoder import Encoder

            self._runtimes = {sha256: runtime.result()}
            return Encoder(runtime.result())

        return wait

    def reranker(self, store: Store, wanted: bool | None) -> "SecondLook | None":
        """If `wanted` is None, the store's model decides."""
        if wanted is False or not store.get("model_info") or not (wanted or store.info().inference.rerank):
            return None
        name, sha256 = store.get("model_name"), store.get("model_sha256")
        if not (reranker := self._rerankers.get(sha256)):
            if not (graphs := store.get("reranker")):
                raise AbosError(
                    f"this store's model, {name}, has no re-ranker; `abos upgrade` moves it to one that has"
                )
            reranker = open_reranker(graphs)
            self._rerankers = {sha256: reranker}
        return reranker


def for_indexing(
    store: Store, checkpoint: Checkpoint | None, device: str, float32: bool
) -> "tuple[Callable[[], Runtime], int]":
    """What loads the store's model, and how many threads should feed it. `checkpoint` is its file, if at hand."""
    if checkpoint and (runtime := on_torch(checkpoint, device, float32)):
        return lambda: runtime, 2 * cores()  # half of them decode while half wait for their batch
    graph = stored_graph(store)
    return lambda: on_graph(graph(), threads=1), cores()  # a core with a frame to itself waits for no other


@dataclass(frozen=True)
class Portable:
    """A store's model, as a cluster is sent it."""

    info: ModelInfo
    key: str
    graph: bytes
    checkpoint: Path | None  # which GPUs need

    @classmethod
    def of(cls, store: Store, checkpoint: Checkpoint | None) -> "Portable":
        path = checkpoint.path if checkpoint else None
        return cls(store.info(), store.get("graph_sha256"), stored_graph(store)(), path)


def bind(store: Store, checkpoint: Checkpoint, asked_for: bool, needed: bool) -> bool:
    """Bind a store to the checkpoint, unless it has another model. Returns whether it is the store's."""
    bound = store.get("model_sha256")
    same = bound == checkpoint.sha256
    if same or (not Files(store).any_examined() and (asked_for or not bound)):
        if not same or store.graph() is None:
            with store.binding(checkpoint.binding()):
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
        notes.info("This store keeps an earlier default model. `abos upgrade` moves it to the current one.")
    return False
