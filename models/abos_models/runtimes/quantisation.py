"""Static int8 quantisation, by ONNX Runtime's quantiser, of the graphs whose time goes into wide convolutions.

Activations have 8 bits and weights have 7. Without VNNI, an x86 processor adds two products in 16 bits, and
2 * 255 * 64 is the most that cannot saturate there. So one graph is right, and quick, on every processor.
"""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import GraphProto, ModelProto
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from abos_models.runtimes.on_onnx import open_session

MIN_FILTERS = 16  # a convolution with fewer gives boxes or attention, which stay in float32
PICTURE_CHANNELS = 3, 4  # a convolution that reads so few is quicker in float32
FOLLOWING = "Add", "Relu"  # these are quantised if all their inputs are, so that a map stays in 8 bits
BEST_POINTS = 20  # of each scene, at which the two graphs are compared
MAX_CONFIDENCE_ERROR, MAX_COSINE_ERROR = 0.02, 0.01  # on average

Inputs = dict[str, np.ndarray]  # for one run of a graph, by name


class _Samples(CalibrationDataReader):
    def __init__(self, samples: Sequence[Inputs]) -> None:
        self.left = iter(samples)

    def get_next(self) -> Inputs | None:
        return next(self.left, None)


def _folded(graph: ModelProto, scratch: Path) -> ModelProto:
    """With its batch norms and its constants folded. A convolution whose weights are computed cannot be quantised."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # standard operators only
    options.optimized_model_filepath, options.log_severity_level = str(scratch), 3
    onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    return onnx.load(scratch)


def _nodes_to_quantise(graph: GraphProto) -> list[str]:
    shapes, chosen, results = {weight.name: weight.dims for weight in graph.initializer}, [], set[str]()
    for node in graph.node:
        filters, channels, *_ = shapes.get(node.input[1], (0, 0)) if node.op_type == "Conv" else (0, 0)
        wide = filters >= MIN_FILTERS and channels not in PICTURE_CHANNELS
        if wide or (node.op_type in FOLLOWING and results.issuperset(node.input)):
            chosen.append(node.name)
            results.update(node.output)
    return chosen


def _quantised(graph: ModelProto, samples: Sequence[Inputs]) -> ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        graph = _folded(graph, Path(folder, "folded.onnx"))
        logging.disable(logging.WARNING)
        try:
            quantize_static(
                graph,
                path := Path(folder, "quantised.onnx"),
                _Samples(samples),
                QuantFormat.QDQ,
                op_types_to_quantize=["Conv", *FOLLOWING],
                nodes_to_quantize=_nodes_to_quantise(graph.graph),
                per_channel=True,
                reduce_range=True,
                activation_type=QuantType.QUInt8,
                extra_options={"CalibMovingAverage": True},  # clipping rare outliers costs less than coarser steps
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(path)


def _agree(exact: ModelProto, quantised: ModelProto, samples: Sequence[Inputs], embeds: bool) -> bool:
    sessions = [open_session(graph.SerializeToString()) for graph in (exact, quantised)]
    errors, cosines = [], []
    for inputs in samples:
        (*found, embeddings), (*near, rounded) = (session.run(None, inputs) for session in sessions)
        best = np.argsort(found[0])[-BEST_POINTS:] if found else slice(None)
        errors.append(abs(found[0] - near[0])[best].mean() if found else 0)
        cosines.append((embeddings * rounded)[best].sum(1).mean() if embeds else 1)
    return bool(np.mean(errors) <= MAX_CONFIDENCE_ERROR and 1 - np.mean(cosines) <= MAX_COSINE_ERROR)


def quantise_int8(graph: ModelProto, samples: Sequence[Inputs], embeds: bool) -> ModelProto | None:
    """Quantise a graph. Returns None if that changes its outputs on the samples too much.

    With `embeds`, the graph's embeddings are used, and are compared too.
    """
    quantised = _quantised(graph, samples)
    parts: list[Any] = [quantised.graph, *quantised.graph.node, *quantised.graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    # Folding has changed the weights, so they are no longer the file's tensors.
    renamed = {weight.name: f"own.{weight.name}" for weight in quantised.graph.initializer}
    for node in quantised.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    for weight in quantised.graph.initializer:
        weight.name = renamed[weight.name]
    del quantised.graph.value_info[:]
    return quantised if _agree(graph, quantised, samples, embeds) else None
