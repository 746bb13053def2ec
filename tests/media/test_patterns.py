"""A pattern has one reading of a name, or is refused; and a user can see that before indexing."""

import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import toys
from abos.media.patterns import AmbiguousNameError, read_name, suggest_pattern
from conftest import abos, refused, states

DATES = "%Y%m%d", "%Y-%m-%d", "%Y_%m_%d", "%Y.%m.%d"
CLOCKS = "%H%M%S", "%H-%M-%S", "%H.%M.%S", "%Hh%Mm%S", "%I-%M-%S %p", "{hour}.%M.%S%p", "%p %I-%M-%S", "%H%M%S123"


def written(moment, day, join, clock):
    return moment.strftime(day + join + clock).format(hour=int(moment.strftime("%I")))


@pytest.mark.parametrize(
    ("pattern", "name", "start", "end"),
    [
        ("{camera}_{start}*", "hall_2025-11-02 12-05-09 am.mp4", "2025-11-02T00:05:09", None),
        ("{camera} {start}", "hall 2025-11-02 at 9.05.09\N{NARROW NO-BREAK SPACE}PM.mov", "2025-11-02T21:05:09", None),
        ("{date} {hour}-{minute}*", "2025-11-02 7-45 p.m..avi", "2025-11-02T19:45:00", None),
        ("{start}", "2025-11-02 下午3.20.00.mp4", "2025-11-02T15:20:00", None),
        ("{start}*", "2025-11-02T08-00-00Z.mp4", "2025-11-02T08:00:00+00:00", None),
        ("* - {start}", "Porch - 2025-11-02 - 08.00.00-0500.mp4", "2025-11-02T08:00:00-05:00", None),
        ("{date}/{time}-{end}*", "2025-11-02/23.50.00-00.10.00[R].dav", "2025-11-02T23:50:00", "2025-11-03T00:10:00"),
        ("{start}-{end}", "20251102_0900-1000.mp4", "2025-11-02T09:00:00", "2025-11-02T10:00"),
        ("{other}_{start}", "20250101090000_20251102080000.mp4", "2025-11-02T08:00:00", None),
        ("*{start}*", "2025-10-01/20251102_080000.mp4", "2025-11-02T08:00:00", None),
        ("*{start}*", "2025-11-02/2025-11-02 hall.mp4", None, None),
        ("{start}*", "20251102_1_15_00_00.mp4", None, None),
    ],
)
def test_names_as_recorders_write_them(pattern, name, start, end):
    reading = read_name(pattern, Path("/drive", name))
    assert ((reading.start, reading.end) if reading else (None, None)) == (start, end)


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("*_{start}_*", "a_20251102_080000_20251102_081000_77.mp4"),
        ("*_{start}", "a_20251102080000_20251102081000.mp4"),
        ("{camera}_{start}*", "a_20251102080000_20251102081000.mp4"),
        ("export_{start}", "export_20251102081000/a_20251102080000.mp4"),
    ],
)
def test_two_readings_are_both_shown(pattern, name):
    with pytest.raises(AmbiguousNameError) as refusal:
        read_name(pattern, Path("/drive", name))
    assert "T08:00:00" in str(refusal.value) and "T08:10:00" in str(refusal.value)


@pytest.mark.parametrize("seed", range(10))
def test_any_name_gives_its_true_start_or_none_and_the_suggested_row_reads_it(seed):
    rng = random.Random(seed)
    for _ in range(60):
        start = datetime(2005, 1, 1) + timedelta(seconds=rng.randrange(6 * 10**8))
        end, form = start + timedelta(seconds=rng.randrange(1, 4000)), [*map(rng.choice, (DATES, "_ T", CLOCKS))]
        times = "_".join(written(moment, *form) for moment in [start, end][: rng.randint(1, 2)])
        folder = rng.choice(["", f"{start:%Y-%m-%d}/", f"{end + timedelta(9):%Y%m%d_%H%M%S}/"])
        name = f"{folder}{rng.choice(['gate', 'ch01', 'cam_2'])}_{times}{rng.choice(['', '_6732808', '_main'])}.mp4"
        file = Path("/drive", name)
        for pattern in "*{start}*", "*_{start}", "{camera}_{start}*", "*_{start}_*", "*_{start}_{end}*":
            try:
                reading = read_name(pattern, file)
            except AmbiguousNameError:
                continue
            assert not reading or reading.start == start.isoformat(), (pattern, name)
        if not form[2].startswith("%p"):
            assert read_name(suggest_pattern(file), file).start == start.isoformat(), name


