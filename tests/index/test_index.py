"""`abos index`: what becomes of each file, on the first run and on later ones."""

import hashlib
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

import toys
from conftest import abos, refused, states

HOSTILE = [
    "[bold]x[red].png",
    "\x1b[2Jx.png",
    "line\nbreak.png",
    "=cmd|' calc'!A1.png",
    "街 é.png",
    "a\u202egnp.png",
    "\udcff.png",
]


def listed():
    return abos("list", "--json").rows


def embedded():
    """How many people have ever been embedded."""
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db:
        return db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'detections'").fetchone()[0]


def test_a_second_run_reads_only_new_and_changed_files(drive):
    before = listed()
    assert "Read 0 new or changed files" in abos("index", "drive").err
    toys.save_scene(drive / "new.png", {4: (50, 50)})
    os.utime(drive / "a.png", (0, 0))
    assert "Read 2 new or changed files" in abos("index", "drive", "drive/sub").err
    assert listed()[:5] == before and embedded() == 6
    assert states()["a.png"]["sha256"] == hashlib.sha256((drive / "a.png").read_bytes()).hexdigest()


def test_copies_are_embedded_once_and_listed_under_each_path(drive):
    shutil.copy(drive / "a.png", drive / "copy.PNG")
    abos("index", "drive")
    assert embedded() == 5
    assert len({row["id"] for row in listed()}) == 7
    rows = abos("search", "q.png", "--json", "--min-similarity", 0.7).rows
    assert sorted(row["copies"] for row in rows) == [[], [str(drive / "copy.PNG")]]


def test_an_unplugged_drive_loses_nothing_and_a_moved_one_keeps_its_ids(drive):
    (drive / "notes.txt").write_text("seen at noon")
    abos("index", "drive")
    before = listed()
    drive.rename("elsewhere")
    assert "marked missing" in abos("index", "drive", code=3).err
    assert {row["state"] for row in states().values()} == {"missing"}
    assert len(abos("search", "q.png", "--json").rows) == 5
    Path("elsewhere/a.png").rename("elsewhere/renamed.png")
    abos("index", "elsewhere")
    assert [(row["id"], row["box"]) for row in listed()] == [(row["id"], row["box"]) for row in before]
    assert [row["state"] for row in states().values()] == ["indexed", "skipped", "indexed", "indexed"]
    assert embedded() == 5


def test_other_content_at_a_path_keeps_the_earlier_detections(drive):
    path = toys.save_scene(drive / "d.bmp", {4: (50, 50)})
    abos("index", "drive")
    first, stamp, earlier = path.read_bytes(), path.stat(), listed()[-1]
    toys.save_scene(path, {5: (100, 20)})
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))  # the same size and date, as a second drive may have
    abos("index", "drive")
    assert [row["state"] for row in abos("status", "--json").rows if row["path"] == str(path)] == ["missing", "indexed"]
    assert listed()[-2] == earlier | {"missing": True}
    assert not abos("search", "--id", earlier["id"], "--top", 1, "--paths").raw
    path.write_bytes(first)
    abos("index", "drive")
    assert listed()[-2] == earlier and listed()[-1]["missing"] and embedded() == 7


