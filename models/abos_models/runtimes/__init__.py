"""The two ways to run a network: its ONNX graph on a CPU, and torch anywhere."""
