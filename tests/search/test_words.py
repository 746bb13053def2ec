"""`abos search --words`, with the shipped model and vectors, on real people."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import footage
import toys
from abos import Case
from abos.search import words
from abos_models.boxes import iou
from conftest import abos, refused


def search(text, *options):
    return abos("search", "--words", text, "--json", *options).rows


def who(row):
    frame = int(Path(row["path"]).stem[-3:])
    boxes = {person: own[frame] for person, own in footage.PEOPLE.items() if frame in own}
    return next((person for person, box in boxes.items() if iou(np.array(box), np.array(row["box"])) >= 0.5), None)


def test_the_shipped_vectors_fit_the_shipped_model(example_store):
    first = [who(row) for row in search("red jacket, blue jeans", "--top", 5)]
    assert first[0] == "red jacket" and set(first) <= {"red jacket", "navy and red jacket"}  # both fit the words
    # Several others wear black coats too, and have no label.
    assert {who(row) for row in search("black coat", "--top", 15)} == {"black coat", None}
    assert "red jacket" not in [who(row) for row in search("no red top", "--top", 30)]


def test_a_colour_binds_to_its_garment(example_store):
    right, swapped = (
        {row["id"]: row["similarity"] for row in search(text, "--top", 1000) if who(row) == "red jacket"}
        for text in ("red top, blue trousers", "blue top, red trousers")
    )
    assert len(right) >= 5 and all(right[number] > 2 * swapped[number] for number in right)


def test_rows_are_those_of_any_search_and_can_start_a_subject(example_store):
    rows, like = search("Red jackets", "--top", 10**30), abos("search", "--id", 1, "--json").rows[0]
    assert sorted(row["id"] for row in rows) == sorted(row["id"] for row in abos("list", "--json").rows)
    assert rows[0].keys() == like.keys() and rows[0]["query"] == '--words "red jacket"'
    assert {row[key] for row in rows for key in ("cosine", "strangers", "stands_out")} == {None}
    assert [row["similarity"] for row in rows] == sorted((row["similarity"] for row in rows), reverse=True)
    assert search("red jacket", "--top", 3) == rows[:3]
    assert [found.id for found in Case().search(words="red jacket", top=3)] == [row["id"] for row in rows[:3]]
    assert '"words": "red jacket"' in json.dumps(abos("log", "--json").rows) and "red jacket" in abos("log").out
    abos("mark", "A", "--accept", next(row["id"] for row in rows if who(row) == "red jacket"))
    assert who(abos("search", "--subject", "A", "--json").rows[0]) == "red jacket"


def test_filters_narrow_the_rows_and_keep_their_order(example_store):
    rows = search("dark top", "--top", 1000)
    for options in ("--path", "frame-6*"), ("--region", "0,0,400,576"), ("--min-confidence", 0.85):
        passing = {row["id"] for row in abos("list", "--json", *options).rows}
        assert 0 < len(passing) < len(rows)
        assert [row["id"] for row in search("dark top", "--top", 1000, *options)] == [
            row["id"] for row in rows if row["id"] in passing
        ]
    floor = (rows[4]["similarity"] + rows[5]["similarity"]) / 2
    assert search("dark top", "--min-similarity", floor) == rows[:5]


def test_a_pool_smaller_than_the_store_gives_the_same_first_rows(example_store, monkeypatch):
    texts = "red jacket, blue jeans", "black coat, no hat", "blue or red top"
    exact = [search(text, "--top", 3) for text in texts]
    monkeypatch.setattr(words, "POOL", 24)
    assert [search(text, "--top", 3) for text in texts] == exact


def test_a_video_gives_a_row_for_each_sighting_within_the_time_asked_for():
    frames = (pair for pair in footage.film() if pair[0] < 9)
    toys.write_video(Path("gate_20260314_140000.mp4"), frames, rate=footage.RATE)
    Path("s.csv").write_text("path\n{camera}_{start}.mp4\n")
    abos("index", "gate_20260314_140000.mp4", "--sources", "s.csv")
    rows = search("red jacket, blue jeans", "--camera", "gate")
    assert sorted(x["sighting_id"] for x in rows) == sorted(x.sighting_id for x in Case().sightings())
    walkers = {number: box for number, box, *_ in footage.walkers_at(rows[0]["seconds"])}
    assert iou(np.array(walkers[0]), np.array(rows[0]["box"])) >= 0.5
    assert {row["seconds"] >= 6 for row in search("red jacket", "--after", "14:00:06")} == {True}
    assert len(search("red jacket", "--every-detection", "--top", 1000)) == len(abos("list", "--json").rows)
    entries = [row["sighting"]["first_seconds"] for row in search("black coat", "--sort", "time")]
    assert entries == sorted(entries)


def test_on_grey_footage_colours_count_for_nothing_and_it_says_so(example_store):
    Image.open(footage.path_of(680)).convert("L").save("grey-680.png")
    abos("index", "grey-680.png")
    red, green = (
        search(f"{colour} top", "--path", "grey-680.png", "--min-confidence", 0.7) for colour in ("red", "green")
    )
    assert len(red) > 2 and len({row["similarity"] for row in red}) == len({row["similarity"] for row in green}) == 1
    abos("search", "--words", "red top", "--report", "r.html", "--sheet", "s.png")
    assert words.GREY in abos("search", "--words", "red top").err and words.GREY in Path("r.html").read_text()
    assert words.GREY not in abos("search", "--words", "red top", "--path", "frame-*").err
    assert words.GREY not in abos("search", "--words", "dark top, backpack").err
    assert len({x["similarity"] for x in search("black top", "--path", "grey-680.png", "--min-confidence", 0.7)}) > 1


def test_words_that_are_told_poorly_get_a_warning_and_do_not_overrule_the_rest(example_store):
    done = abos("search", "--words", "red top", "--words", "pram")
    assert "red top, pushchair" in done.out and "told poorly, so lean on the other words: pushchair" in done.err
    assert {row["id"] for row in search("red top, pram", "--top", 3)} <= {
        x["id"] for x in search("red top", "--top", 5)
    }
    assert "poorly" not in abos("search", "--words", "red top").err


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["tall, red top"], "by the body"),
        (["red \x1b[31mtop"], "is not a word"),
        ([""], "say what the person wears"),
        (["hat", "--id", 1], "alone"),
        (["hat", "--subject", "A"], "alone"),
        (["hat", "--rerank"], "re-ranker"),
        (["hat", "--box", "1,1,9,9"], "exactly one QUERY"),
    ],
)
def test_bad_input_is_refused(example_store, options, reason):
    assert reason in (message := refused("search", "--words", *options)) and "\x1b" not in message


def test_another_models_store_is_refused_and_the_way_out_works(drive):
    assert "`abos upgrade --model default`" in refused("search", "--words", "red top")
    abos("upgrade", "--model", "default")
    assert len(search("red top")) == 5


def test_the_vocabulary_is_listed_without_a_store():
    assert "  grey (gray" in abos("search", "--vocabulary").out
