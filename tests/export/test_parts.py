"""A sighting that runs through several videos, or a burst of stills, in all that is handed over."""

import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from test_clips import SHOWN, area_of, clip, table
from test_receiver import text_of

import toys
from abos import Case
from abos.export import captions, sheet
from abos.export.mp4 import read_mp4
from abos.export.occlusion import stored_occluded_heads
from abos.export.row_pictures import RowPictures
from abos.media import decode_thumbnail
from abos.store import Reader, open_store, original_frames
from conftest import abos, empty_store, film


def walk(tenth):
    return toys.scene({0: (10 + 2 * tenth, 6), 1: (150 - tenth, 68)})


def indexed(toy, pattern, offset=0, top=30):
    Path("s.csv").write_text(f"path,offset\n{pattern},{offset}\n")
    abos("index", "in", "--sources", "s.csv", *toy)
    row = next(row for row in abos("list", "--sightings", "--json").rows if row["box"][1] < top)
    abos("mark", "her", "--accept", row["id"])
    return row


@pytest.fixture
def videos(toy):
    """Six seconds in three files, with a clock that is 20 s ahead."""
    for start in 0, 2, 4:
        frames = ((n / 10, walk(10 * start + n)) for n in range(20))
        toys.write_video(Path(f"in/gate_20260314_1400{20 + start}.mp4"), frames)
    return indexed(toy, "{camera}_{start}.mp4", -20)


@pytest.fixture
def written(monkeypatch):
    """Each line that is drawn in a caption or on a sheet."""
    lines = []
    for module in captions, sheet:
        monkeypatch.setattr(module, "draw_text", lambda _, text, *rest, **more: lines.append(text))
    return lines


def test_a_hand_over_covers_every_video_of_a_sighting(videos, written):
    sources = sorted(Path("in").iterdir())
    done = abos("export", "--subject", "her", "--out", "out", "--originals")
    (stop,), rows, name = table("out/route.csv"), table("out/candidates.csv"), f"S{videos['sighting_id']}"
    hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sources]
    assert "Exported 1 candidate" in done.err and [row["sha256"] for row in rows] == hashes
    assert {(row["clip"], row["clip_first_frame"], row["clip_last_frame"]) for row in rows} == {
        (stop["clip"], "0", "19")
    }
    assert (stop["entry"][11:19], stop["exit"][11:19], stop["files"]) == ("14:00:00", "14:00:05", "3")
    assert [Path("out", row["original"]).read_bytes() for row in rows] == [path.read_bytes() for path in sources]

    frames = clip(f"out/{stop['clip']}")
    stills = [np.asarray(Image.open(f"out/{row['still']}")).astype(int) for row in rows]
    assert list(frames) == [n / 10 for n in range(60)]
    assert all(area_of(x, 0) > SHOWN and not area_of(x, 1) for x in [*frames.values(), *stills])
    assert [line[11:19] for line in written if line.startswith("2026")][:6] == [f"14:00:0{n}" for n in range(6)]
    said = name, "rests on the offset in the sources table", "the recording stops"
    assert all(text in " ".join(written) and text in text_of("out/report.pdf") for text in said)
    assert all(x in Path("out/README.txt").read_text() and x in text_of("out/report.pdf") for x in hashes)
    assert len(list(read_mp4(Path("out/film.mp4")))) == 15 + 60


def test_a_video_that_has_changed_is_left_out_of_the_clip_and_named(videos):
    middle = Path("in/gate_20260314_140022.mp4")
    middle.write_bytes(middle.read_bytes() + b"\0")
    done = abos("export", "--subject", "her", "--out", "out", "--whole-scenes", "--originals", code=3)
    rows = table("out/candidates.csv")
    assert [(row["source_check"], bool(row["clip"]), bool(row["original"])) for row in rows] == [
        ("unchanged", True, True),
        ("changed", False, False),
        ("unchanged", True, True),
    ]
    assert middle.name in done.err and len(clip(f"out/{table('out/route.csv')[0]['clip']}")) == 40
    assert f"The source {middle.name} is changed, so the clip lacks that part" in text_of("out/report.pdf")


def test_a_burst_of_stills_becomes_a_clip_at_their_own_pace(toy):
    Path("in").mkdir()
    for second in range(5):
        Image.fromarray(walk(5 * second)).save(f"in/gate_20260314_14000{second}.png")
    indexed(toy, "{camera}_{start}.png")
    abos("export", "--subject", "her", "--out", "out")
    rows, frames = table("out/candidates.csv"), clip(f"out/{table('out/route.csv')[0]['clip']}")
    stills = [np.asarray(Image.open(f"out/{row['still']}")).astype(int) for row in rows]
    assert [row["time"][17:19] for row in rows] == ["00", "01", "02", "03", "04"] and list(frames) == [0, 1, 2, 3, 4]
    assert all(area_of(x, 0) > SHOWN and not area_of(x, 1) for x in [*frames.values(), *stills])


