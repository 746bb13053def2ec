"""Maintenance of a store: upgrading it to another model, repairing damage, and forgetting files.

An upgrade keeps the new embeddings in a table of their own, and swaps them in with one transaction. Until then the
store answers as before, and an interrupted upgrade resumes where it stopped.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from abos.casework import embed_pictures
from abos.index import detach, link_files, summarise_again, track_video
from abos.media import decode_thumbnail, thumbnail, webp_thumbnail
from abos.model import Checkpoint, Model, built_in_successor, stored_graphs
from abos.progress import Progress
from abos.search import calibrate
from abos.store import (
    Cameras,
    DamageError,
    Detection,
    FileStatus,
    Marks,
    NextEmbeddings,
    Reader,
    Sightings,
    Store,
    audit,
    checked_name,
    damaged_rowids,
    discard_index,
    erase,
    files_to_erase,
    mend,
    original_frames,
    pictures_at,
    refresh_index,
    scrub,
)
from abos.text import counted, notes
from abos_models.encoder import Encoder, Runtime
from abos_models.errors import AbosError
from abos_models.pictures import Floats, Pixels, cut

BATCH = 64  # thumbnails embedded at a time
BORROWERS = 20_000  # views whose frames are looked up at a time

BLANK = np.full((64, 32, 3), 128, np.uint8)


@dataclass(frozen=True)
class UpgradeSummary:
    model: dict[str, str]  # the store's model now: its name and sha256
    changed: bool  # False if it had that model already
    detections: int = 0  # embedded again; a file's copies count once
    from_small_pictures: int = 0  # how many of those came from thumbnails, because the source was missing or changed
    tracked: int = 0  # videos whose sightings changed


def _from_source(
    reader: Reader, found: list[Detection], encoder: Encoder
) -> Iterator[tuple[list[int], Floats, list[Pixels]]]:
    """Row ids, new embeddings and crops, frame by frame. Yields nothing of a file that is missing or changed."""
    for _, group in groupby(original_frames(reader, found, rehash=False), lambda x: (x[0].file.id, x[0].frame)):
        if shown := [(detection, pixels) for detection, pixels in group if not isinstance(pixels, str)]:
            boxes, frame = np.array([detection.box for detection, _ in shown], np.float32), shown[0][1]
            embeddings = encoder.embed_boxes(frame, boxes, quick=True)
            yield [detection.rowid for detection, _ in shown], embeddings, [cut(frame, box) for box in boxes]


def _embed_again(
    store: Store, waiting: NextEmbeddings, encoder: Encoder, progress: Callable[[Progress], object]
) -> None:
    """Embed every detection with the new model: from its source under any of its paths, or else from its thumbnail."""
    reader, done, total = Reader(store), 0, waiting.count_left()

    def keep(rowids: list[int], embeddings: Floats, from_source: bool) -> None:
        nonlocal done
        waiting.add(rowids, embeddings, from_source)
        done += len(rowids)
        progress(Progress(done / total, done, total, done))

    progress(Progress(0, 0, total, 0))
    for file in reader.files():
        if found := list(reader.not_upgraded(file)):
            for rowids, embeddings, _ in _from_source(reader, found, encoder):
                keep(rowids, embeddings, from_source=True)
    for rowids in waiting.left(BATCH):
        keep(
            rowids,
            encoder.embed_views([decode_thumbnail(reader.thumbnail(rowid)) for rowid in rowids]),
            from_source=False,
        )


def _embed_borrowers(store: Store, encoder: Encoder, progress: Callable[[Progress], object]) -> None:
    """Give each view that borrows another's embedding and thumbnail its own, since it may show someone else."""
    reader, done, waiting = Reader(store), 0, Sightings(store).borrowers()
    for start in range(0, len(waiting), BORROWERS):
        found = list(reader.detections_of(waiting[start : start + BORROWERS]))
        for rowids, embeddings, crops in _from_source(reader, found, encoder):
            with store.transaction():
                for rowid, embedding, crop in zip(rowids, embeddings, crops, strict=True):
                    mend(store, rowid, embedding, webp_thumbnail(crop))
                    Sightings(store).end_borrowing(rowid)
                discard_index(store)
                Cameras(store).forget_all()
            done = min(done + len(rowids), len(waiting))
            progress(Progress(done / len(waiting), done, len(waiting), done))
    if left := len(Sightings(store).borrowers()):
        notes.info(
            f"{counted(left, 'view')} still borrow a nearby view's picture; upgrade again with their files there."
        )


def _track_anew(store: Store, encoder: Encoder, progress: Callable[[Progress], object]) -> int:
    _embed_borrowers(store, encoder, progress)
    videos, changed = Sightings(store).videos(), 0
    for done, content in enumerate(videos, 1):
        changed += track_video(store, content, encoder.embed_crops)
        progress(Progress(done / len(videos), done, len(videos), 0, f"tracking video {done:,} of {len(videos):,}"))
    link_files(store, encoder.embed_crops, everything=True)
    if changed:
        with store.transaction():
            Cameras(store).forget_all()
    return changed


