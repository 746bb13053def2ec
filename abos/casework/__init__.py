"""What a reviewer does around searches: listing, marking and correcting sightings, and following a route."""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports

if TYPE_CHECKING:
    from abos.casework.clocks import ClockHint, clock_hints
    from abos.casework.corrections import Correction, add, described, join, picture_to_add, set_clock, split, undo
    from abos.casework.coverage import Coverage, Span, coverage_of
    from abos.casework.gaps import Gap, gaps_in
    from abos.casework.listing import Listed, Listing, as_listed, list_rows, views_of
    from abos.casework.people import people_in
    from abos.casework.stays import entry_and_exit
    from abos.casework.subjects import Subject, embed_pictures, in_order, mark, route_of, subject_named
else:
    __getattr__ = lazy_exports(__name__)
