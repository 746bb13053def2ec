"""However a recording is paused, cut or dated, a frame's time is its true one or null."""

import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from pathlib import Path

import av
import numpy as np
import pytest

import footage
import toys
from abos import Case
from abos.media.spans import split_into_spans
from abos.media.video import Video
from conftest import abos, refused, states

START = "2025-11-02 08:00:00"


def numbered(times):
    """Each frame shows its number, as eight bars."""
    for number, seconds in enumerate(times):
        bits = np.unpackbits(np.uint8(number)) * np.uint8(200)
        yield seconds, np.broadcast_to(bits.repeat(16)[:, None], (64, 128, 3))


def seconds_by_number(frames):
    return {np.packbits(frame.pixels[32, 8::16, 0] > 100).item(): frame.seconds for frame in frames}


def paused_times(rng, count=120):
    """Ten frames a second, with up to three pauses."""
    pauses = {rng.randrange(5, count): rng.choice([3, 11, 60, 4000]) for _ in range(rng.randrange(4))}
    return [tenths / 10 for tenths in accumulate((1 + 10 * pauses.get(n, 0) for n in range(1, count)), initial=0)]


def cut(source, name, first, beyond):
    """Some of a recording's packets as a file of their own, as a recorder cuts one: at any frame."""
    with av.open(str(source)) as given, av.open(name, "w") as written:
        stream = written.add_stream_from_template(given.streams.video[0])
        for packet in [packet for packet in given.demux() if packet.size][first:beyond]:
            packet.stream = stream
            written.mux(packet)
    return Path(name)


def dated(name, toy, columns="", cells="", code=0):
    Path("s.csv").write_text(f"path,camera,start{columns}\n{name},hall,{START}{cells}")
    return abos("index", name, *toy, "--sources", "s.csv", code=code)


def coverage():
    rows = abos("status", "--coverage", "--json").rows
    return [(row["camera"], row["start"][11:19], row["end"][11:19], row["examined"]) for row in rows]


