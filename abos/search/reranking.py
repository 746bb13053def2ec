"""Re-ranking a search's best rows. It needs the store alone: its small pictures, embeddings and re-ranker."""

from collections.abc import Sequence

import numpy as np

from abos.media.stills import pixels_of
from abos.search.queries import Query
from abos.store.embeddings import embeddings_of
from abos.store.reading import Detection, Reader
from abos_models.pictures import Floats
from abos_models.reranking import Reranker

OTHER_FRAMES = 2  # of each sighting, beside the one that stands for it


def rescore(reranker: Reranker, reader: Reader, query: Query, rows: Sequence[Detection]) -> Floats:
    """A new similarity for each row. The behaviour memory holds the query's views, the rows, and their other frames."""
    own = {view.sighting_id for view in query.views} - {None}
    groups = {row.key: 0 if row.sighting_id in own else row.sighting_id or row.key for row in rows}  # 0: the query's
    for sighting in sorted(filter(None, own | {row.sighting_id for row in rows})):
        groups |= dict.fromkeys(reader.spread_over(sighting, OTHER_FRAMES), 0 if sighting in own else sighting)
    jpegs = [*(view.jpeg for view in query.views), *map(reader.thumbnail, groups)]
    description = reranker.describe(map(pixels_of, jpegs))
    embeddings = np.vstack([*(view.embedding for view in query.views), embeddings_of(reader.store, list(groups))])
    count = len(query.views)
    scores = reranker.score(description, embeddings, [*[0] * count, *groups.values()], count)
    by_key = dict(zip(groups, scores[count:].tolist(), strict=True))
    return np.array([by_key[row.key] for row in rows])
