"""What a reviewer does around searches: listing sightings, marking them for a subject, checking coverage."""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports

if TYPE_CHECKING:
    from abos.casework.coverage import Coverage, Span, coverage_of
    from abos.casework.listing import Listed, Listing, as_listed, list_rows
    from abos.casework.subjects import Subject, embed_pictures, in_order, mark, route_of, subject_named
else:
    __getattr__ = lazy_exports(__name__)
