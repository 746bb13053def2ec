"""A model's ONNX graph, run on the CPU. `convert` describes the graph."""

import msgspec
import numpy as np
import onnxruntime

from abos_models.pictures import Floats, Pixels
from abos_models.settings import ModelInfo


class OnnxRuntime:
    def __init__(self, graph: bytes) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it keeps a plan for every picture size seen
        options.add_session_config_entry("session.force_spinning_stop", "1")  # decoding needs the cores between runs
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.info = msgspec.json.decode(self.session.get_modelmeta().custom_metadata_map["info"], type=ModelInfo)

    def scene(self, picture: Pixels) -> list[Floats]:
        outputs = self.session.run(None, {"pictures": picture[None], "close_up": np.array(False)})
        return outputs[:2] if self.info.network.embedding == "close-up" else outputs

    def close_ups(self, crops: Pixels) -> Floats:
        return self.session.run(["embeddings"], {"pictures": crops, "close_up": np.array(True)})[0]
