"""A model's embeddings of a data set, through the user's cache and with progress shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from abos_cli.encoders import Checkpoint, cache_folder, on_graph, on_torch
from abos_cli.output.progress import Meter
from abos_cli.output.terminal import say
from abos_models.encoder import Encoder
from abos_models.evaluation.features import Features


@contextmanager
def features_of(checkpoint: Checkpoint, device: str, total: int, float32: bool = False) -> Iterator[Features]:
    """`total` is the number of pictures that the caller will ask for."""
    runtime = on_torch(checkpoint, device, float32)
    precision = "float32" if float32 else "half" if runtime else "graph"
    with Meter("Embedding", total, "pictures") as meter:
        yield Features(
            cache(lambda: Encoder(runtime or on_graph(checkpoint.graphs(say).network))),
            cache_folder() / "features" / f"{checkpoint.features_key}-{precision}",
            meter.advance,
            checkpoint.info.inference,
        )
