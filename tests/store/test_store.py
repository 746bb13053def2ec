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
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

import toys
from abos.store.database import DamageError, open_store
from abos.store.embeddings import pack, pack_view, unpack
from abos_models.pictures import unit
from conftest import COMMAND, abos, count, everything, refused, spawn, states


@pytest.fixture
def footage(toy):
    """A long video among pictures. Returns the command that indexes them, and the result of an unbroken run."""
    for seed in range(12):
        toys.save_scene(Path(f"d/{seed * 8:02}.png"), toys.crowd(seed), seed)
    toys.write_video(Path("d/50.mp4"), toys.passers_by(40))
    arguments = ["index", "d", *map(str, toy), "--fps", "10", "--device", "cpu"]
    abos(*arguments, "--store", "clean")
    return arguments, everything("clean")


def test_fifty_kills_at_random_moments_lose_nothing(footage):
    arguments, clean = footage
    rng, frames = random.Random(0), []
    for kill in range(50):
        before = count("frames") + count("detections")
        with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
            # The first kills fall while the store is being made, and the others while it is being filled.
            started = Path(".abos").exists if kill < 3 else lambda n=before: count("frames") + count("detections") > n
            while process.poll() is None and not started():
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.02))
            process.kill()
        if count("meta"):
            listed = [row | {"sighting_id": None} for row in abos("list", "--json").rows]  # tracking lags behind
            assert listed == [row | {"sighting_id": None} for row in clean[0][: count("detection_paths")]]
            frames.append(count("frames"))
        if count("frames") == 400 and count("detection_paths") == len(
            clean[0]
        ):  # a quick machine got through: once more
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
    with open_store(Path(".abos").resolve(), write=True), patch("abos.store.database.LOCK_TIMEOUT", 0.05):
        assert "another abos is writing" in refused("index", "drive")
        assert "another abos is writing" in refused("forget", "--all", "--yes")
        assert len(abos("search", "q.png", "--json").rows) == 5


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
    next(Path(".abos").glob("embedder-*.onnx")).write_bytes(b"damaged")
    assert "missing or damaged" in refused("search", "q.png")
    assert "give its file as --model" in refused("index", "drive")
    abos("index", "drive", *toy)
    assert len(abos("search", "q.png", "--json").rows) == 6


def test_a_newer_or_damaged_database_is_refused_and_left_alone(drive):
    path = Path(".abos/abos.sqlite")
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    for content, cause in (path.read_bytes(), "format version 99"), (b"not a database" * 99, "cannot use the store"):
        path.write_bytes(content)
        for command in ["list"], ["index", "drive"], ["forget", "--all", "--yes"]:
            assert cause in refused(*command)
        assert path.read_bytes() == content


@pytest.mark.parametrize("dimensions", [16, 256, 1024])
def test_embeddings_of_stills_and_of_views_come_back_side_by_side_and_damage_shows(dimensions):
    store, rng = SimpleNamespace(dimensions=dimensions), np.random.default_rng(dimensions)
    given = unit(rng.normal(size=(200, dimensions))).astype(np.float32)
    packed = [(pack, pack_view)[rng.integers(2)](embedding) for embedding in given]
    assert set(map(len, packed)) == {2 * dimensions, dimensions + 2}
    assert np.abs(unpack(store, range(200), packed) @ given.T - given @ given.T).max() < 0.04 / dimensions**0.5
    view = pack_view(given[0])
    for damaged in view[:-1], bytes(len(view)), b"\xff\xff" + view[2:], view[:2] + b"\x7f" * dimensions, None:
        with patch("abos.store.embeddings.Reader"), pytest.raises(DamageError):
            unpack(store, [1, 2], [view, damaged])
