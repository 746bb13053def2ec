"""Measuring the levels that a network's layers reach, by which `eight_bit` rounds them."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np
from onnx import GraphProto, helper

from abos_models.network.abos import Abos
from abos_models.pictures import Floats, Pixels
from abos_models.runtimes.eight_bit import Levels, branches, in_eight_bits, layers
from abos_models.runtimes.on_onnx import OnnxRuntime, open_session
from abos_models.runtimes.tracing import serialised, trace_network
from abos_models.settings import ModelInfo

COVERED = 0.75  # the share of the samples whose extremes fit. To clip a rare one costs less than coarser steps would
BEST_POINTS = 20  # of each scene, at which the two graphs are compared
MOST_CONFIDENCE_ERROR, MOST_COSINE_ERROR = 0.02, 0.01  # on average


def _measure(graph: GraphProto, samples: Sequence[Sequence[Pixels]]) -> Levels:
    """`samples` holds each branch's batches."""
    ends = [(layer.node.input[0], layer.result) for layer in layers(graph)]
    wanted = {name for pair in ends for name in pair}
    extremes, means = defaultdict(list), defaultdict(list)
    for branch, batches in zip(branches(graph), samples, strict=True):
        nodes = [*graph.node[:-1], *branch.node]
        names = [name for node in nodes for name in node.output if name in wanted]
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        flat = helper.make_graph(nodes, "flat", graph.input[:1], outputs, [*graph.initializer, *branch.initializer])
        session = open_session(serialised(flat))
        for batch in batches:
            for name, x in zip(names, session.run(None, {"pictures": batch}), strict=True):
                extremes[name].append((-x.min(), x.max()))
                means[name].append(x.mean((0, 2, 3)))
    ranges = {name: np.quantile(values, COVERED, axis=0) * (-1, 1) for name, values in extremes.items()}
    return [np.hstack([ranges[x], ranges[y], np.mean(means[x], 0)], dtype=np.float32) for x, y in ends]


def _agree(exact: OnnxRuntime, quick: OnnxRuntime, scenes: Sequence[Pixels], close_ups: Sequence[Pixels]) -> bool:
    errors: list[Floats] = []
    cosines = [(exact.close_ups(batch) * quick.close_ups(batch)).sum(1) for batch in close_ups]
    for scene in scenes:
        (confidences, _, *embeddings), (others, _, *rounded) = exact.scene(scene), quick.scene(scene)
        best = np.argsort(confidences)[-BEST_POINTS:]
        errors.append(abs(confidences - others)[best])
        cosines += [(a * b)[best].sum(1) for a, b in zip(embeddings, rounded, strict=True)]
    return bool(
        np.hstack(errors).mean() <= MOST_CONFIDENCE_ERROR and 1 - np.hstack(cosines).mean() <= MOST_COSINE_ERROR
    )


def calibrate(network: Abos, info: ModelInfo, scenes: Sequence[Pixels], close_ups: Sequence[Pixels]) -> Levels:
    """From scenes and batches of close-ups. Nothing, if in 8 bits the network would answer them otherwise."""
    graph = trace_network(network)
    levels = _measure(graph, [[scene[None] for scene in scenes], close_ups])
    if not np.isfinite(np.hstack(levels)).all():
        return []
    described = msgspec.json.encode(info).decode()
    exact, quick = (OnnxRuntime(serialised(each, info=described)) for each in (graph, in_eight_bits(graph, levels)))
    return levels if _agree(exact, quick, scenes, close_ups) else []
