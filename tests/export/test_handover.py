"""export, verify, log and forget."""

import csv
import hashlib
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import toys
from abos.export.redaction import OUTLINE
from conftest import abos, refused, states


def ids(name):
    return [row["id"] for row in abos("list", "--json").rows if Path(row["path"]).name == name]


def folder_bytes(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def test_an_export_shows_only_the_chosen_person_and_names_no_other_file(drive):
    shutil.copy(drive / "a.png", drive / "twin.png")
    (drive / "broken.jpg").touch()
    abos("index", "drive", code=3)
    chosen = next(row for row in abos("list", "--json").rows if row["id"] == ids("a.png")[0])
    abos("export", "--id", chosen["id"], "--out", "out")
    source, still = (np.array(Image.open(path)) for path in (drive / "a.png", f"out/stills/{chosen['id']}.png"))
    x1, y1, x2, y2 = map(round, chosen["box"])
    person = np.ptp(source[y1:y2, x1:x2], axis=2) > 150
    assert (still[y1:y2, x1:x2] == source[y1:y2, x1:x2])[person].mean() > 0.9
    assert (still[y1 + 9, x1 - 3 : x1 + 1] == OUTLINE).all(1).any()
    still[y1 - 5 : y2 + 5, x1 - 5 : x2 + 5] = 128
    assert np.ptp(source, axis=2).max() > 150 and np.ptp(still, axis=2).max() < 70  # the other one's colours are gone
    assert not any(name in folder_bytes("out") for name in (b"b.png", b"c.png", b"twin", b"broken", b".abos"))
    described = json.loads(Path("out/export.json").read_text())
    assert described["coverage"] == {"indexed": 4, "partial": 0, "failed": 1, "skipped": 0, "missing": 0}
    assert described["log_head"] == abos("log", "--json").rows[-1]["hash"]
    assert described["candidates"][0]["sha256"] == hashlib.sha256((drive / "a.png").read_bytes()).hexdigest()
    assert all(path.stat().st_mode & 0o077 == 0 for path in [Path("out"), *Path("out").rglob("*")])
    if shutil.which("sha256sum"):
        subprocess.run(["sha256sum", "--strict", "-c", "SHA256SUMS"], cwd="out", check=True)

    abos("export", "--id", chosen["id"], "--out", "drive/whole", "--whole-scenes")
    assert (np.asarray(Image.open(f"drive/whole/stills/{chosen['id']}.png")) == source).all()
    abos("index", "drive/whole")
    assert {row["state"] for row in abos("status", "--json").rows if "whole" in row["path"]} == {"skipped"}
    assert "exists already" in refused("export", "--id", 1, "--out", "out")
    assert "no detection" in refused("export", "--id", 1, "--id", 99, "--out", "other")
    assert not list(Path().glob("*other*"))


def test_a_video_still_is_the_right_frame_and_the_csv_holds_no_formula(toy):
    path = toys.write_video(Path("d/x;=1+1,\n.ts"), toys.passers_by())
    Path("s.csv").write_text('path,camera,offset\nd,"=HYPERLINK(""x"")",-5')
    abos("index", "d", *toy, "--sources", "s.csv")
    chosen = next(row for row in abos("list", "--json").rows if row["frame"] == 125)
    abos("export", "--id", chosen["id"], "--out", "out", "--whole-scenes")
    still = np.asarray(Image.open(f"out/stills/{chosen['id']}.png")).astype(int)
    assert np.argmin([np.abs(still - pixels).mean() for _, pixels in toys.passers_by()][100:]) == 25
    with open("out/candidates.csv", encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["camera"], row["seconds"], row["clock_offset"]) == ('\'=HYPERLINK("x")', "12.5", "-5.0")
    assert row["path"] == str(path.resolve()).replace("\n", "\\n")


def test_a_changed_or_missing_source_is_flagged(drive):
    toys.save_scene(drive / "a.png", {5: (20, 20)})
    (drive / "b.png").unlink()
    abos("export", *(f"--id={ids(name)[0]}" for name in ("a.png", "b.png", "c.png")), "--out", "out", code=3)
    rows = json.loads(Path("out/export.json").read_text())["candidates"]
    assert [row["source_check"] for row in rows] == ["changed", "missing", "unchanged"]
    small = np.asarray(Image.open(Path("out", rows[0]["still"])))
    assert small.shape[1] < 40 and np.ptp(small, axis=2).max() < 70  # nobody could be looked for, so all is hidden


def remove_with_its_line(out):
    (out / "stills/1.png").unlink()
    lines = (out / "SHA256SUMS").read_text().splitlines(keepends=True)
    (out / "SHA256SUMS").write_text("".join(line for line in lines if "1.png" not in line))


@pytest.mark.parametrize(
    ("tamper", "verdict"),
    [
        (lambda out: (out / "candidates.csv").write_text("x"), "changed: candidates.csv"),
        (lambda out: (out / "stills/1.png").unlink(), "missing: stills/1.png"),
        (lambda out: (out / "stills/.extra").touch(), "added: stills/.extra"),
        (lambda out: (out / "link").symlink_to(".."), "added: link"),
        (lambda out: (out / "SHA256SUMS").write_text(""), "added: export.json"),
        (remove_with_its_line, "missing: stills/1.png"),
    ],
)
def test_verify_finds_any_difference(drive, tamper, verdict):
    abos("export", "--id", 1, "--id", 3, "--out", "out", "--whole-scenes")
    shutil.rmtree(".abos")
    assert "All 8 files agree" in abos("verify", "out").out
    tamper(Path("out"))
    assert verdict in abos("verify", "out", code=3).out
    assert "no SHA256SUMS" in refused("verify", "drive")


def test_the_log_shows_everything_and_any_alteration(drive):
    found = abos("search", "q.png", "--json", "--top", 2, "--reason", "case 12").rows
    abos("search", "q.png", "--min-similarity", 1, code=1)
    abos("export", "--id", 1, "--out", "out")
    abos("forget", "--all", "--yes")
    entries = abos("log", "--json").rows
    assert [entry["action"] for entry in entries] == ["index", "search", "search", "export", "forget"]
    assert all(entry["user"] and entry["time"] and entry["model"]["name"] == "toy" for entry in entries)
    (query,) = entries[1]["queries"]
    assert query["ids"] == [row["id"] for row in found] and entries[1]["reason"] == "case 12"
    assert query["views"][0]["sha256"] == hashlib.sha256(Path("q.png").read_bytes()).hexdigest()
    assert [entry["previous"] for entry in entries[1:]] == [entry["hash"] for entry in entries[:-1]]
    assert "no candidates" in abos("log").out
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute("UPDATE log SET entry = replace(entry, 'case 12', 'case 13')")
        db.execute("DELETE FROM log WHERE number = 4")
    assert "breaks at entry 2, 5" in abos("log", code=3).err


def traces(name):
    """Pieces of each embedding and of each picture."""
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db:
        query = "SELECT vector, jpeg FROM embeddings NATURAL JOIN thumbnails NATURAL JOIN detection_paths WHERE id = ?"
        rows = [db.execute(query, (number,)).fetchone() for number in ids(name)]
    return [piece for vector, jpeg in rows for piece in (vector[:16], jpeg[-40:-16])]


def test_forget_leaves_no_bytes_and_index_does_not_bring_the_file_back(drive):
    shutil.copy(drive / "a.png", drive / "twin.png")
    abos("index", "drive")
    abos("search", "q.png")
    Path(".abos/notes.txt").write_text("mine")
    pieces, kept, earlier = traces("a.png"), traces("b.png"), max(ids("twin.png"))
    pieces = [piece for piece in pieces if piece not in traces("c.png")]  # the same toy's pictures may end alike
    assert len(pieces) >= 3
    for left in ".index-0000.faiss.abc.part", "index-0000.faiss":  # by a killed writer, and by version 0.1.0
        Path(".abos", left).write_bytes(b"".join(pieces))
    assert len(abos("forget", "drive/a.png", "--dry-run").out.splitlines()) == 2
    assert "--yes" in abos("forget", "drive/a.png", code=2).err
    assert "nothing was erased" in refused("forget", "drive/a.png", "drive/su", "--yes")
    assert all(piece in folder_bytes(".abos") for piece in pieces)

    with closing(sqlite3.connect(".abos/abos.sqlite")) as idle:  # keeps the write-ahead log on disk
        idle.execute("SELECT 1 FROM meta").fetchall()
        abos("forget", "drive/a.png", "--yes")
        assert not any(piece in folder_bytes(".abos") for piece in [*pieces, b"twin.png"])
    assert len(abos("search", "q.png", "--json").rows) == 3
    assert all(piece in folder_bytes(".abos") for piece in kept)
    (drive / "a.png").rename(drive / "renamed.png")
    assert "Left out 2 files, forgotten earlier" in abos("index", "drive").err
    assert states()["renamed.png"]["state"] == "skipped" and len(abos("list", "--json").rows) == 3
    abos("index", "drive", "--include-forgotten")
    assert min(ids("renamed.png")) > earlier

    abos("forget", "--all", "--yes")
    assert not any(piece in folder_bytes(".abos") for piece in pieces + kept)
    assert abos("status", "--json").rows == []
    assert Path(".abos/notes.txt").read_text() == "mine" and len(list(drive.rglob("*.png"))) == 4
