"""Finding a model's file, and reading its description and its graphs, without torch."""

import hashlib
import runpy
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import msgspec
from safetensors import SafetensorError, safe_open

from abos_models.errors import AbosError
from abos_models.settings import PARTS, ModelInfo, RerankerSettings

if TYPE_CHECKING:
    from onnx import ModelProto

FORMAT_VERSION = 3
BUILT_IN = Path(__file__).parent / "weights"
# The SHA-256 of the built-in models of 0.1.0 to 0.3.0, whose stores `abos upgrade` moves on without being told where.
EARLIER_BUILT_IN = (
    "87617daf4da412369bf5031dede56251e05284761094e524fa3361270810075c",
    "ac5bf54846ab1cbf0b2a2853672c3a263de11dca5361de71479ef3132762eac6",
    "28b24c936dc070c595a9adfe443aa6422a770bfc5b6d82628bd119f39b8d8fb3",
    "e4632a38246a3019eb41030a50e15b6caab83ac29e22e6f3a553dde009f2bfe4",
)
SCORE_INPUTS = "readings", "stripes", "regions", "embeddings", "groups", "questions"


@cache
def _onnx_messages() -> Any:
    """ONNX's protobuf classes without the rest of its package, whose import would take half a second of a new store."""
    package = find_spec("onnx")
    assert package and package.origin
    return SimpleNamespace(**runpy.run_path(str(Path(package.origin).with_name("onnx_ml_pb2.py"))))


def _parsed(graph: bytes) -> "ModelProto":
    return _onnx_messages().ModelProto.FromString(graph)


class RerankerGraphs(msgspec.Struct):
    """A re-ranker's two methods."""

    settings: RerankerSettings
    describe: bytes
    score: bytes
    borrowed: list[str] = []  # weights that `describe` lacks, since the embedder's graph has them

    @classmethod
    def of(cls, settings: RerankerSettings, parts: dict[str, bytes]) -> "RerankerGraphs":
        describer, embedder = (_parsed(parts.get(name, b"")) for name in ("describer", "embedder"))
        weights, theirs = describer.graph.initializer, {tensor.name: tensor for tensor in embedder.graph.initializer}
        borrowed = [tensor for tensor in weights if tensor == theirs.get(tensor.name)]
        for tensor in borrowed:
            weights.remove(tensor)
        return cls(settings, describer.SerializeToString(), parts["scorer"], [tensor.name for tensor in borrowed])

    def describer_with(self, embedder: bytes) -> bytes:
        describer, theirs = _parsed(self.describe), _parsed(embedder).graph.initializer
        describer.graph.initializer.extend(tensor for tensor in theirs if tensor.name in self.borrowed)
        return describer.SerializeToString()


class Graphs(msgspec.Struct, dict=True):
    """A model's parts as ONNX, each with its weights. `runtimes.export` describes them."""

    detector: bytes
    embedder: bytes  # the detector's again, if the single pass embeds
    reranker: bytes  # RerankerGraphs as MessagePack; empty if it has none
    quick: bytes = b""
    sampler: bytes = b""

    @classmethod
    def of(cls, parts: dict[str, bytes], info: ModelInfo) -> "Graphs":
        settings = info.network.reranker
        settings = settings and msgspec.structs.replace(settings, crop=info.network.reranker_crop)
        packed = settings and msgspec.msgpack.encode(RerankerGraphs.of(settings, parts))
        optional = (parts.get(name, b"") for name in ("quick", "sampler"))
        return cls(parts["detector"], parts.get("embedder", parts["detector"]), packed or b"", *optional)

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {part: hashlib.sha256(graph).hexdigest() for part in PARTS if (graph := getattr(self, part))}


def find_model(name: str) -> Path:
    built_in = {path.stem: path for path in BUILT_IN.glob("*.safetensors")}
    path = built_in.get(name, Path(name))
    if not path.is_file():
        raise AbosError(f"{name} is neither a model file nor a built-in model ({', '.join(sorted(built_in))})")
    return path


def read_metadata(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except SafetensorError as error:
        raise AbosError(f"{path} is not a safetensors file, or is damaged ({error})") from error


def read_info(path: Path) -> ModelInfo:
    metadata = read_metadata(path)
    version = metadata.get("format_version", "")
    if not version.isdecimal() or "info" not in metadata:
        raise AbosError(f"{path} was not written by `abos train`")
    if int(version) > FORMAT_VERSION:
        raise AbosError(f"{path} has format version {version}; this abos reads up to {FORMAT_VERSION}. Update abos")
    try:
        return msgspec.json.decode(metadata["info"], type=ModelInfo)
    except msgspec.DecodeError as error:
        raise AbosError(f"{path} has settings that this abos cannot use: {error}") from error


def holds_graphs(path: Path) -> bool:
    """A finished model does, since format 2."""
    with safe_open(path, "numpy") as file:
        return "graph.detector" in file.keys()  # noqa: SIM118


def read_parts(path: Path, compact: bool = False) -> dict[str, bytes]:
    """The graphs that the file holds. One that names a tensor of the file, and has no values for it, is given them.

    In a `compact` one, those that the file has in half precision stay so until the graph is loaded.
    """
    from google.protobuf.message import DecodeError

    parts = {}
    try:
        with safe_open(path, "numpy") as file:
            for key in filter(lambda key: key.startswith("graph."), file.keys()):
                model = _parsed(file.get_tensor(key).tobytes())
                for tensor in model.graph.initializer:
                    if not tensor.HasField("raw_data") and tensor.name.startswith("network."):
                        values, name = file.get_tensor(tensor.name), tensor.name
                        if half := compact and values.itemsize == 2:
                            tensor.name, tensor.data_type = f"{name}.half", tensor.FLOAT16
                            widen = _onnx_messages().NodeProto(op_type="Cast", input=[tensor.name], output=[name])
                            widen.attribute.add(name="to", type="INT", i=tensor.FLOAT)
                            model.graph.node.insert(0, widen)
                        tensor.raw_data = values.astype("<f2" if half else "<f4").tobytes()
                parts[key.removeprefix("graph.")] = model.SerializeToString()
    except (DecodeError, SafetensorError) as error:
        raise AbosError(f"{path} is damaged: its graphs do not fit its tensors") from error
    return parts
