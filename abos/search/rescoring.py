"""Rescoring the best rows from their thumbnails: grey and partial-body matching, and the re-ranker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from abos.media import decode_thumbnail
from abos.search.query import Query, View
from abos.store import Detection, FullEmbeddings, Reader, embeddings_of, grey_flags
from abos_models.corruptions import greyed
from abos_models.encoder import Encoder
from abos_models.pictures import Floats
from abos_models.reranking import Description, Reranker

COMPARED_AGAIN = 100  # top rows whose thumbnails are cut or greyed to match the query

Flags = NDArray[np.bool_]

CACHE_SIZE = 4000
OTHER_FRAMES = 2  # further views of each sighting that the re-ranker is given


class GreyPartialMatcher:
    """Compares like with like: grey footage with a greyed query, and half a body with the same half of others."""

    def __init__(self, reader: Reader, encoder: Callable[[], Encoder]) -> None:
        self.reader, self.encoder = reader, encoder

    @cached_property
    def grey(self) -> Flags | None:
        return grey_flags(self.reader.store)

    def are_grey(self, rowids: Sequence[int]) -> Flags:
        return np.zeros(len(rowids), np.bool_) if self.grey is None else self.grey[list(rowids)]

    def forms(self, query: Query) -> list[tuple[Sequence[View], Flags | None]]:
        """The query's views, with a mask of the row ids to compare them with; then the same in grey, if needed."""
        if self.grey is None or query.grey or not all(view.pictured for view in query.views):
            return [(query.views, None)]
        in_grey = self.encoder().embed_crops([greyed(view.pixels()) for view in query.views])
        views = [
            replace(view, embedding=x, whole=None, camera_key=None)
            for view, x in zip(query.views, in_grey, strict=True)
        ]
        return [(query.views, ~self.grey), (views, self.grey)]

    def unlike(self, query: Query, rowids: Sequence[int]) -> Flags:
        """Which detections have to be cut or greyed to be comparable with the query."""
        return np.full(len(rowids), bool(query.cut)) | (query.grey & ~self.are_grey(rowids))

    def shown_alike(self, query: Query, rowids: Sequence[int]) -> Floats:
        """The detections' embeddings, after cutting or greying their thumbnails as the query is."""
        crops = [decode_thumbnail(self.reader.thumbnail(rowid)) for rowid in rowids]
        crops = [crop[: max(1, round(len(crop) * (1 - query.cut)))] for crop in crops]
        return self.encoder().embed_crops([greyed(crop) if query.grey else crop for crop in crops])


@dataclass(frozen=True)
class Rescorer:
    """Runs the memory-attention re-ranker on stored thumbnails and embeddings."""

    reranker: Reranker
    reader: Reader
    full: FullEmbeddings
    # Features by thumbnail, cached for the search's later queries.
    described: dict[bytes, Description] = field(default_factory=dict)

    def _describe(self, jpegs: list[bytes]) -> Description:
        if len(self.described) > CACHE_SIZE:
            self.described.clear()
        if new := [jpeg for jpeg in dict.fromkeys(jpegs) if jpeg not in self.described]:
            rows = zip(*self.reranker.describe(map(decode_thumbnail, new)), strict=True)
            self.described.update(zip(new, map(list, rows), strict=True))
        return [np.stack(column) for column in zip(*(self.described[jpeg] for jpeg in jpegs), strict=True)]

    def rescore(self, query: Query, rows: Sequence[Detection]) -> Floats:
        """A new similarity for each row. The behaviour memory holds the query, the rows and their other frames."""
        reader = self.reader
        own = {view.track_id for view in query.views} - {None}
        # Group 0 is the query's own sighting.
        groups = {row.rowid: 0 if row.track_id in own else row.row for row in rows}
        ranked = list(groups)
        for sighting in sorted(filter(None, own | {row.track_id for row in rows})):
            groups |= dict.fromkeys(reader.spread_over(sighting, OTHER_FRAMES), 0 if sighting in own else sighting)
        jpegs = [*(view.jpeg for view in query.views), *map(reader.thumbnail, groups)]
        description = self._describe(jpegs)
        further = embeddings_of(reader.store, list(groups)[len(ranked) :])
        embeddings = np.vstack([*(view.embedding for view in query.views), self.full.of(ranked), *further])
        count = len(query.views)
        scores = self.reranker.score(description, embeddings, [*[0] * count, *groups.values()], count)
        by_key = dict(zip(groups, scores[count:].tolist(), strict=True))
        return np.array([by_key[row.rowid] for row in rows])
