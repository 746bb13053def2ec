"""Rewriting a traced graph so that its convolutions run on integers, with the channels last.

Activations have 8 bits and weights have 7. Without VNNI, an x86 processor adds two products in 16 bits, and
2 * 255 * 63 is the most that cannot saturate there. So one graph is right, and quick, on every processor.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from abos_models.pictures import Floats

LARGEST_WEIGHT = 63
FEWEST_FILTERS = 16  # a convolution with fewer gives boxes or attention, which stay in float32
CHANNELS_FIRST, CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators

# For each of `layers`: its input's least and greatest value, its result's, and the mean of each input channel.
Levels = Sequence[Floats]


@dataclass(frozen=True)
class Layer:
    """A convolution, or a sum with one."""

    node: NodeProto
    result: str  # after its ReLU, if it has one


@dataclass(frozen=True)
class _Bytes:
    """A tensor as uint8 [N, H, W, C]. Its values are (bytes - zero) * steps."""

    name: str
    steps: Floats  # [C]
    zero: int


def branches(graph: GraphProto) -> list[GraphProto]:
    """The scene's, and then the close-up's."""
    return [attribute.g for node in graph.node if node.op_type == "If" for attribute in node.attribute]


def layers(graph: GraphProto) -> list[Layer]:
    """In the order in which the network runs them, by which a checkpoint keeps their levels."""
    nodes = [node for part in (graph, *branches(graph)) for node in part.node]
    readers = defaultdict(list)
    for node in nodes:
        for name in node.input:
            readers[name].append(node)
    convolved = {node.output[0] for node in nodes if node.op_type == "Conv"}
    found = []
    for node in nodes:
        if node.op_type == "Conv" or (node.op_type == "Add" and convolved.intersection(node.input)):
            after = readers[node.output[0]]
            found.append(Layer(node, (after[0] if [n.op_type for n in after] == ["Relu"] else node).output[0]))
    return found


def _grid(low: float, high: float) -> tuple[np.float32, int]:
    """The step and the zero of 256 values that span the range. With a zero of 0, they do a ReLU's work."""
    low, high = min(low, 0), max(high, 1e-6)
    return np.float32((high - low) / 255), round(255 * -low / (high - low))


