"""Checkpoints: safetensors files, so loading one runs no code. docs/architecture.md gives the format."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from abos_models.errors import AbosError
from abos_models.files import write_atomically
from abos_models.model_file import FORMAT_VERSION, read_info
from abos_models.network.abos import Abos
from abos_models.pictures import Floats
from abos_models.settings import ModelInfo

SMALLEST_QUANTISED = 10_000  # elements; smaller tensors save nothing worth their error


def quantise(weight: Tensor) -> tuple[Tensor, Tensor]:
    """8-bit integers, and the scale of each output channel."""
    scale = weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True).clamp(min=1e-30) / 127
    return (weight / scale).round().to(torch.int8), scale


def _write(path: Path, tensors: dict[str, Tensor], info: ModelInfo, levels: Sequence[Floats], **metadata: str) -> None:
    tensors |= {f"levels.{number:04}": torch.from_numpy(values) for number, values in enumerate(levels)}
    metadata |= {"format_version": str(FORMAT_VERSION), "info": msgspec.json.encode(info).decode()}
    write_atomically(path, save({name: x.detach().cpu().contiguous() for name, x in tensors.items()}, metadata))


def save_model(path: Path, network: Abos, info: ModelInfo, levels: Sequence[Floats] = ()) -> None:
    """The network alone, with its large tensors in 8 bits. `runtimes.eight_bit` describes the levels."""
    tensors = {}
    for name, tensor in network.state_dict().items():
        if tensor.ndim > 1 and tensor.numel() >= SMALLEST_QUANTISED:
            tensor, tensors[f"scale.{name}"] = quantise(tensor)
        tensors[f"network.{name}"] = tensor
    _write(path, tensors, info, levels)


def save_checkpoint(
    path: Path, network: Abos, info: ModelInfo, state: dict[str, Tensor], run: dict[str, str], levels: Sequence[Floats]
) -> None:
    """The network at full precision, with all that `--resume` needs."""
    tensors = {f"network.{name}": tensor for name, tensor in network.state_dict().items()}
    _write(path, tensors | state, info, levels, **run)


def read_weights(path: Path) -> dict[str, Tensor]:
    tensors = load_file(path)
    weights = {key.removeprefix("network."): x for key, x in tensors.items() if key.startswith("network.")}
    return {name: x * tensors[f"scale.{name}"] if f"scale.{name}" in tensors else x for name, x in weights.items()}


def read_levels(path: Path) -> list[Floats]:
    with safe_open(path, "numpy") as file:
        return [file.get_tensor(name) for name in sorted(file.keys()) if name.startswith("levels.")]


def load_model(path: Path) -> tuple[Abos, ModelInfo]:
    """Either kind of file, ready for inference."""
    info = read_info(path)
    network = Abos(info.network)
    try:
        network.load_state_dict(read_weights(path))
    except RuntimeError as error:
        raise AbosError(f"{path} is damaged: its tensors do not fit the network that it describes") from error
    return network.eval().requires_grad_(False), info
