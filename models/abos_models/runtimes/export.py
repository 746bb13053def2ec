"""A network's parts as ONNX graphs, in float32.

usage: python -m abos_models.runtimes.export CHECKPOINT > GRAPHS

The detector takes `pictures`, one scene as uint8 [1, H, W, 3], and gives what `encoder.Runtime.scene` describes. The
embedder takes `pictures` [N, h, w, 3] and gives `embeddings`, after `cuts` if it estimates how much of each person
lies below their crop. A graph's weights carry their names in the model's file.
"""

import logging
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import torch
from onnx import ModelProto
from torch import Tensor, nn
from torch.export import Dim

from abos_models.checkpoint import load_model
from abos_models.errors import AbosError
from abos_models.model_file import SCORE_INPUTS, Graphs
from abos_models.network.abos import Abos
from abos_models.runtimes.streamlining import streamlined
from abos_models.settings import ALIGNMENT

OPSET = 18


class _Part(nn.Module):
    def __init__(self, network: Abos, function: Callable[..., object]) -> None:
        super().__init__()
        self.network, self.function = network, function

    def forward(self, *inputs: Tensor) -> object:
        return self.function(*inputs)


def _export(
    network: Abos, function: Callable[..., object], inputs: dict[str, Tensor], outputs: list[str], shapes: list[Any]
) -> ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Part(network, function).eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=(tuple(shapes),),
            opset_version=OPSET,
            optimize=False,  # optimising would fold the weights into tensors that the model file lacks
            verbose=False,
        )
    assert program
    model = streamlined(program.model_proto)
    # The exporter's metadata holds local paths, which would make equal graphs differ.
    graph = model.graph
    used = {name for node in graph.node for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    del graph.value_info[:], graph.initializer[:]
    graph.initializer.extend(kept)
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    return model


def export_detector(network: Abos) -> ModelProto:
    def one_scene(pictures: Tensor) -> list[Tensor]:
        return [output[0] for output in network(pictures)]

    scene = torch.zeros((1, 6 * ALIGNMENT, 8 * ALIGNMENT, 3), dtype=torch.uint8)
    sides = {1: ALIGNMENT * Dim("rows"), 2: ALIGNMENT * Dim("columns")}
    rest = ["objects", "colours", "p1"] if network.settings.samples_bodies else ["embeddings"]
    return _export(network, one_scene, {"pictures": scene}, ["confidences", "boxes", *rest], [sides])


def export_sampler(network: Abos) -> ModelProto:
    def one_scene(colours: Tensor, p1: Tensor, boxes: Tensor) -> Tensor:
        return network.sampler(colours[None], p1[None], boxes[None])

    *_, colours, p1 = network(torch.zeros((1, 6 * ALIGNMENT, 8 * ALIGNMENT, 3), dtype=torch.uint8))
    inputs, sides = {"colours": colours[0], "p1": p1[0], "boxes": torch.zeros(3, 4)}, {1: Dim.DYNAMIC, 2: Dim.DYNAMIC}
    return _export(network, one_scene, inputs, ["embeddings"], [sides, sides, {0: Dim.DYNAMIC}])


def export_quick(network: Abos) -> ModelProto:
    crops = torch.zeros((3, *network.settings.quick_crop, 3), dtype=torch.uint8)
    return _export(network, network.embed_quickly, {"pictures": crops}, ["embeddings"], [{0: Dim.DYNAMIC}])


def export_embedder(network: Abos) -> ModelProto:
    crops = torch.zeros((3, *network.settings.close_up, 3), dtype=torch.uint8)
    if network.settings.embedding != "embedder":
        return _export(network, network.embed, {"pictures": crops}, ["embeddings"], [{0: Dim.DYNAMIC}])

    def with_cuts(pictures: Tensor) -> list[Tensor]:
        visibility = network.embedder.visibility(x := network.normalised(pictures))
        return [visibility.cut, network.embedder.describe(x, visibility)]

    return _export(network, with_cuts, {"pictures": crops}, ["cuts", "embeddings"], [{0: Dim.DYNAMIC}])


def export_describer(network: Abos) -> ModelProto:
    crops = torch.zeros((3, *network.settings.reranker_crop, 3), dtype=torch.uint8)
    return _export(network, network.describe, {"crops": crops}, [*SCORE_INPUTS[:3]], [{0: Dim.DYNAMIC}])


def export_scorer(network: Abos) -> ModelProto:
    described = network.describe(torch.zeros((3, *network.settings.reranker_crop, 3), dtype=torch.uint8))
    shortlist = *described, torch.zeros(3, network.settings.dimensions), torch.arange(3), torch.arange(2)
    inputs = dict(zip(SCORE_INPUTS, shortlist, strict=True))
    return _export(network, network.reranker.score, inputs, ["scores"], [{0: Dim.DYNAMIC}] * len(inputs))


def exporters(network: Abos) -> dict[str, Callable[[Abos], ModelProto]]:
    """The export function of each graph that the network has, by the graph's name."""
    embedder = {} if network.settings.embedding == "single-pass" else {"embedder": export_embedder}
    reranker = {"describer": export_describer, "scorer": export_scorer} if network.settings.reranker else {}
    sampler = {"sampler": export_sampler} if network.settings.samples_bodies else {}
    quick = {"quick": export_quick} if network.settings.cascade else {}
    return {"detector": export_detector, **sampler, **quick, **embedder, **reranker}


def convert(checkpoint: Path) -> Graphs:
    """Export the graphs of a checkpoint that holds none."""
    network, info = load_model(checkpoint)
    return Graphs.of({name: export(network).SerializeToString() for name, export in exporters(network).items()}, info)


if __name__ == "__main__":
    try:
        with open(os.dup(1), "wb") as result:
            os.dup2(2, 1)  # whatever a library prints must not end up in the graphs
            result.write(msgspec.msgpack.encode(convert(Path(sys.argv[1]))))
    except (AbosError, OSError) as error:
        sys.exit(str(error))
