"""The full embedder's embeddings of stored detections. They are computed from thumbnails when first needed, and kept.

So they need no source file, and a kept one is the same as a new one: no result depends on what was asked before.
"""

import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from abos.media import decode_thumbnail
from abos.store.database import DamageError, Store
from abos.store.embeddings import embeddings_of, new_slot, pack, unpacked
from abos.store.reader import Reader
from abos_models.pictures import Floats, Pixels

BATCH = 64  # thumbnails that are decoded at a time


class FullEmbeddings:
    """Without a cascade, they are the store's embeddings. `embed` is called only for those that are not kept."""

    def __init__(self, store: Store, embed: Callable[[list[Pixels]], Floats]) -> None:
        self.store, self.embed, self.state = store, embed, self._state(store)
        self.in_use = bool(store.get("quick_sha256"))
        self.new: dict[int, bytes] = {}

    @staticmethod
    def _state(store: Store) -> tuple[object, ...]:
        """It changes when a model or a thumbnail is replaced."""
        return store.get("model_sha256"), store.get("erasures"), store.get("reexamined")

    def _kept(self, rowids: Sequence[int]) -> tuple[Floats, np.ndarray]:
        query = """
            SELECT value, CAST(vector AS BLOB) FROM json_each(?)
            LEFT JOIN full_embeddings ON detection = value LEFT JOIN slots ON slots.id = slot ORDER BY key
        """
        rows = self.store.db.execute(query, (json.dumps(list(rowids)),))
        return unpacked(self.store, [self.new.get(rowid, vector) for rowid, vector in rows])

    def of(self, rowids: Sequence[int]) -> Floats:
        """[N, D] unit vectors. A detection whose thumbnail is damaged has its quick embedding."""
        quick, reader = embeddings_of(self.store, rowids), Reader(self.store)
        if not self.in_use:
            return quick
        missing = list(dict.fromkeys(np.array(rowids, np.int64)[~self._kept(rowids)[1]].tolist()))
        for start in range(0, len(missing), BATCH):
            crops = {}
            for rowid in missing[start : start + BATCH]:
                with suppress(DamageError):
                    crops[rowid] = decode_thumbnail(reader.thumbnail(rowid))
            self.new.update(zip(crops, map(pack, self.embed(list(crops.values()))), strict=True))
        full, whole = self._kept(rowids)
        return np.where(whole[:, None], full, quick)

    def save(self) -> None:
        """Within a transaction. What was erased or replaced meanwhile is left out."""
        if self.state == self._state(self.store):
            for rowid, vector in self.new.items():
                if self.store.value("SELECT 1 FROM detections WHERE id = ?", rowid):
                    self.store.db.execute("DELETE FROM full_embeddings WHERE detection = ?", (rowid,))
                    slot = new_slot(self.store, vector)
                    self.store.db.execute("INSERT INTO full_embeddings VALUES (?, ?)", (rowid, slot))
        self.new.clear()

    def save_if_free(self) -> None:
        """After a search's transaction. It gives way to a writer: the next search then computes them again."""
        if self.new:
            with suppress(sqlite3.OperationalError), self.store.transaction(wait=False):
                self.save()
