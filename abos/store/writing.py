"""How frames and their detections enter the record. The caller holds a transaction around each change."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from abos.store.embeddings import pack, unpack
from abos.store.files import INTERRUPTED
from abos.store.store import Store
from abos_models.encoder import People


@dataclass(frozen=True)
class Outcome:
    """Of a whole file."""

    state: str
    reason: str | None
    taken: datetime | None = None

    @classmethod
    def of(cls, gap: str | None, taken: datetime | None = None) -> "Outcome":
        return cls("partial" if gap else "indexed", gap, taken)


@dataclass(frozen=True)
class Found:
    """In one frame."""

    number: int | None
    seconds: float | None
    pts: int | None = None
    checksum: int | None = None
    people: People | None = None  # None if the record has them already
    thumbnails: tuple[bytes, ...] = ()
    outcome: Outcome | None = None  # of a picture, which is finished in the same transaction


class Writer:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def add_frame(self, content: int, found: Found) -> list[int]:
        """Returns the detections' keys."""
        assert found.people
        if found.number is not None:
            query = "INSERT INTO frames VALUES (?, ?, ?, ?)"
            self.db.execute(query, (content, found.number, found.pts, found.checksum))
        keys, people = [], found.people
        for box, confidence, embedding, jpeg in zip(
            people.boxes.tolist(), people.confidences.tolist(), people.embeddings, found.thumbnails, strict=True
        ):
            (key,) = self.db.execute(
                "INSERT INTO detections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL) RETURNING id",
                (content, found.number, found.seconds, *(round(value, 1) for value in box), round(confidence, 4)),
            ).fetchall()[0]
            self.db.execute("INSERT INTO embeddings VALUES (?, ?)", (key, pack(embedding)))
            self.db.execute("INSERT INTO thumbnails VALUES (?, ?)", (key, jpeg))
            query = """
                INSERT INTO detection_paths (detection, file) SELECT ?, id FROM files WHERE content = ? ORDER BY id
            """
            self.db.execute(query, (key, content))
            keys.append(key)
        return keys

    def frames_of(self, content: int) -> frozenset[int]:
        return frozenset(n for (n,) in self.db.execute("SELECT number FROM frames WHERE content = ?", (content,)))

    def people_in(self, content: int, number: int | None) -> tuple[list[int], People]:
        rows = self.db.execute(
            "SELECT id, x1, y1, x2, y2, confidence, vector FROM detections JOIN embeddings ON detection = id "
            "WHERE content = ? AND frame = ? ORDER BY id",
            (content, number),
        ).fetchall()
        numbers = np.array([row[1:6] for row in rows], np.float32).reshape(-1, 5)
        return [row[0] for row in rows], People(numbers[:, :4], numbers[:, 4], unpack([row[6] for row in rows]))

    def set_sightings(self, keys: list[int], sightings: list[int]) -> None:
        query = "UPDATE detections SET sighting = ?1 WHERE id = ?2 AND sighting IS NOT ?1"
        self.db.executemany(query, zip(sightings, keys, strict=True))

    def begin_video(self, content: int, fps: float) -> None:
        query = "UPDATE contents SET state = 'partial', reason = ?, finished = 0, fps = ? WHERE id = ?"
        self.db.execute(query, (INTERRUPTED, fps, content))

    def finish(self, content: int, outcome: Outcome) -> None:
        query = "UPDATE contents SET state = ?, reason = ?, finished = 1, taken = ? WHERE id = ?"
        self.db.execute(query, (outcome.state, outcome.reason, outcome.taken and outcome.taken.isoformat(), content))
