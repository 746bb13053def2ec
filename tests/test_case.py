"""`import abos`."""

import io
import json
import logging
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageFile

import abos
import toys
from conftest import EXAMPLES
from conftest import abos as command

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="there, torch and FAISS cannot share a process")


@pytest.fixture
def case(drive):
    toys.write_video(drive / "v.mp4", toys.passers_by())
    shutil.copy(drive / "a.png", drive / "copy.png")
    Path("s.csv").write_text("path,camera,start\nv.mp4,gate,2026-03-14 15:00:00\n")
    with abos.Case() as case:
        case.index(drive, sources="s.csv")
        yield case


def as_json(value):
    def plain(other):
        if isinstance(other, datetime):
            return other.isoformat(timespec="milliseconds" if other.microsecond else "seconds")
        return str(other) if isinstance(other, Path) else vars(other)

    return json.loads(json.dumps(value, default=plain))


def test_attributes_are_the_json_keys(case):
    for name, objects in ("search", case.search("q.png")), ("list", case.iter_detections()), ("status", case.status()):
        rows = command(name, *["q.png"] * (name == "search"), "--json").rows
        assert len(rows) >= 5
        for row, found in zip(rows, objects, strict=True):
            for key, value in row.items():
                assert as_json(getattr(found, key)) == (
                    pytest.approx(value, abs=1e-6) if type(value) is float else value
                )


def test_methods_log_as_commands_do(case, drive, toy_reranker):
    shutil.copytree(".abos", "twin")
    for arguments in (
        ["index", "drive", "--fps", 3],
        ["search", "q.png", "--id", 1, "--combine", "--camera", "gate", "--after", "2026-03-14 15:00:02"],
        ["export", "--id", 1, "--out", "out"],
        ["forget", "drive/a.png", "--yes"],
        ["upgrade", *toy_reranker],
    ):
        command(*arguments, "--store", "twin", "--reason", "why")
    shutil.rmtree("out")
    case.index("drive", fps=3, reason="why")
    case.search("q.png", ids=[1], combine=True, camera="gate", after=datetime(2026, 3, 14, 15, 0, 2), reason="why")
    case.export(np.array([1]), "out", reason="why")
    assert [file.path.name for file in case.forget("drive/a.png", reason="why")] == ["a.png", "copy.png"]
    assert case.upgrade(toy_reranker[1], reason="why").model == case.model
    ours, theirs = (
        [entry | dict.fromkeys(("time", "hash", "previous")) for entry in log]
        for log in (case.log(), command("log", "--json", "--store", "twin").rows)
    )
    assert ours == theirs and len(ours) == 7
    assert abos.verify("out")
    Path("out/extra").touch()
    assert not abos.verify("out") and abos.verify("out").differences == {"extra": "added"}


def test_a_query_may_be_a_path_a_file_an_image_or_an_array(case):
    image, exif = Image.open("q.png"), Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=exif)
    backwards = np.array(image)[..., ::-1].copy()
    queries = "q.png", Path("q.png"), io.BytesIO(Path("q.png").read_bytes()), image.convert("RGBA")
    answers = case.search(*queries, Image.open("turned.png"), backwards[..., ::-1]).answers
    assert len(answers) == 6 and len({tuple((c.id, c.similarity) for c in a.candidates) for a in answers}) == 1
    assert "<picture>" in command("log").out
    first = next(case.iter_detections())
    assert case.search(np.array(Image.open(first.path)), box=np.array(first.box))[0].similarity > 0.99


def test_detections_are_parallel_arrays(case):
    found, rows = case.detections(), list(case.iter_detections())
    assert found.ids.tolist() == [row.id for row in rows] and found.paths.tolist() == [row.path for row in rows]
    assert found.frames.tolist() == [-1 if row.frame is None else row.frame for row in rows]
    np.testing.assert_array_equal(found.seconds, np.array([row.seconds for row in rows], float))
    np.testing.assert_allclose(found.boxes, [row.box for row in rows], atol=1e-4)
    np.testing.assert_allclose(found.confidences, [row.confidence for row in rows], atol=1e-6)
    cosines = {c.rowid: c.cosine for c in case.search(ids=found.ids[:1], top=100, every_detection=True)}
    assert found.embeddings @ found.embeddings[0] == pytest.approx([cosines[row.rowid] for row in rows], abs=1e-5)
    case.forget(everything=True)
    assert not len(case.detections()) and case.detections().embeddings.shape == (0, 16)


