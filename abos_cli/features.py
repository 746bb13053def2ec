"""A model's embeddings of a data set, with progress shown. `eval` and `train` share it."""

from collections.abc import Iterator
from contextlib import contextmanager

from abos.model import Checkpoint, features
from abos_cli.output.progress import Meter
from abos_models.evaluation.features import Features


@contextmanager
def features_of(checkpoint: Checkpoint, device: str, total: int, float32: bool = False) -> Iterator[Features]:
    """`total` is the number of pictures that the caller will ask for."""
    with Meter("Embedding", total, "pictures") as meter:
        yield features(checkpoint, device, float32, meter.advance)
