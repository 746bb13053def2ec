"""Nothing is lost: kills, a full disk, a second process, and damaged files."""

import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

import toys
from abos_cli.store.store import open_store
from conftest import COMMAND, abos, refused, spawn, states


def everything(store):
    commands = ["list"], ["status"], ["search", "--id", 1, "--top", 1000]
    return [abos(*command, "--json", "--store", store).rows for command in commands]


@pytest.fixture
def footage(toy):
    """A long video among pictures. Returns the command that indexes them, and the result of an unbroken run."""
    for seed in range(12):
        toys.save_scene(Path(f"d/{seed * 8:02}.png"), toys.crowd(seed), seed)
    toys.write_video(Path("d/50.mp4"), toys.passers_by(40))
    arguments = ["index", "d", *map(str, toy), "--fps", "10", "--device", "cpu"]
    abos(*arguments, "--store", "clean")
    return arguments, everything("clean")


def count(table):
    try:
        with closing(sqlite3.connect("file:.abos/abos.sqlite?mode=rw", uri=True)) as db:
            return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def test_fifty_kills_at_random_moments_lose_nothing(footage):
    arguments, clean = footage
    rng, frames = random.Random(0), []
    for kill in range(50):
        before = count("frames") + count("people")
        with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
            # The first kills fall while the store is being made, and the others while it is being filled.
            started = Path(".abos").exists if kill < 3 else lambda n=before: count("frames") + count("people") > n
            while process.poll() is None and not started():
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.02))
            process.kill()
        if count("meta"):
            assert abos("list", "--json").rows == clean[0][: count("detections")]
            frames.append(count("frames"))
        if count("frames") == 400 and count("detections") == len(clean[0]):  # a quick machine got through: once more
            shutil.rmtree(".abos")
    assert len({number for number in frames if 0 < number < 400}) > 10
    abos(*arguments)
    assert everything(".abos") == clean


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files, as Linux can")
@pytest.mark.parametrize("room", [10_000, 150_000, 1_500_000])
def test_a_full_disk_stops_the_run_clearly_and_loses_nothing(footage, room):
    import resource

    def fill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    arguments, clean = footage
    done = spawn(*arguments, preexec_fn=fill)
    assert done.code == 2 and done.err.count("\n") == 1, done.err
    if room > 1_000_000:
        assert "Coverage has gaps" in abos("search", "--id", 1).err
        assert states()["88.png"]["reason"].startswith("not read yet")
    abos(*arguments)
    assert everything(".abos") == clean


def test_searching_goes_on_while_indexing_does(footage):
    arguments, clean = footage
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not count("frames"):
            time.sleep(0.002)
        sizes = set()
        while process.poll() is None:
            sizes.add(len(abos("search", "--id", 1, "--json", "--every-detection", "--top", 1000).rows))
    assert process.returncode == 0 and min(sizes) < len(clean[0])
    assert everything(".abos") == clean


def test_a_second_writer_is_refused(drive):
    with open_store(Path(".abos").resolve(), write=True), patch("abos_cli.store.store.PATIENCE", 0.05):
        assert "another abos is writing" in refused("index", "drive")
        assert "another abos is writing" in refused("forget", "--all", "--yes")
        assert len(abos("search", "q.png", "--json").rows) == 5


@pytest.mark.parametrize("damage", ["absent", "empty", "cut", "flipped", "behind", "foreign"])
def test_a_damaged_faiss_file_is_rebuilt(drive, toy, damage):
    path = Path(".abos/index-0000.faiss")
    abos("search", "q.png")
    behind = path.read_bytes()
    toys.save_scene(drive / "d.png", {0: (60, 30)}, 4)
    abos("index", "drive")
    expected, whole = abos("search", "q.png", "--json").rows, path.read_bytes()
    abos("index", "drive/sub", *toy, "--store", "other")
    abos("search", "q.png", "--store", "other")
    versions = {"empty": b"", "cut": whole[:-40], "flipped": whole[:150] + bytes(8) + whole[158:], "behind": behind}
    versions["foreign"] = Path("other/index-0000.faiss").read_bytes()
    path.unlink() if damage == "absent" else path.write_bytes(versions[damage])
    assert abos("search", "q.png", "--json").rows == expected and len(expected) == 6
    assert path.read_bytes() == whole


def test_shards_answer_as_one_index(drive):
    for seed in range(6):
        toys.save_scene(drive / f"{seed}.png", toys.crowd(seed), seed)
    abos("index", "drive")
    abos("forget", "drive/1.png", "drive/2.png", "--yes")
    searches = [
        ("search", "q.png", "--json", "--top", top, *path) for top in (3, 99) for path in ([], ["--path", "[35].png"])
    ]
    expected = [abos(*search).rows for search in searches]
    with patch("abos_cli.store.vectors.SHARD", 4):
        assert [abos(*search).rows for search in searches] == expected


def test_a_store_is_private_and_needs_neither_checkpoint_nor_cache(drive, toy, monkeypatch):
    expected = abos("search", "q.png", "--json").rows
    assert all(path.stat().st_mode & 0o077 == 0 for path in [Path(".abos"), *Path(".abos").iterdir()])
    with monkeypatch.context() as changed:
        changed.setenv("ABOS_CACHE", "empty")
        changed.setenv("ABOS_STORE", str(Path(".abos").rename("moved")))
        assert abos("search", "q.png", "--json").rows == expected
        abos("index", toys.save_scene(Path("new.png"), {0: (60, 30)}))
        assert not Path("empty").exists()
    Path("moved").rename(".abos")
    Path(".abos/encoder.onnx").write_bytes(b"damaged")
    assert "missing or damaged" in refused("search", "q.png")
    assert "give its file as --model" in refused("index", "drive")
    abos("index", "drive", *toy)
    assert len(abos("search", "q.png", "--json").rows) == 6


def test_a_newer_or_damaged_record_is_refused_and_left_alone(drive):
    path = Path(".abos/abos.sqlite")
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    for content, cause in (path.read_bytes(), "format version 99"), (b"not a database" * 99, "cannot use the store"):
        path.write_bytes(content)
        for command in ["list"], ["index", "drive"], ["forget", "--all", "--yes"]:
            assert cause in refused(*command)
        assert path.read_bytes() == content
