"""Checkpoints and models: safetensors files, so loading one runs no code. docs/architecture.md gives the format."""

from pathlib import Path

import msgspec
import torch
from onnx import ModelProto, TensorProto
from safetensors.torch import load_file, save
from torch import Tensor

from abos_models.errors import AbosError
from abos_models.files import write_atomically
from abos_models.model_file import FORMAT_VERSION, read_info
from abos_models.network.abos import Abos
from abos_models.settings import ModelInfo

MIN_HALF_SIZE = 1000  # elements; a smaller tensor stays in float32, since it would save little


def halved(tensor: Tensor) -> Tensor:
    """Convert a large weight tensor to float16, as a model file stores it, unless it would overflow."""
    large = tensor.ndim > 1 and tensor.numel() >= MIN_HALF_SIZE
    return tensor.half() if large and tensor.half().isfinite().all() else tensor


def _write(path: Path, tensors: dict[str, Tensor], info: ModelInfo, **metadata: str) -> None:
    metadata |= {"format_version": str(FORMAT_VERSION), "info": msgspec.json.encode(info).decode()}
    write_atomically(path, save({name: x.detach().cpu().contiguous() for name, x in tensors.items()}, metadata))


def save_model(path: Path, network: Abos, info: ModelInfo, graphs: dict[str, ModelProto], recipe: str) -> None:
    """Save the weights, mostly in float16, and the ONNX graphs, which refer to those weights by name."""
    tensors = {name: halved(x) for name, x in network.state_dict(prefix="network.").items()}
    for part, graph in graphs.items():
        for weight in graph.graph.initializer:
            if weight.name in tensors and weight.data_type == TensorProto.FLOAT:
                weight.ClearField("raw_data")
        tensors[f"graph.{part}"] = torch.frombuffer(bytearray(graph.SerializeToString()), dtype=torch.uint8)
    _write(path, tensors, info, made_by=recipe)


def save_checkpoint(path: Path, network: Abos, info: ModelInfo, state: dict[str, Tensor], run: dict[str, str]) -> None:
    """Save the weights in float32, with the training state that `--resume` needs."""
    _write(path, network.state_dict(prefix="network.") | state, info, **run)


def read_weights(path: Path) -> dict[str, Tensor]:
    """The network's state dict. Format 1 stores large tensors as int8, with a scale for each output channel."""
    tensors = load_file(path)
    weights = {key.removeprefix("network."): x for key, x in tensors.items() if key.startswith("network.")}
    return {name: x * tensors[f"scale.{name}"] if f"scale.{name}" in tensors else x for name, x in weights.items()}


def load_model(path: Path) -> tuple[Abos, ModelInfo]:
    """Load a model or a checkpoint, in evaluation mode."""
    info = read_info(path)
    network = Abos(info.network)
    try:
        network.load_state_dict(read_weights(path))
    except RuntimeError as error:
        raise AbosError(f"{path} is damaged: its tensors do not fit the network that it describes") from error
    return network.eval().requires_grad_(False), info
