"""A model's ONNX graphs, run on the CPU."""

from collections.abc import Callable
from threading import Lock

import numpy as np
import onnxruntime

from abos_models.devices import cores
from abos_models.pictures import Floats, Pixels
from abos_models.settings import ModelInfo


def open_session(graph: bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # for Windows; the package's first lines see to the others
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads or cores()
    options.enable_mem_pattern = False  # it keeps a plan for every picture size seen
    options.add_session_config_entry("session.force_spinning_stop", "1")  # decoding needs the cores between runs
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def run(session: onnxruntime.InferenceSession, **given: np.ndarray) -> list[Floats]:
    return session.run(None, {used.name: given[used.name] for used in session.get_inputs()})


class OnnxRuntime:
    """A store of format 1 or 2 has one graph for both parts, whose input `close_up` chooses between them."""

    def __init__(self, info: ModelInfo, graph_of: Callable[[str], bytes], threads: int | None = None) -> None:
        """Any number of threads may call it at once. `threads` is how many work on each call."""
        self.info, self.graph_of, self.threads = info, graph_of, threads
        self.sessions: dict[str, onnxruntime.InferenceSession] = {}
        self.opening = {"detector": Lock(), "embedder": Lock()}

    def session(self, part: str) -> onnxruntime.InferenceSession:
        """A part is loaded when it is first needed."""
        with self.opening[part]:
            if part not in self.sessions:
                self.sessions[part] = open_session(self.graph_of(part), self.threads)
            return self.sessions[part]

    def scene(self, picture: Pixels) -> list[Floats]:
        return run(self.session("detector"), pictures=picture[None], close_up=np.array(False))

    def crops(self, crops: Pixels) -> Floats:
        return run(self.session("embedder"), pictures=crops, close_up=np.array(True))[-1]

    def cuts_and_embeddings(self, crops: Pixels) -> list[Floats]:
        """From a model with an embedder. A cut is the share of a person's height that lies below their crop."""
        return run(self.session("embedder"), pictures=crops)
