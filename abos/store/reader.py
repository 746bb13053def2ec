"""Reading files, detections and sightings from the database."""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abos.media import seconds_between
from abos.store.catalogue import FileSelection
from abos.store.corrections import Corrections
from abos.store.database import DamageError, Store
from abos.store.legacy import may_mix_people
from abos.store.records import (
    STATES,
    Detection,
    Ending,
    File,
    FileExtent,
    FileStatus,
    SampledDetection,
    Sighting,
    Totals,
)
from abos.store.timing import CLOCK, CORRECTED, Clock
from abos.text import short_path
from abos_models.errors import AbosError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from abos.media import FrameRef

MANY_FILES, LOOKED_FOR = 20_000, 2000
LARGEST_ID = 2**63 - 1
TABLE_OFFSET = "the offset in the sources table that was given when the footage was indexed"


_FILES = f"""
    SELECT files.id, path, signature, replaced, content, sha256, coalesce(files.state, contents.state),
        coalesce(files.reason, contents.reason), fps, camera, turn, place,
        coalesce({CORRECTED.format("text")}, iif(clock_offset, '{TABLE_OFFSET}', NULL)), {CLOCK}
    FROM files LEFT JOIN contents ON contents.id = content
"""
_GAPS = """
    SELECT id FROM files WHERE state IN ('partial', 'failed')
    UNION ALL
    SELECT files.id FROM contents CROSS JOIN files ON content = contents.id
    WHERE contents.state IN ('partial', 'failed') AND +files.state IS NULL
"""
_DETECTIONS = """
    SELECT detection_paths.id, detection, file, x1, y1, x2, y2, confidence, frame, seconds,
        iif(sighting, coalesce(
            (SELECT min(id) FROM detection_paths anchor WHERE anchor.detection = sighting), detection_paths.id
        ), NULL), sighting
    FROM detection_paths JOIN detections ON detections.id = detection
"""
_SIGHTING = """
    SELECT content, contents.id, first_frame, last_frame, first_seconds, last_seconds, detections, sightings.contents,
        fragment, exit, recorded, spans, next
    FROM sightings JOIN contents ON contents.id = coalesce(last_content, content) WHERE sightings.id = ?
"""
_ROWID_RANGE = """
    (SELECT detection FROM detection_paths WHERE file = files.id ORDER BY id LIMIT 1),
    (SELECT detection FROM detection_paths WHERE file = files.id ORDER BY id DESC LIMIT 1)
"""
_EXTENTS = f"""
    SELECT files.id, content, spans, recorded, camera, {_ROWID_RANGE}, {CLOCK}
    FROM files JOIN contents ON contents.id = content
    WHERE contents.state != 'failed'
"""
_TIMES = """
    SELECT (SELECT min(seconds) FROM detections WHERE content = ?1 AND seconds IS NOT NULL),
        (SELECT max(seconds) FROM detections WHERE content = ?1 AND seconds IS NOT NULL),
        (SELECT seconds IS NULL FROM detections WHERE id = ?2) OR ?3
"""


def _file(row: tuple[Any, ...]) -> File:
    number, path, signature, replaced, content, sha256, outcome, remark, fps, camera, rotation, camera_key = row[:12]
    clock = Clock._make(row[13:])
    began, untimed = clock.began, clock.untimed
    if remark and clock.fault and not untimed:  # a stated end has overruled the pictures
        remark = "; ".join(part for part in remark.split("; ") if part != clock.fault) or None
    dating = [began, clock.evidence, None] if began else [None, None, clock.undated]
    facts: list[Any] = [content, sha256, outcome, remark, fps, camera, clock.offset, *dating, untimed, clock.lapse]
    facts += clock.length, rotation, camera_key, row[12]
    return File(number, Path(os.fsdecode(path)), signature, bool(replaced), *facts)


