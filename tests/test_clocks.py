"""The sources table, wall-clock times, and filters."""

from datetime import datetime
from pathlib import Path

import pytest
from PIL import Image

import toys
from abos.media.clocks import Source, parse_time
from abos.media.sources import assign_sources, read_sources
from abos_models.errors import AbosError
from conftest import abos, refused

TABLE = "path,camera,start,zone,offset\ngate/v.mp4,Gate é,2026-03-14 15:09:26,Europe/Paris,-90.5\n"


def source_from(text, encoding="utf-8"):
    Path("s.csv").write_bytes(text.encode(encoding))
    files = [Path("/drive/gate/v.mp4"), Path("/drive/yard/v.mp4")]
    return assign_sources(read_sources(Path("s.csv")), files)[0].get(files[0])


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", ";").replace(".5", ",5").replace("2026-03-14", "14.03.2026"),
        TABLE.replace("Gate é", "Gate\N{NO-BREAK SPACE}é").replace("-90.5", "-9.05E+01"),
        "sep=,\nCase 12, cameras\n\n" + TABLE + ",,,,\n\n",
        TABLE.replace("path,camera,start,zone,offset", "File Name, Camera, Start time, Time zone, Clock offset (s)"),
        TABLE.replace("2026-03-14 15:09:26", "3/14/2026 3:09:26 PM").replace("gate/v", ".\\Gate\\V"),
        TABLE.replace("2026-03-14 15:09:26", '"14 Mar 2026, 15:09:26"').replace("-90.5", "-0:01:30.5"),
        "path,camera,start,zone,offset,notes\ngate,Gate é,,Europe/Paris,-90.5,x\ngate/v.mp4,,2026-03-14T15:09:26\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert source_from(text) == Source("Gate é", "2026-03-14T15:09:26", "Europe/Paris", -90.5)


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


@pytest.mark.parametrize(
    "text", ["2026-03-04T15:09+02:00", "2026-03-04 15:09 UTC+2", "2026/03/04 13:09Z", "4 March 2026 13:09 UTC"]
)
def test_zones_in_times(text):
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
    assert times["zoned", None] == "2026-03-28T22:00:00-05:00"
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


def test_sorting_by_time(case):
    rows = found("--sort", "time", "--top", 5)
    assert [name for name, _ in rows] == ["local", "gate", "gate", "zoned", "undated"]
    assert rows[1][1] < rows[2][1]
