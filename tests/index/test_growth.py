"""A recording that is indexed while it is still being made, and again later."""

import hashlib
import shutil
from pathlib import Path

import av
import pytest

import toys
from conftest import abos, states


def record(path, form, **options):
    """Write a recording. Returns its bytes from before the recorder closed it, at about half of its length."""
    whole = toys.write_video(Path("whole.mp4"), toys.passers_by())
    path.parent.mkdir()
    with av.open(str(whole)) as source, path.open("wb", 0) as file, av.open(file, "w", form, options=options) as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(each for each in source.demux() if each.size):
            packet.stream = stream
            target.mux(packet)
            if number == 90:
                early = path.read_bytes()
    return early


def views(*store):
    return [(row["id"], row["frame"], row["box"]) for row in abos("list", "--json", *store).rows]


@pytest.mark.parametrize(
    ("form", "options", "appends"),
    [
        ("mpegts", {}, True),
        ("matroska", {"cluster_time_limit": "700"}, False),
        ("mp4", {"movflags": "hybrid_fragmented", "frag_duration": "700000"}, False),
    ],
)
def test_a_recording_that_grew_keeps_its_ids_and_marks_and_appears_once(toy, form, options, appends):
    early = record(path := Path("d/v"), form, flush_packets="1", **options)
    whole = path.read_bytes()
    assert whole.startswith(early) == appends
    path.write_bytes(early)
    Path("s.csv").write_text("path,camera,start\nv,gate,2026-03-14 15:00")
    abos("index", "d", *toy, "--sources", "s.csv", code=None)
    before = views()
    abos("mark", "her", "--accept", before[0][0])
    path.write_bytes(whole)
    abos("index", "d")
    abos("index", "d", *toy, "--store", "afresh")
    assert views()[: len(before) - 2] == before[:-2]
    assert [view[1:] for view in views()] == [view[1:] for view in views("--store", "afresh")]
    assert [(row["state"], row["camera"]) for row in abos("status", "--json").rows] == [("indexed", "gate")]
    (stop,) = abos("route", "her", "--json").rows
    assert not stop["missing"] and stop["sighting"]["first_time"] == "2026-03-14T15:00:00"
    (entry,) = (row for row in abos("log", "--json").rows if row["action"] == "grow")
    assert [entry["earlier_sha256"], entry["sha256"]] == [hashlib.sha256(x).hexdigest() for x in (early, whole)]


def test_another_recording_that_begins_alike_replaces_nothing(toy):
    toys.write_video(path := Path("d/v.mkv"), toys.passers_by(4), max_b_frames=0)
    abos("index", "d", *toy)
    before = views()
    other = ((now, x if now < 3.4 else toys.scene({3: (90, 60)})) for now, x in toys.passers_by(8))
    toys.write_video(path, other, max_b_frames=0)
    abos("index", "d")
    assert [row["state"] for row in abos("status", "--json").rows].count("missing") == 1
    assert set(map(str, before)) < set(map(str, views()))


@pytest.mark.parametrize("copy", ["a", "z"])
def test_a_copy_of_the_shorter_recording_keeps_its_own_hash_and_people(toy, copy):
    early = record(path := Path("d/v"), "mpegts", flush_packets="1")
    shutil.move(path, "whole.ts")
    path.write_bytes(early)
    abos("index", "d", *toy, code=None)
    people = len(views())
    shutil.copy(path, f"d/{copy}")
    shutil.move("whole.ts", path)
    abos("index", "d", code=None)
    assert states()[copy]["sha256"] == hashlib.sha256(early).hexdigest()
    assert states()[copy]["detections"] == people
