"""The benchmarks' protocols, in plain numpy."""
