"""The views of many rows at once, as arrays. A search scores thousands, and makes records of few."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from abos.store.database import Store
from abos_models.pictures import Floats

_VIEWS = """
    SELECT detection, detection_paths.id, coalesce(sighting, detection), file, detections.content, coalesce(frame, -1),
        coalesce(place, 0), stand_in IS NULL, seconds, x1, y1, x2, y2
    FROM json_each(?) JOIN detections ON detections.id = value
    JOIN detection_paths ON detection = value JOIN files ON files.id = file
    ORDER BY detection, replaced, detection_paths.id
"""

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Views:
    """N detections, each under one path, by rising row id."""

    rowids: Integers
    ids: Integers  # as users see them
    rows: Integers  # as `Detection.row`
    files: Integers
    contents: Integers
    frames: Integers  # -1 in a still
    camera_keys: Integers  # 0 if its file has none yet
    pictured: NDArray[np.bool_]  # it has its own embedding and thumbnail
    seconds: NDArray[np.float64]  # NaN if that is not known
    boxes: Floats  # [N, 4]

    @classmethod
    def of(cls, store: Store, rowids: Iterable[int]) -> "Views":
        """Under every path that holds them, the current ones first."""
        found = store.db.execute(_VIEWS, (json.dumps(list(rowids)),)).fetchall()
        table = np.array(found, np.float64).reshape(-1, 13)  # a camera key has 48 bits, and so is exact
        columns: list[np.ndarray] = [*table[:, :7].T.astype(np.int64), table[:, 7] > 0, table[:, 8]]
        columns.append(table[:, 9:].astype(np.float32))
        return cls(*columns)

    def __getitem__(self, chosen: np.ndarray) -> "Views":
        return Views(*(column[chosen] for column in vars(self).values()))

    def __len__(self) -> int:
        return len(self.rowids)

    def once_each(self) -> "Views":
        """Each detection under its first path alone."""
        return self[np.unique(self.rowids, return_index=True)[1]]


class RowFacts(NamedTuple):
    """For each of R rows. A detection that is in no sighting has one view, and none of the flags."""

    views: Integers
    tracked: NDArray[np.bool_]  # it is a sighting with an embedding
    fragment: NDArray[np.bool_]
    static: NDArray[np.bool_]


def facts_of_rows(store: Store, rows: Sequence[int]) -> RowFacts:
    query = """
        SELECT coalesce(detections, 1), vector NOTNULL, coalesce(fragment, 0), coalesce(fixed, 0)
        FROM json_each(?) LEFT JOIN sightings ON sightings.id = value ORDER BY key
    """
    views, *flags = np.array(store.db.execute(query, (json.dumps(list(rows)),)).fetchall(), np.int64).reshape(-1, 4).T
    return RowFacts(views, *(column > 0 for column in flags))


def camera_keys_of_rows(store: Store, rows: Sequence[int]) -> list[int | None]:
    query = """
        SELECT (SELECT place FROM files WHERE content = coalesce(
            (SELECT content FROM sightings WHERE id = value), (SELECT content FROM detections WHERE id = value)
        ))
        FROM json_each(?) ORDER BY key
    """
    return [camera_key for (camera_key,) in store.db.execute(query, (json.dumps(list(rows)),))]


def members_of_rows(store: Store, rows: Sequence[int]) -> list[Integers]:
    """Each row's row ids, rising."""
    query = "SELECT coalesce((SELECT group_concat(id) FROM detections WHERE sighting = value), '' || value)"
    lists = store.db.execute(f"{query} FROM json_each(?) ORDER BY key", (json.dumps(list(rows)),))
    return [np.sort(np.fromstring(text, np.int64, sep=",")) for (text,) in lists]


def rowids_in_picture(store: Store, sha256: str | None, frame: int | None) -> list[int]:
    """The detections in a still, or in one frame of a video."""
    query = "SELECT id FROM detections WHERE content = (SELECT id FROM contents WHERE sha256 = ?) AND frame IS ?"
    return [rowid for (rowid,) in store.db.execute(query, (sha256, frame))]
