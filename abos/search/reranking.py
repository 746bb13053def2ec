"""Re-ranking a search's best rows. It needs the store alone: its small pictures, embeddings and re-ranker."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from abos.media.stills import pixels_of
from abos.search.queries import Query
from abos.store.embeddings import embeddings_of
from abos.store.reading import Reader
from abos.store.records import Detection
from abos_models.pictures import Floats
from abos_models.reranking import Description, Reranker

REMEMBERED = 4000
OTHER_FRAMES = 2  # of each sighting, beside the one that stands for it


@dataclass(frozen=True)
class Rescorer:
    reranker: Reranker
    reader: Reader
    described: dict[bytes, Description] = field(default_factory=dict)  # small pictures, for a search's later queries

    def _describe(self, jpegs: list[bytes]) -> Description:
        if len(self.described) > REMEMBERED:
            self.described.clear()
        if new := [jpeg for jpeg in dict.fromkeys(jpegs) if jpeg not in self.described]:
            rows = zip(*self.reranker.describe(map(pixels_of, new)), strict=True)
            self.described.update(zip(new, map(list, rows), strict=True))
        return [np.stack(column) for column in zip(*(self.described[jpeg] for jpeg in jpegs), strict=True)]

    def rescore(self, query: Query, rows: Sequence[Detection]) -> Floats:
        """A new similarity for each row. The behaviour memory holds the query, the rows and their other frames."""
        reader = self.reader
        own = {view.walk for view in query.views} - {None}
        groups = {row.key: 0 if row.walk in own else row.row for row in rows}  # 0: the query's
        for sighting in sorted(filter(None, own | {row.walk for row in rows})):
            groups |= dict.fromkeys(reader.spread_over(sighting, OTHER_FRAMES), 0 if sighting in own else sighting)
        jpegs = [*(view.jpeg for view in query.views), *map(reader.thumbnail, groups)]
        description = self._describe(jpegs)
        embeddings = np.vstack([*(view.embedding for view in query.views), embeddings_of(reader.store, list(groups))])
        count = len(query.views)
        scores = self.reranker.score(description, embeddings, [*[0] * count, *groups.values()], count)
        by_key = dict(zip(groups, scores[count:].tolist(), strict=True))
        return np.array([by_key[row.key] for row in rows])
