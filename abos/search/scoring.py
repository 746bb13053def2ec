"""A row's similarity: by the whole of its walk, without its camera's mean, and less for looking like a rejected row.

Axes: N detections, D embedding size.
"""

from collections.abc import Sequence

import numpy as np

from abos.search.queries import Query, View
from abos.search.site import Site
from abos.store.records import Detection
from abos.store.sightings import Sightings
from abos_models.pictures import Floats, unit

WALK, BEST = 0.6, 0.3  # the weights of a sighting's embedding and of its best view; the rest is the view's own
REJECTED = 0.5  # of what a row is more like a rejected one than like the query


def of_walk(walk: Floats, best: Floats, own: Floats) -> Floats:
    return own + np.float32(WALK) * (walk - own) + np.float32(BEST) * (best - own)


class Scorer:
    def __init__(self, site: Site, plain: bool) -> None:
        """A `plain` one gives the embeddings' cosines, and nothing else."""
        self.site, self.plain = Site(site.store, None) if plain else site, plain

    def _centred(self, views: Sequence[View]) -> Floats:
        embeddings = [view.embedding if self.plain or view.whole is None else view.whole for view in views]
        return self.site.centred(np.array(embeddings), [view.place for view in views])

    def asking(self, views: Sequence[View]) -> Floats:
        """[D]: what rows are compared with."""
        return unit(self._centred(views).sum(0))

    def agreement(self, query: Query) -> float:
        """A similarity to the query, times this, is as rare among strangers as that to a single picture.

        The mean of several pictures is more like everyone. Half of that gain is in the tail, where it matters.
        """
        singles = [view.embedding[None] if self.plain or view.frames is None else view.frames for view in query.views]
        centred = (self.site.centred(x, [view.place] * len(x)) for x, view in zip(singles, query.views, strict=True))
        return max(0, float(np.mean([x.mean(0) for x in centred], axis=0) @ self.asking(query.views))) ** 0.5

    def walks(self, rows: Sequence[Detection]) -> dict[int, Floats]:
        return {} if self.plain else Sightings(self.site.store).embeddings(found.walk for found in rows)

    def score(
        self, query: Query, asked: Floats, rows: Sequence[Detection], embeddings: Floats, walks: dict[int, Floats]
    ) -> Floats:
        """[N], for detections with their `embeddings`. `asked` [N, D] has the form of the query that each one meets."""
        places = [found.file.place for found in rows]
        whole = np.array([walks.get(found.row, own) for found, own in zip(rows, embeddings, strict=True)])
        whole = self.site.centred(whole, places)
        own = (self.site.centred(embeddings, places) * asked).sum(1)
        groups = np.unique([found.row if found.row in walks else -found.key for found in rows], return_inverse=True)[1]
        best = np.full(len(rows), -1, np.float32)
        np.maximum.at(best, groups, own)
        scores = of_walk((whole * asked).sum(1), best[groups], own)
        if query.rejected and not self.plain:
            scores -= REJECTED * ((whole @ self._centred(query.rejected).T).max(1) - scores).clip(0)
        return scores.clip(-1, 1)
