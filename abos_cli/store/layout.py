"""The files in a store's folder."""

import os
from pathlib import Path

RECORD = "abos.sqlite"
VECTORS = "index-*.faiss"
GRAPH = "encoder.onnx"
NEXT_GRAPH = "encoder-next.onnx"  # while the store is being bound to a model
LOCK = "writer.lock"


def store_folder(given: Path | None) -> Path:
    return Path(os.path.realpath((given or Path(os.environ.get("ABOS_STORE") or ".abos")).expanduser()))