def _ending(
    file: File, seconds: float | None, seen: Ending | None, recorded: str | None, spans: str | None, goes_on: bool
) -> Ending | None:
    """Why a sighting ended: as was `seen` in its last views, unless nothing was examined after them."""
    if seen == "split" or (seconds is None and file.fps):
        return seen
    if seconds is None or not file.fps:
        return seen if goes_on else "recording stopped"
    ends = [end for _, end in json.loads(recorded or "[]")] or [file.length or 0]
    step = 1.2 / file.fps  # to the next sample, with some slack
    if stop := next((end for end in ends if -step <= end - seconds <= step), None):
        return None if file.length is None else seen if goes_on and stop == ends[-1] else "recording stopped"
    return None if any(0 <= end - seconds <= step for _, end in json.loads(spans or "[]")) else seen


def files_in_order(files: Iterable[File]) -> list[File]:
    """By their start. Those without one, and those with the same, go by path."""
    files = sorted(files, key=lambda file: (file.path, file.id))
    origin = next((file.began for file in files if file.began), None)
    return sorted(files, key=lambda file: seconds_between(origin, file.began) if origin and file.began else math.inf)


class Reader:
    """Read-only queries. It caches files, so make a new one for each transaction."""

    def __init__(self, store: Store) -> None:
        self.store, self.db = store, store.db
        self._files: dict[int, File] = {}

    def files(self) -> list[File]:
        """All files, by path. Where a path has held several contents, the current one comes last."""
        return [_file(row) for row in self.db.execute(f"{_FILES} ORDER BY path, replaced DESC, files.id")]

    def file(self, number: int) -> File:
        if number not in self._files:
            self._files[number] = _file(self.db.execute(f"{_FILES} WHERE files.id = ?", (number,)).fetchone())
        return self._files[number]

    def with_copies(self, files: Iterable[int]) -> list[File]:
        chosen = """
            SELECT value FROM json_each(?1)
            UNION SELECT copy.id FROM json_each(?1) JOIN files own ON own.id = value JOIN files copy USING (content)
        """
        query = f"{_FILES} WHERE files.id IN ({chosen}) ORDER BY path, replaced DESC, files.id"
        return [_file(row) for row in self.db.execute(query, (json.dumps(list(files)),))]

    def gaps(self) -> list[File]:
        """The files that were not wholly examined."""
        return [_file(row) for row in self.db.execute(f"{_FILES} WHERE files.id IN ({_GAPS}) ORDER BY path")]

    def skipped_links(self) -> list[File]:
        clause = "WHERE files.id IN (SELECT id FROM files WHERE state = 'skipped' AND reason LIKE '%link%')"
        return [_file(row) for row in self.db.execute(f"{_FILES} {clause} ORDER BY path")]

    def gap_count(self) -> int:
        return self.store.value(f"SELECT count(*) FROM ({_GAPS})")

    def coverage(self) -> dict[str, int]:
        """How many files are in each state."""
        counts = Counter(file.state for file in self.files())
        return {state: counts[state] for state in STATES}

    def totals(self) -> Totals:
        """Counts by state. In a very large store, only a sample of the files is looked for on disk."""
        if (count := self.store.value("SELECT count(*) FROM files")) <= MANY_FILES:
            return Totals(self.coverage(), count, None)
        query = "SELECT count(*) FROM files WHERE state = 'skipped'"
        states = Counter(file.outcome for file in self.gaps()) + Counter(skipped=self.store.value(query))
        states["indexed"] = count - states.total()
        first, last = self.db.execute("SELECT (SELECT min(id) FROM files), (SELECT max(id) FROM files)").fetchone()
        query = "SELECT (SELECT min(id) FROM files WHERE id >= value) FROM json_each(?)"
        points = json.dumps(list(range(first, last, (last - first) // LOOKED_FOR + 1)))
        looked = [self.file(number).missing for (number,) in self.db.execute(query, (points,)).fetchall()]
        return Totals({state: states[state] for state in STATES[:-1]}, count, (sum(looked), len(looked)))

    def detection_count(self) -> int:
        return self.store.value("SELECT count(*) FROM detection_paths")

    def statuses(self, files: Iterable[File]) -> list[FileStatus]:
        count = partial(self.store.value, "SELECT count(*) FROM detection_paths WHERE file = ?")
        return [
            FileStatus(
                f.path,
                f.state,
                f.reason,
                f.sha256,
                count(f.id),
                f.fps,
                f.camera,
                f.began,
                f.undated or f.untimed,
                f.time_from,
            )
            for f in files
        ]

    def _detections(self, clause: str, *parameters: object) -> Iterator[Detection]:
        for row in self.db.execute(f"{_DETECTIONS} {clause}", parameters):
            yield Detection(row[0], row[1], self.file(row[2]), row[3:7], *row[7:])

    def detections(self) -> Iterator[Detection]:
        return self._detections("ORDER BY detection_paths.id")

    def detections_of(self, rowids: Iterable[int]) -> Iterator[Detection]:
        """By row id, under each of their paths."""
        return self._detections("WHERE detection IN (SELECT value FROM json_each(?))", json.dumps(list(rowids)))

    def detections_with(self, ids: Iterable[int]) -> Iterator[Detection]:
        """By the ids that users see, in their order. Those that the store lacks are left out."""
        return (found for number in ids for found in self._detections("WHERE detection_paths.id = ?", number))

    def first_and_last(self, file: int) -> list[int]:
        """The ids of a video's earliest and latest detections."""
        query = """
            SELECT detection_paths.id FROM detection_paths JOIN detections ON detections.id = detection
            WHERE file = ? AND frame NOTNULL ORDER BY frame {} LIMIT 1
        """
        return list(filter(None, (self.store.value(query.format(order), file) for order in ("ASC", "DESC"))))

    def detection(self, number: int) -> Detection:
        """By the id that users see."""
        for detection in self._detections("WHERE detection_paths.id = ?", number) if 0 < number <= LARGEST_ID else ():
            return detection
        raise AbosError(f"the store has no detection with the id {number}; `abos list` shows them")

    def holder(self, content: int, like: File | None = None) -> File:
        """A path that holds a content. Of several copies it takes the one that is most like another file."""
        if like and like.content == content:
            return like
        copies = [self.file(n) for (n,) in self.db.execute("SELECT id FROM files WHERE content = ?", (content,))]
        camera, folder = (like.camera, like.path.parent) if like else (None, None)
        return min(copies, key=lambda x: (x.replaced, not x.began, x.camera != camera, x.path.parent != folder, x.id))

    def copies_of(self, found: Detection) -> tuple[Path, ...]:
        """The other paths that hold its file."""
        query = "SELECT path FROM files WHERE content = ? AND id != ? AND NOT replaced ORDER BY path"
        return tuple(Path(os.fsdecode(path)) for (path,) in self.db.execute(query, (found.file.content, found.file.id)))

    @cached_property
    def _disclosures(self) -> dict[int, tuple[str, ...]]:
        return Corrections(self.store).by_sighting()

    def sighting(self, found: Detection) -> Sighting | None:
        if not (row := self.db.execute(_SIGHTING, (found.track_id,)).fetchone()):
            return None
        begins, ends = (self.holder(content, found.file) for content in row[:2])
        first_frame, last_frame, first, last, count, files, fragment, seen, recorded, spans, following = row[2:]
        ended, said = _ending(ends, last, seen, recorded, spans, bool(following)), self._disclosures.get(found.row, ())
        times = begins.time_at(first), ends.time_at(last)
        return Sighting(first_frame, last_frame, first, last, count, *times, ended, bool(fragment), files, said)

    def parts_of(self, found: Detection) -> list[list[Detection]]:
        """Its sighting's views in order of time, with a list for each file."""
        if not found.track_id:
            return [[found]]
        views: dict[int, list[Detection]] = defaultdict(list)
        for view in self._detections("WHERE sighting = ? ORDER BY frame", found.track_id):
            views[view.file.id].append(view)
        contents = {self.file(file).content or 0 for file in views}
        return [views[file.id] for file in files_in_order(self.holder(content, found.file) for content in contents)]

    def views_of(self, found: Detection) -> list[Detection]:
        """All of its sighting's views, in order of time."""
        return list(chain.from_iterable(self.parts_of(found)))

    def thumbnail_source(self, found: Detection) -> Detection:
        """The keyframe whose thumbnail it borrows, or itself."""
        clause = "WHERE detection = (SELECT stand_in FROM detections WHERE id = ?) AND file = ?"
        return next(self._detections(clause, found.rowid, found.file.id), found)

    def with_own_thumbnail(self, rowids: Iterable[int]) -> set[int]:
        """Those among the row ids that are keyframes, or in stills."""
        query = "SELECT id FROM detections WHERE id IN (SELECT value FROM json_each(?)) AND stand_in IS NULL"
        return {rowid for (rowid,) in self.db.execute(query, (json.dumps(list(rowids)),))}

    def clearest(self, found: Detection) -> Detection:
        """The best view of its sighting; or itself, if the sighting's other views may be of someone else."""
        if not found.track_id or may_mix_people(self.db, found.track_id):
            return found
        copies = list(
            self._detections("WHERE detection = (SELECT clearest FROM sightings WHERE id = ?)", found.track_id)
        )
        holder = self.holder(copies[0].file.content or 0, found.file) if copies else None
        return next((view for view in copies if view.file == holder), found)

    def in_file(self, file: int, among: "NDArray[np.bool_] | None" = None) -> Iterator[Detection]:
        """`among` is a mask over the row ids."""
        if among is None:
            return self._detections("WHERE file = ? ORDER BY detection_paths.id", file)
        first, last = self.db.execute(f"SELECT {_ROWID_RANGE} FROM files WHERE id = ?", (file,)).fetchone()
        chosen = (among[first : last + 1].nonzero()[0] + first).tolist() if first else []
        clause = "WHERE detection IN (SELECT value FROM json_each(?)) AND +file = ? ORDER BY detection_paths.id"
        return self._detections(clause, json.dumps(chosen), file)

    def in_picture(self, file: File, frame: int | None) -> list[Detection]:
        """Everyone in a still, or in one frame of a video."""
        clause = "WHERE content = ? AND frame IS ? AND +file = ? ORDER BY detection"
        return list(self._detections(clause, file.content, frame, file.id))

    def beside(self, found: Detection) -> list[Detection]:
        """Everyone in its frame, itself included."""
        return self.in_picture(found.file, found.frame)

    def one_of_each(self, file: File) -> Iterator[Detection]:
        """The first view in this file of each sighting, and each detection that is in none."""
        clause = """
            WHERE +file = ? AND detection IN (
                SELECT id FROM (SELECT id, min(frame) FROM detections WHERE content = ? GROUP BY coalesce(sighting, id))
            )
        """
        return self._detections(clause, file.id, file.content) if file.fps else self.in_file(file.id)

    def examined(self, content: int, first: int, last: int, more: int) -> dict[int, "FrameRef"]:
        """A video track's examined frames between two numbers, and `more` on each side."""
        from abos.media import FrameRef

        own = """
            SELECT number, pts, checksum, turn, track FROM frames WHERE content = ?1 AND track = coalesce(
                (SELECT track FROM frames WHERE content = ?1 AND number <= ?2 ORDER BY number DESC), 0
            )
        """
        query = f"""
            SELECT * FROM ({own} AND number < ?2 ORDER BY number DESC LIMIT ?4)
            UNION ALL {own} AND number BETWEEN ?2 AND ?3
            UNION ALL SELECT * FROM ({own} AND number > ?3 ORDER BY number LIMIT ?4)
        """
        return {number: FrameRef(*ref) for number, *ref in sorted(self.db.execute(query, (content, first, last, more)))}

    def spread_over(self, sighting: int, count: int) -> list[int]:
        """At most `count` of a sighting's row ids, spread evenly over it."""
        rowids = self.db.execute("SELECT id FROM detections WHERE sighting = ? ORDER BY id", (sighting,)).fetchall()
        return sorted({rowids[(2 * i + 1) * len(rowids) // (2 * count)][0] for i in range(count if rowids else 0)})

    def not_upgraded(self, file: File) -> Iterator[Detection]:
        clause = "WHERE file = ? AND stand_in IS NULL AND detection NOT IN (SELECT detection FROM next_embeddings)"
        return self._detections(clause, file.id)

    def thumbnail(self, rowid: int) -> bytes:
        """The detection's thumbnail, own or borrowed, as JPEG or WebP."""
        from abos.media import is_decodable

        query = "SELECT CAST(jpeg AS BLOB) FROM detections JOIN thumbnails ON detection = coalesce(stand_in, id)"
        if not is_decodable(jpeg := self.store.value(f"{query} WHERE id = ?", rowid)):
            raise DamageError(f"the thumbnail of {self.name_of(rowid)}")
        return jpeg

    def name_of(self, rowid: int) -> str:
        return next(
            (f"id {found.id} ({short_path(found.path)})" for found in self.detections_of([rowid])), "a detection"
        )

    def frame_ref(self, detection: Detection) -> "FrameRef":
        from abos.media import FrameRef

        query = "SELECT pts, checksum, turn, track FROM frames WHERE content = ? AND number = ?"
        return FrameRef(*self.db.execute(query, (detection.file.content, detection.frame)).fetchone())

    def rotation_of(self, sha256: str) -> int:
        return self.store.value("SELECT turn FROM contents WHERE sha256 = ?", sha256) or 0

    def frames_at(self, rowids: Sequence[int]) -> list[tuple[int, int | None]]:
        """The distinct (content, frame) of the first detection at or after each row id."""
        query = """
            SELECT DISTINCT content, frame FROM json_each(?)
            JOIN detections ON detections.id = (SELECT min(id) FROM detections WHERE id >= value)
            ORDER BY content, frame
        """
        return self.db.execute(query, (json.dumps(rowids),)).fetchall()

    def in_frame(self, content: int, frame: int | None, most: int) -> list[SampledDetection]:
        query = """
            SELECT id, sighting, confidence, (SELECT place FROM files WHERE content = ?1), x1, y1, x2, y2
            FROM detections WHERE content = ?1 AND frame IS ?2 ORDER BY id LIMIT ?3
        """
        return [SampledDetection._make((*row[:4], row[4:])) for row in self.db.execute(query, (content, frame, most))]

    def extents(self, selection: FileSelection, videos: bool = True) -> Iterator[FileExtent]:
        """The selected files that are not in the catalogue yet; and with `videos`, the catalogued videos too."""
        clause, parameters = selection.clause()
        placed = "UNION ALL SELECT id FROM files WHERE examined = 2 AND place NOTNULL" if videos else ""
        among = f"AND files.id IN (SELECT id FROM files WHERE place IS NULL AND content NOTNULL {placed})"
        for row in self.db.execute(f"{_EXTENTS} {among} {clause}", parameters):
            yield FileExtent._make((*row[:7], Clock._make(row[7:])))

    def seconds_of(self, video: FileExtent) -> tuple[float | None, float, bool]:
        """When its first and last detections are, and whether it has some without a timestamp."""
        return self.db.execute(_TIMES, (video.content, video.last, bool(video.clock.untimed))).fetchone()

    def sampled_seconds(self, video: FileExtent) -> float | None:
        """For a video of unknown length: how far its examined frames reach. None if they have no timestamps."""
        query = """
            SELECT max(0, (count(*) - 1) / fps, coalesce((SELECT max(seconds) FROM detections WHERE content = ?1), 0))
            FROM frames JOIN contents ON id = content WHERE content = ?1 AND pts NOTNULL
        """
        return self.store.value(query, video.content)

    def rowids_between(self, video: FileExtent, start: float, end: float) -> tuple[int, int] | None:
        """The lowest and the highest row id in those seconds of a video."""
        query = "SELECT min(id), max(id) FROM detections WHERE content = ? AND seconds BETWEEN ? AND ?"
        first, last = self.db.execute(query, (video.content, start, end)).fetchone()
        return first and (first, last)
