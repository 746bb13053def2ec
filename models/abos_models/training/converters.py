"""Reading the starting weights, in OpenVINO's format and in ONNX, into our networks.

A graph lists its constants in the order of use.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from abos_models.network.omniscale import OmniScale
from abos_models.network.yolox import CLASSES, CspDarknet, DecoupledHead

TYPES = {"f16": np.float16, "f32": np.float32}
COCO_CLASSES = 80


def _constants(graph: Path) -> Iterator[Tensor]:
    """An OpenVINO graph's float constants, except scalars, which are the slopes of leaky ReLUs."""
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
def load_yolox(backbone: CspDarknet, head: DecoupledHead, path: Path) -> None:
    graph = onnx.load(path).graph
    values = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    stem, *rest = (values[name] for node in graph.node if node.op_type == "Conv" for name in node.input[1:])
    # Its channels are BGR for each pixel of a 2x2 block, column by column. Ours is RGB, over the pixels themselves.
    stem = stem.view(-1, 2, 2, 3, 3, 3).flip(3).permute(0, 3, 4, 2, 5, 1).contiguous()
    kept = (x[list(CLASSES)] if len(x) == COCO_CLASSES else x for x in rest)
    _fill([backbone, head.neck, head.levels], chain([stem], kept))