def picture(name):
    return toys.save_scene(Path("d", name), {0: (20, 20)}, sum(name.encode()))


def table(*lines):
    Path("s.csv").write_text("\n".join(lines))
    return "--sources", "s.csv"


def test_an_ambiguous_name_stops_a_new_table_and_leaves_a_later_file_undated(toy):
    picture("a_20251102080000.png")
    abos("index", "d", *toy, *table("path", "*_{start}*"))
    picture("a_20251102090000_20251102091000.png")
    assert "two readings" in refused("index", "d", "--sources", "s.csv")
    assert "two readings" in abos("index", "d").err
    assert [row["time"] for row in states().values()] == ["2025-11-02T08:00:00", None]
    abos("index", "d", *table("path", "*_{start}_{end}"))
    assert [(row["time"][11:], row["time_from"]) for row in states().values()] == [
        ("08:00:00", "name"),
        ("09:00:00", "name"),
    ]


def test_a_folders_time_dates_one_file_and_not_several(toy):
    for name in "20251102_080000/1.png", "20251102_090000/2.png", "20251102_090000/3.png":
        picture(name)
    assert "neither takes it" in abos("index", "d", *toy, *table("path", "{start}/*.png")).err
    assert [row["time"] for row in states().values()] == ["2025-11-02T08:00:00", None, None]


def test_a_row_is_suggested_and_can_be_tried_without_a_store(toy):
    picture("hall_2025-11-02 08-00-00.png")
    toys.write_video(Path("d/notime.mp4"), toys.passers_by(1))
    assert "the row *_{start}.png" in abos("index", "d", "--dry-run").err
    rows = abos("index", "d", "--dry-run", "--json", *table("path,offset", "{camera}_{start},-90")).rows
    assert [(row["camera"], row["time"], row["time_from"]) for row in rows] == [
        ("hall", "2025-11-02T07:58:30", "name"),
        (None, None, None),
    ]
    assert not Path(".abos").exists()
    assert "the row *_{start}.png" in abos("index", "d", *toy).err
    assert "07:58:30" in abos("index", "d", "--dry-run", "--sources", "s.csv").out
    assert "seems to hold" not in abos("index", "d").err and not any(row["time"] for row in states().values())


def test_a_table_of_cameras_corrects_their_files_now_and_later(toy):
    for name in "hall_20251102080000.png", "lane_20251102080000.png":
        picture(name)
    abos("index", "d", *toy, *table("path", "{camera}_{start}"))
    assert "no file has the camera roof" in abos("index", "d", *table("Camera,Offset", "Hall,60", "roof,5")).err
    picture("hall_20251102090000.png")
    abos("index", "d")
    assert [row["time"][11:] for row in states().values()] == ["08:01:00", "09:01:00", "08:00:00"]
    assert "says nothing" in refused("index", "d", *table("path", "d"))


def test_hundreds_of_rows_that_fit_nothing_are_counted(toy):
    picture("a.png")
    notes = abos("index", "d", *toy, *table("path,camera", *(f"{n}.mp4,x" for n in range(300)))).err
    assert notes.count("fits none") == 5 and "295 more rows" in notes


def test_a_name_that_an_earlier_release_misread_is_mended_and_logged(toy):
    picture("hall_2025-11-02 03-00-00 PM.png")
    abos("index", "d", *toy, *table("path", "{camera}_{start}*"))
    abos("mark", "her", "--accept", 1)
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute("UPDATE files SET start = '2025-11-02T03:00:00', start_from = 'unchecked'")
    assert "Corrected the times of 1 file" in abos("index", "d").err
    assert [row["time"] for row in abos("route", "her", "--json").rows] == ["2025-11-02T15:00:00"]
    (change,) = abos("log", "--json").rows[-1]["changes"]
    assert (change["before"], change["now"]) == (["2025-11-02T03:00:00"], ["2025-11-02T15:00:00"])
    assert "Corrected" not in abos("index", "d").err


def test_a_preview_names_each_file_however_long_the_names_are():
    name = "north-gate-entrance-camera-of-the-old-station_20260314_140000.png"
    toys.save_scene(Path("drive", name), {})
    Path("s.csv").write_text("path\n{camera}_{start}.png\n")
    assert "_140000.png" in abos("index", "drive", "--sources", "s.csv", "--dry-run").out
