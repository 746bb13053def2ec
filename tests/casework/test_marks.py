"""Subjects, marks and routes."""

import io
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import toys
from abos import Case
from abos.index.sightings import track_video
from abos.search.query import QueryBuilder
from conftest import abos, count, empty_store, film, refused


def routed(subject="her"):
    return [row["sighting_id"] for row in abos("route", subject, "--json", code=None).rows]


def unreviewed(*options):
    return [row["sighting_id"] for row in abos("search", "--subject", "her", "--json", *options, code=None).rows]


def test_a_case_goes_from_a_picture_through_marks_to_a_route(two_cameras):
    walks, ids = [row["sighting_id"] for row in two_cameras], [row["id"] for row in two_cameras]
    abos("mark", "Her", "--picture", "q.png", "--reason", "case 12")
    Path("q.png").unlink()
    assert sorted(unreviewed()[:4]) == [walks[n] for n in (0, 2, 3, 5)]
    abos("mark", "her", "--accept", f"{ids[5]}, {walks[0]}", "--reject", "-", stdin=f"\ufeff{ids[1]}\r\n".encode())
    assert sorted(unreviewed()) == walks[2:5] and set(unreviewed("--every-detection")) == set(walks[2:5])
    route = abos("route", "her", "--json").rows
    assert [bool(row.pop("gap_before")) for row in route] == [False, True] and route == [two_cameras[0], two_cameras[5]]
    assert all(text in abos("route", "her").out for text in ("gate", "2026-03-14 14:01:10+01:00", "14:01:14"))
    abos("mark", "her", "--reject", ids[0], "--clear", walks[1])
    assert routed() == walks[5:] and Case().subject("HER").rejected == [ids[0]] and walks[1] in unreviewed()
    abos("mark", "him", "--accept", ids[1])
    assert routed("him") == [walks[1]] and routed() == walks[5:]
    assert f"accepted: {ids[5]}" in abos("mark", "her").out
    entries = [entry for entry in abos("log", "--json").rows if entry["action"] == "mark"]
    assert (len(entries), entries[0]["reason"], entries[1]["accept"]) == (4, "case 12", [ids[5], walks[0]])
    assert f"Her: reject {ids[0]}; clear {walks[1]}" in abos("log").out


def test_a_note_stays_with_its_sighting_or_its_subject_and_reaches_the_route(two_cameras):
    first, second = two_cameras[0], two_cameras[2]
    abos("mark", "her", "--accept", f"{first['id']},{second['id']}")
    abos("mark", "her", "--accept", first["sighting_id"], "--note", "=сумка\n on the left")
    abos("mark", "her", "--note", "reported at 14:05")
    abos("mark", "her", "--accept", first["id"])
    assert [row["note"] for row in abos("route", "her", "--json").rows] == ["=сумка on the left", None]
    assert "'=сумка" in abos("route", "her", "--csv").out and "сумка" in abos("route", "her").out
    assert all("reported at 14:05" in abos(*command).out for command in (["mark", "her"], ["log"]))
    assert "at most 2,000" in refused("mark", "her", "--reject", first["id"], "--note", "x" * 2001)
    assert "cleared" in refused("mark", "her", "--clear", first["id"], "--note", "x")
    assert Case().subject("her").notes == {first["id"]: "=сумка on the left"}
    now = Case().mark("her", accept=[first["id"]], note="")
    assert (now.notes, now.note) == ({}, "reported at 14:05")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("mark her --accept 1,999", "no detection with the id 999"),
        ("mark her --accept 1 --reject 2", "one sighting"),
        ("mark her --accept one", "not an id"),
        ("mark her --accept -", "no id"),
        ("mark her --clear 1", "no subject her"),
        ("mark her --picture s.csv", "not a picture"),
        ("mark her --box 1,1,9,9", "need a --picture"),
        (f"mark {'x' * 81} --accept 1", "1 to 80"),
        ("route her", "no subject her"),
        ("search --subject her", "no subject her"),
        ("search q.png --subject her", "alone"),
        ("export --subject her --out out", "no subject her"),
        ("export --labels --out out", "nothing has been accepted"),
    ],
)
def test_bad_input_gets_one_clear_line_and_keeps_nothing(two_cameras, arguments, cause):
    assert cause in refused(*arguments.split())
    assert not count("subjects") and not count("marks") and not Path("out").exists()


def test_a_search_asks_with_what_was_accepted_and_learns_from_what_was_rejected(toy):
    front, back, twin, _ = np.eye(16)[:4]
    views = [front, front + back, front + 0.9 * twin, back + 0.3 * front, front + twin, front + 1.3 * np.eye(16)[5]]
    with empty_store(toy) as store:
        for number, view in enumerate(views):
            film(store, f"{number}.mp4", [[(0, 0, view)]])
    abos("mark", "her", "--accept", 1)
    assert unreviewed()[0] == 3 and unreviewed()[-1] == 4
    abos("mark", "her", "--accept", 2)
    assert unreviewed() == [3, 5, 4, 6]
    abos("mark", "her", "--reject", 3)
    assert unreviewed() == [4, 6, 5]