def upgrade(
    store: Store, asked_for: Checkpoint | None, device: str, reason: str | None, progress: Callable[[Progress], object]
) -> UpgradeSummary:
    """Switch to another model, re-embed if its embedder differs, and track again. Needs the writer's lock."""
    before = store.model()
    if not (checkpoint := asked_for or built_in_successor(store)):
        raise AbosError(
            f"the store has a model of your own, {before['name']} ({before['sha256'][:12]}); "
            "to replace it with the built-in one, add --model default"
        )
    encoder = Model(checkpoint, device).encoder
    if before["sha256"] == checkpoint.sha256:
        if tracked := _track_anew(store, encoder, progress):
            with store.transaction():
                audit.append(store, "upgrade", reason, before=before, people=0, from_small_pictures=0)
        return UpgradeSummary(before, changed=False, tracked=tracked)
    waiting = NextEmbeddings(store, checkpoint.sha256)
    if again := any(
        checkpoint.graphs.hashes.get(part) != store.graph_hashes().get(part) for part in ("embedder", "quick")
    ):
        _embed_again(store, waiting, encoder, progress)
    with store.setting_model(checkpoint.info, checkpoint.sha256, checkpoint.graphs):
        count, small = waiting.take_over()
        if again:
            discard_index(store)
            Sightings(store).drop_embeddings()
            Cameras(store).forget_all()
            embed_pictures(store, encoder)
        audit.append(store, "upgrade", reason, before=before, people=count, from_small_pictures=small)
    return UpgradeSummary(store.model(), True, count, small, _track_anew(store, encoder, progress))


@dataclass(frozen=True)
class RepairSummary:
    model: bool  # whether the store's copy of its model was restored
    mended: list[int]  # the ids of the detections that were repaired
    without_source: list[int]  # the ids whose thumbnail stays damaged until their source is back

    @property
    def complete(self) -> bool:
        return not self.without_source


def _restore_model(store: Store, asked_for: Checkpoint | None) -> bool:
    checkpoint, bound = asked_for or built_in_successor(store), store.model()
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
    with store.setting_model(checkpoint.info, checkpoint.sha256, checkpoint.graphs):
        return not whole


def repair(
    store: Store, asked_for: Checkpoint | None, reason: str | None, runtime: Callable[[], Runtime]
) -> RepairSummary:
    """Recompute damaged embeddings and thumbnails from the source, or else from the thumbnail.

    Needs the writer's lock.
    """
    stored_graphs(store)  # raises if the store has no model yet
    restored, reader = _restore_model(store, asked_for), Reader(store)
    encoder, (vectors, pictures) = Encoder(runtime()), damaged_rowids(store)
    detections = list(reader.detections_of(vectors | pictures))
    mended: dict[int, tuple[Floats, bytes]] = {}

    def from_crop(crop: Pixels) -> tuple[Floats, bytes]:
        return encoder.embed_views([crop])[0], thumbnail(crop)

    for found, pixels in original_frames(reader, detections, rehash=False):
        if not isinstance(pixels, str):
            embedding = encoder.embed_boxes(pixels, np.array([found.box], np.float32), quick=True)[0]
            mended[found.rowid] = embedding, thumbnail(cut(pixels, found.box))
    lost = pictures - mended.keys()
    for rowid in vectors - mended.keys():
        mended[rowid] = from_crop(BLANK if rowid in lost else decode_thumbnail(reader.thumbnail(rowid)))
    with store.transaction():
        for rowid, (embedding, jpeg) in mended.items():
            mend(store, rowid, embedding, jpeg if rowid in pictures - lost else None)
        if mended:
            discard_index(store)
        summary = RepairSummary(
            restored, *([d.id for d in detections if (d.rowid in lost) == x] for x in (False, True))
        )
        audit.append(store, "repair", reason, model_restored=restored, ids=summary.mended)
        embed_pictures(store, encoder)
        Cameras(store).forget_all()
    summarise_again(store, Sightings(store).with_embeddings(), encoder.embed_crops)
    return summary


def forget(
    store: Store,
    paths: list[Path],
    *,
    everything: bool,
    subject_names: list[str],
    dry_run: bool,
    confirm: Callable[[list[FileStatus]], bool],
    reason: str | None,
    embed: Callable[[list[Pixels]], Floats],
) -> list[FileStatus]:
    """Erase files and subjects, as `Case.forget` describes. Needs the writer's lock, unless it is a `dry_run`."""
    if completed := not dry_run and scrub(store):
        notes.info("The erasure that was held up is complete now.")
    reader = Reader(store)
    files = reader.files() if everything else files_to_erase(store, paths, completed)
    subjects = [Marks(store).named(checked_name(name))[1] for name in subject_names]
    statuses, pictures = reader.statuses(files), [n for path in paths for n in pictures_at(store, path)]
    if pictures:
        notes.info(f"That includes {counted(len(pictures), 'picture')} of a subject.")
    if not dry_run and (files or subjects or pictures or (everything and not completed)):
        if not confirm(statuses):
            raise AbosError("nothing was erased")
        erase(store, files, everything, subjects, pictures, reason, lambda contents: detach(store, contents, embed))
    return statuses


def rebuild_derived(store: Store) -> None:
    """Bring the FAISS files and the calibration up to date, after any of the above."""
    refresh_index(store)
    calibrate(store)
