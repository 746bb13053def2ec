"""A checkpoint as the graphs that a store keeps: one for its network, and two for its re-ranker.

usage: python -m abos_models.runtimes.convert CHECKPOINT > GRAPHS
"""

import os
import sys
from pathlib import Path

import msgspec
import torch
from onnx import GraphProto, TensorProto, helper, numpy_helper

from abos_models.checkpoint import SMALLEST_QUANTISED, load_model, quantise, read_levels
from abos_models.errors import AbosError
from abos_models.network.abos import Abos
from abos_models.runtimes.eight_bit import branches, in_eight_bits, layers
from abos_models.runtimes.graphs import SCORE_INPUTS, Graphs, RerankerGraphs
from abos_models.runtimes.tracing import serialised, trace, trace_network


def _compact(graph: GraphProto) -> GraphProto:
    """Keep in 8 bits the weights that the checkpoint held so. The runtime expands them as it loads."""
    for branch in branches(graph):
        _compact(branch)
    for initializer in [each for each in graph.initializer if each.data_type == TensorProto.FLOAT]:
        weight = torch.tensor(numpy_helper.to_array(initializer))
        if weight.ndim < 2 or weight.numel() < SMALLEST_QUANTISED:
            continue
        integers, scale = quantise(weight)
        if torch.allclose(integers * scale, weight, rtol=1e-5, atol=1e-20):
            name = initializer.name
            initializer.CopyFrom(numpy_helper.from_array(integers.numpy(), f"{name}.int8"))
            graph.initializer.append(numpy_helper.from_array(scale.numpy(), f"{name}.scale"))
            graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
            graph.node.insert(0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=TensorProto.FLOAT))
    return graph


def _reranker(network: Abos) -> bytes:
    if not (settings := network.settings.reranker):
        return b""
    reranker, crops = network.reranker, torch.zeros((3, *settings.crop, 3), dtype=torch.uint8)
    shortlist = *reranker.describe(crops), torch.zeros(3, network.settings.dimensions), torch.arange(3), torch.arange(2)
    inputs = dict(zip(SCORE_INPUTS, shortlist, strict=True))
    describe = trace(reranker, reranker.describe, {"crops": crops}, list(inputs)[:3], {"crops": [0]})
    score = trace(reranker, reranker.score, inputs, ["scores"], {name: [0] for name in inputs})
    return msgspec.msgpack.encode(RerankerGraphs(settings, serialised(_compact(describe)), serialised(score)))


def convert(checkpoint: Path) -> Graphs:
    """The network runs in 8 bits if the checkpoint holds its levels, and else in float32."""
    network, info = load_model(checkpoint)
    graph = trace_network(network)
    if levels := read_levels(checkpoint):
        if len(levels) != len(layers(graph)):
            raise AbosError(f"{checkpoint} is damaged: its levels do not fit the network that it describes")
        graph = in_eight_bits(graph, levels)
    return Graphs(serialised(_compact(graph), info=msgspec.json.encode(info).decode()), _reranker(network))


if __name__ == "__main__":
    try:
        with open(os.dup(1), "wb") as result:
            os.dup2(2, 1)  # whatever a library prints must not end up in the graphs
            result.write(msgspec.msgpack.encode(convert(Path(sys.argv[1]))))
    except (AbosError, OSError) as error:
        sys.exit(str(error))