class _Rewriter:
    """Of one graph or branch. A tensor may be at hand as floats, as bytes or as both; it is converted on demand."""

    def __init__(self, graph: GraphProto, plan: dict[str, tuple[str, Floats]], outer: "_Rewriter | None") -> None:
        self.graph, self.plan = graph, plan
        self.numbers: Iterator[int] = outer.numbers if outer else count()
        self.bytes: dict[str, _Bytes] = dict(outer.bytes) if outer else {}
        self.floats: set[str] = set(outer.floats) if outer else set()  # of those in `bytes`
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.nodes: list[NodeProto] = []
        self.added: list[TensorProto] = []

    def rewritten(self) -> GraphProto:
        for node in self.graph.node:
            if node.output[0] not in self.bytes:  # else it is a ReLU that its layer has taken in
                self._rewrite(node, {each.name: helper.get_attribute_value(each) for each in node.attribute})
        used = {name for node in self.nodes for name in node.input}
        kept = [tensor for tensor in (*self.graph.initializer, *self.added) if tensor.name in used]
        return helper.make_graph(self.nodes, self.graph.name, self.graph.input, self.graph.output, kept)

    def _rewrite(self, node: NodeProto, options: dict[str, Any]) -> None:
        kind, name = node.op_type, node.output[0]
        inputs = [self.bytes[given] for given in node.input if given in self.bytes]
        if kind == "Constant":
            self.constants[name] = options["value"]
        elif kind == "Identity" and node.input[0] in self.constants:
            self.constants[name] = self.constants[node.input[0]]

        if kind == "Conv" and node.input[1] in self.constants and len(self._value(node.input[1])) >= FEWEST_FILTERS:
            self._convolve(node, options)
        elif kind == "Add" and name in self.plan and len(inputs) == 2 and not any(np.ptp(x.steps) for x in inputs):
            result, levels = self.plan[name]
            step, zero = _grid(*levels[2:4])
            terms = [part for x in inputs for part in (x.name, x.steps[0], np.uint8(x.zero))]
            total = self._add("QLinearAdd", *terms, step, np.uint8(zero), domain=RUNTIME)
            self.bytes[result] = _Bytes(total, np.full_like(inputs[0].steps, step), zero)
        elif kind == "MaxPool" and inputs:
            self.bytes[name] = replace(
                inputs[0], name=self._add("NhwcMaxPool", inputs[0].name, domain=RUNTIME, **options)
            )
        elif kind == "Resize" and inputs and node.input[2] in self.constants:
            scales = self._value(node.input[2])[CHANNELS_LAST]
            self.bytes[name] = replace(inputs[0], name=self._add("Resize", inputs[0].name, "", scales, **options))
        elif kind == "Concat" and options["axis"] == 1 and [x.zero for x in inputs] == [0] * len(node.input):
            joined = self._add("Concat", *(x.name for x in inputs), axis=3)
            self.bytes[name] = _Bytes(joined, np.concatenate([x.steps for x in inputs]), 0)
        elif kind == "If":
            inner = {key: _Rewriter(branch, self.plan, self).rewritten() for key, branch in options.items()}
            self.nodes.append(helper.make_node(kind, node.input, node.output, **inner))
        else:
            for given in node.input:
                self._need_floats(given)
            self.nodes.append(node)

    def _convolve(self, node: NodeProto, options: dict[str, Any]) -> None:
        result, levels = self.plan[node.output[0]]
        weights = self._value(node.input[1])
        bias = self._value(node.input[2]) if node.input[2:] else np.zeros(len(weights), np.float32)
        x = self._as_bytes(node.input[0], weights.shape[1], *levels[:2])
        spare = 0, len(x.steps) - weights.shape[1]
        weights = np.pad(weights, [(0, 0), spare, (0, 0), (0, 0)]) * x.steps[:, None, None]
        steps = np.maximum(abs(weights).max((1, 2, 3)) / LARGEST_WEIGHT, np.maximum(abs(bias) / 2**30, 1e-20))
        exact = weights / steps[:, None, None, None]
        # What rounding the weights takes from an average input goes back into the bias.
        bias = bias / steps + (exact - exact.round()).sum((2, 3)) @ (np.pad(levels[4:], spare) / x.steps)
        step, zero = _grid(*levels[2:4])
        given = x.name, np.float32(1), np.uint8(x.zero), exact.round().astype(np.int8), steps, np.int8(0)
        wanted = step, np.uint8(zero), bias.round().astype(np.int32)
        name = self._add("QLinearConv", *given, *wanted, domain=RUNTIME, channels_last=1, **options)
        self.bytes[result] = _Bytes(name, np.full(len(weights), step), zero)

    def _as_bytes(self, name: str, channels: int, low: float, high: float) -> _Bytes:
        if name in self.bytes:
            return self.bytes[name]
        spare = -channels % 4  # the quick kernels take channels in fours
        padded = name
        if spare:
            # Reshaping changes nothing, but keeps the runtime from moving so few channels last, where they are slow.
            planes = self._add("Reshape", name, np.zeros(4, np.int64))
            padded = self._add("Pad", planes, np.array([0, 0, 0, 0, 0, spare, 0, 0], np.int64))
        step, zero = _grid(low, high)
        planes = self._add("QuantizeLinear", padded, step, np.uint8(zero))
        x = _Bytes(self._add("Transpose", planes, perm=CHANNELS_LAST), np.full(channels + spare, step), zero)
        if not spare:
            self.bytes[name] = x
            self.floats.add(name)
        return x

    def _need_floats(self, name: str) -> None:
        if name in self.bytes and name not in self.floats:
            x = self.bytes[name]
            values = self._add("Cast", self._add("Transpose", x.name, perm=CHANNELS_FIRST), to=TensorProto.FLOAT)
            self._add("Mul", self._add("Sub", values, np.float32(x.zero)) if x.zero else values, x.steps[:, None, None])
            self.nodes[-1].output[0] = name
            self.floats.add(name)

    def _value(self, name: str) -> Floats:
        return numpy_helper.to_array(self.constants[name])

    def _add(self, kind: str, *inputs: str | np.ndarray | np.generic, **options: Any) -> str:
        """A node, whose inputs are tensors' names or constants. Returns its output's name."""
        names = []
        for given in inputs:
            if not isinstance(given, str):
                self.added.append(numpy_helper.from_array(np.asarray(given), f"8bit/{next(self.numbers)}"))
            names.append(given if isinstance(given, str) else self.added[-1].name)
        self.nodes.append(helper.make_node(kind, names, [f"8bit/{next(self.numbers)}"], **options))
        return self.nodes[-1].output[0]


def in_eight_bits(graph: GraphProto, levels: Levels) -> GraphProto:
    plan = {layer.node.output[0]: (layer.result, own) for layer, own in zip(layers(graph), levels, strict=True)}
    return _Rewriter(graph, plan, None).rewritten()
