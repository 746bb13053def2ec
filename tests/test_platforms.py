"""What differs on other machines, as far as it can be shown on this one."""

from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import toys
from abos.media.discovery import signature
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
