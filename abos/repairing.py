"""Mending a store whose embeddings, small pictures or model settings are damaged."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from abos.binding import stored_graphs, successor
from abos.indexing.tracking import describe_again
from abos.media.stills import pixels_of, thumbnail
from abos.model import Checkpoint
from abos.search.marking import embed_pictures
from abos.store import audit
from abos.store.cameras import Cameras
from abos.store.embeddings import damaged_keys, mend
from abos.store.erasing import discard_index
from abos.store.originals import original_frames
from abos.store.reading import Reader
from abos.store.sightings import Sightings
from abos.store.store import DamageError, Store
from abos_models.encoder import Encoder, Runtime
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels, cut

BLANK = np.full((64, 32, 3), 128, np.uint8)


@dataclass(frozen=True)
class RepairSummary:
    model: bool  # whether the store's copy of its model was restored
    mended: list[int]  # the ids of detections that are whole again
    without_source: list[int]  # and of those whose picture stays damaged until their source is back

    @property
    def complete(self) -> bool:
        return not self.without_source


def _restore_model(store: Store, asked_for: Checkpoint | None) -> bool:
    checkpoint, bound = asked_for or successor(store), store.model()
    try:
        store.info()
        whole = store.has_graphs()
    except DamageError:
        whole = False
    if not checkpoint or checkpoint.sha256 != bound["sha256"]:
        if whole and not asked_for:
            return False
        raise AbosError(
            f"the store has the model {bound['name']} ({bound['sha256'][:12]}); give that file as --model, "
            "or move the store to another with `abos upgrade`"
        )
    whole = whole and store.info() == checkpoint.info and (store.get("reranker") or b"") == checkpoint.graphs.reranker
    with store.binding(checkpoint.info, checkpoint.sha256, checkpoint.graphs):
        return not whole


def repair(
    store: Store, asked_for: Checkpoint | None, reason: str | None, runtime: Callable[[], Runtime]
) -> RepairSummary:
    """For the holder of the writer's lock. A detection is mended from its source, or else from its small picture."""
    stored_graphs(store)  # which refuses a store that has no model yet
    restored, reader = _restore_model(store, asked_for), Reader(store)
    encoder, (vectors, pictures) = Encoder(runtime()), damaged_keys(store)
    detections = list(reader.detections_of(vectors | pictures))
    mended: dict[int, tuple[Floats, bytes]] = {}

    def from_crop(crop: Pixels) -> tuple[Floats, bytes]:
        return encoder.embed_crops([crop])[0], thumbnail(crop)

    for found, pixels in original_frames(reader, detections, rehash=False):
        if not isinstance(pixels, str):
            embedding = encoder.embed_boxes(pixels, np.array([found.box], np.float32))[0]
            mended[found.key] = embedding, thumbnail(cut(pixels, found.box))
    lost = pictures - mended.keys()
    for key in vectors - mended.keys():
        mended[key] = from_crop(BLANK if key in lost else pixels_of(reader.thumbnail(key)))
    with store.transaction():
        for key, (embedding, jpeg) in mended.items():
            mend(store, key, embedding, jpeg if key in pictures - lost else None)
        if mended:
            discard_index(store)
        summary = RepairSummary(restored, *([d.id for d in detections if (d.key in lost) == x] for x in (False, True)))
        audit.append(store, "repair", reason, model_restored=restored, ids=summary.mended)
        embed_pictures(store, encoder)
        Cameras(store).forget_all()
    for content in Sightings(store).with_embeddings():
        describe_again(store, content)
    return summary
