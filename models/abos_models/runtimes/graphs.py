"""A converted model. Both structures travel as MessagePack."""

from msgspec import Struct

from abos_models.settings import RerankerSettings

SCORE_INPUTS = "readings", "stripes", "regions", "embeddings", "groups", "questions"


class Graphs(Struct):
    network: bytes  # as `tracing` describes it, with the model's settings in the metadata, under `info`
    reranker: bytes  # RerankerGraphs; empty if it has none


class RerankerGraphs(Struct):
    """A re-ranker's two methods."""

    settings: RerankerSettings
    describe: bytes
    score: bytes
