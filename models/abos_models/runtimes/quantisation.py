"""Static int8 quantisation of a ResNet's graphs, by ONNX Runtime's quantiser.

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
from onnx import ModelProto
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from onnxscript.optimizer import optimize

from abos_models.pictures import Pixels
from abos_models.runtimes.on_onnx import open_session

MIN_FILTERS = 16  # a convolution with fewer gives boxes or attention, which stay in float32
BEST_POINTS = 20  # of each scene, at which the two graphs are compared
MAX_CONFIDENCE_ERROR, MAX_COSINE_ERROR = 0.02, 0.01  # on average


class _Samples(CalibrationDataReader):
    def __init__(self, batches: Sequence[Pixels]) -> None:
        self.left = ({"pictures": batch} for batch in batches)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self.left, None)


def _quantised(graph: ModelProto, batches: Sequence[Pixels]) -> ModelProto:
    graph = optimize(graph)  # folds the batch norms
    filters = {weight.name: weight.dims[0] for weight in graph.graph.initializer if weight.dims}
    nodes = graph.graph.node
    wide = [node for node in nodes if node.op_type == "Conv" and filters.get(node.input[1], 0) >= MIN_FILTERS]
    results = {node.output[0] for node in wide}
    sums = [node for node in nodes if node.op_type == "Add" and results.intersection(node.input)]
    results |= {node.output[0] for node in sums}
    after = [node for node in nodes if node.op_type == "Relu" and node.input[0] in results]
    with tempfile.TemporaryDirectory() as folder:
        logging.disable(logging.WARNING)
        try:
            quantize_static(
                graph,
                path := Path(folder, "quantised.onnx"),
                _Samples(batches),
                QuantFormat.QDQ,
                op_types_to_quantize=["Conv", "Add", "Relu"],
                nodes_to_quantize=[node.name for node in (*wide, *sums, *after)],
                per_channel=True,
                reduce_range=True,
                activation_type=QuantType.QUInt8,
                extra_options={"CalibMovingAverage": True},  # clipping rare outliers costs less than coarser steps
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(path)


def _agree(exact: ModelProto, quantised: ModelProto, batches: Sequence[Pixels], embeds: bool) -> bool:
    sessions = [open_session(graph.SerializeToString()) for graph in (exact, quantised)]
    errors, cosines = [], []
    for batch in batches:
        (*found, embeddings), (*near, rounded) = (session.run(None, {"pictures": batch}) for session in sessions)
        best = np.argsort(found[0])[-BEST_POINTS:] if found else slice(None)
        errors.append(abs(found[0] - near[0])[best].mean() if found else 0)
        cosines.append((embeddings * rounded)[best].sum(1).mean() if embeds else 1)
    return bool(np.mean(errors) <= MAX_CONFIDENCE_ERROR and 1 - np.mean(cosines) <= MAX_COSINE_ERROR)


def quantise_int8(graph: ModelProto, batches: Sequence[Pixels], embeds: bool) -> ModelProto | None:
    """Quantise a graph. Returns None if that changes its outputs on the sample batches too much.

    With `embeds`, the graph's embeddings are the model's, and are compared too.
    """
    quantised = _quantised(graph, batches)
    parts: list[Any] = [quantised.graph, *quantised.graph.node, *quantised.graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    for weight in quantised.graph.initializer:  # folding has changed them, so they are no longer the file's tensors
        for node in quantised.graph.node:
            node.input[:] = [f"own.{name}" if name == weight.name else name for name in node.input]
        weight.name = f"own.{weight.name}"
    del quantised.graph.value_info[:]
    return quantised if _agree(graph, quantised, batches, embeds) else None
