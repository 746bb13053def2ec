"""A model's ONNX graphs, run on the CPU."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import numpy as np
import onnxruntime

from abos_models.devices import cores
from abos_models.pictures import Floats, Pixels
from abos_models.settings import PARTS, ModelInfo


def open_session(graph: bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # for Windows; `abos_models/__init__.py` covers the other systems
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
        """Any number of threads may call it at once. `threads` is how many work on each call: by default, all."""
        self.info, self.graph_of, self.threads = info, graph_of, threads
        self.sessions: dict[str, onnxruntime.InferenceSession] = {}
        self.opening = {part: Lock() for part in PARTS}

    def session(self, part: str) -> onnxruntime.InferenceSession:
        """A part is loaded when it is first needed."""
        with self.opening[part]:
            if part not in self.sessions:
                self.sessions[part] = open_session(self.graph_of(part), self.threads if part == "detector" else 1)
            return self.sessions[part]

    def scene(self, picture: Pixels) -> list[Floats]:
        return run(self.session("detector"), pictures=picture[None], close_up=np.array(False))

    def bodies(self, colours: Floats, p1: Floats, boxes: Floats) -> Floats:
        return run(self.session("sampler"), colours=colours, p1=p1, boxes=boxes)[0]

    def crops(self, crops: Pixels, quick: bool = False) -> Floats:
        """Crops are split between the cores, which is faster than splitting each layer between them."""
        session = self.session("quick" if quick else "embedder")

        def embed(batch: Pixels) -> Floats:
            return run(session, pictures=batch, close_up=np.array(True))[-1]

        # The full embedder's activations fit a core's cache for one crop, but not for several.
        batches = np.array_split(crops, min(len(crops), self.threads or cores()) if quick else len(crops))
        if self.threads == 1 or len(batches) == 1:
            return np.concatenate([*map(embed, batches)])
        with ThreadPoolExecutor(self.threads or cores()) as pool:
            return np.concatenate([*pool.map(embed, batches)])

    def cuts_and_embeddings(self, crops: Pixels) -> list[Floats]:
        """For a model with an embedder. A cut is the truncation: the share of a person's height below their crop."""
        return run(self.session("embedder"), pictures=crops)
