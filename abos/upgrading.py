"""Moving a store to another model: if the embedder differs, everyone is embedded again. Then it is tracked anew.

The new embeddings wait in a table of their own, and take the old ones' place in one transaction. Until then the store
answers as before, and a broken-off upgrade goes on where it stopped.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from abos.binding import successor
from abos.indexing.tracking import track
from abos.media.stills import pixels_of
from abos.model import Checkpoint, Model
from abos.progress import Progress
from abos.search.marking import embed_pictures
from abos.store import audit
from abos.store.cameras import Cameras
from abos.store.embeddings import NextEmbeddings
from abos.store.erasing import discard_index
from abos.store.originals import original_frames
from abos.store.reading import Reader
from abos.store.records import Detection
from abos.store.sightings import Sightings
from abos.store.store import Store
from abos_models.encoder import Encoder
from abos_models.errors import AbosError
from abos_models.pictures import Floats

BATCH = 64  # small pictures at a time


@dataclass(frozen=True)
class UpgradeSummary:
    model: dict[str, str]  # the store's model now: its name and sha256
    changed: bool  # False if it had that model already
    detections: int = 0  # embedded again; a file's copies count once
    from_small_pictures: int = 0  # of those, because the source was missing or changed
    tracked: int = 0  # videos whose sightings are other than they were


def _from_source(reader: Reader, found: list[Detection], encoder: Encoder) -> Iterator[tuple[list[int], Floats]]:
    """Frame by frame, as far as the file is there and unchanged."""
    for _, group in groupby(original_frames(reader, found, rehash=False), lambda pair: pair[0].frame):
        shown = [(detection, pixels) for detection, pixels in group if not isinstance(pixels, str)]
        if shown:
            boxes = np.array([detection.box for detection, _ in shown], np.float32)
            yield [detection.key for detection, _ in shown], encoder.embed_boxes(shown[0][1], boxes)


def _embed_again(
    store: Store, waiting: NextEmbeddings, encoder: Encoder, progress: Callable[[Progress], object]
) -> None:
    """From a detection's source, under any of its paths; or else from its small picture."""
    reader, done, total = Reader(store), 0, waiting.count_left()

    def keep(keys: list[int], embeddings: Floats, from_source: bool) -> None:
        nonlocal done
        waiting.add(keys, embeddings, from_source)
        done += len(keys)
        progress(Progress(done / total, done, total, done))

    progress(Progress(0, 0, total, 0))
    for file in reader.files():
        if found := list(reader.not_upgraded(file)):
            for keys, embeddings in _from_source(reader, found, encoder):
                keep(keys, embeddings, from_source=True)
    for keys in waiting.left(BATCH):
        keep(keys, encoder.embed_crops([pixels_of(reader.thumbnail(key)) for key in keys]), from_source=False)


def _track_anew(store: Store, progress: Callable[[Progress], object]) -> int:
    videos, changed = Sightings(store).videos(), 0
    for done, content in enumerate(videos, 1):
        changed += track(store, content)
        progress(Progress(done / len(videos), done, len(videos), 0, f"tracking video {done:,} of {len(videos):,}"))
    if changed:
        with store.transaction():
            Cameras(store).forget_all()
    return changed


def upgrade(
    store: Store, asked_for: Checkpoint | None, device: str, reason: str | None, progress: Callable[[Progress], object]
) -> UpgradeSummary:
    """For the holder of the writer's lock."""
    before = store.model()
    if not (checkpoint := asked_for or successor(store)):
        raise AbosError(
            f"the store has a model of your own, {before['name']} ({before['sha256'][:12]}); "
            "to replace it with the built-in one, add --model default"
        )
    if before["sha256"] == checkpoint.sha256:
        if tracked := _track_anew(store, progress):
            with store.transaction():
                audit.append(store, "upgrade", reason, before=before, people=0, from_small_pictures=0)
        return UpgradeSummary(before, changed=False, tracked=tracked)
    waiting = NextEmbeddings(store, checkpoint.sha256)
    if again := checkpoint.graphs.hashes["embedder"] != store.graph_hashes()["embedder"]:
        _embed_again(store, waiting, encoder := Model(checkpoint, device).encoder, progress)
    with store.binding(checkpoint.info, checkpoint.sha256, checkpoint.graphs):
        count, small = waiting.take_over()
        if again:
            discard_index(store)
            Sightings(store).drop_embeddings()
            Cameras(store).forget_all()
            embed_pictures(store, encoder)
        audit.append(store, "upgrade", reason, before=before, people=count, from_small_pictures=small)
    return UpgradeSummary(store.model(), True, count, small, _track_anew(store, progress))
