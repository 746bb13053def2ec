"""When a row's person was in sight. It imports nothing heavy, since every table needs it."""

from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from abos.store import Detection


def entry_and_exit(row: "Detection") -> tuple[datetime | None, datetime | None]:
    """Those of its sighting, if it is a listed row or a candidate that has one; or else its own time twice."""
    sighting = getattr(row, "sighting", None)
    return (sighting.first_time, sighting.last_time) if sighting else (row.time, row.time)
