"""Wall-clock times, and filters."""

import random
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
from PIL import Image

import toys
from abos.media.clocks import parse_time
from abos_models.errors import AbosError
from conftest import abos, refused


@pytest.mark.parametrize(
    "text", ["2026-03-04T15:09+02:00", "2026-03-04 15:09 UTC+2", "2026/03/04 13:09Z", "4 March 2026 13:09 UTC"]
)
def test_a_zone_in_a_time_is_read_as_its_offset_from_utc(text):
    assert parse_time(text) == datetime.fromisoformat("2026-03-04T13:09Z")


@pytest.fixture
def case(toy):
    """Person 0 passes the gate as the clocks go forward, and is on two photographs and an undated picture."""
    toys.write_video(Path("d/gate.mp4"), toys.passers_by())
    toys.save_scene(Path("d/undated.png"), {0: (20, 20)})
    for seed, (name, tags) in enumerate({"zoned": {0x9011: "-05:00"}, "local": {}}.items()):
        exif = Image.Exif()
        exif.get_ifd(0x8769).update({0x9003: "2026:03:28 22:00:00"} | tags)
        toys.save_scene(Path(f"d/phone/{name}.jpg"), {0: (20, 20)}, seed, exif=exif)
    toys.save_crop(Path("q.png"), 0)
    abos("index", "d", *toy)
    Path("s.csv").write_text(
        "path,camera,start,zone,offset\ngate.mp4,gate,2026-03-29 01:58:55,Europe/Paris,60\nphone,phone\ngone,x"
    )
    assert "line 4: gone fits none" in abos("index", "d", "--sources", "s.csv").err


def found(*filters):
    return [(Path(row["path"]).stem, row["seconds"]) for row in abos("search", "q.png", "--json", *filters).rows]


def test_times_come_from_the_table_and_exif_alone(case):
    abos("index", "d")
    times = {(Path(row["path"]).stem, row["seconds"]): row["time"] for row in abos("list", "--json").rows}
    assert times["gate", 0] == "2026-03-29T01:59:55+01:00"
    assert times["gate", 10.5] == "2026-03-29T03:00:05.500+02:00"
    assert times["zoned", None] == "2026-03-29T05:00:00+02:00"  # 22:00 at UTC-5, by the case's one clock
    assert times["local", None] == "2026-03-28T22:00:00"
    assert times["undated", None] is None


def test_filters_apply_before_the_top_is_cut(case):
    assert found("--top", 1, "--path", "d/undated.png") == [("undated", None)]
    assert sorted(found("--camera", "PHONE")) == sorted(found("--path", "*.jpg")) == [("local", None), ("zoned", None)]
    # Only the other person passes between these times.
    ((name, seconds),) = found("--top", 1, "--after", "2026-03-29 03:00:00", "--before", "2026-03-29T01:00:03Z")
    assert name == "gate" and 5 <= seconds <= 8
    assert found("--after", "2026-03-29T02:00Z") == [("zoned", None)]
    assert "left out 1 file whose time is unknown" in abos("search", "q.png", "--after", "2030-01-01", code=1).err
    assert "later than" in refused("search", "q.png", "--after", "2030-01-01", "--before", "2020-01-01")
    assert "fits no file" in refused("search", "q.png", "--path", "elsewhere")


def test_sorting_by_time_puts_untimed_rows_last(case):
    rows = found("--sort", "time", "--top", 5)
    assert [name for name, _ in rows] == ["local", "gate", "gate", "zoned", "undated"]
    assert rows[1][1] < rows[2][1]


FORMS = [
    f"{day}{join}{clock}"
    for day in ("%Y-%m-%d", "%Y/%m/%d", "%Y:%m:%d", "%Y%m%d", "%d %b %Y", "%a, %d %B %Y", "%B %d, %Y", "%d-%b-%Y")
    for join in (" ", "T", "_", ", ")
    for clock in ("%H:%M:%S", "%H-%M-%S", "%H.%M.%S", "%H%M%S", "%I:%M:%S %p", "%Hh%Mm%Ss")
] + ["%Y%m%d%H%M%S", "%a %b %d %H:%M:%S %Y", "%Y-%m-%d-%H-%M-%S"]


