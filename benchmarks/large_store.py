"""Large stores, made of a small one's real embeddings with noise, and exact search over them."""

import io
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from abos.search.calibration import calibrate
from abos.store.database import Store, open_store
from abos.store.embeddings import embeddings_of, pack, unpack
from abos.store.vectors import refresh_index
from abos_models.pictures import unit

IN_FRAME, WALK, FRAMES = 8, 10, 250  # people in a frame, frames of a sighting, and frames of a video
IN_VIDEO = IN_FRAME * FRAMES
IN_STILL = 2
CAMERAS = 5
PERSON_NOISE, VIEW_NOISE = 0.5, 0.3  # lengths, added to unit vectors
START = datetime(2026, 3, 1)
FULL_THUMBNAILS = 1_000_000  # people. More have tiny ones, which spares 3 GB a million


def _tiny(jpeg: bytes) -> bytes:
    Image.open(io.BytesIO(jpeg)).resize((8, 16)).save(file := io.BytesIO(), "JPEG", optimize=True)
    return file.getvalue()


def _add_files(store: Store, count: int, video: bool) -> None:
    """The cameras take turns. Each file lasts as long as a video would."""
    query = "INSERT INTO contents (id, sha256, fps, length, state, finished, turn) VALUES (?, ?, ?, ?, 'indexed', 1, 0)"
    timing = (2, FRAMES / 2) if video else (None, None)
    store.db.executemany(query, ((n + 1, f"{n:064x}", *timing) for n in range(count)))
    rows = []
    for n in range(count):
        camera, start = f"camera{n % CAMERAS}", START + timedelta(seconds=n // CAMERAS * FRAMES / 2)
        rows.append(
            (n + 1, f"/footage/{camera}/{n:07}.{'mp4' if video else 'jpg'}".encode(), camera, start.isoformat())
        )
    store.db.executemany("INSERT INTO files (id, content, path, camera, start) VALUES (?1, ?1, ?2, ?3, ?4)", rows)


def _add_sightings(store: Store, first: int, vectors: np.ndarray, heads: np.ndarray) -> None:
    totals, rows = np.zeros_like(vectors), []
    np.add.at(totals, heads, vectors)
    for head in np.unique(heads).tolist():
        start, end = head // IN_FRAME, head // IN_FRAME + WALK - 1
        rows.append(
            (first + head, first // IN_VIDEO + 1, start * 12, end * 12, start / 2, end / 2, pack(unit(totals[head])))
        )
    store.db.executemany(f"INSERT INTO sightings VALUES (?1, ?2, ?3, ?4, ?5, ?6, {WALK}, ?1, 0, ?7)", rows)


def build(seed: Path, folder: Path, people: int, video: bool) -> None:
    """`people` is a multiple of IN_VIDEO. The `seed` store gives the model, the embeddings and the thumbnails."""
    shutil.copytree(seed, folder)
    rng, in_file = np.random.default_rng(0), IN_VIDEO if video else IN_STILL
    with open_store(folder, write=True) as store:
        ids, jpegs = zip(*store.db.execute("SELECT detection, jpeg FROM thumbnails"), strict=True)
        real, jpegs = embeddings_of(store, ids), jpegs if people <= FULL_THUMBNAILS else list(map(_tiny, jpegs))
        store.db.executescript("DELETE FROM contents; VACUUM; PRAGMA journal_mode = OFF; PRAGMA foreign_keys = OFF")

        def noise(count: int, length: float) -> np.ndarray:
            return rng.standard_normal((count, real.shape[1]), np.float32) * (length / real.shape[1] ** 0.5)

        with store.transaction():
            _add_files(store, people // in_file, video)
            frames, places = np.divmod(np.arange(IN_VIDEO), IN_FRAME)
            heads = frames // WALK * WALK * IN_FRAME + places
            for first in range(1, people, IN_VIDEO):
                who = rng.integers(len(real), size=IN_VIDEO)[heads]
                vectors = unit(real[who] + noise(IN_VIDEO, PERSON_NOISE)[heads] + noise(IN_VIDEO, VIEW_NOISE))
                ids, rows = range(first, first + IN_VIDEO), []
                for person, frame, place, head in zip(
                    ids, frames.tolist(), places.tolist(), heads.tolist(), strict=True
                ):
                    when, walk = ((frame * 12, frame / 2), first + head) if video else ((None, None), None)
                    rows.append((person, (person - 1) // in_file + 1, *when, 60 * place, 60 * place + 40, walk))
                store.db.executemany("INSERT INTO detections VALUES (?, ?, ?, ?, ?, 0, ?, 100, 0.8, ?, NULL)", rows)
                store.db.executemany("INSERT INTO detection_paths VALUES (?1, ?1, ?2)", (row[:2] for row in rows))
                packed = map(bytes, vectors.astype("<f2"))
                store.db.executemany("INSERT INTO embeddings VALUES (?, ?)", zip(ids, packed, strict=True))
                if video:
                    _add_sightings(store, first, vectors, heads)
                pictures = (jpegs[row] for row in who.tolist())
                store.db.executemany("INSERT INTO thumbnails VALUES (?, ?)", zip(ids, pictures, strict=True))
        store.db.execute("PRAGMA journal_mode = WAL")
        refresh_index(store)
        calibrate(store)


def filters_for(people: int) -> dict[str, tuple[list[str], np.ndarray]]:
    """For a store of videos: each filter's arguments, and a flag for each person who passes it."""
    video, place = np.divmod(np.arange(people), IN_VIDEO)
    seconds = video // CAMERAS * FRAMES / 2 + place // IN_FRAME / 2
    after, before = (round(seconds[-1] * share) for share in (0.4, 0.45))
    window = ["--after", f"{START + timedelta(seconds=after)}", "--before", f"{START + timedelta(seconds=before)}"]
    return {
        "no filter": ([], np.ones(people, bool)),
        "a fifth by camera": (["--camera", "camera1"], video % CAMERAS == 1),
        "a twentieth by time": (window, (after <= seconds) & (seconds <= before)),
        "one file by pattern": (["--path", "*0000003.mp4"], video == 3),
    }


def all_cosines(folder: Path, queries: list[int]) -> np.ndarray:
    """[queries, people], from the record alone."""
    with open_store(folder) as store:
        asked, rows = (
            embeddings_of(store, queries),
            store.db.execute("SELECT detection, vector FROM embeddings ORDER BY detection"),
        )
        parts = iter(lambda: rows.fetchmany(4096), [])
        return np.hstack([asked @ unpack(store, *zip(*part, strict=True)).T for part in parts])
