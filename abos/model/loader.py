"""Loading a model: its file, its runtime and its device. On a CPU it runs as ONNX graphs, without importing torch."""

import ctypes
import hashlib
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import msgspec

from abos import __version__
from abos.text import notes
from abos_models.devices import pick_device
from abos_models.errors import AbosError, has_extra, require_extra
from abos_models.files import sha256_of, write_atomically
from abos_models.model_file import BUILT_IN, Graphs, find_model, holds_graphs, read_info, read_parts
from abos_models.settings import ModelInfo

if TYPE_CHECKING:
    from abos.media import Picture
    from abos_models.encoder import Runtime
    from abos_models.network.abos import Abos
    from abos_models.pictures import Floats, Pixels

Device = Literal["auto", "cpu", "cuda", "mps"]


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("ABOS_CACHE") or user_cache_path("abos"))


@dataclass(frozen=True)
class Checkpoint:
    """A model's file. Its parts are read when they are first needed."""

    path: Path
    sha256: str

    @classmethod
    def find(cls, name: str | os.PathLike[str]) -> "Checkpoint":
        """By a built-in model's name, or by path."""
        path = find_model(os.fspath(name))
        if path.parent != BUILT_IN:
            read_info(path)  # a wrong file is refused before anything is done
        return cls(path, sha256_of(path))

    @cached_property
    def info(self) -> ModelInfo:
        return read_info(self.path)

    @cached_property
    def holds_graphs(self) -> bool:
        return holds_graphs(self.path)

    @cached_property
    def graphs(self) -> Graphs:
        if self.holds_graphs:
            return Graphs.of(read_parts(self.path, compact=True), self.info)
        return msgspec.msgpack.decode(self._converted(), type=Graphs)

    def on_graphs(self) -> "Runtime":
        """The model on ONNX Runtime."""
        from abos_models.runtimes.on_onnx import OnnxRuntime

        return OnnxRuntime(self.info, partial(getattr, self.graphs))

    def _converted(self) -> bytes:
        """Export the graphs in a subprocess, and cache them. The file's name ends in its hash, to detect damage."""
        cache, key = cache_folder(), f"{self.sha256[:32]}-{__version__}"
        for path in cache.glob(f"{key}-*"):
            if path.name.endswith(hashlib.sha256(packed := path.read_bytes()).hexdigest()[:32]):
                return packed
        require_extra("torch", f"{self.path} holds no graphs for a CPU, and to make them")
        notes.info(f"Preparing the model {self.info.name}. This happens once.")
        command = [sys.executable, "-P", "-m", "abos_models.runtimes.export", str(self.path.absolute())]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit code {done.returncode}"
            raise AbosError(f"cannot prepare the model: {cause}")
        with suppress(OSError):  # without a cache, each new store converts again
            cache.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(cache / f"{key}-{hashlib.sha256(done.stdout).hexdigest()[:32]}", done.stdout)
        return done.stdout


def _may_have_accelerator() -> bool:
    """Asks the driver, since asking torch takes seconds."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def _say_if_torch_lacks_cuda() -> None:
    """For a machine whose driver has a GPU."""
    import torch

    if sys.platform != "darwin" and not torch.cuda.is_available():
        cause = f"needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "was built without CUDA"
        notes.info(f"The CPU is used, since torch {torch.__version__} {cause}; pytorch.org has other builds.")


def on_torch(checkpoint: Checkpoint, device: str, float32: bool = False) -> "Runtime | None":
    """The model on torch, or None for ONNX Runtime. `auto` takes a GPU only if it agrees with the CPU."""
    if not float32 and (device == "cpu" or (device == "auto" and not (_may_have_accelerator() and has_extra("torch")))):
        return None
    if (chosen := pick_device(device, notes.info).type) == "cpu" and not float32:
        _say_if_torch_lacks_cuda()
        return None
    from abos_models.runtimes.on_torch import load_runtime, runtime_problem

    runtime = load_runtime(checkpoint.path, chosen, float32)
    if (
        device == "auto"
        and chosen != "cpu"
        and (problem := runtime_problem(runtime, load_runtime(checkpoint.path, "cpu")))
    ):
        notes.info(f"The CPU is used, since this model does not work on {chosen}: {problem}")
        return on_torch(checkpoint, "cpu", float32)
    return runtime


def on_cuda(checkpoint: bytes) -> "Runtime":
    """The model on a Ray worker's GPU, from the bytes of its file."""
    require_extra("torch", "a worker with a GPU")
    from abos_models.runtimes.on_torch import load_runtime

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.safetensors")).write_bytes(checkpoint)
        return load_runtime(path, "cuda")


def check_device(device: str, float32: bool = False, here: bool = True) -> None:
    """Refuse an unknown device; and if the work is to be done `here`, one that this machine lacks."""
    if device not in get_args(Device):
        raise AbosError(f"--device {device}: give one of {', '.join(get_args(Device))}")
    if here and device in ("cuda", "mps"):
        pick_device(device)
    if float32:
        require_extra("torch", "--float32")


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

        self.checkpoint, self.name, self.sha256 = checkpoint, checkpoint.info.name, checkpoint.sha256
        self.encoder = Encoder(on_torch(checkpoint, device, float32) or checkpoint.on_graphs())

    @classmethod
    def load(
        cls, model: str | os.PathLike[str] = "default", *, device: Device = "auto", float32: bool = False
    ) -> "Model":
        """A built-in model by its name, or the file that `abos train` wrote."""
        check_device(device, float32)
        return cls(Checkpoint.find(model), device, float32)

    def detect(self, picture: "Picture") -> Boxes:
        """Find the people in a picture."""
        return Boxes(*self.encoder.detect(_pixels(picture)))

    def embed(
        self, picture: "Picture | list[Picture]", boxes: "Floats | Sequence[Sequence[float]] | None" = None
    ) -> "Floats":
        """[M, D] unit vectors for [M, 4] boxes. Without boxes, give one person's crop, or a list of M crops."""
        from abos_models.boxes import check_inside, checked_boxes

        if boxes is None:
            return self.encoder.embed_crops(list(map(_pixels, picture if isinstance(picture, list) else [picture])))
        if isinstance(picture, list):
            raise AbosError("boxes belong to one picture; give a list of crops without them")
        pixels, corners = _pixels(picture), checked_boxes(boxes)
        check_inside(corners, pixels.shape[1::-1])
        return self.encoder.embed_boxes(pixels, corners) if len(corners) else self.encoder.embed_crops([])

    def network(self) -> "Abos":
        """The torch module, on the CPU and ready for inference. It needs the extra `torch`."""
        require_extra("torch", "Model.network")
        from abos_models.checkpoint import load_model

        return load_model(self.checkpoint.path)[0]

    def export_onnx(self, folder: str | os.PathLike[str]) -> dict[str, Path]:
        """Write each part's graph with its weights, as PART.onnx. Returns the files, by part."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        files = {part: Path(folder, f"{part}.onnx") for part in self.checkpoint.graphs.hashes}
        for part, path in files.items():
            write_atomically(path, getattr(self.checkpoint.graphs, part))
        return files


def _pixels(picture: "Picture") -> "Pixels":
    from abos.media import label_of, read_picture

    try:
        return read_picture(picture)[0].pixels
    except AbosError as error:
        raise AbosError(f"{label_of(picture)}: {error}") from error
