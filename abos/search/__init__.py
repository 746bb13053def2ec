"""Searching: a query to ranked candidates."""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports

if TYPE_CHECKING:
    from abos.search.calibration import calibrate
    from abos.search.filters import Scope, examined_seconds, scope_of
    from abos.search.options import Filters, SearchOptions
    from abos.search.query import Ambiguity, QueryBuilder, QueryLocation, View, subject_query
    from abos.search.query_person import AmbiguousQueryError
    from abos.search.results import Answer, Candidate, Results, Unsearched
    from abos.search.retrieve import StaticObjects
    from abos.search.run import run_search
    from abos.search.scoring import BEST_VIEW_WEIGHT, REJECTED_WEIGHT, TRACK_WEIGHT, CameraStatistics
else:
    __getattr__ = lazy_exports(__name__)
