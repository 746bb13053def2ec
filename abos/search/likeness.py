"""Comparing like with like: colour with a grey camera in grey, and half a body with the same half of others."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from abos.media.stills import pixels_of
from abos.search.queries import Query, View
from abos.store.embeddings import grey_keys
from abos.store.reading import Reader
from abos_models.corruptions import greyed
from abos_models.encoder import Encoder
from abos_models.pictures import Floats

COMPARED_AGAIN = 100  # rows, whose small pictures are cut or greyed as the query is

Flags = NDArray[np.bool_]


class Likeness:
    def __init__(self, reader: Reader, encoder: Callable[[], Encoder]) -> None:
        self.reader, self.encoder = reader, encoder

    @cached_property
    def grey(self) -> Flags | None:
        return grey_keys(self.reader.store)

    def are_grey(self, keys: Sequence[int]) -> Flags:
        return np.zeros(len(keys), np.bool_) if self.grey is None else self.grey[list(keys)]

    def forms(self, query: Query) -> list[tuple[Sequence[View], Flags | None]]:
        """The query's views, each time with the keys that they are compared with. Those for grey frames come last."""
        if self.grey is None or query.grey:
            return [(query.views, None)]
        in_grey = self.encoder().embed_crops([greyed(view.pixels()) for view in query.views])
        views = [
            replace(view, embedding=x, whole=None, place=None) for view, x in zip(query.views, in_grey, strict=True)
        ]
        return [(query.views, ~self.grey), (views, self.grey)]

    def unlike(self, query: Query, keys: Sequence[int]) -> Flags:
        """Which of the keys' people have to be shown otherwise, to be as the query is."""
        return np.full(len(keys), bool(query.cut)) | (query.grey & ~self.are_grey(keys))

    def shown_alike(self, query: Query, keys: Sequence[int]) -> Floats:
        """The embeddings of the keys' people, shown as the query is."""
        crops = [pixels_of(self.reader.thumbnail(key)) for key in keys]
        crops = [crop[: max(1, round(len(crop) * (1 - query.cut)))] for crop in crops]
        return self.encoder().embed_crops([greyed(crop) if query.grey else crop for crop in crops])