def test_every_stated_form_gives_back_its_moment_and_a_slip_is_never_an_error_of_another_kind():
    rng = random.Random(0)
    for form in FORMS * 5:
        moment = datetime(1990, 1, 1) + timedelta(seconds=rng.randrange(2 * 10**9))
        text = moment.strftime(form)
        assert parse_time(text) == moment, text
        place = rng.randrange(len(text))
        try:
            assert isinstance(parse_time(text[:place] + rng.choice(["", *"09-:+ Tp٣"]) + text[place + 1 :]), datetime)
        except AbosError as error:
            assert "write" in str(error) or "give" in str(error)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2026-03-14 15:00-15:30", "range"),
        ("2026-03-14 22:00-05:00", "range"),
        ("2026-03-14 15:00 - 15:30", "form"),
        ("2026-03-14 15-30-20-05", "range"),
        ("2026-03-14 15:30:20+01:07", "form"),
        ("2026-03-14 15:30 PM", "form"),
        ("2026-02-30 15:30", "form"),
        ("Monday 14 March 2026", "day of the week"),
        ("15:00-15:30", "full date"),
        ("1773500966", "full date|form"),
    ],
)
def test_a_time_that_would_be_a_guess_is_refused(text, cause):
    with pytest.raises(AbosError, match=cause):
        parse_time(text)


@pytest.mark.parametrize(
    "tags",
    [
        {0x9003: "2026-03-14 15:09:26"},
        {0x9003: "2026:03:14 15:09:26.000"},
        {0x9003: "    :  :     :  :  ", 0x9004: "2026:03:14 15:09:26"},
    ],
)
def test_exif_dates_are_read_as_cameras_write_them(toy, tags):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update(tags)
    abos("index", toys.save_scene(Path("a.jpg"), {0: (20, 20)}, exif=exif), *toy)
    assert [(row["time"], row["time_reason"]) for row in abos("list", "--json").rows] == [("2026-03-14T15:09:26", None)]


def test_a_filter_on_the_repeated_hour_takes_both_and_an_empty_span_is_named(toy):
    for seed in range(4):
        toys.save_scene(Path(f"d/{seed}.png"), {0: (20, 20)}, seed)
    starts = (f"{n}.png,2026-10-25 {clock}" for n, clock in enumerate(("02:15+02:00", "02:45+02:00", "02:15+01:00")))
    Path("s.csv").write_text("\n".join(["path,start,zone", "d,,Europe/Paris", *starts]))
    abos("index", "d", *toy, "--sources", "s.csv")
    toys.save_crop(Path("q.png"), 0)
    assert sorted(found("--after", "2026-10-25 02:10", "--before", "2026-10-25 02:20")) == [("0", None), ("2", None)]
    assert "--before 2026-10-26" in refused("search", "q.png", "--after", "2026-10-25", "--before", "2026-10-25")
    gap = abos("search", "q.png", "--after", "2026-10-25 09:00", code=1).err
    assert "no footage covers that time, which is a gap; the last before it ends 2026-10-25 02:15:00" in gap
    assert "no sources table" in abos("list", "--json").rows[-1]["time_reason"]


def test_a_path_is_a_name_before_it_is_a_pattern_and_an_unreadable_file_keeps_its_rows(drive):
    for seed, name in enumerate(("x[1].png", "x1.png")):
        toys.save_scene(drive / name, {0: (20, 20)}, 10 + seed)
    abos("index", "drive")
    assert found("--path", "x[1].png") == [("x[1]", None)] and found("--path", "x[0-9].png") == [("x1", None)]
    before = found("--path", "drive/sub")
    (drive / "sub/c.png").touch()
    with patch("abos.index.intake.HashingReader.sha256", side_effect=PermissionError(13, "Permission denied")):
        abos("index", "drive", code=3)
    assert found("--path", "drive/sub") == before
