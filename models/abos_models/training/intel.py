"""Reading Intel's two networks, in OpenVINO's format, into ours. A graph lists its constants in the order of use."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch
from torch import Tensor, nn

from abos_models.network.light import RMNet
from abos_models.network.omniscale import OmniScale
from abos_models.settings import NetworkSettings

TYPES = {"f16": np.float16, "f32": np.float32}


def _constants(graph: Path) -> Iterator[Tensor]:
    """Apart from single numbers, which are the slopes of leaky ReLUs."""
    content = graph.with_suffix(".bin").read_bytes()
    for data in ElementTree.parse(graph).iterfind("layers/layer[@type='Const']/data"):
        if kind := TYPES.get(data.attrib["element_type"]):
            start = int(data.attrib["offset"])
            values = np.frombuffer(content[start : start + int(data.attrib["size"])], kind)
            if values.size > 1:
                yield torch.from_numpy(values.astype(np.float32))


def _fill(parts: Iterable[nn.Module | Tensor], constants: Iterator[Tensor]) -> None:
    for part in parts:
        for parameter in part.parameters() if isinstance(part, nn.Module) else [part]:
            parameter.copy_(next(constants).view(parameter.shape))


@torch.no_grad()
def load_omniscale(network: OmniScale, graph: Path) -> None:
    """Its last activation, a PReLU with a slope of 0.99, is left out."""
    constants = _constants(graph)
    next(constants), next(constants)  # ImageNet's mean and deviation, which the first instance norm undoes
    _fill([network.input_norm, network.stem, network.stem_norm], constants)
    for stage in network.stages:
        *blocks, transition, _ = stage.children()
        for block in blocks:
            reduce, streams, gate, expand, shortcut = block.children()
            gated = (part for stream in streams.children() for part in (stream, gate))  # each has a copy of the gate
            _fill([reduce, *gated, expand, shortcut], constants)
        _fill([transition], constants)
    _fill([network.cell_weight, network.cell_bias, network.project], constants)
    scale, shift = constants
    network.project.weight.mul_(scale[:, None])
    network.project.bias.mul_(scale).add_(shift)


@torch.no_grad()
def load_rmnet(backbone: RMNet, graph: Path, settings: NetworkSettings) -> None:
    """Intel's takes BGR on a scale of 0-255, and ours normalised RGB."""
    _fill([backbone.scale, backbone.shift, backbone.stem, backbone.stages], _constants(graph))
    scale, shift = backbone.scale.flip(0), backbone.shift.flip(0)
    backbone.scale.copy_(scale * torch.tensor(settings.std).view(3, 1, 1))
    backbone.shift.copy_(scale * torch.tensor(settings.mean).view(3, 1, 1) + shift)
    backbone.stem.weight.copy_(backbone.stem.weight.flip(1))
