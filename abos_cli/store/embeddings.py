"""Embeddings, as the record holds them."""

from collections.abc import Sequence

import numpy as np

from abos_cli.store.store import Store
from abos_models.pictures import Floats, unit


def pack(embedding: Floats) -> bytes:
    return embedding.astype("<f2").tobytes()


def unpack(vectors: Sequence[bytes]) -> Floats:
    """As rows of unit length."""
    rows = np.frombuffer(b"".join(vectors), "<f2").reshape(len(vectors), -1 if vectors else 0).astype(np.float32)
    return unit(rows)


def embeddings_of(store: Store, people: Sequence[int]) -> Floats:
    return unpack([store.value("SELECT vector FROM embeddings WHERE person = ?", person) for person in people])


def last_person(store: Store) -> int:
    return store.value("SELECT max(person) FROM embeddings") or 0
