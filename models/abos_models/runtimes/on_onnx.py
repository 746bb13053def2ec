"""A model's ONNX graphs, run on the CPU."""

import msgspec
import numpy as np
import onnxruntime

from abos_models.devices import cores
from abos_models.pictures import Floats, Pixels
from abos_models.runtimes.graphs import SCORE_INPUTS, RerankerGraphs
from abos_models.settings import ModelInfo


def open_session(graph: bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # for Windows; the package's first lines see to the others
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads or cores()
    options.enable_mem_pattern = False  # it keeps a plan for every picture size seen
    options.add_session_config_entry("session.force_spinning_stop", "1")  # decoding needs the cores between runs
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxRuntime:
    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        """Any number of threads may call it at once. `threads` is how many work on each call."""
        self.session = open_session(graph, threads)
        self.info = msgspec.json.decode(self.session.get_modelmeta().custom_metadata_map["info"], type=ModelInfo)

    def scene(self, picture: Pixels) -> list[Floats]:
        outputs = self.session.run(None, {"pictures": picture[None], "close_up": np.array(False)})
        return outputs[:2] if self.info.network.embedding == "close-up" else outputs

    def close_ups(self, crops: Pixels) -> Floats:
        return self.session.run(["embeddings"], {"pictures": crops, "close_up": np.array(True)})[0]


class OnnxReranker:
    def __init__(self, packed: bytes) -> None:
        graphs = msgspec.msgpack.decode(packed, type=RerankerGraphs)
        self.settings = graphs.settings
        self.describer, self.scorer = open_session(graphs.describe), open_session(graphs.score)

    def describe(self, crops: Pixels) -> list[Floats]:
        return self.describer.run(None, {"crops": crops})

    def score(self, *shortlist_and_questions: np.ndarray) -> Floats:
        given = dict(zip(SCORE_INPUTS, shortlist_and_questions, strict=True))
        return self.scorer.run(None, {used.name: given[used.name] for used in self.scorer.get_inputs()})[0]
