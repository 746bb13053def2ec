"""Comparing like with like: colour with a grey camera in grey, and half a body with the same half of others."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from abos.media.stills import pixels_of
from abos.search.queries import Query
from abos.store.embeddings import grey_keys
from abos.store.reading import Reader
from abos_models.corruptions import greyed
from abos_models.encoder import Encoder
from abos_models.pictures import Floats, unit

COMPARED_AGAIN = 100  # rows, whose small pictures are cut or greyed as the query is

Flags = NDArray[np.bool_]


class Likeness:
    def __init__(self, reader: Reader, encoder: Callable[[], Encoder]) -> None:
        self.reader, self.encoder = reader, encoder

    @cached_property
    def grey(self) -> Flags | None:
        return grey_keys(self.reader.store)

    def forms(self, query: Query) -> list[tuple[Floats, Flags | None]]:
        """The query's embeddings, each with the keys that it is compared with."""
        if self.grey is None or query.grey:
            return [(query.embedding, None)]
        in_grey = self.encoder().embed_crops([greyed(view.pixels()) for view in query.views])
        return [(query.embedding, ~self.grey), (unit(in_grey.sum(0)), self.grey)]

    def wants_another_look(self, query: Query) -> bool:
        return query.grey or bool(query.cut)

    def cosines(self, query: Query, keys: Sequence[int], first: Floats) -> Floats:
        """With the keys' people, shown as the query is. `first` are those with their embeddings."""
        grey = [self.grey is not None and bool(self.grey[key]) for key in keys]
        rows = [row for row in range(len(keys)) if query.cut or not grey[row]]
        crops = [pixels_of(self.reader.thumbnail(keys[row])) for row in rows]
        crops = [crop[: max(1, round(len(crop) * (1 - query.cut)))] for crop in crops]
        embeddings = self.encoder().embed_crops([greyed(crop) if query.grey else crop for crop in crops])
        forms, cosines = [form for form, _ in self.forms(query)], first.copy()
        again = np.array([embedding @ forms[-grey[row]] for row, embedding in zip(rows, embeddings, strict=True)])
        # Someone whom the frame cuts off already is like the query as they are.
        cosines[rows] = np.maximum(again, first[rows]) if query.cut else again
        return cosines.clip(-1, 1)
