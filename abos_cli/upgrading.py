"""Moving a store to another model: every person is embedded again, and everything else stays as it is.

The new embeddings wait in a table of their own, and take the old ones' place in one transaction. Until then the store
answers as before, and a broken-off upgrade goes on where it stopped.
"""

from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np

from abos_cli.encoders import Checkpoint, Say
from abos_cli.media.thumbnails import pixels_of
from abos_cli.originals import original_frames
from abos_cli.store import audit
from abos_cli.store.embeddings import pack
from abos_cli.store.erasing import discard_index
from abos_cli.store.reading import Detection, Reader
from abos_cli.store.store import Store
from abos_models.encoder import Encoder
from abos_models.pictures import Floats


def begin(store: Store, checkpoint: Checkpoint) -> int:
    """Returns the number of people left to embed."""
    if store.get("upgrading_to") != checkpoint.sha256:
        with store.transaction():
            store.db.execute("DELETE FROM next_embeddings")
            store.put("upgrading_to", checkpoint.sha256)
    return store.value("SELECT (SELECT count(*) FROM people) - (SELECT count(*) FROM next_embeddings)")


def _from_source(reader: Reader, found: list[Detection], encoder: Encoder) -> Iterator[tuple[list[int], Floats]]:
    """Frame by frame, as far as the file is there and unchanged."""
    for _, group in groupby(original_frames(reader, found, rehash=False), lambda pair: pair[0].frame):
        shown = [(detection, pixels) for detection, pixels in group if not isinstance(pixels, str)]
        if shown:
            boxes = np.array([detection.box for detection, _ in shown], np.float32)
            yield [detection.person for detection, _ in shown], encoder.embed_boxes(shown[0][1], boxes)


def embed_again(store: Store, encoder: Encoder, advance: Callable[[int], None]) -> None:
    """From a person's source, under any of its paths; or else from their small picture."""
    reader = Reader(store)

    def keep(people: list[int], embeddings: Floats, from_source: bool) -> None:
        with store.transaction():
            rows = [(person, pack(vector), from_source) for person, vector in zip(people, embeddings, strict=True)]
            store.db.executemany("INSERT INTO next_embeddings VALUES (?, ?, ?)", rows)
        advance(len(people))

    for file in reader.files():
        if waiting := list(reader.not_upgraded(file)):
            for people, embeddings in _from_source(reader, waiting, encoder):
                keep(people, embeddings, from_source=True)
    query = "SELECT id FROM people WHERE id > ? AND id NOT IN (SELECT person FROM next_embeddings) ORDER BY id LIMIT 64"
    people = [0]
    while people := [person for (person,) in store.db.execute(query, people[-1:])]:
        crops = [pixels_of(reader.thumbnail(person)) for person in people]
        keep(people, encoder.embed_crops(crops), from_source=False)


def finish(store: Store, checkpoint: Checkpoint, reason: str | None, say: Say) -> tuple[int, int]:
    """Returns the number of people, and of those who were embedded from their small picture."""
    people, small = store.db.execute("SELECT count(*), total(NOT from_source) FROM next_embeddings").fetchone()
    before = store.model()
    with store.binding(checkpoint.binding(say)):
        store.db.execute(
            "UPDATE embeddings SET vector = n.vector FROM next_embeddings n WHERE n.person = embeddings.person"
        )
        store.db.execute("DELETE FROM next_embeddings")
        store.db.execute("DELETE FROM meta WHERE key = 'upgrading_to'")
        discard_index(store)
        audit.append(store, "upgrade", reason, before=before, people=people, from_small_pictures=int(small))
    return people, int(small)