def test_a_model_finds_and_embeds_what_a_store_holds(drive, toy):
    model, stored = abos.Model.load(toy[1]), abos.Case().detections()
    assert {"name": model.name, "sha256": model.sha256} == abos.Case().model
    found, rows = model.detect(drive / "a.png"), stored.paths == drive / "a.png"
    assert len(found) == 2
    np.testing.assert_allclose(found.boxes, stored.boxes[rows], atol=0.1)
    np.testing.assert_allclose(
        model.embed(Image.open(drive / "a.png"), found.boxes), stored.embeddings[rows], atol=2e-3
    )
    assert model.embed("q.png").shape == (1, 16)
    assert model.embed(toys.scene({}), model.detect(toys.scene({})).boxes).shape == (0, 16)
    for boxes, cause in (
        ([1, 2, 3, 4], "rows of four"),
        ([[120, 40, 22, 56]], "nothing"),
        ([[500, 0, 600, 9]], "nothing"),
    ):
        with pytest.raises(abos.AbosError, match=cause):
            model.embed(drive / "a.png", boxes)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: abos.Case("nowhere"), "no store at"),
        (lambda: abos.Case("nowhere", create=True).index(), "no paths"),
        (lambda: abos.Case("new", create=True).search("q.png"), "nothing has been indexed"),
        (lambda: abos.Case().index("drive", device="gpu"), "one of auto"),
        (lambda: abos.Case().search(np.zeros((9, 9, 3))), "uint8"),
        (lambda: abos.Case().search(np.zeros((9, 9), np.uint8)), "height, width, 3"),
        (lambda: abos.Case().search("q.png", top=0), "at least 1"),
        (lambda: abos.Case().export([], "nowhere"), "at least one"),
        (lambda: abos.Case().forget(), "PATHs to forget"),
        (lambda: abos.Case().forget("drive", confirm=lambda files: False), "nothing was erased"),
        (lambda: abos.Model.load("q.png"), "not a safetensors file"),
    ],
)
def test_bad_input_raises_and_changes_nothing(drive, call, cause):
    with pytest.raises(abos.AbosError, match=cause):
        call()
    assert len(abos.Case().detections()) == 5 and not Path("nowhere").exists()


def test_an_unusable_query_raises_unless_it_may_be_skipped_and_is_logged_either_way(case):
    with pytest.raises(abos.AbosError, match=r"gone\.jpg: cannot read it"):
        case.search("q.png", "gone.jpg", sheet="sheet.png")
    assert not Path("sheet.png").exists()
    results = case.search("q.png", "gone.jpg", skip_unusable=True, top=2)
    assert len(results) == 2 and [label for label, _ in results.failed] == ["gone.jpg"]
    assert [(len(entry["queries"]), entry["failed"]) for entry in case.log()[-2:]] == [
        (n, ["gone.jpg"]) for n in (0, 1)
    ]


def test_a_summary_progress_and_notes_tell_how_a_run_went(drive, toy, caplog):
    (drive / "empty.jpg").touch()
    Path("s.csv").write_text("path,camera\nelsewhere,gate\n")
    steps, case = [], abos.Case("new", create=True)
    assert case.model is None and not len(case.detections())
    logging.getLogger("abos").handlers = [caplog.handler]
    with caplog.at_level(logging.INFO, "abos"):
        summary = case.index(drive, "gone", model=toy[1], sources="s.csv", progress=steps.append)
    assert (summary.states, summary.detections, summary.frames) == ({"indexed": 3, "failed": 1}, 5, 3)
    assert summary.troubled == [(drive / "empty.jpg", "failed", "empty")] and not summary.complete
    assert summary.absent == [Path("gone").resolve()]
    assert (
        set(caplog.messages)
        == set(summary.unused_sources)
        == {"s.csv, line 2: elsewhere fits none of these files; it is kept for later ones"}
    )
    assert [step.share for step in steps] == sorted(step.share for step in steps)
    assert (steps[0], steps[-1]) == (abos.Progress(0, 0, 4, 0), abos.Progress(1, 4, 4, 3))


def test_threads_share_a_case_and_it_follows_an_upgrade_by_another_program(case):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: list(case.search("q.png")), range(8)))
    assert answers == [answers[0]] * 8 and all(entry["intact"] for entry in case.log())
    command("upgrade", "--model", "default")
    assert list(case.search("q.png")) == list(abos.Case().search("q.png")) != answers[0]


