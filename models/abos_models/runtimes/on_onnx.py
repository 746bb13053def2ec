"""A model's ONNX graphs, run on the CPU. `convert` describes them."""

import msgspec
import numpy as np
import onnxruntime

from abos_models.pictures import Floats, Pixels
from abos_models.settings import ModelInfo, RerankerSettings

SCORE_INPUTS = "readings", "stripes", "regions", "embeddings", "groups", "questions"


class RerankerGraphs(msgspec.Struct):
    """A re-ranker's two methods. It travels as MessagePack."""

    settings: RerankerSettings
    describe: bytes
    score: bytes


def _session(graph: bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it keeps a plan for every picture size seen
    options.add_session_config_entry("session.force_spinning_stop", "1")  # decoding needs the cores between runs
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxRuntime:
    def __init__(self, graph: bytes) -> None:
        self.session = _session(graph)
        self.info = msgspec.json.decode(self.session.get_modelmeta().custom_metadata_map["info"], type=ModelInfo)

    def scene(self, picture: Pixels) -> list[Floats]:
        outputs = self.session.run(None, {"pictures": picture[None], "close_up": np.array(False)})
        return outputs[:2] if self.info.network.embedding == "close-up" else outputs

    def close_ups(self, crops: Pixels) -> Floats:
        return self.session.run(["embeddings"], {"pictures": crops, "close_up": np.array(True)})[0]


class OnnxReranker:
    def __init__(self, packed: bytes) -> None:
        graphs = msgspec.msgpack.decode(packed, type=RerankerGraphs)
        self.settings, self.describer, self.scorer = graphs.settings, _session(graphs.describe), _session(graphs.score)

    def describe(self, crops: Pixels) -> list[Floats]:
        return self.describer.run(None, {"crops": crops})

    def score(self, *shortlist_and_questions: np.ndarray) -> Floats:
        given = dict(zip(SCORE_INPUTS, shortlist_and_questions, strict=True))
        return self.scorer.run(None, {used.name: given[used.name] for used in self.scorer.get_inputs()})[0]
