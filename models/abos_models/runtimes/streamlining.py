"""Rewriting a graph so that ONNX Runtime loads and runs it quickly on a CPU. What it computes stays the same.

ONNX Runtime keeps convolutions' maps in a blocked layout, but only along a chain of operators that it knows. At any
other it converts the map and converts it back, which costs a light network nearly as much as its convolutions do.
"""

from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper
from onnxscript.optimizer import optimize


def _folded(model: ModelProto) -> ModelProto:
    """Constant-fold the exporter's shape arithmetic, which keeps batch norms from being fused.

    The weights become inputs meanwhile, or they would be folded into tensors that the model file lacks.
    """
    weights = [weight for weight in model.graph.initializer if weight.name.startswith("network.")]
    others = [weight for weight in model.graph.initializer if not weight.name.startswith("network.")]
    count = len(model.graph.input)
    model.graph.input.extend(helper.make_tensor_value_info(x.name, x.data_type, x.dims) for x in weights)
    del model.graph.initializer[:]
    model.graph.initializer.extend(others)
    model = optimize(model)
    del model.graph.input[count:]
    model.graph.initializer.extend(weights)
    return model


def _rewritten(model: ModelProto) -> Iterator[NodeProto]:
    producers = {name: node for node in model.graph.node for name in node.output}
    known = {weight.name: weight for weight in model.graph.initializer}
    one_picture = model.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1

    def constant(values: np.ndarray) -> str:
        model.graph.initializer.append(numpy_helper.from_array(values, f"{node.output[0]}.constant"))
        return model.graph.initializer[-1].name

    for node in model.graph.node:
        if node.op_type == "LeakyRelu" and (added := producers[node.input[0]]).op_type == "Add":
            # After an Add, a LeakyRelu leaves the blocked layout. After a Conv it is fused, so insert an identity Conv.
            width = next(
                known[producers[name].input[1]].dims[0] for name in added.input if producers[name].op_type == "Conv"
            )
            ones, same = constant(np.ones((width, 1, 1, 1), np.float32)), f"{node.output[0]}.same"
            yield helper.make_node("Conv", [node.input[0], ones], [same], group=width)
            node.input[0] = same
        elif node.op_type in ("ReduceMean", "ReduceMax") and one_picture and node.input[-1] in known:
            kept = all(each.i for each in node.attribute if each.name == "keepdims")
            if kept and numpy_helper.to_array(known[node.input[-1]]).tolist() == [1]:
                node.input[-1] = constant(np.array([0, 1], np.int64))  # leading axes are reduced far more quickly
        yield node


def streamlined(model: ModelProto) -> ModelProto:
    model = _folded(model)
    nodes = list(_rewritten(model))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model
