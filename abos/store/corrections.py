"""What a reviewer has corrected. It is kept apart from what the tracker found, and is applied over that.

The caller holds a transaction around each change.
"""

from collections import defaultdict
from typing import Literal, NamedTuple

from abos.store.database import Store

Kind = Literal["split", "join", "add", "clock"]


class StoredCorrection(NamedTuple):
    number: int
    kind: Kind
    text: str  # how it is disclosed: what was done, when, and why
    detection: int | None = None  # the row id that begins a new sighting, was added, or was joined
    other: int | None = None  # that of the view before a split, or of the other sighting of a join
    camera: str | None = None
    seconds: float | None = None  # added to that camera's clock


class Corrections:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def all(self) -> list[StoredCorrection]:
        """Oldest first."""
        return list(map(StoredCorrection._make, self.db.execute("SELECT * FROM corrections ORDER BY id")))

    def by_sighting(self) -> dict[int, tuple[str, ...]]:
        """The texts of the corrections that bear on each sighting."""
        query = """
            SELECT DISTINCT sighting, corrections.id, text FROM corrections
            CROSS JOIN detections ON detections.id IN (detection, other) ORDER BY corrections.id
        """
        texts: dict[int, tuple[str, ...]] = defaultdict(tuple)
        for sighting, _, text in self.db.execute(query):
            texts[sighting] += (text,)
        return dict(texts)

    def add(self, correction: StoredCorrection) -> StoredCorrection:
        """Returns it with its number."""
        query = "INSERT INTO corrections VALUES (NULL, ?, ?, ?, ?, ?, ?)"
        number = self.db.execute(query, correction[1:]).lastrowid or 0
        self._retime(correction.camera)
        return correction._replace(number=number)

    def remove(self, correction: StoredCorrection) -> None:
        self.db.execute("DELETE FROM corrections WHERE id = ?", (correction.number,))
        self._retime(correction.camera)

    def _retime(self, camera: str | None) -> None:
        """Take a camera's files out of the catalogue, which holds their times."""
        if camera:
            self.db.execute("UPDATE files SET zone = zone WHERE camera = ? COLLATE NOCASE", (camera,))
