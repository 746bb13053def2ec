import hashlib
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from filelock import FileLock

import toys
from abos.index.sightings import track_video
from abos.media.frames import FrameRef
from abos.media.stills import thumbnail
from abos.store.database import open_store
from abos.store.files import Files, Rules
from abos.store.writer import FrameResult, Outcome, Writer
from abos_cli.app import run
from abos_models.encoder import People
from abos_models.errors import has_extra
from abos_models.pictures import unit

os.environ["OMP_NUM_THREADS"] = "1"  # before torch loads: the toy model then trains alike on any number of cores

EXAMPLES = Path(__file__).parent.parent / "examples"
COMMAND = [sys.executable, "-m", "abos_cli"]
WITH_TORCH = "yolox", "embedder", "geometry", "losses", "memory_attention", "network", "runtimes", "training", "recipes"

collect_ignore = [] if has_extra("torch") else [f"models/test_{name}.py" for name in WITH_TORCH]


@dataclass
class Done:
    code: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def rows(self):
        return [json.loads(line) for line in self.raw.splitlines()]


def spawn(*arguments, stdin=b"", **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, **options)
    return Done(done.returncode, done.stdout, done.stderr.decode())


def abos(*arguments, stdin=b"", code=0):
    """Run the command, in this process where torch and FAISS can share one, and check its exit code, if given."""
    if not has_extra("torch") and {"train", "--float32", "cuda", "mps"} & set(map(str, arguments)):
        pytest.skip("needs torch")
    if sys.platform == "darwin":
        done = spawn(*arguments, stdin=stdin)
    else:
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin))):
            returned = run(list(map(str, arguments)))
        out.flush()
        done = Done(returned, out.buffer.getvalue(), err.getvalue())
    assert code in (done.code, None), done.err
    return done


def refused(*arguments, stdin=b""):
    """The one line with which the command declines to run."""
    done = abos(*arguments, stdin=stdin, code=2)
    assert not done.raw
    assert done.err.startswith("abos: ") and done.err.count("\n") == 1, done.err
    return done.err


def states(*arguments):
    return {Path(row["path"]).name: row for row in abos("status", "--json", *arguments).rows}


def count(table):
    try:
        with closing(sqlite3.connect("file:.abos/abos.sqlite?mode=rw", uri=True)) as db:
            return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def empty_store(model):
    """The default store, open for writing."""
    Path("nothing").mkdir()
    abos("index", "nothing", *model)
    return open_store(Path(".abos").resolve(), write=True)


def film(store, name, frames, start=None, camera="gate"):
    """Enter and track a made-up video of two frames a second, which has no file.

    It is 400 pixels wide. A person is (x, y, embedding); whatever stands at y = 9 is detected with doubt. `start` is
    in seconds after 15:00.
    """
    writer, jpeg = Writer(store), thumbnail(toys.scene({}, (8, 8)))
    with store.transaction():
        file, content = Files(store).attach(Path(name).absolute(), "0", hashlib.sha256(name.encode()).hexdigest(), None)
        if start is not None:
            Rules(store).set(file, "camera", camera)
            Rules(store).set(file, "start", (datetime(2026, 3, 14, 15) + timedelta(seconds=start)).isoformat())
        writer.begin_video(content, 2, 0)
        for number, frame in enumerate(frames):
            boxes = np.array([toys.box_at(x, y) for x, y, _ in frame], np.float32).reshape(-1, 4)
            people = People(
                boxes, np.where(boxes[:, 1] == 9, 0.1, 1), unit(np.array([view for *_, view in frame]).reshape(-1, 16))
            )
            found = FrameResult(number, number / 2, FrameRef(0, 0, 0), False, True, people, (jpeg,) * len(frame))
            writer.add_frame(content, replace(found, size=(400, 200)))
        writer.finish(content, Outcome("indexed", None, length=len(frames) / 2))
    track_video(store, content, None)


