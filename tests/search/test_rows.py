"""Which rows a search lists: who was beside the query, fragments, copies, and the view that shows a row."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import toys
from abos import Case
from abos.search.scoring import diffused
from abos_models.pictures import unit
from conftest import abos, empty_store, film

HER, ODD, STRANGER, *OTHERS = np.eye(16)


def change(statement):
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute(statement)


@pytest.mark.parametrize(
    ("start", "step", "look", "someone_else"),
    [
        (200, 6, HER + 0.3 * ODD, False),  # the next tile of a recorder's screen
        (130, -6, HER + 0.3 * ODD, False),  # a mirror
        (40, 6, HER + 0.3 * ODD, True),  # a look-alike who walks over the same ground
        (200, 6, STRANGER, True),
    ],
)
def test_a_second_box_in_the_frame_is_someone_else_unless_it_may_be_another_picture_of_her(
    toy, start, step, look, someone_else
):
    with empty_store(toy) as store:
        film(store, "a.mp4", [[(6 * n, 0, HER), (start + step * n, 1, look)] for n in range(8)])
        film(store, "b.mp4", [[(6 * n, 2, 0.3 * HER + OTHERS[0])] for n in range(8)])
    Case().mark("her", accept=[1])
    rows = [(row.box[1], row.beside_query) for row in Case().search(subject="her")]
    assert rows == ([(2, False), (1, True)] if someone_else else [(1, False), (2, False)])


def test_fragments_come_after_a_visit_that_is_nearly_as_good_but_the_best_keeps_its_place(toy):
    with empty_store(toy) as store:
        for n in range(6):
            film(store, f"glimpse{n}.mp4", [[(0, 0, HER + (0.3 + 0.01 * n) * OTHERS[n])]])
        film(store, "visit.mp4", [[(6 * n, 0, HER + 0.45 * ODD)] for n in range(8)])
        film(store, "stranger.mp4", [[(6 * n, 0, 0.5 * HER + STRANGER)] for n in range(8)])
    change("UPDATE sightings SET fragment = detections = 1")

    def order(**options):
        return [row.path.stem for row in Case().search(vectors=[HER], **options)]

    glimpses = [f"glimpse{n}" for n in range(6)]
    assert order() == [glimpses[0], "visit", *glimpses[1:], "stranger"]
    assert order(rerank=False) == [*glimpses, "visit", "stranger"]


def test_copies_of_a_file_are_one_row_which_names_the_others(toy):
    shutil.copy(toys.save_scene(Path("d/a.png"), {0: (20, 20)}), "d/b.png")
    abos("index", "d", *toy)
    for path, names in ((), ["a.png", "b.png"]), ("b.png", ["b.png", "a.png"]):
        (row,) = Case().search(ids=[1], path=path)
        assert [each.name for each in (row.path, *row.copies)] == names


def test_a_row_is_never_shown_by_a_view_that_borrows_its_picture(toy):
    with empty_store(toy) as store:
        film(store, "a.mp4", [[(6 * n, 0, HER + 0.1 * n * ODD)] for n in range(8)])
    change("UPDATE detections SET stand_in = 4 WHERE id < 4")  # as 0.3.0 wrote them
    for rerank in None, False:
        assert [row.id for row in Case().search(vectors=[HER], rerank=rerank)] == [4]


def test_diffusion_joins_one_persons_rows_and_leaves_someone_who_is_seen_once():
    rng = np.random.default_rng(0)
    people = unit(rng.normal(size=(2, 64)))
    rows = unit(people[[0] * 5 + [1]] + 0.05 * rng.normal(size=(6, 64))).astype(np.float32)
    scores = np.array([0.7, 0.7, 0.7, 0.7, 0.3, 0.5], np.float32)
    moved = diffused(scores, rows, np.ones(6), 0.4)
    assert moved[4] > moved[5] == pytest.approx(0.5) and moved.max() <= 0.7


def test_strangers_of_one_camera_who_look_a_little_alike_keep_their_order():
    rng = np.random.default_rng(0)
    rows = unit(rng.normal(size=256) * 0.8 + rng.normal(size=(60, 256))).astype(np.float32)  # cosines near 0.4
    scores = np.linspace(0.45, 0.2, 60, dtype=np.float32)
    moved = diffused(scores, rows, np.ones(60), 0.4)
    assert moved[:3] == pytest.approx(scores[:3], abs=0.02) and moved.argmax() == 0