def test_every_file_gets_a_state_and_a_reason(drive):
    picture = toys.save_scene(drive / "wrong-suffix.txt", {0: (20, 10)}, format="JPEG").read_bytes()
    secret = toys.write_video(Path("secret.ts"), toys.passers_by(1)).resolve()
    contents = {
        "cut.jpg": ("partial", picture[:-300]),
        "header.jpg": ("failed", picture[:100]),
        "empty.jpg": ("failed", b""),
        "error-page.jpg": ("failed", b"<html>404</html>"),
        "recorder.dav": ("failed", b"DHAV" + bytes(range(256)) * 20),
        "unknown.xyz": ("failed", bytes(range(256)) * 20),
        "camera.nef": ("failed", picture + b"raw"),
        "playlist.mp4": (
            "failed",
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{secret}\n#EXT-X-ENDLIST\n".encode(),
        ),
        "concat.avi": ("failed", b"ffconcat version 1.0\nfile a.png\n"),
        "list.m3u8": ("skipped", f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1,\n{secret}\n".encode()),
        "notes.txt": ("skipped", b"seen at noon"),
        "scan.pdf": ("skipped", b"%PDF-1.4 " + picture * 5),
        "Thumbs.db": ("skipped", b"\xd0\xcf\x11\xe0" + picture * 5),
        "empty.txt": ("skipped", b""),
        "cars.txt": ("skipped", b"BMW, blue, seen at noon by the gate of the yard"),
        "README": ("skipped", b"plug in and play\n"),
        "player.exe": ("skipped", b"MZ\0\0"),
        "._a.png": ("skipped", b"\0\5\26\7" + bytes(50)),
        ".DS_Store": ("skipped", b"\0\0\0\1Bud1"),
    }
    for name, (_, content) in contents.items():
        (drive / name).write_bytes(content)
    with zipfile.ZipFile(drive / "more.zip", "w") as archive:
        archive.write(secret)
    (drive / "loop").symlink_to(drive)
    (drive / "outside.ts").symlink_to(secret)
    (drive / "dangling.jpg").symlink_to("nowhere")
    os.mkfifo(drive / "pipe.jpg")
    expected = {name: state for name, (state, _) in contents.items()} | {"more.zip": "failed"}
    expected |= dict.fromkeys(("loop", "outside.ts", "dangling.jpg", "pipe.jpg"), "skipped")
    expected |= dict.fromkeys(("a.png", "b.png", "c.png", "wrong-suffix.txt"), "indexed")
    for _ in range(2):
        assert "failed: drive/empty.jpg: empty" in abos("index", "drive", code=3).err
        assert {name: row["state"] for name, row in states().items()} == expected
    assert all(bool(row["reason"]) == (row["state"] != "indexed") for row in states().values())
    assert {name for name, row in states().items() if row["detections"]} == {
        "a.png",
        "b.png",
        "c.png",
        "wrong-suffix.txt",
        "cut.jpg",
    }
    assert "Coverage has gaps: 10 files" in abos("search", "q.png", "--json").err
    (drive / "empty.jpg").write_bytes(picture + b"copied at last")
    abos("index", "drive/empty.jpg")
    assert [row["state"] for row in abos("status", "--json").rows if row["path"].endswith("empty.jpg")] == ["indexed"]


def test_an_unreadable_folder_is_a_gap_until_it_can_be_read(drive):
    def deny(path, listdir=os.listdir):  # permissions would not stop a test that runs as root
        if os.path.basename(os.fsdecode(path)) == "sub":
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    with patch("os.listdir", deny):
        abos("index", "drive", code=3)
    assert states()["sub"]["reason"] == "cannot be opened: Permission denied" and len(listed()) == 5
    abos("index", "drive")
    assert "sub" not in states()


def test_hostile_names_stay_text(drive):
    for seed, name in enumerate(HOSTILE):
        toys.save_scene(drive / name, {0: (20, 20)}, seed + 10)
    (drive / "\x1b]0;title\x07.jpg").touch()
    shown = [
        abos("index", "drive", code=3),
        abos("status"),
        abos("list"),
        abos("search", "q.png", "--sheet", "s.png"),
        abos("log"),
    ]
    assert not set("\x1b\x07\u202e") & set("".join(done.out + done.err for done in shown))
    assert "[bold]x[red].png" in shown[1].out and "line\\nbreak.png" in shown[1].out and "街 é.png" in shown[1].out
    assert all(Path(row["path"]).exists() for row in listed())
    paths = abos("search", "q.png", "--paths", "-0").raw.split(b"\0")[:-1]
    assert len(paths) == 10 and all(map(os.path.exists, paths))
    assert "--paths -0" in abos("search", "q.png", "--paths", code=2).err


@pytest.mark.parametrize("listing", [b"drive/a.png\0drive/sub\0", b'\xef\xbb\xbfdrive/a.png \r\n\r\n"drive/sub"'])
def test_paths_are_read_from_stdin_by_line_or_by_nul(drive, toy, listing):
    abos("index", "-", "--store", "店", *toy, stdin=listing)
    assert set(states("--store", "店")) == {"a.png", "c.png"}


def test_refusals_change_nothing(drive, toy):
    before = listed()
    assert "does not exist" in refused("index", "nowhere")
    assert "does not exist" in refused("index", "nowhere", "--store", "new")
    assert "being indexed" in refused("index", ".")
    assert "holds other files" in refused("index", "q.png", "--store", "drive")
    assert "was made with the model toy" in refused("index", "drive", "--model", "default")
    assert "neither a model file" in refused("index", "drive", "--model", "nothing")
    assert "--fps" in refused("index", "drive", "--fps", "nan")
    assert listed() == before and not Path("new").exists()


def test_a_store_inside_the_gallery_is_not_indexed(drive, toy):
    for _ in range(2):
        abos("index", "drive", "--store", "drive/case", *toy)
    assert set(states("--store", "drive/case")) == {"a.png", "b.png", "c.png"}