def everything(store):
    commands = ["list"], ["status"], ["search", "--id", 1, "--top", 1000]
    return [abos(*command, "--json", "--store", store).rows for command in commands]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with patch.dict(os.environ, ABOS_CACHE=str(tmp_path_factory.mktemp("cache"))):
        for name in "ABOS_STORE", "ABOS_DATA", "FORCE_COLOR":
            os.environ.pop(name, None)
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory):
    """The toy world, as a data set in COCO's format."""
    return toys.write_coco(tmp_path_factory.mktemp("toy") / "data", range(24))


@pytest.fixture(scope="session")
def toy_run(tmp_path_factory):
    """For the tests of training: a folder with the toy world's data and recipe, and the run that `abos train` made.

    With $ABOS_TOYS it is that folder, which lasts from one test run to the next.
    """
    folder = Path(os.environ.get("ABOS_TOYS") or tmp_path_factory.mktemp("toy"))
    with FileLock(folder / "run.lock"):  # pytest's processes share the folder
        if not (folder / "data").exists():
            toys.write_coco(folder / "data", range(24))
        if not (folder / "run/model.safetensors").exists():
            (folder / "toy.toml").write_text(toys.RECIPE)
            arguments = "--root", folder / "data", "--out", folder / "run", "--device", "cpu", "--resume"
            abos("train", "--recipe", folder / "toy.toml", *arguments)
    return folder


@pytest.fixture(scope="session")
def toy():
    """Arguments that choose the toy model. Its weights are committed, since training rounds differently on each CPU."""
    return "--model", toys.MODELS / "toy.safetensors"


@pytest.fixture(scope="session")
def toy_reranker():
    """The toy model, and a re-ranker on top of it."""
    return "--model", toys.MODELS / "reranker.safetensors"


@pytest.fixture(scope="session")
def other_toy():
    """Another toy model, whose embeddings have another length."""
    return "--model", toys.MODELS / "other.safetensors"


@pytest.fixture
def drive(toy):
    """Three toy pictures, indexed into the default store, and a query for person 0."""
    toys.save_scene(Path("drive/a.png"), {0: (20, 20), 1: (120, 40)}, 1)
    toys.save_scene(Path("drive/b.png"), {2: (30, 50)}, 2)
    toys.save_scene(Path("drive/sub/c.png"), {0: (140, 10), 3: (40, 60)}, 3)
    toys.save_crop(Path("q.png"), 0)
    abos("index", "drive", *toy)
    return Path("drive").resolve()


@pytest.fixture(scope="session")
def indexed_examples(tmp_path_factory):
    store = tmp_path_factory.mktemp("examples") / "store"
    abos("index", EXAMPLES / "gallery", "--store", store)
    return store


@pytest.fixture
def example_store(indexed_examples):
    """The example gallery, indexed by the shipped model, as the default store."""
    shutil.copytree(indexed_examples, ".abos")


@pytest.fixture
def recipe(toy_run):
    """Writes a variation of the toy recipe, and returns the arguments that train by it."""

    def write(text, name="r", root=toy_run / "data"):
        Path(f"{name}.toml").write_text(f"extends = {json.dumps(str(toy_run / 'toy.toml'))}\n{text}")
        return ["train", "--recipe", f"{name}.toml", "--root", str(root), "--device", "cpu"]

    return write


@pytest.fixture
def two_cameras(toy):
    """Person 0 passes the gate at 14:00:00 and 14:00:10, and the yard a minute later. Person 1 passes each once."""
    toys.write_video(Path("drive/gate_20260314_140000.mp4"), toys.passers_by())
    toys.write_video(Path("drive/yard_20260314_140100.mp4"), ((now, x[:, ::-1]) for now, x in toys.passers_by()))
    Path("s.csv").write_text("path,zone\n{camera}_{start}.mp4,+01:00\n")
    abos("index", "drive", *toy, "--sources", "s.csv")
    toys.save_crop(Path("q.png"), 0)
    return abos("list", "--sightings", "--json").rows


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path and not os.environ.get("CI"):
        pytest.skip("needs Chromium on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=quiet) as opened:
        yield opened
