"""A model's embeddings of a data set, through the user's cache and with progress shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from abos_cli.encoders import Checkpoint, cache_folder, on_accelerator, on_graph
from abos_cli.output.progress import Meter
from abos_cli.output.terminal import say
from abos_models.evaluation.features import Features


@contextmanager
def features_of(checkpoint: Checkpoint, device: str, total: int) -> Iterator[Features]:
    """`total` is the number of pictures that the caller will ask for."""
    accelerated = on_accelerator(checkpoint, device)
    with Meter("Embedding", total, "pictures") as meter:
        yield Features(
            cache(lambda: accelerated or on_graph(checkpoint.graph(say))),
            cache_folder() / "features" / checkpoint.features_key,
            meter.advance,
            checkpoint.info.inference,
        )
