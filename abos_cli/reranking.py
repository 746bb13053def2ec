"""A second look at a search's best rows. It needs the store alone: its small pictures, embeddings and re-ranker."""

from collections.abc import Sequence

import numpy as np

from abos_cli.media.thumbnails import pixels_of
from abos_cli.queries import Query
from abos_cli.store.embeddings import embeddings_of
from abos_cli.store.reading import Detection, Reader
from abos_models.errors import AbosError
from abos_models.reranking import SecondLook

OTHER_FRAMES = 2  # of each sighting, beside the one that stands for it


def stored_reranker(reader: Reader, wanted: bool | None) -> SecondLook | None:
    """If `wanted` is None, the store's model decides."""
    store = reader.store
    if wanted is False or not store.get("model_info") or not (wanted or store.info().inference.rerank):
        return None
    if not (graphs := store.get("reranker")):
        raise AbosError(
            f"this store's model, {store.get('model_name')}, has no re-ranker; `abos upgrade` moves it to one that has"
        )
    from abos_models.runtimes.on_onnx import OnnxReranker

    return SecondLook(OnnxReranker(graphs))


def rescore(look: SecondLook, reader: Reader, query: Query, rows: Sequence[Detection]) -> list[float]:
    """A new similarity for each row. The behaviour memory holds the query's views, the rows, and their other frames."""
    own = {view.sighting for view in query.views} - {None}
    groups = {row.person: 0 if row.sighting in own else row.sighting or row.person for row in rows}  # 0 is the query's
    for sighting in sorted(filter(None, own | {row.sighting for row in rows})):
        groups |= dict.fromkeys(reader.spread_over(sighting, OTHER_FRAMES), 0 if sighting in own else sighting)
    jpegs = [*(view.jpeg for view in query.views), *map(reader.thumbnail, groups)]
    description = look.describe([pixels_of(jpeg) for jpeg in jpegs])
    embeddings = np.vstack([*(view.embedding for view in query.views), embeddings_of(reader.store, list(groups))])
    count = len(query.views)
    scores = look.score(description, embeddings, [*[0] * count, *groups.values()], count)
    by_person = dict(zip(groups, scores[count:].tolist(), strict=True))
    return [by_person[row.person] for row in rows]