def test_the_programs_own_pillow_settings_neither_hide_damage_nor_limit_pictures(drive, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    Path("cut.jpg").write_bytes(toys.save_scene(Path("whole.jpg"), {0: (20, 10)}).read_bytes()[:-300])
    summary = abos.Case().index("cut.jpg", toys.save_scene(Path("whole.tif"), {}))
    assert summary.states == {"partial": 1, "indexed": 1}
    assert ImageFile.LOAD_TRUNCATED_IMAGES is True and Image.MAX_IMAGE_PIXELS == 100


GUEST = """
import importlib, logging, os, pkgutil, sys, warnings

import abos
assert not {"numpy", "PIL", "sqlite3", "typer", "rich"} & sys.modules.keys()

import av, cv2, faiss, numpy, onnxruntime
from PIL import Image, ImageFile

def settings():
    pillow = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, dict(Image.OPEN), list(warnings.filters)
    threads = cv2.getNumThreads(), faiss.omp_get_max_threads()
    return pillow, threads, av.logging.get_level(), dict(os.environ), logging.root.level, list(logging.root.handlers)

Image.init()
faiss.omp_set_num_threads(3)
before = settings()
for module in pkgutil.walk_packages(abos.__path__, "abos."):
    importlib.import_module(module.name)
assert all(getattr(abos, name).__name__ == name for name in abos.__all__) and settings() == before

abos.store.vectors.SHARD, abos.store.vectors.FIRST = 8, 2
case = abos.Case("guest", create=True)
assert case.index("drive", model=sys.argv[1], device="cpu").states == {"indexed": 6, "partial": 1}
case.export([case.search("q.png", every_detection=True, sheet="s.png", report="r.html")[0].id], "out")
assert list(case.folder.glob("*.faiss")) and settings() == before and not {"typer", "rich"} & sys.modules.keys()
"""


def test_the_library_prints_nothing_and_leaves_other_libraries_settings_alone(case, drive, toy):
    pillow_heif.from_pillow(Image.fromarray(toys.scene({1: (20, 20)}))).save(drive / "phone.heic")
    (drive / "cut.jpg").write_bytes(toys.save_scene(Path("whole.jpg"), {0: (20, 10)}).read_bytes()[:-300])
    done = subprocess.run([sys.executable, "-c", GUEST, toy[1]], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_command_line_is_parsed_before_numpy_loads():
    """Or `--help` would be slow, and it would be too late to limit NumPy's threads."""
    code = "import sys, abos_cli.app; sys.exit(' '.join({'numpy', 'PIL', 'cv2', 'av'} & sys.modules.keys()) or 0)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""


def test_the_library_example_finds_the_red_jacket():
    done = subprocess.run([sys.executable, EXAMPLES / "library.py", "out"], capture_output=True, text=True, check=True)
    lines = done.stdout.splitlines()
    hers = [f"frame-{number}.jpg" for number in (424, 488, 552, 616, 680, 744)]
    assert all(line.split()[1] in hers for line in lines[1:6]) and lines[7].split()[-1] in hers
    x1, y1, x2, y2 = json.loads(lines[8].partition(": ")[2])
    assert lines[6].endswith("True") and x1 < 380 < x2 and y1 < 230 < y2


def test_given_boxes_replace_the_detectors_and_are_never_ignored_in_silence(toy):
    a, b = (toys.save_scene(Path(f"in/{name}.png"), {0: (20, 30), 1: (90, 40)}, seed) for seed, name in enumerate("ab"))
    case, box = abos.Case(create=True), [toys.box_at(20, 30)]
    for _ in range(2):
        case.index("in", model=toy[1], boxes={a: box})
    found = case.detections()
    assert found.boxes[found.paths == a.resolve()].tolist() == box and len(found) == 3
    video = toys.write_video(Path("in/v.mp4"), toys.passers_by())
    for boxes, cause in (
        ({b: box}, "with other boxes already"),
        ({a: [[20, 30, 10, 10]]}, "holds nothing of the picture"),
        ({a: [[1, 2], [3]]}, "rows of four numbers"),
        ({"elsewhere.png": box}, "not among the paths"),
        ({video: box}, "v.mp4"),
    ):
        with pytest.raises(abos.AbosError, match=cause):
            case.index("in", boxes=boxes)


def test_a_vector_finds_what_its_picture_does_and_a_bad_one_is_refused(drive, toy):
    case, vectors = abos.Case(), abos.Model.load(toy[1]).embed(["q.png", toys.scene({})])
    by_vector, by_picture = case.search(vectors=3 * vectors[:1], sheet="s.png"), case.search("q.png")
    assert [each.id for each in by_vector] == [each.id for each in by_picture] and vectors.shape == (2, 16)
    for bad in [1, 2], [0] * 16, [float("nan")] * 16:
        with pytest.raises(abos.AbosError, match="16 finite numbers"):
            case.search(vectors=[bad])


def test_the_arrays_agree_with_the_rows_on_sightings_cameras_and_times(toy):
    toys.write_video(Path("in/v.mp4"), toys.passers_by())
    toys.save_scene(Path("in/a.png"), {0: (20, 30)})
    Path("t.csv").write_text("path,camera,start\nv.mp4,gate,2026-03-14 15:00:00\n")
    (case := abos.Case(create=True)).index("in", model=toy[1], sources="t.csv")
    columns, rows = case.detections().columns(), list(case.iter_detections())
    assert columns["sighting_id"].tolist() == [row.sighting_id or -1 for row in rows]
    assert columns["time"].tolist() == [row.time for row in rows] and any(columns["time"])
    assert set(columns["camera"]) == {"gate", None} and {x.shape for x in columns.values()} == {(len(rows),)}
