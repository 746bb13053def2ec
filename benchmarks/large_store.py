"""Large stores like those of a real site, made of a small store's embeddings and thumbnails.

Eight cameras start a file every quarter of an hour. People come back, on any camera, and each camera adds its cast.
Visits last from a glimpse to minutes, some run on into the next file, and a reviewer has marked a few.
There is no footage behind them, and no single-pass embeddings.
"""

import io
import json
import shutil
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

import abos
from abos.search import calibrate
from abos.store import Store, embeddings_of, open_store, pack
from abos.store.embeddings import new_slot
from abos_models.pictures import unit

CAMERAS, START = 8, datetime(2026, 3, 2)
SECONDS, FPS, RATE = 900, 2, 24  # a file's length, and its frames a second: examined, and recorded
IN_FILE = 2000  # detections
USUAL_VISIT, FRAGMENTS = 24, 0.3  # the median of a visit's views, and the share of sightings that are fragments
PER_PERSON = 300  # detections
# Lengths, added to unit vectors. They make one person's views about as alike as the built-in model finds them.
PERSON_NOISE, CAST, VISIT_NOISE, VIEW_NOISE = 0.5, 0.3, 0.45, 0.55
FULL_THUMBNAILS = 200_000  # detections. More have tiny ones, which spares 3 GB a million
SUBJECT, QUERIES, TOP = "her", 10, 20

_DETECTION = f"""
    INSERT INTO detections (id, frame, x1, y1, sighting, part, content, seconds, x2, y2, confidence, occlusion)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 1.0 * ?2 / {RATE}, ?3 + 50, ?4 + 130, 0.8, 0)
"""
_SIGHTINGS = """
    INSERT INTO sightings (id, content, first_frame, first_seconds, last_content, last_frame, last_seconds,
        detections, contents, clearest, fixed, fragment, exit, vector)
    SELECT ?1, a.content, a.frame, a.seconds, nullif(b.content, a.content), b.frame, b.seconds,
        ?3, 1 + (a.content != b.content), ?1, 0, ?3 < 3, 'left', ?4
    FROM detections a, detections b WHERE a.id = ?1 AND b.id = ?2
"""


