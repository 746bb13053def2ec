"""How frames and their people enter the record. The caller holds a transaction around each change."""

import numpy as np

from abos_cli.examining import Found, Outcome
from abos_cli.store.embeddings import pack, unpack
from abos_cli.store.filing import INTERRUPTED
from abos_cli.store.store import Store
from abos_models.encoder import People


class Writer:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def add_frame(self, content: int, found: Found) -> list[int]:
        """Returns the people's ids."""
        assert found.people
        if found.number is not None:
            query = "INSERT INTO frames VALUES (?, ?, ?, ?)"
            self.db.execute(query, (content, found.number, found.pts, found.checksum))
        ids, people = [], found.people
        for box, confidence, embedding, jpeg in zip(
            people.boxes.tolist(), people.confidences.tolist(), people.embeddings, found.thumbnails, strict=True
        ):
            (person,) = self.db.execute(
                "INSERT INTO people VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL) RETURNING id",
                (content, found.number, found.seconds, *(round(value, 1) for value in box), round(confidence, 4)),
            ).fetchall()[0]
            self.db.execute("INSERT INTO embeddings VALUES (?, ?)", (person, pack(embedding)))
            self.db.execute("INSERT INTO thumbnails VALUES (?, ?)", (person, jpeg))
            query = "INSERT INTO detections (person, file) SELECT ?, id FROM files WHERE content = ? ORDER BY id"
            self.db.execute(query, (person, content))
            ids.append(person)
        return ids

    def frames_of(self, content: int) -> frozenset[int]:
        return frozenset(n for (n,) in self.db.execute("SELECT number FROM frames WHERE content = ?", (content,)))

    def people_in(self, content: int, number: int | None) -> tuple[list[int], People]:
        rows = self.db.execute(
            "SELECT id, x1, y1, x2, y2, confidence, vector FROM people JOIN embeddings ON person = id "
            "WHERE content = ? AND frame = ? ORDER BY id",
            (content, number),
        ).fetchall()
        numbers = np.array([row[1:6] for row in rows], np.float32).reshape(-1, 5)
        return [row[0] for row in rows], People(numbers[:, :4], numbers[:, 4], unpack([row[6] for row in rows]))

    def set_sightings(self, people: list[int], sightings: list[int]) -> None:
        query = "UPDATE people SET sighting = ?1 WHERE id = ?2 AND sighting IS NOT ?1"
        self.db.executemany(query, zip(sightings, people, strict=True))

    def begin_video(self, content: int, fps: float) -> None:
        query = "UPDATE contents SET state = 'partial', reason = ?, finished = 0, fps = ? WHERE id = ?"
        self.db.execute(query, (INTERRUPTED, fps, content))

    def finish(self, content: int, outcome: Outcome) -> None:
        query = "UPDATE contents SET state = ?, reason = ?, finished = 1, taken = ? WHERE id = ?"
        self.db.execute(query, (outcome.state, outcome.reason, outcome.taken and outcome.taken.isoformat(), content))
