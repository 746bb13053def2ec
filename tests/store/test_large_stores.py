"""The FAISS index and large stores. Its files are made small here, so that there are many."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import toys
from abos import Case
from abos.search import Filters, calibrate, scope_of
from abos.search.retrieve import Retriever
from abos.store import Reader, erasure
from abos.store.database import open_store
from abos.store.vectors import Vectors, embeddings_of_rows, refresh_index
from abos_models.pictures import unit
from conftest import abos, count, empty_store, film

SEARCHES = [
    ("--top", 3),
    ("--top", 99, "--every-detection"),
    ("--path", "[35].png"),
    ("--camera", "gate", "--after", "2026-03-14 15:00:03", "--before", "2026-03-14 15:00:11", "--every-detection"),
]


def answers():
    return [abos("search", "q.png", "--json", *search).rows for search in SEARCHES]


def index_files():
    return {path.name: path.read_bytes() for path in Path(".abos").glob("*.faiss")}


@pytest.fixture
def exact(drive):
    """The answers from a single file. From then on the store has a file for every eight detections."""
    for seed in range(6):
        toys.save_scene(drive / f"{seed}.png", toys.crowd(seed), seed)
    toys.write_video(drive / "v.mp4", toys.passers_by())
    Path("s.csv").write_text("path,camera,start\nv.mp4,gate,2026-03-14 15:00:00\n")
    abos("index", drive, "--sources", "s.csv")
    expected = answers()
    assert all(expected) and list(index_files()) == ["index-0000.faiss"]
    Path(".abos/index-0000.faiss").unlink()
    with patch.multiple("abos.store.vectors", SHARD=8, FIRST=2):
        yield expected


def test_many_files_answer_as_one_does_and_are_built_once(exact):
    assert answers() == exact and len(index_files()) == 7
    with patch("abos.store.vectors.Shard.build", side_effect=AssertionError):
        assert answers() == exact
        with patch("abos.store.shard_file.MAPPED", 1):
            assert answers() == exact
    assert {row["seconds"] for row in exact[3]} == {n / 2 for n in (*range(6, 17), 20, 21, 22)}


def test_indexing_writes_each_file_as_it_fills(exact, toy):
    abos("index", "drive", *toy, "--store", "new")
    assert len(list(Path("new").glob("*.faiss"))) == 6


@pytest.mark.parametrize("damage", ["absent", "empty", "cut", "flipped", "unreadable", "foreign", "copied"])
def test_a_damaged_file_is_made_again(exact, damage):
    answers()
    path = Path(".abos/index-0001.faiss")
    whole, date = path.read_bytes(), path.stat().st_mtime
    versions = {"empty": b"", "cut": whole[:-40], "flipped": whole[:150] + bytes(8) + whole[158:], "copied": whole}
    versions |= {"foreign": index_files()["index-0002.faiss"], "unreadable": bytes(4) + whole[4:]}
    path.unlink() if damage == "absent" else path.write_bytes(versions[damage])
    if damage == "unreadable":
        os.utime(path, (date, date))
    assert answers() == exact
    assert path.read_bytes()[:-8] == whole[:-8] and path.stat().st_mtime % 2 == 0


def test_a_busy_writer_does_not_keep_a_search_from_answering(exact):
    with open_store(Path(".abos").resolve(), write=True):
        assert answers() == exact and not index_files()


def test_forgetting_leaves_no_code_behind_and_an_earlier_file_is_not_believed(exact):
    answers()
    earlier = index_files()
    abos("forget", "drive/a.png", "drive/1.png", "drive/2.png", "--yes")
    after, now = answers(), index_files()
    assert {row["id"] for row in exact[1]} - {row["id"] for row in after[1]} == {1, 2, *range(9, 15)}
    assert len(now["index-0001.faiss"]) < len(earlier["index-0001.faiss"])
    for name, content in earlier.items():
        Path(".abos", name).write_bytes(content)
    assert answers() == after
    abos("forget", "--all", "--yes")
    assert not index_files()


def fill(store, embeddings, walk):
    """One video, with ten people in each frame who stay for `walk` frames. Returns each detection's row."""
    frames = [
        [(30 * place, 0, x) for place, x in enumerate(part)] for part in np.split(embeddings, len(embeddings) // 10)
    ]
    with patch("conftest.track_video"):
        film(store, "crowd.mp4", frames)
    store.db.execute("UPDATE detections SET sighting = id - frame % ? * 10", (walk,))
    store.db.execute("""
        INSERT INTO sightings (id, content, detections, clearest, fixed)
        SELECT sighting, content, count(*), sighting, 0 FROM detections GROUP BY sighting
    """)
    return np.array([0, *(row for (row,) in store.db.execute("SELECT sighting FROM detections ORDER BY id"))])


@pytest.mark.parametrize("noise", [0.002, 0.5])  # at the first, 8 bits cannot tell a crowd's members apart
def test_sightings_come_in_exact_order_and_pass_a_filter_by_any_of_their_views(toy, noise):
    rng = np.random.default_rng(0)
    crowds = rng.normal(size=(12, 16))
    with empty_store(toy) as store, patch.multiple("abos.store.vectors", SHARD=1250, FEW=1, FIRST=16):
        looks = np.repeat(crowds[rng.integers(12, size=(100, 1, 10))], 6, axis=1).reshape(-1, 16)
        owners = fill(store, unit(looks + noise * rng.normal(size=looks.shape)), walk=6)
        refresh_index(store)
        for query, share in zip(unit(crowds[:3]).astype(np.float32), (1, 0.3, 0.01), strict=True):
            among = rng.random(len(owners)) < share
            rows = np.unique(owners[1:][among[1:]])
            order = np.argsort(-(embeddings_of_rows(store, rows.tolist()) * query).sum(1).clip(-1, 1), kind="stable")
            vectors = Vectors(store, among if share < 1 else None)
            assert [row for row, _ in vectors.ranked(query)] == rows[order].tolist()
            assert len(vectors) == len(rows) and not vectors.to_save


@pytest.mark.parametrize("saved", [False, True])
def test_a_region_and_a_confidence_take_the_same_from_the_index_as_from_the_database(toy, saved):
    rng = np.random.default_rng(0)
    with empty_store(toy) as store, patch.multiple("abos.store.vectors", SHARD=70, FEW=1):
        fill(store, unit(rng.normal(size=(300, 16))), walk=3)
        corners, sizes = rng.integers(1, 60, size=(2, 300, 2))
        rows = np.column_stack([corners, corners + sizes, rng.integers(70, 80, 300) / 100, range(1, 301)])
        query = "UPDATE detections SET (x1, y1, x2, y2, confidence) = (?, ?, ?, ?, ?) WHERE id = ?"
        store.db.executemany(query, rows.tolist())
        store.db.execute("DELETE FROM detections WHERE id % 7 = 0 AND id != sighting")
        if saved:
            refresh_index(store)
        everyone = list(Reader(store).detections())
        for (a, b, c, d), least in ((20, 30, 50, 45), 0), ((40, 40, 44, 44), 0.73), ((0, 0, 1e300, 1e300), 0.79):
            expected = [
                found.id
                for found in everyone
                for x1, y1, x2, y2 in [found.box]
                for shared in [max(0, min(x2, c) - max(x1, a)) * max(0, min(y2, d) - max(y1, b))]
                if (a <= (x1 + x2) / 2 <= c and b <= (y1 + y2) / 2 <= d) or shared >= (c - a) * (d - b) / 2
                if found.confidence >= least
            ]
            with Case().listing(region=(a, b, c, d), min_confidence=least) as listing:
                assert [row.id for row in listing] == expected and 10 < len(expected) < 100
        assert len(index_files()) == 5 * saved


def test_rows_are_counted_rightly_after_most_ids_have_been_forgotten(toy):
    with empty_store(toy) as store:
        store.db.execute("INSERT INTO sqlite_sequence VALUES ('detections', 3000000)")
        fill(store, unit(np.random.default_rng(0).normal(size=(600, 16))), walk=2)
        assert len(Vectors(store, None)) == 300


def test_what_a_search_built_is_not_saved_if_it_was_forgotten_meanwhile(exact):
    with open_store(Path(".abos").resolve()) as store:
        with store.transaction("DEFERRED"):
            vectors = Vectors(store, None)
            assert len(vectors)
        abos("forget", "drive/a.png", "--yes")
        after = index_files()
        vectors.save_if_free()
    assert vectors.to_save and index_files() == after


def test_beside_torch_on_macos_faiss_runs_in_another_process_and_gives_the_same_rows(exact):
    program = """
import sys, abos, abos.store.faiss_process
abos.store.faiss_process.may_clash = lambda: True
for _ in range(2):
    print([row.id for row in abos.Case().search("q.png", top=3)], "faiss" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == (f"{[row['id'] for row in exact[0]]} False\n" * 2, "")


def test_a_plain_search_and_a_new_file_read_no_table_from_end_to_end(exact, drive, toy):
    toys.save_scene(drive / "new.png", {4: (50, 50)})
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(statements.append)
        return db

    with patch("sqlite3.connect", traced):
        abos("index", drive / "new.png", *toy)
        abos("search", "q.png")
    with closing(connect(".abos/abos.sqlite")) as db:
        asked = {text for text in statements if text.lstrip().startswith(("SELECT", "UPDATE", "DELETE"))}
        steps = {row[3] for text in asked for row in db.execute(f"EXPLAIN QUERY PLAN {text}")}
    tables = "detections", "embeddings", "detection_paths", "files", "contents", "thumbnails", "sightings", "slots"
    scans = {
        step for step in steps if step.startswith("SCAN") and step.split()[1] in tables and "_with_gaps" not in step
    }
    assert len(asked) > 20 and not scans


def test_a_large_store_forgets_without_being_rewritten_and_no_bytes_stay(toy):
    rng = np.random.default_rng(0)
    with empty_store(toy) as store:
        for name in range(12):
            film(
                store,
                f"secret-{name}-video.mp4",
                [[(40 * n, 0, rng.normal(size=16)) for n in range(5)] for _ in range(12)],
            )
        store.db.execute(
            "UPDATE thumbnails SET jpeg = CAST(substr(jpeg, 1, 200) || randomblob(16) || substr(jpeg, 217) AS BLOB)"
        )
        calibrate(store)
    abos("mark", "her", "--accept", "200,400")

    def pieces(content):
        with closing(sqlite3.connect(".abos/abos.sqlite")) as db:
            query = "SELECT vector, substr(jpeg, 201, 16) FROM embeddings NATURAL JOIN thumbnails, detections"
            rows = db.execute(f"{query} WHERE id = detection AND content = ?", (content,)).fetchall()
            query = "SELECT slots.vector FROM sightings JOIN slots ON slots.id = sightings.vector WHERE content = ?"
            rows += db.execute(query, (content,)).fetchall()
        return [f"secret-{content - 1}-video".encode(), *(piece for row in rows for piece in row)]

    with patch("abos.store.erasure.LARGE", 0), patch("abos.store.vectors.SHARD", 100):
        for content, rewritten in (4, False), (5, False), (6, True), (3, False):  # the third passes a quarter
            gone, kept, before = pieces(content), pieces(7), index_files()
            with patch("abos.store.erasure._vacuum", wraps=erasure._vacuum) as vacuum:
                abos("forget", f"secret-{content - 1}-video.mp4", "--yes")
            left = b"".join(path.read_bytes() for path in Path(".abos").iterdir())
            assert vacuum.called == rewritten and not any(x in left for x in gone) and all(x in left for x in kept)
            assert content != 5 or {name for name, _ in before.items() ^ index_files().items()} == {"index-0002.faiss"}
            with open_store(Path(".abos")) as store:
                assert store.value("PRAGMA integrity_check") == "ok"
                found = {key for key, _ in Vectors(store, None).ranked(unit(np.ones(16, np.float32)))}
            assert found == {row.row for row in Case().iter_detections()} and Case().subject("her").accepted == [400]
    abos("forget", "--all", "--yes")
    abos("index", toys.save_scene(Path("new.png"), {0: (20, 20)}))
    assert count("embeddings") == 1 and abos("list", "--json").rows[0]["id"] == 721


def test_filters_lists_and_coverage_are_the_same_from_the_catalogue_as_file_by_file(toy):
    rng, rows = np.random.default_rng(0), ["path,camera,start,zone"]
    for n in range(24):
        toys.save_scene(Path(f"d/{n}.png"), toys.crowd(n) if n % 5 else {}, n)
        start = "" if n % 7 == 0 else f"2026-03-14 {rng.integers(13, 16)}:00:{rng.integers(60):02}"
        rows.append(f"{n}.png,{['gate', 'yard', ''][n % 3]},{start},{['+01:00', 'UTC', '+01:00'][n % 3]}")
    Path("s.csv").write_text("\n".join(rows))
    abos("index", "d", *toy, "--sources", "s.csv")
    limits = [f"2026-03-14 {hour}:00:{rng.integers(60):02}{zone}" for hour in (12, 13, 14, 15) for zone in ("", "Z")]
    filters = [
        (),
        ("--camera", "yard"),
        ("--after", "14:10", "--before", "14:20"),
        *((side, x) for x in limits for side in ("--after", "--before")),
    ]

    def everything():
        commands = [("status", "--coverage"), *(("list", "--sightings", *each) for each in filters)]
        return [(done.rows, done.err) for done in (abos(*command, "--json", code=None) for command in commands)]

    with patch("abos.search.filters.FEW_FILES", 0):
        quick = everything()
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute("UPDATE files SET place = NULL")
    assert quick == everything() and len({len(rows) for rows, _ in quick}) > 6


def test_a_period_takes_the_same_of_catalogued_videos_as_of_each_by_itself(toy):
    rng = np.random.default_rng(0)
    with empty_store(toy) as store:
        for name in range(8):
            film(store, f"{name}.mp4", [[(6 * n, 0, rng.normal(size=16))] for n in range(6)])
        store.db.execute("UPDATE contents SET recorded = '[[0, 3]]', untimed = iif(id = 8, 'no timestamps', NULL)")
        store.db.execute("UPDATE files SET start = datetime('2026-03-14', (5 * id) || ' hours') WHERE id != 7")
        calibrate(store)
    limits = "2026-03-13", "2026-03-14 10:00:01", "2026-03-14 12:30", "2026-03-15 01:00:02Z", "2026-03-18"
    periods = [{side: limit} for limit in limits for side in ("after", "before")]
    periods += [{"after": after, "before": before} for after, before in pairwise(limits)]

    def everything():
        results = (Case().search(ids=[1], top=99, every_detection=True, **period) for period in periods)
        return [([row.id for row in found], found.remarks, found.uncovered) for found in results]

    quick = everything()
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute("UPDATE files SET place = NULL")
    assert quick == everything() and len({len(ids) for ids, *_ in quick}) > 5


def test_videos_that_were_indexed_side_by_side_are_told_apart_before_faiss_is_asked(toy):
    with empty_store(toy) as store:
        for name in "abc":
            film(store, f"{name}.mp4", [[(6 * n, 0, np.ones(16))] for n in range(6)])
        # As after a skim: the first video has row ids on both sides of the second's.
        store.db.executescript("""
            UPDATE detections SET content = 1, frame = frame + 50 WHERE content = 3;
            UPDATE detection_paths SET file = 1 WHERE file = 3; UPDATE sightings SET content = 1 WHERE content = 3;
        """)
        calibrate(store)
        scope = scope_of(reader := Reader(store), Filters(path=["a.mp4"]))
        assert scope.rowids[7] and sorted(Retriever(reader, scope).nearest(np.ones(16))) == [1, 13]


def test_the_status_of_very_many_files_lists_the_gaps_and_looks_for_a_sample(drive):
    (drive / "empty.jpg").touch()
    abos("index", drive, code=3)
    (drive / "a.png").unlink()
    with patch.multiple("abos.store.reader", MANY_FILES=2, LOOKED_FOR=9):
        done = abos("status")
        assert len(abos("status", "--json").rows) == 4
    assert (
        "empty.jpg" in done.out and "b.png" not in done.out and "4 files: 3 indexed, 1 failed. 5 detections" in done.err
    )
    assert "1 are missing" in done.err
