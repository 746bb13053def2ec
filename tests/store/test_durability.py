"""The store tells the truth about what it erased, exported and could not read, and a search waits for no writer."""

import hashlib
import os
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
from abos import Case
from abos.store import audit, open_store
from conftest import COMMAND, abos, everything, refused, states

POSIX = pytest.mark.skipif(os.name != "posix", reason="signals")


def heed_signals():
    """A test run in the background inherits that they are ignored."""
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


def record():
    return closing(sqlite3.connect(".abos/abos.sqlite", isolation_level=None))


def store_bytes():
    return b"".join(path.read_bytes() for path in Path(".abos").iterdir())


def test_a_forgotten_file_stays_out_though_it_was_not_reached_or_has_grown(drive):
    toys.save_scene(drive / "late.png", {4: (50, 50)})
    content = toys.write_video(drive / "v.ts", toys.passers_by(2)).read_bytes()
    abos("index", "drive/v.ts")
    with patch("abos.index.indexer.Indexer.run", side_effect=KeyboardInterrupt):
        abos("index", "drive", code=130)
    abos("forget", "drive/late.png", "drive/v.ts", "drive/b.png", "--yes")
    (drive / "v.ts").write_bytes(content * 2)
    toys.save_scene(drive / "b.png", {5: (50, 50)})
    said = abos("index", "drive").err
    assert "Left out 2 files" in said and "b.png was forgotten, but holds other content now" in said
    assert [states()[name]["detections"] for name in ("late.png", "v.ts", "b.png")] == [0, 0, 1]


def test_forgetting_all_leaves_no_name_from_a_piped_list_or_a_table(toy):
    listed = [toys.save_scene(Path(f"d/witness-{n}.png"), {0: (20, 20)}, n) for n in range(3)]
    piped = b"".join(os.fsencode(path) + b"\0" for path in listed)
    Path("s.csv").write_text("path,camera\nwitness-1.png,Phone")
    abos("index", "-", *toy, "--sources", "s.csv", stdin=piped)
    abos("forget", "--all", "--yes")
    assert b"witness-" not in store_bytes()
    assert abos("log", "--json").rows[0]["listed"] == {"count": 3, "sha256": hashlib.sha256(piped).hexdigest()}


@POSIX
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_an_export_that_is_ended_is_logged_and_leaves_nothing(drive, name):
    script = (
        "import time, abos.export.folder as e, abos_cli.__main__ as m;"
        "e.sha256_of = lambda _: print(flush=True) or time.sleep(60); m.main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, "export", "--id=1", "--out=to/out"], stdout=-1, preexec_fn=heed_signals
    ) as process:
        process.stdout.readline()
        assert len(abos("log", "--json").rows) == 1 and list(Path("to").rglob("*.png"))  # one at work is left alone
        process.send_signal(getattr(signal, name))
    assert bool(os.listdir("to")) == (name == "SIGKILL")
    entry = abos("log", "--json").rows[-1]
    assert (entry["action"], entry["ids"], entry["finished"], entry["intact"]) == ("export", [1], False, True)
    assert not os.listdir("to") and not list(Path(".abos").glob("entry-*"))


def test_a_search_answers_during_a_long_write_and_is_logged_once(drive):
    with record() as db:
        db.execute("BEGIN IMMEDIATE")
        for reason in "first", "second":
            assert len(abos("search", "q.png", "--json", "--reason", reason).rows) == 5
        assert [(row["reason"], row["hash"]) for row in abos("log", "--json").rows[1:]] == [
            ("first", None),
            ("second", None),
        ]
    with patch.object(Path, "unlink", side_effect=KeyboardInterrupt):  # chained, and then killed
        abos("status", code=130)
    abos("search", "q.png", "--reason", "third")
    assert [(row["number"], row["reason"]) for row in abos("log", "--json").rows[1:]] == [
        (2, "first"),
        (3, "second"),
        (4, "third"),
    ]


def test_a_forget_that_was_held_up_is_completed_and_says_so(drive):
    with record() as db, patch("abos.store.database.BUSY_TIMEOUT", 0):
        db.execute("BEGIN")
        db.execute("SELECT * FROM meta").fetchall()
        assert "their bytes remain" in abos("forget", "drive/sub", "--yes", code=2).err
    said = abos("forget", "drive/sub", "--yes").err
    assert "complete now" in said and "nothing was erased" not in said and b"c.png" not in store_bytes()


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (
            "UPDATE embeddings SET vector = zeroblob(length(vector)) WHERE detection = 1",
            "embedding of id 1 (drive/a.png)",
        ),
        (
            "UPDATE embeddings SET vector = CAST(x'ffff' || substr(vector, 3) AS BLOB) WHERE detection = 1",
            "embedding of id 1",
        ),
        ("UPDATE embeddings SET vector = substr(vector, 4) WHERE detection = 3", "embedding of id 3"),
        ("UPDATE thumbnails SET jpeg = substr(jpeg, 1, 400) WHERE detection = 4", "thumbnail of id 4"),
        ("UPDATE meta SET value = CAST(x'ff' || value AS TEXT) WHERE key = 'model_info'", "model's settings"),
    ],
)
def test_damage_in_the_database_is_named_and_repair_mends_it(drive, toy, damage, named):
    before = everything(".abos")
    with record() as db:
        db.execute(damage)
    said = abos("search", "q.png", "--sheet", "s.png", code=2).err
    assert named in said and "`abos repair`" in said
    abos("repair", *toy)
    abos("search", "q.png", "--sheet", "s.png")
    assert everything(".abos") == before


def test_a_picture_cannot_be_mended_without_its_source(drive):
    before = abos("search", "--id", 1, "--json").rows
    with record() as db:
        db.execute("UPDATE thumbnails SET jpeg = x'00' WHERE detection = 1")
        db.execute("UPDATE embeddings SET vector = x'00' WHERE detection IN (1, 3)")
    drive.rename("unplugged")
    assert "forget them: 1" in abos("repair", code=3).err
    assert abos("search", "q.png", "--json").rows
    Path("unplugged").rename(drive)
    assert "Mended 1 detection" in abos("repair").err
    assert abos("search", "--id", 1, "--json").rows[1]["cosine"] == before[1]["cosine"]


def test_a_read_only_store_can_be_looked_at(drive):
    commands = [[name, "--json"] for name in ("status", "list", "log")]
    before, content = [abos(*command).rows for command in commands], store_bytes()
    with patch("os.access", lambda *_: False):  # permissions would not stop a test that runs as root
        assert [abos(*command).rows for command in commands] == before
        assert "read-only" in refused("search", "q.png")
    assert store_bytes() == content


@POSIX
def test_ctrl_c_during_start_up_leaves_no_traceback(drive):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    for module in "typer", "numpy", "onnxruntime":
        with subprocess.Popen(
            [*COMMAND, "search", "-"], stdin=-1, stderr=-1, text=True, env=environment, preexec_fn=heed_signals
        ) as process:
            next(line for line in process.stderr if module in line)
            process.send_signal(signal.SIGINT)
            time.sleep(0.05)
            assert "Traceback" not in process.communicate()[1]
        assert process.returncode == 130


def test_a_copy_of_the_store_leaves_an_export_under_way_alone(drive):
    (unfinished := Path("out.part").resolve()).mkdir()
    with open_store(Path(".abos").resolve()) as store, audit.begun(store, "export", None, unfinished):
        shutil.copytree(".abos", "copy")
        assert Case("copy").log()[-1]["action"] == "index" and unfinished.exists()
    assert Case("copy").log()[-1]["finished"] is False