def test_someone_who_has_lost_their_box_behind_the_subject_of_a_burst_hides_the_head_in_every_picture(toy):
    Path("in").mkdir()
    for second in range(6):
        Image.fromarray(toys.scene({0: (60 + second, 30)})).save(f"in/gate_20260314_14000{second}.png")
    indexed(toy, "{camera}_{start}.png", top=40)
    Case().add("in/gate_20260314_140000.png", (52, 30, 72, 74))
    with open_store(Case().folder) as store:
        pictures, shown = RowPictures(reader := Reader(store), whole_scenes=False), []
        for view, pixels in original_frames(reader, reader.views_of(reader.detection(1))[1:], rehash=False):
            thumbnail = decode_thumbnail(pictures.thumbnail(view)).astype(int)
            heads = pictures.scene(view, pixels)[30:38].astype(int), thumbnail[: len(thumbnail) // 7]
            shown.append([area_of(head, 0) > 20 for head in heads])
    assert shown == [[False, False]] * 2 + [[True, True]] * 3


def test_sheets_reports_and_labels_cover_every_part_and_disclose_corrections_and_copies(videos, toy, written):
    Path("in/spare").mkdir()
    Path("in/spare/gate_20260314_140024.mp4").write_bytes(Path("in/gate_20260314_140024.mp4").read_bytes())
    abos("index", "in", "--sources", "s.csv")
    abos("route", "her", "--sheet", "s.png", "--report", "r.html", "--whole-scenes")
    page, drawn = Path("r.html").read_text(), " ".join(written)
    said = (
        f"S{videos['sighting_id']}",
        "corrected by -20 s, which rests on the offset",
        "spare/gate_20260314_140024.mp4",
    )
    assert all(text in page and text in drawn for text in said)
    assert "recording ends" in drawn and all(text in page for text in ("recording stops", "14:00:00<", "14:00:05<"))
    assert len({row["sha256"] for row in Case().export_labels("labels", "her").rows}) == 3
    abos("list", "--sightings", "--report", "r.html", "--whole-scenes")
    assert "for her" in page and "for her" not in Path("r.html").read_text()


def test_a_view_that_borrows_its_embedding_is_not_labelled_or_outlined_unchecked(toy, written):
    scenes = ((n / 10, toys.scene({int(n >= 30): (8 + 2 * n, 30)})) for n in range(60))
    abos("index", toys.write_video(Path("v.mp4"), scenes), *toy)
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:  # as 0.3.0 may have left it
        db.executescript("""
            UPDATE detections SET sighting = 1, stand_in = iif(id = 1, NULL, 1); DELETE FROM sightings WHERE id > 1;
            DELETE FROM embeddings WHERE detection > 1; DELETE FROM thumbnails WHERE detection > 1;
            UPDATE sightings SET clearest = 1
        """)
    abos("mark", "her", "--accept", 1)
    abos("export", "--labels", "--out", "labels")
    assert [box["id"] for box in json.loads(Path("labels/annotations.json").read_text())["annotations"]] == [1]
    abos("export", "--subject", "her", "--out", "out", "--whole-scenes")
    yellow = {time: (np.abs(x[24:30] - (255, 212, 0)).max(2) < 90).sum() for time, x in clip("out/clips/1.mp4").items()}
    assert yellow[1] > 5 and not yellow[4]
    abos("list", "--sheet", "s.png", "--whole-scenes")
    assert "The picture of id 9 is that of id 1, from another frame." in " ".join(written)


def test_a_box_around_two_people_who_cross_shows_neither_head_on_a_sheet(toy):
    looks = np.eye(16)
    frames = [[(100 + 8 * (n - 6), 20, looks[0]), (100 - 8 * (n - 6), 30, looks[1])] for n in range(13)]
    frames[6] = [(100, 25, looks[2])]
    with empty_store(toy) as store:
        film(store, "v.mp4", frames)
        apart, merged = (Reader(store).detection(number) for number in (1, 13))
        assert len(Reader(store).views_of(merged)) == 1 and not len(stored_occluded_heads(Reader(store), apart))
        bands = stored_occluded_heads(Reader(store), merged)
    for x, y in (111, 24), (111, 34):
        assert ((bands[:, :2] < (x, y)) & (bands[:, 2:] > (x, y))).all(1).any()


def test_a_box_that_has_grown_around_someone_in_front_is_hidden_and_a_sheet_takes_another_view(toy, written):
    abos("index", toys.write_video(Path("v.mp4"), ((n / 10, walk(n)) for n in range(30))), *toy)
    Path("broken.mp4").touch()
    abos("index", "broken.mp4", code=3)
    rows = abos("list", "--json").rows
    own, other = (next(x for x in rows if x["frame"] == 15 and (x["box"][1] < 30) == top) for top in (True, False))
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute("UPDATE detections SET y2 = 90 WHERE id = ?", (own["id"],))
        db.execute("UPDATE detections SET x1 = 40, y1 = 40, x2 = 62, y2 = 90 WHERE id = ?", (other["id"],))
    with open_store(Case().folder) as store:
        pictures, view = RowPictures(Reader(store), whole_scenes=False), Reader(store).detection(own["id"])
        assert area_of(decode_thumbnail(pictures.thumbnail(view)).astype(int), 0) == 0
        jpeg, shown, legible = pictures.legible_thumbnail(view)
    assert legible and shown.row == view.row and area_of(decode_thumbnail(jpeg).astype(int), 0) > SHOWN
    abos("list", "--sheet", "s.png")
    drawn = " ".join(written)
    assert f"The picture of id {view.id} is that of id {shown.id}" in drawn and "Coverage has gaps: 1 file" in drawn