@pytest.mark.parametrize("suffix", ["ts", "m2ts", "mkv", "mp4", "flv"])
@pytest.mark.parametrize("seed", range(4))
def test_pauses_keep_every_frames_time_and_are_not_recorded(seed, suffix):
    times = paused_times(random.Random(seed))
    with toys.write_video(Path(f"v.{suffix}"), numbered(times), max_b_frames=2 * (suffix != "flv")).open("rb") as file:
        video = Video(file)
        assert seconds_by_number(video.frames()) == pytest.approx(dict(enumerate(times)), abs=1e-3)
        pauses = [moment for a, b in pairwise(times) if b - a > 1 for moment in (a + 0.1, b)]
        assert np.ravel(video.recorded) == pytest.approx([0, *pauses, times[-1] + 0.1], abs=1e-3)
        apart = {seconds for span in split_into_spans(video, 2, 2) for seconds in span.times}
        assert sorted(apart) == pytest.approx(times, abs=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_any_cutting_into_files_counts_from_each_files_own_start(seed):
    rng = random.Random(seed)
    times = paused_times(rng)
    whole = toys.write_video(Path("whole.ts"), numbered(times), max_b_frames=0)
    for first, beyond in pairwise([0, *sorted(rng.sample(range(20, 101, 20), 3)), len(times)]):
        with cut(whole, "part.ts", first, beyond).open("rb") as file:
            found = seconds_by_number(Video(file).frames())
        assert set(range(first + 11, beyond)) <= found.keys()
        assert found == pytest.approx({number: times[number] - times[first] for number in found}, abs=0.26)


def test_a_phones_video_has_the_time_and_zone_of_its_tag(toy):
    with av.open(str(toys.write_video(Path("v.mp4"), toys.passers_by(2)))) as given:
        for name, tags in (
            ("a.mov", {"com.apple.quicktime.creationdate": "2025-11-02T08:00:00-0500"}),
            ("b.mov", {"creation_time": "2025-11-02T13:00:02Z"}),
        ):
            given.seek(0)
            with av.open(name, "w", options={"movflags": "use_metadata_tags"}) as written:
                written.metadata.update(tags)
                stream = written.add_stream_from_template(given.streams.video[0])
                for packet in filter(lambda packet: packet.size, given.demux()):
                    packet.stream = stream
                    written.mux(packet)
    abos("index", "a.mov", "b.mov", *toy)
    assert [(row["time"], row["time_from"]) for row in states().values()] == [
        ("2025-11-02T08:00:00-05:00", "metadata"),
        (None, None),
    ]


@pytest.mark.parametrize(("end", "timed"), [("08:00:04", True), ("08:01", True), ("09:00:00", False)])
def test_a_video_that_does_not_last_until_its_stated_end_has_no_times(toy, end, timed):
    toys.write_video(Path("v.mp4"), toys.passers_by(4))
    dated("v.mp4", toy, ",end", f",{end}")
    row = abos("list", "--json").rows[-1]
    assert row["time"] == ("2025-11-02T08:00:03.500" if timed else None)
    assert timed or "stated end" in row["time_reason"]
    assert bool(coverage()) == timed and states()["v.mp4"]["time_from"] == "table"


def test_cameras_in_different_zones_share_one_clock(toy):
    for seed, name in enumerate(("a.png", "b.png", "c.png")):
        toys.save_scene(Path("d", name), {0: (20, 20)}, seed)
    toys.write_video(Path("d/v.mp4"), toys.passers_by(1))
    rows = "a.png,2025-11-02 07:00,UTC", "b.png,2025-11-02 07:00,UTC", "v.mp4,2025-11-02 07:00,UTC"
    for more in (), ("c.png,2025-11-02 16:00,Asia/Tokyo",):
        Path("s.csv").write_text("\n".join(["path,start,zone", *rows, *more]))
        abos("index", "d", *toy, "--sources", "s.csv")
    assert {row["time"] for row in states().values()} == {"2025-11-02T16:00:00+09:00"}
    found = abos("list", "--json", "--after", "15:59", "--before", "16:01").rows
    assert {Path(row["path"]).name for row in found} == set(states())
    abos("index", "d", *toy, "--sources", "s.csv", "--store", "period", "--after", "15:59", "--before", "16:01")
    assert {row["state"] for row in states("--store", "period").values()} == {"indexed"}


def test_files_that_were_not_asked_for_or_failed_are_gaps(toy):
    for seconds, name in enumerate(("hall_20251102080000", "hall_20251102090000", "lane_20251102080000"), 3):
        toys.write_video(Path(f"d/{name}.mp4"), toys.passers_by(seconds))
    Path("s.csv").write_text("path\n{camera}_{start}")
    assert "no file has the camera roof" in refused("index", "d", *toy, "--sources", "s.csv", "--camera", "roof")
    abos("index", "d", "--camera", "HALL", "--before", "08:30")
    hall = [("hall", "08:00:00", "08:00:03", True), ("hall", "08:00:03", "09:00:04", False)]
    assert coverage() == [*hall, ("lane", "08:00:00", "08:00:05", False)]
    Path("d/lane_20251102100000.mp4").write_bytes(bytes(99))
    abos("index", "d", "--camera", "lane", code=3)
    assert coverage() == [*hall, ("lane", "08:00:00", "08:00:05", True), ("lane", "08:00:05", "10:00:00", False)]


@pytest.mark.parametrize("seed", range(8))
def test_the_coverage_is_what_was_recorded_and_asked_for(toy, seed):
    rng, start = random.Random(seed), datetime.fromisoformat(START)
    times, suffix = paused_times(rng), rng.choice(["ts", "mkv", "mp4"])
    for first, beyond in pairwise([0, *sorted(rng.sample(range(20, 101, 20), 2)), len(times)]):
        frames = ((times[n] - times[first], toys.scene({0: (10 + n, 20)})) for n in range(first, beyond))
        toys.write_video(Path(f"d/hall_{start + timedelta(seconds=times[first]):%Y%m%d%H%M%S}.{suffix}"), frames)
    Path("s.csv").write_text("path\n{camera}_{start}")
    after, before = sorted(rng.sample(times[::10], 2))
    period = "--after", start + timedelta(seconds=after), "--before", start + timedelta(seconds=before + 0.5)
    for limits, asked in (period, [x for x in times if after <= x <= before + 0.5]), ((), times):
        abos("index", "d", *toy, "--sources", "s.csv", *limits)
        for row in abos("list", "--json").rows:
            since = (datetime.fromisoformat(row["time"]) - start).total_seconds()
            assert row["box"][0] == pytest.approx(10 + times.index(round(since, 1)), abs=6)
        spans = [(x.start - start, x.end - start) for x in Case().coverage().spans if x.examined]
        edges = [asked[0], *(x for pair in pairwise(asked) if pair[1] - pair[0] > 2.5 for x in pair), asked[-1]]
        assert [edge.total_seconds() for span in spans for edge in span] == pytest.approx(edges, abs=0.11)


def test_a_broken_off_run_covers_only_what_it_reached(toy):
    times = [n / 10 + 100 * (n >= 30) for n in range(300)]
    toys.write_video(Path("v.mkv"), ((now, toys.scene({})) for now in times))
    Path("s.csv").write_text(f"path,camera,start\nv.mkv,hall,{START}")

    def stop(progress):
        if progress.examined > 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Case(create=True).index("v.mkv", model=toy[1], sources="s.csv", progress=stop)
    assert [row[1:3] for row in coverage() if row[3]] == [("08:00:00", "08:00:02"), ("08:01:43", "08:01:49")]


@pytest.mark.parametrize("weather", ["insects", "swing"])
def test_weather_and_a_swinging_camera_take_no_time_away(toy, weather):
    rng, ground = np.random.default_rng(0), footage.empty_scene()[100:356, 200:712] // 4 + 95

    def film():
        for tenth in range(60):
            pixels = ground.copy()
            pixels[90:146, 150 + tenth : 172 + tenth] = toys.scene({0: (0, 0)})[:56, :22]
            for x, y in rng.integers((480, 220), size=(3 * (weather == "insects"), 2)):
                pixels[y : y + 24, x : x + 30] = 255
            left = round(60 + 60 * np.sin(2.3 * tenth)) * (weather == "swing")
            yield tenth / 10, pixels[:, left : left + 384]

    toys.write_video(Path("v.mp4"), film())
    dated("v.mp4", toy)
    rows = abos("list", "--json").rows
    assert (
        len(rows) >= 12 and all(row["time"] for row in rows) and coverage() == [("hall", "08:00:00", "08:00:06", True)]
    )


def test_a_stated_end_outranks_pictures_that_look_like_a_time_lapse(toy):
    toys.write_video(Path("v.mp4"), ((n / 10, toys.scene({n % 6: (10 + 70 * (n % 3), 30)})) for n in range(30)))
    assert "time-lapse" in dated("v.mp4", toy).err and not abos("list", "--json").rows[-1]["time"]
    dated("v.mp4", toy, ",end", ",08:00:03")
    assert all(row["time"] for row in abos("list", "--json").rows) and not states()["v.mp4"]["reason"]


def test_seconds_that_an_earlier_release_stored_wrongly_are_mended_with_their_marks(toy):
    toys.write_video(Path("v.mp4"), toys.passers_by(4))
    dated("v.mp4", toy)
    abos("mark", "her", "--accept", 1)
    true = abos("route", "her", "--json").rows
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.executescript("UPDATE detections SET seconds = seconds - 3.5; UPDATE contents SET outdated = 1")
    assert "Corrected the times of 1 file" in abos("index", "v.mp4").err
    assert abos("route", "her", "--json").rows == true and abos("log", "--json").rows[-1]["action"] == "retime"
    assert "Read 0 new" in abos("index", "v.mp4").err
