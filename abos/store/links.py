"""Which file follows which in a camera's recording, and the links by which tracks go on from one to the next.

The caller holds a transaction around each change.
"""

import json
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from abos.store.catalogue import MICROSECONDS, on_the_clock
from abos.store.database import Store

AMONG = "IN (SELECT value FROM json_each(?1))"
LONGEST_VIDEO, AROUND = 86_400, 60  # seconds before and after a file, within which its neighbours may begin


class Link(NamedTuple):
    earlier: int  # row ids
    later: int
    out_of: int  # their contents
    into: int


class Links:
    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db

    def changed_files(self, everything: bool = False) -> list[int]:
        """The files that are new, or whose content, camera or clock has changed, and that may be in a recording."""
        query = f"""
            SELECT files.id FROM files CROSS JOIN contents ON contents.id = content
            WHERE {"" if everything else "place IS NULL AND"} content NOTNULL AND contents.state != 'failed'
                AND (coalesce(start, taken, next) NOTNULL OR EXISTS (SELECT 1 FROM contents c WHERE c.next = content))
        """
        return [number for (number,) in self.db.execute(query)]

    def files_near(self, camera: str | None, first: datetime, last: datetime) -> list[int]:
        """A camera's catalogued files that may adjoin those between two times."""
        query = """
            SELECT id FROM files WHERE place NOTNULL AND camera IS ? AND examined = ? AND clock BETWEEN ? AND ?
        """
        start, end = on_the_clock(first)[0], on_the_clock(last)[0] + AROUND * MICROSECONDS
        bounds = (1, start - AROUND * MICROSECONDS), (2, start - LONGEST_VIDEO * MICROSECONDS)
        return [n for kind, since in bounds for (n,) in self.db.execute(query, (camera, kind, since, end))]

    def unlinked(self, contents: Collection[int]) -> set[int]:
        """Those of the contents whose tracks are new."""
        query = f"SELECT id FROM contents WHERE id {AMONG} AND NOT linked"
        return {number for (number,) in self.db.execute(query, (json.dumps(list(contents)),))}

    def set_order(self, contents: Collection[int], following: Iterable[tuple[int, int]]) -> None:
        """Replace what is known of which contents follow these, and which they follow. No track is new then."""
        chosen = (json.dumps(list(contents)),)
        self.db.execute(f"UPDATE contents SET next = NULL WHERE next {AMONG} OR id {AMONG}", chosen)
        changed = "SELECT content FROM files WHERE place IS NULL AND content NOTNULL"
        self.db.execute(f"UPDATE contents SET linked = 1 WHERE id IN ({changed})")
        self.db.executemany("UPDATE contents SET next = ?2 WHERE id = ?1", following)

    def of(self, contents: Collection[int]) -> list[Link]:
        """The links into and out of some contents."""
        views = f"IN (SELECT id FROM detections WHERE content {AMONG})"
        query = f"""
            SELECT earlier, later, a.content, b.content FROM links
            JOIN detections a ON a.id = earlier JOIN detections b ON b.id = later
            WHERE later {views} OR earlier {views}
        """
        return list(map(Link._make, self.db.execute(query, (json.dumps(list(contents)),))))

    def between(self, rowids: Collection[int]) -> list[tuple[int, int]]:
        """The links from or to these detections."""
        query = f"SELECT earlier, later FROM links WHERE later {AMONG} OR earlier {AMONG}"
        return self.db.execute(query, (json.dumps(list(rowids)),)).fetchall()

    def replace(self, old: Iterable[Link], new: Iterable[Link]) -> None:
        self.db.executemany("DELETE FROM links WHERE earlier = ? AND later = ?", (link[:2] for link in old))
        self.db.executemany("REPLACE INTO links (earlier, later) VALUES (?, ?)", (link[:2] for link in new))
