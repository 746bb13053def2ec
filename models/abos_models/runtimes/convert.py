"""A checkpoint's network as one ONNX graph, and its re-ranker as two more.

The network's inputs: `pictures`, uint8 [N, H, W, 3], and `close_up`, a boolean that picks the pass. Outputs:
`confidences`, `boxes` and `embeddings`; those that a pass does not give are empty. The backbone stands once, and an If
node holds the two passes' own layers. The model's settings are in the metadata, under `info`.

usage: python -m abos_models.runtimes.convert CHECKPOINT network|reranker > GRAPH
"""

import io
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from onnx import TensorProto, compose, helper, numpy_helper
from torch import Tensor, nn

from abos_models.checkpoint import SMALLEST_QUANTISED, load_model, quantise
from abos_models.errors import AbosError
from abos_models.runtimes.on_onnx import SCORE_INPUTS, RerankerGraphs

OPSET = 18
STAGES = ["c1", "c2", "c3", "c4"]
OUTPUTS = {"confidences": 1, "boxes": 2, "embeddings": 2}  # and their ranks


class _Part(nn.Module):
    def __init__(self, network: nn.Module, function: Callable[..., object]) -> None:
        super().__init__()
        self.network, self.function = network, function

    def forward(self, *inputs: Tensor) -> object:
        return self.function(*inputs)


def _trace(
    part: _Part, inputs: dict[str, Tensor], outputs: list[str], varying: dict[str, list[int]]
) -> onnx.GraphProto:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Tracing takes seconds where torch.export takes a minute, and every new user waits for it.
        torch.onnx.export(
            part.eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=varying,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue()).graph


def _as_branch(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """A branch reads the outer graph's tensors by name, and must give every output."""
    given = {output.name for output in graph.output}
    graph = compose.add_prefix_graph(graph, prefix, rename_inputs=False)
    del graph.input[:], graph.output[:]
    for name, rank in OUTPUTS.items():
        if name not in given:
            empty = numpy_helper.from_array(np.empty((0,) * rank, np.float32))
            graph.node.append(helper.make_node("Constant", [], [prefix + name], value=empty))
        graph.output.append(helper.make_tensor_value_info(prefix + name, TensorProto.FLOAT, [None] * rank))
    return graph


def _compact(graph: onnx.GraphProto) -> onnx.GraphProto:
    """Keep in 8 bits the weights that the checkpoint held so. The runtime expands them as it loads."""
    for initializer in list(graph.initializer):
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


def _serialised(graph: onnx.GraphProto, **metadata: str) -> bytes:
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)], producer_name="abos")
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


def convert(checkpoint: Path) -> bytes:
    network, info = load_model(checkpoint)
    pictures = torch.zeros((2, *info.network.close_up, 3), dtype=torch.uint8)
    stages = dict(zip(STAGES, network.stages(pictures), strict=True))
    varying = {"pictures": [0, 1, 2]} | {name: [0, 2, 3] for name in STAGES}
    graph = _compact(_trace(_Part(network, network.stages), {"pictures": pictures}, STAGES, varying))

    close_up = info.network.embedding == "close-up"
    part = _Part(network, lambda *maps: network.answer_scene(list(maps)))
    scene = _compact(_trace(part, stages, list(OUTPUTS)[: 2 if close_up else 3], varying))
    closer = helper.make_graph([], "absent", [], [])
    if close_up:
        part = _Part(network, lambda *maps: network.answer_close_ups(list(maps)))
        closer = _compact(_trace(part, stages, ["embeddings"], varying))

    branches = {"then_branch": _as_branch(closer, "close_up/"), "else_branch": _as_branch(scene, "scene/")}
    graph.node.append(helper.make_node("If", ["close_up"], list(OUTPUTS), **branches))
    graph.input.append(helper.make_tensor_value_info("close_up", TensorProto.BOOL, []))
    del graph.output[:]
    graph.output.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT, [None] * r) for n, r in OUTPUTS.items())
    return _serialised(graph, info=msgspec.json.encode(info).decode())


def convert_reranker(checkpoint: Path) -> bytes:
    network, info = load_model(checkpoint)
    if not (settings := info.network.reranker):
        raise AbosError(f"{checkpoint} has no re-ranker")
    reranker, crops = network.reranker, torch.zeros((3, *settings.crop, 3), dtype=torch.uint8)
    shortlist = *reranker.describe(crops), torch.zeros(3, info.network.dimensions), torch.arange(3), torch.arange(2)
    inputs = dict(zip(SCORE_INPUTS, shortlist, strict=True))
    describe = _trace(_Part(reranker, reranker.describe), {"crops": crops}, list(inputs)[:3], {"crops": [0]})
    score = _trace(_Part(reranker, reranker.score), inputs, ["scores"], {name: [0] for name in inputs})
    return msgspec.msgpack.encode(RerankerGraphs(settings, _serialised(_compact(describe)), _serialised(score)))


if __name__ == "__main__":
    try:
        with open(os.dup(1), "wb") as result:
            os.dup2(2, 1)  # whatever a library prints must not end up in the graph
            result.write({"network": convert, "reranker": convert_reranker}[sys.argv[2]](Path(sys.argv[1])))
    except (AbosError, OSError) as error:
        sys.exit(str(error))
