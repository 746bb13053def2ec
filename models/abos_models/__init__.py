"""The ABOS person-search network: its definition, training and weights."""

import os

# Without this, importing ONNX Runtime sends telemetry and writes a device id.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
