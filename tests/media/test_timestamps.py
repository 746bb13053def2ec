"""However a recording is paused, cut or dated, a frame's time is its true one or null."""

import random
from itertools import accumulate, pairwise
from pathlib import Path

import av
import numpy as np
import pytest

import toys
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
