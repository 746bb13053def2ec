"""The ABOS person-search network: its definition, training and weights."""

import os

# ONNX Runtime would report to its maker, and write a device id, as soon as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