@dataclass(frozen=True)
class Site:
    """A store's files. As `index` leaves them, each camera's come one after another."""

    files: int

    @property
    def per_camera(self) -> int:
        return -(-self.files // CAMERAS)

    def path(self, number: int) -> str:
        return f"/footage/camera{number // self.per_camera}/{number:06}.mp4"

    def filters(self) -> dict[str, dict[str, object]]:
        """As `Case.search` takes them."""
        after, before = (START + timedelta(seconds=seconds) for seconds in self._period())
        return {
            "no filter": {},
            "one camera": {"camera": "camera1"},
            "a twentieth of the time": {"after": str(after), "before": str(before)},
            "one file": {"path": "*000003.mp4"},
        }

    def _period(self) -> list[int]:
        return [round(self.per_camera * SECONDS * share) for share in (0.4, 0.45)]

    def passing(self, number: int, seconds: np.ndarray) -> np.ndarray:
        """[filters, N]: which of a file's detections pass each filter."""
        (camera, place), (after, before) = divmod(number, self.per_camera), self._period()
        when = place * SECONDS + seconds
        return np.array(np.broadcast_arrays(True, camera == 1, (after <= when) & (when <= before), number == 3))


class _Filler:
    """Writes the files one by one, and keeps what exact search finds for a few queries."""

    def __init__(self, store: Store, site: Site, real: np.ndarray) -> None:
        self.store, self.site, self.rng = store, site, np.random.default_rng(0)
        self.bank = unit(self.rng.standard_normal((2**14, real.shape[1]), np.float32))
        self.like, other = self.rng.integers(len(real), size=(2, max(40, site.files * IN_FILE // PER_PERSON)))
        self.people = unit(real[self.like] + 0.6 * real[other] + PERSON_NOISE * self.fresh(len(other)))
        self.casts, self.queries = CAST * self.fresh(CAMERAS), unit(self.people[:QUERIES] + self.fresh(QUERIES) / 2)
        self.best: list[list[list]] = [[[] for _ in self.queries] for _ in site.filters()]  # [cosine, row id] pairs
        self.goes_on: tuple | None = None  # the last sighting of the file before: anchor, person, look, sum, views
        self.visits: dict[int, list[int]] = {0: [], 1: []}  # of the first two people

    def fresh(self, count: int) -> np.ndarray:
        return unit(self.rng.standard_normal((count, self.bank.shape[1]), np.float32))

    def _lengths(self) -> np.ndarray:
        """Of a file's sightings. The first and the last are whole visits."""
        visits = self.rng.lognormal(np.log(USUAL_VISIT), 0.8, IN_FILE).clip(3, 600).astype(int)
        lengths = np.where(self.rng.random(IN_FILE) < FRAGMENTS, self.rng.integers(1, 3, IN_FILE), visits)
        lengths = lengths[lengths.cumsum() <= IN_FILE - 20]
        return np.array([10, *lengths, IN_FILE - 10 - lengths.sum()])

    def add(self, number: int) -> None:
        db, rng, lengths, first = self.store.db, self.rng, self._lengths(), number * IN_FILE + 1
        who = rng.integers(len(self.people), size=len(lengths))
        looks = self.people[who] + self.casts[number // self.site.per_camera] + VISIT_NOISE * self.fresh(len(who))
        starts = rng.integers(1, SECONDS * FPS - lengths)
        starts[0], starts[-1] = 0, SECONDS * FPS - lengths[-1]
        if before := self.goes_on:
            who[0], looks[0] = before[1:3]
        walks, steps = np.repeat(np.arange(len(who)), lengths), np.concatenate([*map(np.arange, lengths)])
        order = np.argsort(starts[walks] + steps, kind="stable")
        walks, steps = walks[order], steps[order]
        rowids, frames = np.arange(first, first + IN_FILE), (starts[walks] + steps) * (RATE // FPS)
        parts = rowids[np.unique(walks, return_index=True)[1]]
        anchors = np.array([before[0] if before else parts[0], *parts[1:]])
        x, y = 20 + 1200 * steps // lengths[walks], rng.integers(580, size=len(who))[walks]
        columns = rowids, frames, x, y, anchors[walks], parts[walks], np.full(IN_FILE, number + 1)
        db.executemany(_DETECTION, np.array(columns).T.tolist())
        views = self._embed(rowids, looks[walks])
        query = "INSERT INTO thumbnails SELECT ? + key, jpeg FROM json_each(?) CROSS JOIN seeds ON seeds.id = value"
        db.execute(query, (first, json.dumps(self.like[who][walks].tolist())))
        self._note_best(rowids, views, self.site.passing(number, frames / RATE))
        totals = (walks == np.arange(len(who))[:, None]).astype(np.float32) @ views
        lasts = rowids[::-1][np.unique(walks[::-1], return_index=True)[1]]
        if before:
            totals[0], lengths[0] = totals[0] + before[3], lengths[0] + before[4]
            db.execute("INSERT INTO links VALUES (?, ?)", (int(parts[0]), before[5]))
        runs_on = number % 3 == 0 and (number + 1) % self.site.per_camera and number + 1 < self.site.files
        last = int(anchors[-1]), who[-1], looks[-1], totals[-1], lengths[-1], int(lasts[-1])
        self.goes_on = last if runs_on else None
        for walk in range(len(who) - bool(runs_on)):
            self._add_sighting(int(anchors[walk]), int(lasts[walk]), int(lengths[walk]), unit(totals[walk]))
            self.visits.get(int(who[walk]), []).append(int(anchors[walk]))

    def _embed(self, rowids: np.ndarray, looks: np.ndarray) -> np.ndarray:
        """Store a view of each look, in the bytes of `pack_view`, and return the views as they are stored."""
        views = unit(looks + VIEW_NOISE * self.bank[self.rng.integers(len(self.bank), size=len(looks))])
        steps = np.abs(views).max(1, keepdims=True) / 127
        codes = (views / steps).round().astype(np.int8)
        packed = np.hstack([steps.astype("<f2").view(np.int8), codes])
        rows = zip(rowids.tolist(), map(bytes, packed), strict=True)
        self.store.db.executemany("INSERT INTO embeddings VALUES (?, ?)", rows)
        return unit(codes.astype(np.float32))

    def _add_sighting(self, anchor: int, last: int, views: int, embedding: np.ndarray) -> None:
        db, packed = self.store.db, pack(embedding)
        db.execute(_SIGHTINGS, (anchor, last, views, new_slot(self.store, packed)))
        for rowid in (anchor, last) if views > 2 else ():  # as if these were its clearest views
            db.execute("INSERT INTO full_embeddings VALUES (?, ?)", (rowid, new_slot(self.store, packed)))

    def _note_best(self, rowids: np.ndarray, views: np.ndarray, passing: np.ndarray) -> None:
        cosines = self.queries @ views.T
        for lists, passes in zip(self.best, passing, strict=True):
            for best, own in zip(lists, cosines, strict=True) if passes.any() else ():
                if (better := passes & (own > (best[-1][0] if len(best) == TOP else -1))).any():
                    best[:] = sorted([*best, *zip(own[better].tolist(), rowids[better].tolist(), strict=True)])[::-1]
                    del best[TOP:]


def _add_files(store: Store, site: Site) -> None:
    for number in range(site.files):
        camera, place = divmod(number, site.per_camera)
        following = number + 2 if place + 1 < site.per_camera and number + 1 < site.files else None
        store.db.execute(
            "INSERT INTO contents (id, sha256, next, fps, length, recorded, state, finished, turn, linked) "
            "VALUES (?, ?, ?, ?, ?, ?, 'indexed', 1, 0, 1)",
            (number + 1, f"{number:064x}", following, FPS, SECONDS, f"[[0, {SECONDS}]]"),
        )
        start = START + timedelta(seconds=place * SECONDS)
        store.db.execute(
            "INSERT INTO files (id, content, path, camera, start, start_from) VALUES (?1, ?1, ?2, ?3, ?4, 'table')",
            (number + 1, site.path(number).encode(), f"camera{camera}", start.isoformat()),
        )
    store.db.execute("INSERT INTO passes SELECT id, 0, 9e999, fps, 0 FROM contents")
    query = "INSERT INTO frames (content, number, pts, checksum, turn) SELECT contents.id, value, value, 0, 0"
    numbers = json.dumps(list(range(0, SECONDS * RATE, RATE // FPS)))
    store.db.execute(f"{query} FROM contents CROSS JOIN json_each(?)", (numbers,))


def _tiny(jpeg: bytes) -> bytes:
    Image.open(io.BytesIO(jpeg)).resize((8, 16)).save(file := io.BytesIO(), "WEBP", quality=50)
    return file.getvalue()


def build(seed: Path, folder: Path, detections: int) -> None:
    """`detections` is a multiple of IN_FILE. The `seed` store gives the model, the embeddings and the thumbnails.

    The store has the subject SUBJECT. A file beside it, `FOLDER.json`, has QUERIES vectors and their exact results.
    """
    shutil.copytree(seed, folder)
    site = Site(detections // IN_FILE)
    with open_store(folder, write=True) as store:
        rowids, jpegs = zip(*store.db.execute("SELECT detection, jpeg FROM thumbnails"), strict=True)
        filler = _Filler(store, site, embeddings_of(store, rowids))
        store.db.executescript("""
            DELETE FROM files; DELETE FROM contents; DELETE FROM slots; DELETE FROM cameras;
            DELETE FROM sqlite_sequence; VACUUM; PRAGMA journal_mode = OFF; PRAGMA foreign_keys = OFF;
            CREATE TEMP TABLE seeds (id INTEGER PRIMARY KEY, jpeg BLOB);
        """)
        with store.transaction():
            seeds = jpegs if detections <= FULL_THUMBNAILS else map(_tiny, jpegs)
            store.db.executemany("INSERT INTO seeds VALUES (?, ?)", enumerate(seeds))
            _add_files(store, site)
            for number in range(site.files):
                filler.add(number)
            store.db.execute("INSERT INTO detection_paths SELECT id, id, content FROM detections")
            store.put("moved", 0)
        store.db.execute("PRAGMA journal_mode = WAL")
        calibrate(store)
    abos.Case(folder).mark(SUBJECT, accept=filler.visits[0][:4], reject=filler.visits[1][:2])
    exact = [[[rowid for _, rowid in best] for best in lists] for lists in filler.best]
    known = {"queries": filler.queries.tolist(), "exact": dict(zip(site.filters(), exact, strict=True))}
    Path(f"{folder}.json").write_text(json.dumps(known))