@pytest.mark.parametrize("seed", range(8))
def test_however_a_video_is_tracked_anew_a_mark_holds_for_just_what_it_held_for(toy, seed):
    rng = np.random.default_rng(seed)
    with empty_store(toy) as store:
        film(store, "v.mp4", [[(3 * n, 0, np.eye(16)[0])] for n in range(30)])

        def regroup():
            cuts = np.sort(rng.choice(np.arange(1, 30), rng.integers(4), replace=False))
            with patch("abos.index.sightings.find_tracks", return_value=np.split(np.arange(30), cuts)):
                track_video(store, 1, None)

        def marked():
            subject, rows = Case().subject("her"), {found.id: found.row for found in Case().iter_detections()}
            return [{n for n in rows if rows[n] in map(rows.get, ids)} for ids in (subject.accepted, subject.rejected)]

        regroup()
        Case().mark("her", accept=[3])
        Case().mark("her", reject=[28] if 28 not in marked()[0] else [])
        for _ in range(4):
            before = marked()
            regroup()
            assert 3 in marked()[0] and marked() == before


def test_marks_and_pictures_survive_an_upgrade_a_higher_rate_and_a_move(two_cameras, toy, other_toy):
    abos("mark", "her", "--picture", "q.png", "--accept", two_cameras[2]["id"], "--reject", two_cameras[1]["id"])
    before = unreviewed()
    abos("upgrade", *other_toy)
    assert len(unreviewed()) >= 2
    abos("upgrade", *toy)
    abos("index", shutil.move("drive", "moved"), "--fps", 5)
    (row,) = abos("route", "her", "--json").rows
    assert (row["sighting"]["first_seconds"], row["sighting"]["last_seconds"], row["missing"]) == (10, 14, False)
    assert row["sighting"]["detections"] > 20 and sorted(unreviewed()) == sorted(before)


def test_marks_from_many_threads_during_an_index_run_are_all_kept(two_cameras):
    toys.write_video(Path("drive/hall_20260314_150000.mp4"), toys.passers_by(40))
    with ThreadPoolExecutor(5) as pool:
        run = pool.submit(Case().index, "drive", fps=4)
        list(pool.map(lambda n: Case().mark(f"s{n % 4}", accept=[two_cameras[n // 4]["id"]]), range(24)))
        assert run.result().complete
    assert [len(Case().route(f"s{n}")) for n in range(4)] == [6] * 4 and abos("log")


def test_forget_takes_marks_and_pictures_and_subjects(two_cameras):
    abos("mark", "secret-one", "--picture", "q.png", "--accept", two_cameras[3]["id"])
    abos("mark", "secret-two", "--picture", two_cameras[0]["path"], "--at", 0, "--accept", 1)
    abos("mark", "third", "--picture", toys.save_crop(Path("r.png"), 2))
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db:
        pieces = [jpeg[-60:-10] for (jpeg,) in db.execute("SELECT jpeg FROM pictures")]

    def left():
        return [piece in b"".join(path.read_bytes() for path in Path(".abos").iterdir()) for piece in pieces]

    abos("forget", two_cameras[0]["path"], "--yes")
    assert Case().subjects() == ["secret-one", "third"] and left() == [True, False, True]
    abos("forget", "q.png", "--yes")
    assert left() == [False, False, True] and len(routed("secret-one")) == 1
    assert "Erased the subject secret-one" in abos("forget", "--subject", "secret-one", "--yes").err
    assert not count("marks") and count("detections")
    abos("forget", "--all", "--yes")
    assert not any(left()) and not count("subjects")


def test_accepted_sightings_become_labels_that_eval_reads(two_cameras, toy):
    abos("mark", "her", "--accept", ",".join(str(two_cameras[n]["id"]) for n in (0, 3)))
    abos("mark", "him", "--accept", two_cameras[1]["id"])
    abos("export", "--labels", "--out", "data/coco")
    labels = json.loads(Path("data/coco/annotations.json").read_text())
    assert "model-labelled" in labels["info"]["description"] and abos("verify", "data/coco")
    assert {(box["person_id"], box["bbox"][1] < 40) for box in labels["annotations"]} == {
        (1, True),
        (2, False),
        (None, False),
    }
    assert abos("eval", "--dataset", "coco", *toy, "--json").rows[0]["map"] > 70
    abos("mark", "him", "--accept", 1)
    assert "accepted for both her and him" in refused("export", "--labels", "--out", "other")


def test_a_name_may_have_the_joiners_of_its_script(drive):
    name = "\u06a9\u062a\N{ZERO WIDTH NON-JOINER}\u0647\u0627"
    abos("mark", name, "--accept", 1)
    assert Case().subjects() == [name] and Case().subject(name.replace("\N{ZERO WIDTH NON-JOINER}", "")).accepted == [1]
    for unseen in "\N{ZERO WIDTH NON-JOINER}", "a\N{RIGHT-TO-LEFT OVERRIDE}b":
        assert "printable" in refused("mark", unseen, "--accept", 1)


@pytest.mark.parametrize("forgotten", ["sent/her.png", "sent"])
def test_a_picture_without_a_path_is_forgotten_by_its_hash(drive, forgotten):
    for path in toys.save_crop(Path("sent/her.png"), 0), toys.save_crop(Path("other.png"), 1):
        Case().mark("her", picture=io.BytesIO(path.read_bytes()))
    abos("forget", forgotten, "--yes")
    assert list(Case().subject("her").pictures) == [2]


def test_others_can_write_while_a_subjects_picture_is_embedded(drive):
    of_picture = QueryBuilder.of_picture

    def meanwhile(builder, picture):
        Case().mark("him", accept=[2])
        return of_picture(builder, picture)

    with patch.object(QueryBuilder, "of_picture", meanwhile), patch("abos.store.database.BUSY_TIMEOUT", 0):
        Case().mark("her", picture="q.png")
    assert Case().subjects() == ["him", "her"]
