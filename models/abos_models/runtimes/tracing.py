"""A network as one ONNX graph in float32.

Inputs: `pictures`, uint8 [N, H, W, 3], and `close_up`, a boolean that picks the pass. Outputs: `confidences`, `boxes`
and `embeddings`; those that a pass does not give are empty. The backbone stands once, and the last node, an If, holds
the two passes' own layers.
"""

import io
import warnings
from collections.abc import Callable

import numpy as np
import onnx
import torch
from onnx import GraphProto, TensorProto, compose, helper, numpy_helper
from torch import Tensor, nn

from abos_models.network.abos import Abos

OPSET = 18
STAGES = ["c1", "c2", "c3", "c4"]
OUTPUTS = {"confidences": 1, "boxes": 2, "embeddings": 2}  # and their ranks


class _Part(nn.Module):
    def __init__(self, network: nn.Module, function: Callable[..., object]) -> None:
        super().__init__()
        self.network, self.function = network, function

    def forward(self, *inputs: Tensor) -> object:
        return self.function(*inputs)


def trace(
    network: nn.Module,
    function: Callable[..., object],
    inputs: dict[str, Tensor],
    outputs: list[str],
    varying: dict[str, list[int]],
) -> GraphProto:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Tracing takes seconds where torch.export takes a minute, and every new user waits for it.
        torch.onnx.export(
            _Part(network, function).eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=varying,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue()).graph


def _as_branch(graph: GraphProto, prefix: str) -> GraphProto:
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


def trace_network(network: Abos) -> GraphProto:
    pictures = torch.zeros((2, *network.settings.close_up, 3), dtype=torch.uint8)
    stages = dict(zip(STAGES, network.stages(pictures), strict=True))
    varying = {"pictures": [0, 1, 2]} | {name: [0, 2, 3] for name in STAGES}
    graph = trace(network, network.stages, {"pictures": pictures}, STAGES, varying)

    def one_scene(*maps: Tensor) -> list[Tensor]:
        return [answers[0] for answers in network.answer_scenes(list(maps))]

    close_up = network.settings.embedding == "close-up"
    scene = trace(network, one_scene, stages, list(OUTPUTS)[: 2 if close_up else 3], varying)
    closer = helper.make_graph([], "absent", [], [])
    if close_up:
        closer = trace(network, lambda *maps: network.answer_close_ups(list(maps)), stages, ["embeddings"], varying)

    branches = {"then_branch": _as_branch(closer, "close_up/"), "else_branch": _as_branch(scene, "scene/")}
    graph.node.append(helper.make_node("If", ["close_up"], list(OUTPUTS), **branches))
    graph.input.append(helper.make_tensor_value_info("close_up", TensorProto.BOOL, []))
    del graph.output[:]
    graph.output.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT, [None] * r) for n, r in OUTPUTS.items())
    return graph


def serialised(graph: GraphProto, **metadata: str) -> bytes:
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)], producer_name="abos")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    helper.set_model_props(model, metadata)
    return model.SerializeToString()
