"""What differs on other machines, as far as it can be shown on this one."""

import mimetypes
import os
import shutil
import subprocess
import sys
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from unittest.mock import patch

import pytest

import toys
from abos import Case
from abos.media.discovery import JUNCTION, signature, walk_files
from abos.store.shares import sqlite_uri
from abos_cli.review.server import make_app
from abos_models.devices import cores
from conftest import abos, refused, states


def test_an_old_sqlite_is_named_before_anything_is_made(drive, toy):
    with patch.multiple("sqlite3", sqlite_version="3.34.1", sqlite_version_info=(3, 34, 1)):
        for command in ["list"], ["index", "drive", *toy, "--store", "new"]:
            assert "has SQLite 3.34.1, and abos needs 3.35" in refused(*command)
    assert not Path("new").exists()


def test_on_windows_a_file_has_one_signature_by_path_and_when_open():
    same = {"st_size": 9, "st_mtime_ns": 200}
    under_3_11 = SimpleNamespace(**same, st_ctime_ns=100)
    by_path, when_open = (SimpleNamespace(**same, st_ctime_ns=ctime, st_birthtime_ns=100) for ctime in (100, 300))
    with patch("abos.media.discovery.sys", platform="win32"):
        assert signature(by_path) == signature(when_open) == signature(under_3_11)
    with patch("abos.media.discovery.sys", platform="darwin"):
        assert signature(by_path) != signature(when_open)


def test_on_windows_patterns_are_expanded_in_paths_and_nowhere_else(toy):
    for seed, name in enumerate(("a[1].png", "a1.png", "b.png", "c.bmp")):
        toys.save_scene(Path("d", name), {0: (20, 20)}, seed)
    with patch("abos_cli.commands.options.sys", platform="win32"):
        abos("index", "d/a[1].png", *toy)
        assert set(states()) == {"a[1].png"}
        abos("index", "d/*.png", "--reason", "d/*")
        assert set(states()) == {"a[1].png", "a1.png", "b.png"} and abos("log", "--json").rows[-1]["reason"] == "d/*"
        assert {row["query"] for row in abos("search", "d/?.*", "--json").rows} == {"d/b.png", "d/c.bmp"}
        abos("forget", "d/a*", "--yes")
        assert set(states()) == {"b.png"}
        assert "*.mp4 does not exist" in refused("index", "*.mp4")


def test_a_windows_junction_is_a_link_and_is_followed_only_if_named():
    toys.save_scene(Path("d/junction/a.png"), {})
    lstat = os.lstat

    def as_on_windows(path):
        status = lstat(path)
        return (
            SimpleNamespace(st_mode=status.st_mode, st_reparse_tag=JUNCTION) if path.endswith(b"junction") else status
        )

    with patch("os.lstat", as_on_windows):
        inside, named = (walk_files([Path(root)], "abos.sqlite") for root in ("d", "d/junction"))
    assert [each.state for each in inside.values()] == ["skipped"] and list(named) == [b"d/junction/a.png"]


def test_the_pages_scripts_are_typed_whatever_the_registry_says(drive):
    mimetypes.add_type("text/plain", ".js")
    client = make_app(Case(), 8000, "token", None, set()).test_client()
    with client.get("/token/main.js", base_url="http://localhost:8000") as response:
        assert response.mimetype == "text/javascript"


@pytest.mark.skipif(sys.platform != "linux", reason="it stands in for Linux's table of mounts")
def test_a_store_on_a_network_share_is_refused_and_footage_there_is_not(drive, toy):
    here = Path.cwd()
    mounts = "/", "ext4", f"{here}/the\\040nas", "nfs4", f"{here}/the\\040nas/disk", "xfs", drive, "cifs"
    Path("mounts").write_text(
        "".join(f"x {at} {kind} rw 0 0\n" for at, kind in zip(mounts[::2], mounts[1::2], strict=True))
    )
    shutil.copytree(".abos", "the nas/copied")
    with patch("abos.store.shares.LINUX_MOUNTS", Path("mounts")):
        assert "network share (nfs4)" in refused("index", "drive", *toy, "--store", "the nas/new")
        assert "network share" in refused("list", "--store", "the nas/copied")
        abos("index", "drive", *toy, "--store", "the nas/disk/new")
    assert not Path("the nas/new").exists()


def test_a_unc_path_makes_a_uri_without_a_host():
    assert sqlite_uri(PureWindowsPath(r"\\nas\cases\a b.sqlite")) == "file:////nas/cases/a%20b.sqlite"
    assert sqlite_uri(PureWindowsPath(r"C:\a.sqlite")) == "file:///C:/a.sqlite"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_cpu_quota_limits_the_cores(files, expected):
    Path("cpu").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    with patch("abos_models.devices.CGROUP", Path()), patch("os.sched_getaffinity", lambda _: range(64), create=True):
        assert cores() == expected


def test_a_signal_that_comes_while_ffmpeg_reads_through_python_is_not_lost(toy):
    toys.write_video(Path("v.mp4"), toys.passers_by())
    script = """
import signal, threading
from abos.media import video
from abos_cli.__main__ import main

def watch(self, file, plain=video._Nameless.__init__, sent=[]):
    plain(self, file)

    def seek(*where):
        if not sent and threading.current_thread() is threading.main_thread():
            sent.append(1)
            signal.raise_signal(signal.SIGTERM)
        return file.seek(*where)

    self._seek = seek

video._Nameless.__init__ = watch
main()
"""
    done = subprocess.run([sys.executable, "-c", script, "index", "v.mp4", *toy], capture_output=True, text=True)
    assert done.returncode == 143 and "interrupted" in done.stderr and "Traceback" not in done.stderr
