"""A subject's pictures."""

from abos.media.stills import pixels_of
from abos.store.embeddings import pack
from abos.store.marks import Marks
from abos.store.store import Store
from abos_models.encoder import Encoder


def embed_pictures(store: Store, encoder: Encoder) -> None:
    """Within a transaction: every subject's, again."""
    marks = Marks(store)
    for picture in marks.pictures():
        marks.set_vector(picture.id, pack(encoder.embed_crops([pixels_of(picture.jpeg)])[0]))
