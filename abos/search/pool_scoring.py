"""Scoring a pool of retrieved rows against one query. `scoring.py` has the formulas.

Axes: R rows, N views, F forms of the query (as it is, and in grey if the store has grey footage), D embedding size.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from abos.search.companions import Companions
from abos.search.query import Query, View
from abos.search.rescoring import GreyPartialMatcher
from abos.search.retrieve import Pool
from abos.search.scoring import ALIKE, Scorer, diffused, track_score
from abos.store import FullEmbeddings, Store, Views, camera_keys_of_rows, rowids_in_picture
from abos_models.boxes import iou
from abos_models.cascade import query_embedding
from abos_models.pictures import Floats, unit

SAME_BOX = 0.5  # IoU, from which a detection in the query's own picture is the query
FRAGMENT_PENALTY = 0.1  # what every fragment but the best loses, so that glimpses come after visits as good


@dataclass(frozen=True)
class Scored:
    """A row of the results, by the view that shows it."""

    id: int
    rowid: int
    row: int
    cosine: float
    score: float  # the false-match rate is looked up with this
    similarity: float
    is_query: bool
    beside_query: bool
    static: bool
    tracked: bool  # its sighting's embedding is part of its score


def _in_gallery(store: Store, view: View) -> Views:
    """The detections that are this very picture."""
    there = Views.of(store, rowids_in_picture(store, view.sha256, view.frame)).once_each()
    return there[iou(np.array(view.box), there.boxes) >= SAME_BOX]


class PoolScorer:
    def __init__(self, query: Query, scorer: Scorer, matcher: GreyPartialMatcher, full: FullEmbeddings) -> None:
        self.scorer, self.matcher, self.full, store = scorer, matcher, full, full.store
        self.query, self.inference = self._with_quick(query), store.info().inference
        forms = matcher.forms(self.query)
        self.vectors = np.array([scorer.query_vector(views) for views, _ in forms])  # [F, D] for scores
        self.singles = np.array([unit(np.sum([x.embedding for x in views], axis=0)) for views, _ in forms])  # cosines
        self.masks = [mask for _, mask in forms]  # the row ids that each form is compared with
        own = [_in_gallery(store, view) for view in query.views if not (view.found and query.subject)]
        # The query's own detections, each with its row.
        self.own = {rowid: row for x in own for rowid, row in zip(x.rowids.tolist(), x.rows.tolist(), strict=True)}
        self.companions = Companions(store, [view.found for view in query.views if view.found])

    def _with_quick(self, query: Query) -> Query:
        """In a cascade, a picture asks with both embedders. In grey, the rows are embedded again by the full one."""
        pictures = [view.pictured and not view.found for view in query.views]
        if self.scorer.plain or not self.full.in_use or query.grey or not any(pictures):
            return query
        crops = [view.pixels() for view, picture in zip(query.views, pictures, strict=True) if picture]
        quick = iter(self.matcher.encoder().embed_views(crops))
        views = [
            replace(view, whole=query_embedding(view.embedding, next(quick))) if picture else view
            for view, picture in zip(query.views, pictures, strict=True)
        ]
        return replace(query, views=views)

    def forms_for(self, rowids: NDArray[np.int64]) -> NDArray[np.intp]:
        return -self.matcher.are_grey(rowids.tolist()).astype(np.intp)

    def resorted(self, rows: list[int], embeddings: Floats) -> list[int]:
        """Rows from the index, in the order that they have without their cameras' means, of which it knows nothing."""
        store, vectors = self.full.store, self.vectors[self.forms_for(np.array(rows, np.int64))]
        scores = self.scorer.view_scores(vectors, embeddings, camera_keys_of_rows(store, rows))
        return [rows[index] for index in np.argsort(-scores, kind="stable")]

    def _scores(self, pool: Pool, embeddings: Floats) -> tuple[Floats, Floats]:
        """Each view's score [N], and each row's embedding without its camera's mean [R, D]."""
        scorer, owners, forms = self.scorer, pool.owners, self.forms_for(pool.views.rowids)
        own = scorer.view_scores(self.vectors[forms], embeddings, pool.views.camera_keys.tolist())
        leading, tracked = pool.leading(own), pool.facts.tracked
        tracks = np.where(tracked[:, None], pool.tracks, embeddings[leading])
        centred = scorer.statistics.centred(tracks, pool.camera_keys.tolist())
        if scorer.plain:
            return own, centred
        whole = (centred * self.vectors[forms[leading]]).sum(1)
        return np.where(tracked[owners], track_score(whole[owners], own[leading][owners], own), own), centred

    def _shortlisted(self, pool: Pool, scores: Floats, centred: Floats) -> Floats:
        """The views' embeddings [N, D], of which those of the best rows' best views are the full embedder's."""
        leading = pool.leading(scores)
        order = np.argsort(-self.scorer.less_rejected(self.query, scores[leading], centred), kind="stable")
        chosen, embeddings = leading[order[: self.inference.shortlist]], pool.embeddings.copy()
        embeddings[chosen] = self.full.of(pool.views.rowids[chosen].tolist())
        return embeddings

    def _adjusted(
        self, pool: Pool, scores: Floats, centred: Floats, beside: NDArray[np.bool_], grouped: bool, first: bool
    ) -> Floats:
        """[R] scores, lowered for rows like a rejected one, and for fragments."""
        scores = self.scorer.less_rejected(self.query, scores, centred).copy()
        if grouped and not self.scorer.plain and not pool.facts.fragment.all():
            fragments = np.flatnonzero(pool.facts.fragment & ~beside & ~np.isin(pool.rows, list(self.own.values())))
            scores[fragments[np.argsort(-scores[fragments], kind="stable")[int(first) :]]] -= FRAGMENT_PENALTY
        return scores

    def scored(self, pool: Pool, *, first: bool, grouped: bool) -> list[Scored]:
        """Best first: each row if `grouped`, or else each view. The `first` pool is worth more work than later ones."""
        if not len(pool.rows):
            return []
        views, owners, statistics = pool.views, pool.owners, self.scorer.statistics
        embeddings = pool.embeddings
        scores, centred = self._scores(pool, embeddings)
        centred_as_stored = centred
        if first and self.full.in_use:
            embeddings = self._shortlisted(pool, scores, centred)
            scores, centred = self._scores(pool, embeddings)
        cosines = (embeddings * self.singles[self.forms_for(views.rowids)]).sum(1).clip(-1, 1)
        is_query, by_view = np.isin(views.rowids, list(self.own)), scores[pool.leading(scores)]
        alike = self.inference.same_sighting + ALIKE * bool(statistics)
        beside = self.companions.among(pool, by_view >= alike)
        by_row = rated = self._adjusted(pool, by_view, centred, beside, grouped, first)
        if first and statistics:
            moved, others = by_view.copy(), np.flatnonzero(~beside)
            # Rows are linked by both embedders, since only the quick one has seen them all.
            linked_by = unit(centred + centred_as_stored)
            moved[others] = diffused(by_view[others], linked_by[others], pool.facts.views[others], alike)
            moved[owners[is_query]] = np.maximum(moved, by_view)[owners[is_query]]  # nothing is more like it
            by_row = self._adjusted(pool, moved, centred, beside, grouped, first)
            # Strangers were measured without diffusion. So the scores before it say how many rows are unusual, and
            # diffusion says which they are.
            rated[others[np.argsort(-by_row[others], kind="stable")]] = -np.sort(-rated[others])
        if self.scorer.plain:
            rated = scores = scores.clip(-1, 1)
        else:  # the query's own detection gets its row's score, so that it is the one shown
            behind = (scores - by_view[owners]).clip(max=0) * ~is_query
            scores, rated = ((each[owners] + behind).clip(-1, 1) for each in (by_row, rated))
        order = np.lexsort([views.ids, ~views.pictured, ~is_query, -scores])
        if grouped:
            shown = pool.leading(-np.argsort(order).astype(np.float32))
            order = order[np.isin(order, shown)]
        columns = views.ids, views.rowids, views.rows, cosines, rated, scores, is_query
        flags = (each[owners] for each in (beside, pool.facts.static, pool.facts.tracked))
        rows = (column[order].tolist() for column in (*columns, *flags))
        return list(map(Scored, *rows))
