"""Loading a model, choosing its device, and keeping it with a store."""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports

if TYPE_CHECKING:
    from abos.model.loader import Boxes, Checkpoint, Device, Model, cache_folder, check_device, on_cuda, on_torch
    from abos.model.store_model import (
        PortableModel,
        StoredModel,
        bind,
        built_in_successor,
        indexing_runtime,
        model_for_a_store,
        stored_graphs,
    )
else:
    __getattr__ = lazy_exports(__name__)
