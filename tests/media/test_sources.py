"""The sources table: how it is read, and how its rows are kept as rules."""

import csv
import io
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import toys
from abos.index.rules import unused_rows
from abos.media.sources import read_sources
from abos_models.errors import AbosError
from conftest import abos, states

TABLE = "path,camera,start,zone,offset\ngate/v.mp4,Gate é,2026-03-14 15:09:26,Europe/Paris,-90.5\n"


def source_from(text, encoding="utf-8"):
    Path("s.csv").write_bytes(text.encode(encoding))
    files = [Path("/drive/gate/v.mp4"), Path("/drive/yard/v.mp4")]
    table = read_sources(Path("s.csv"))
    assert not unused_rows(table, files)
    return {name: value for row in table.rows for name, value in row.cells.items() if value is not None}


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", ";").replace(".5", ",5").replace("2026-03-14", "14.03.2026"),
        TABLE.replace("Gate é", "Gate\N{NO-BREAK SPACE}é").replace("-90.5", "-9.05E+01"),
        TABLE.replace("path,camera,start,zone,offset", "File,Camera ID,Start date/time,TZ,Offset (sec)"),
        TABLE.replace("offset", "Offset [ms]").replace("-90.5", "-90500").replace("15:09:26", "15-09-26"),
        TABLE.replace("start", "Date,Start time")
        .replace("14 15", "14,15")
        .replace("camera", "Camera no.,Camera")
        .replace(",Gate", ",7,Gate"),
        "sep=,\nCase 12, cameras\n\n" + TABLE + ",,,,\n\n",
        TABLE.replace("path,camera,start,zone,offset", "File Name, Camera, Start time, Time zone, Clock offset (s)"),
        TABLE.replace("2026-03-14 15:09:26", "3/14/2026 3:09:26 PM").replace("gate/v", ".\\Gate\\V"),
        TABLE.replace("2026-03-14 15:09:26", '"14 Mar 2026, 15:09:26"').replace("-90.5", "-0:01:30.5"),
        "path,camera,start,zone,offset,notes\ngate,Gate é,,Europe/Paris,-90.5,x\ngate/v.mp4,,2026-03-14T15:09:26\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert source_from(text) == {
        "camera": "Gate é",
        "start": "2026-03-14T15:09:26",
        "zone": "Europe/Paris",
        "offset": -90.5,
    }


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2026-03-14", "03/04/2026", "line 2.*could be 04 March or 03 April"),
        ("2026-03-14", "14/03/26", "four-digit year"),
        ("2026-03-14 ", "", "full date"),
        (" 15:09:26", "", "time of day"),
        ("2026-03-14 15:09:26", "46095.63", "line 2"),
        ("2026-03-14 15:09:26", "2026-10-25 02:30:00", "clocks changed"),
        ("15:09:26", "15:09:26 IST", "not a date and time"),
        ("Europe/Paris", "CST", "not a time zone"),
        ("Europe/Paris", "../../etc/passwd", "not a time zone"),
        ("-90.5", "1:30", "unclear"),
        ("-90.5", "+0100", "looks like a time zone"),
        ("-90.5", "5 fortnights", "unclear"),
        ("15:09:26", "09:00-10:00", "could be a range"),
        ("-90.5", '"1,234"', "unclear"),
        ("-90.5", "-90,5", "do not fit the headings"),
        ("gate/v.mp4", "v.mp4", "one start time fits both"),
        ("path,", "where,", "no row of headings"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(AbosError, match=cause):
        source_from(TABLE.replace(old, new))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(encoding):
    with pytest.raises(AbosError, match="CSV UTF-8"):
        source_from(TABLE, encoding)


@pytest.mark.parametrize("seed", range(30))
def test_any_table_gives_back_its_values(seed):
    rng = random.Random(seed)
    names = ["Gate", "a;b", 'the "yard"', "x, y", "=1+1", "é|街"]
    rows = [
        {
            "path": f"d/{n}.mp4",
            "camera": rng.choice(names),
            "offset": rng.randint(-999, 999),
            "rotation": 90 * rng.randrange(4),
        }
        for n in range(rng.randint(1, 6))
    ]
    columns, text = rng.sample([*rows[0], "Seized by"], 5), io.StringIO()
    writer = csv.DictWriter(text, columns, "x", delimiter=rng.choice(",;\t"), quoting=rng.choice([0, 1]))
    writer.writeheader()
    writer.writerows(rows)
    Path("s.csv").write_bytes(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"])))
    table = read_sources(Path("s.csv"))
    assert [{"path": row.path} | row.cells for row in table.rows] == [
        r | {"rotation": r["rotation"] // 90} for r in rows
    ]
    assert table.unused == ['s.csv: the column "Seized by" is not used']


def given(*lines, folder="drive"):
    Path("s.csv").write_text("\n".join(lines))
    return abos("index", folder, "--sources", "s.csv").err


def said(name):
    row = next(row for row in abos("status", "--json").rows if row["path"].endswith(name) and row["state"] != "missing")
    return row["camera"], row["time"]


def test_a_start_in_utc_says_so_in_its_heading(drive):
    given("path,Start (UTC),zone", "a.png,2026-03-14 14:00,Europe/Paris")
    assert said("a.png") == (None, "2026-03-14T15:00:00+01:00")


def test_rules_reach_later_files_and_a_second_table_changes_only_what_it_says(drive):
    assert "kept for later" in given(
        "path,camera,start", "sub,Gate,", "a.png,,2026-03-14 15:00", "e.png,,2026-03-14 16:00"
    )
    assert "left out 2 files with no camera" in abos("search", "q.png", "--camera", "gate").err
    toys.save_scene(drive / "sub/e.png", {0: (50, 50)})
    abos("index", "drive/sub/e.png")
    assert said("e.png") == ("Gate", "2026-03-14T16:00:00")
    given("path,camera", "drive,Hall")
    assert [said(name) for name in ("a.png", "e.png")] == [
        ("Hall", "2026-03-14T15:00:00"),
        ("Hall", "2026-03-14T16:00:00"),
    ]
    assert "2026-03-14T15:00:00 is dropped" in given("path,start", "a.png,")
    assert said("a.png") == ("Hall", None)


def test_two_drives_with_the_same_folder_names_keep_their_own_cameras(toy):
    for seed, name in enumerate("AB"):
        toys.save_scene(Path(name, "cam1/0.png"), {0: (20, 20)}, seed)
        abos("index", name, *toy)
        given("path,camera", f"cam1,{name}'s gate", folder=name)
    toys.save_scene(Path("A/cam1/1.png"), {0: (20, 20)}, 5)
    abos("index", "A")
    assert [said(name)[0] for name in ("A/cam1/0.png", "A/cam1/1.png", "B/cam1/0.png")] == ["A's gate"] * 2 + [
        "B's gate"
    ]


def test_a_start_stays_with_its_recording_as_that_grows_and_passes_to_no_other(toy):
    content = toys.write_video(Path("d/v.ts"), toys.passers_by(4)).read_bytes()
    Path("d/v.ts").write_bytes(content[: len(content) // 376 * 188])
    Path("s.csv").write_text("path,camera,start\nv.ts,Gate,2026-03-14 15:00")
    for _ in range(2):
        abos("index", "d", *toy, "--sources", "s.csv", code=None)
        assert said("v.ts") == ("Gate", "2026-03-14T15:00:00")
        Path("d/v.ts").write_bytes(content)
    toys.write_video(Path("d/v.ts"), toys.passers_by(3))
    assert all(row["missing"] for row in abos("list", "--json").rows)
    assert "which another recording has" in abos("index", "d", "--sources", "s.csv").err
    assert said("v.ts") == ("Gate", None)


def test_a_stated_rotation_turns_pictures_and_can_be_changed(toy):
    scene = toys.scene({0: (30, 20)})
    toys.write_video(Path("d/v.mp4"), [(0, np.rot90(scene))])
    toys.Image.fromarray(np.rot90(scene)).save("d/a.png")
    abos("index", "d", *toy)
    given("path,rotation", "d,90", folder="d")
    rows = abos("list", "--json").rows
    assert [row["box"] for row in rows] == [pytest.approx(toys.box_at(30, 20), abs=6)] * 2
    abos("export", *(f"--id={row['id']}" for row in rows), "--out", "out", "--whole-scenes")
    assert all(np.abs(toys.Image.open(path) - scene.astype(int)).mean() < 3 for path in Path("out/stills").iterdir())
    assert "Read 0 new" in abos("index", "d").err
    assert "Read 2 new" in given("path,rotation", "d,0", folder="d")


def test_a_copy_on_another_drive_takes_nothing_from_an_unplugged_one(drive):
    given("path,camera,start", "drive,Gate,", "drive/a.png,,2026-03-14 15:00")
    before = abos("list", "--json").rows
    toys.save_scene(Path("other/z.png"), {4: (50, 50)}, 9)
    shutil.copy2(drive / "a.png", "other")
    drive.rename("unplugged")
    abos("index", "other")
    assert abos("list", "--json").rows[:5] == [row | {"missing": True} for row in before]
    assert said("other/a.png") == (None, None)


def test_rotated_names_keep_their_ids(drive):
    before = {row["id"]: Path(row["path"]).name for row in abos("list", "--json").rows}
    (drive / "a.png").rename(drive / "0.png")
    (drive / "b.png").rename(drive / "a.png")
    toys.save_scene(drive / "b.png", {})
    abos("index", "drive")
    moved = {"a.png": "0.png", "b.png": "a.png", "c.png": "c.png"}
    assert {row["id"]: Path(row["path"]).name for row in abos("list", "--json").rows} == {
        n: moved[x] for n, x in before.items()
    }
    assert {row["state"] for row in states().values()} == {"indexed"}
