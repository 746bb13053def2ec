"""`abos search`: queries, outputs and refusals."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import toys
from conftest import COMMAND, abos, empty_store, film, refused, spawn


def names(rows):
    return [Path(row["path"]).name for row in rows]


def test_rows_follow_the_contract_and_top_may_exceed_the_gallery(drive):
    rows = abos("search", "q.png", "--json", "--top", 10**30).rows
    assert len(rows) == len(abos("list", "--json").rows) == 5
    assert sorted(names(rows[:2])) == ["a.png", "c.png"]
    assert [row["similarity"] for row in rows] == sorted((row["similarity"] for row in rows), reverse=True)
    first = next(row for row in rows if row["path"] == str(drive / "a.png"))
    assert first["box"] == pytest.approx(toys.box_at(20, 20), abs=6)
    assert (first["query"], first["frame"], first["seconds"]) == ("q.png", None, None)


def test_several_queries_are_answered_apart_or_combined(drive):
    toys.save_crop(Path("r.png"), 2)
    apart = abos("search", "q.png", "r.png", "--json").rows
    assert [(row["query"], row["rank"]) for row in apart] == [(q, r) for q in ("q.png", "r.png") for r in range(1, 6)]
    combined = abos("search", "q.png", "r.png", "--combine", "--json").rows
    sums = {row["id"]: sum(r["similarity"] for r in apart if r["id"] == row["id"]) for row in apart}
    assert [row["id"] for row in combined] == sorted(sums, key=sums.get, reverse=True)


def test_results_come_as_paths_or_a_table_and_a_floor_cuts_them(drive):
    assert sorted(abos("search", "q.png", "--paths").out.splitlines()) == sorted(map(str, drive.rglob("*.png")))
    assert abos("search", "q.png", "--paths", "-0", "--top", 2).raw.count(b".png\0") == 2
    table = abos("search", "q.png")
    assert len(table.out.splitlines()) == 7 and "abos mark" in table.err
    assert not any(word in (table.out + table.err).lower() for word in ("match", "identif", "%", "\x1b"))
    assert len(abos("search", "q.png", "--json", "--min-similarity", 0.7).rows) == 2
    assert not abos("search", "q.png", "--min-similarity", 1, code=1).raw


def test_the_sheet_needs_no_source_is_private_and_is_never_indexed(drive):
    drive.rename("unplugged")
    for _ in range(2):
        rows = abos("search", "q.png", "--sheet", "unplugged/sheet.png", "--json").rows
    assert all(row["missing"] for row in rows)
    sheet = np.asarray(Image.open("unplugged/sheet.png")).astype(int)
    shirts = [np.abs(sheet[50, x] - toys.COLOURS[0]).max() < 40 for x in range(60, sheet.shape[1], 114)]
    assert shirts == [True, True, True, False, False, False]  # the query, and then five candidates
    assert Path("unplugged/sheet.png").stat().st_mode & 0o077 == 0
    abos("index", "unplugged")
    assert len(abos("list", "--json").rows) == 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give a QUERY"),
        ("nowhere.jpg", "No such file"),
        ("drive", "Is a directory"),
        ("cut.jpg", "damaged"),
        ("empty.jpg", "empty"),
        ("notes.txt", "not a picture"),
        ("-", "empty"),
        ("drive/a.png", "it shows 2 people"),
        ("drive/a.png --box 500,0,600,100", "192 wide and 128 high"),
        ("drive/a.png --box 120,40,22,56", "not a width and height"),
        ("drive/a.png --box 1,2,3", "four numbers"),
        ("drive/a.png --box 0,0,nan,9", "--box"),
        ("q.png q.png --box 0,0,9,9", "exactly one QUERY"),
        ("q.png --at 3", "still picture"),
        ("--id 99", "no detection"),
        (f"--id {10**30}", "no detection"),
        ("q.png --top 0", "--top"),
        ("q.png --min-similarity 80", "between -1 and 1"),
        ("q.png --store nowhere", "no store at"),
        ("q.png --sheet q.png", "not made by abos"),
        ("q.png --sheet nowhere/s.png", "does not exist"),
        ("q.png --json --paths", "not both"),
        ("q.png --camera gate", "no camera gate"),
        ("q.png --after 03/04/2026", "could be"),
    ],
)
def test_bad_input_gets_one_clear_line(drive, arguments, cause):
    whole = toys.save_scene(Path("cut.jpg"), {0: (20, 20)}).read_bytes()
    Path("cut.jpg").write_bytes(whole[: len(whole) * 2 // 3])
    Path("empty.jpg").touch()
    Path("notes.txt").write_text("seen at noon")
    assert cause in refused("search", *arguments.split())
    assert not Path("nowhere").exists()


def test_one_bad_query_does_not_stop_the_others(drive):
    done = abos("search", "nowhere.jpg", "q.png", "--json", code=3)
    assert len(done.rows) == 5 and "nowhere.jpg" in done.err


def test_a_gallery_without_people_gives_no_candidates_and_says_so(toy):
    Path("empty").mkdir()
    assert "no files" in abos("index", "empty", *toy).err
    assert "holds no people" in abos("search", toys.save_crop(Path("q.png"), 0), "--sheet", "s.png", code=1).err
    assert abos("list", "--json").rows == abos("status", "--json").rows == []


@pytest.mark.parametrize("output", [(), ("--json",), ("--paths",)])
def test_a_closed_pipe_ends_the_command_quietly(drive, output):
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([*COMMAND, "search", "--id", "1", *output], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, done.stderr) == (0, b"")


def imported(*arguments):
    done = spawn(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.code == 0
    return {line.split("|")[-1].strip() for line in done.err.splitlines()}


def test_help_loads_nothing_heavy_and_a_cpu_needs_no_torch(drive, toy):
    for arguments in ["--help"], ["index", "--help"], ["eval", "--help"]:
        modules = imported(*arguments)
        assert "typer" in modules and not modules & {"torch", "numpy", "faiss", "cv2", "PIL", "onnxruntime", "av"}
    shutil.rmtree(".abos")
    for arguments in ["index", "drive", *toy, "--device", "cpu"], ["search", "q.png"]:
        modules = imported(*arguments)
        assert "onnxruntime" in modules and "torch" not in modules
        assert ("faiss.loader" in modules) == (arguments[0] == "search")
    assert not imported("index", "drive", *toy) & {"torch", "cv2", "PIL", "onnxruntime", "av"}  # nothing has changed


def test_the_runtime_keeps_no_device_id_and_no_reports(drive):
    home = Path("home").resolve()
    home.mkdir()
    bare = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT", "PYTHONPATH") if name in os.environ}
    assert spawn("search", "q.png", env=bare | {"HOME": str(home)}).code == 0
    assert not list(home.iterdir())


def test_sorting_by_time_goes_by_a_sightings_entry_and_not_by_its_best_view(toy):
    wanted, other = np.eye(16)[:2]
    walker = [[(10 + n, 10, wanted + 0.1 * (7 - n) * other)] for n in range(8)]  # the best view is the last
    walker[3].append((150, 60, wanted))
    with empty_store(toy) as store:
        film(store, "v.mp4", walker)
    rows = abos("search", "--id", 5, "--sort", "time", "--json").rows
    assert [(row["sighting"]["first_frame"], row["frame"]) for row in rows] == [(0, 7), (3, 3)]
