"""How often a stranger scores as high."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from abos import Case
from abos.export.tables import how_often
from abos.search.calibration import STANDS_OUT, calibrate
from abos.search.options import SearchOptions
from abos.search.query import Query, View
from abos.search.rank import Searcher
from abos.search.rescoring import GreyPartialMatcher
from abos.store.cascade import FullEmbeddings
from abos.store.reader import Reader
from abos_models.false_matches import quantiles, share_above, unseen_look_alikes
from abos_models.pictures import unit
from conftest import EXAMPLES, abos, count, empty_store, film


@pytest.mark.parametrize("pairs", [2000, 50_000])
def test_the_curve_follows_a_known_distribution_past_its_last_sample(pairs):
    known = quantiles(np.tanh(np.random.default_rng(0).logistic(0.2, 0.1, pairs)))
    for share in 0.8, 0.3, 0.03, 1e-3, 3e-4:
        assert 0.5 < share_above(known, np.tanh(0.2 + 0.1 * np.log(1 / share - 1))) / share < 2
    shares = [share_above(known, similarity) for similarity in np.linspace(-1, 1, 201)]
    assert shares == sorted(shares, reverse=True) and shares[0] == pytest.approx(1) and shares[-1] < 1e-9
    assert share_above((0.5,) * 4, 0.6) < 1e-9  # all strangers alike


@pytest.mark.parametrize("uniformed", [0, 0.2])
@pytest.mark.parametrize("stay", [1, 6])
def test_stated_and_observed_rates_agree_in_a_simulated_crowd(toy, stay, uniformed):
    """Groups pass, each person with a duplicate box. Those in uniform are in groups of their own."""
    rng, uniform = np.random.default_rng(stay), 1.5 * np.linspace(-2, 2, 16)

    def views(people):
        return unit(people + 0.4 * rng.normal(size=people.shape)).astype(np.float32)

    def group(size):
        return rng.normal(size=(size, 16)) + 0.5 + uniform * (rng.random() < uniformed)

    frames = []
    for people in (group(6)[[*range(6), 0]] for _ in range(80)):
        frames += [
            [(x + 9 * n, 0, view) for x, view in zip((10, 70, 130, 190, 250, 310, 13), views(people), strict=True)]
            for n in range(stay)
        ]
        frames += [[]] * 22
    with empty_store(toy) as store:
        film(store, "crowd.mp4", frames)
        calibrate(store)
        searcher = Searcher(
            GreyPartialMatcher(Reader(store), None), FullEmbeddings(store, None), None, SearchOptions(top=30)
        )
        absent = [View("", views(group(1))[0], b"", None, None, (0, 0, 1, 1)) for _ in range(60)]
        stated = np.array([[row.strangers for row in searcher.answer(Query([view])).candidates] for view in absent])
        by_view = Searcher(searcher.matcher, searcher.full, None, SearchOptions(every_detection=True)).answer(
            Query(absent[:1])
        )
    assert by_view.candidates[0].strangers == pytest.approx(stated[0, 0], rel=0.01)
    assert searcher.rate.basis == "footage" and 480 * 0.9 < searcher.rate.rows <= count("sightings")  # of 480 people
    # The rates allow for look-alikes, of which this crowd has none. So they may state too many, but not too few.
    assert (stated <= 30).sum() / 60 / 30 > 0.2 and all(
        (stated <= rate).sum() / 60 < 1.5 * rate for rate in (0.2, 1, 10)
    )


def test_rates_read_plainly():
    assert [how_often(rate) for rate in (0, 0.0021, 0.19, 0.6, 0.7, 3.4, 1234)] == [
        "under 1 in 1,000 searches",
        "1 in 500 searches",
        "1 in 5 searches",
        "1 in 2 searches",
        "1 a search",
        "3 a search",
        "1,200 a search",
    ]


def test_the_right_person_stands_out_until_their_frames_are_forgotten_and_nothing_is_hidden(example_store):
    query = EXAMPLES / "query.jpg"
    done = abos("search", query, "--json")
    assert [row["stands_out"] for row in done.rows] == [True] * 6 + [False] * 14
    assert f"Standing out from strangers: rank 1 (id {done.rows[0]['id']})" in done.err and "may not" not in done.err
    assert [row["strangers"] for row in done.rows] == sorted(row["strangers"] for row in done.rows)
    abos("forget", "--yes", *(EXAMPLES / f"gallery/frame-{number}.jpg" for number in (424, 488, 552, 616, 680, 744)))
    done = abos("search", query, "--top", 10, "--report", "page.html")
    assert "strangers as high" in done.out and done.out.count("frame-") == 10
    for text in done.err, Path("page.html").read_text():
        assert "No candidate stands out" in text and "may not be" in text


def test_absence_is_never_suggested_for_an_id_for_half_a_body_or_by_a_few_people(example_store):
    ids = [f"--id={row['id']}" for row in abos("list", "--json").rows]
    said = abos("search", *ids, "--top", 5).err
    assert "No other candidate stands out" in said and "may not" not in said
    picture = Image.open(EXAMPLES / "query.jpg")
    picture.crop((0, 0, picture.width, picture.height // 2)).save("half.png")
    assert "no verdict on these candidates: how strangers score by half a body" in abos("search", "half.png").err
    abos("index", EXAMPLES / "gallery/frame-040.jpg", "--store", "small")
    done = abos("search", EXAMPLES / "query.jpg", "--json", "--store", "small")
    assert "too few people for a verdict" in done.err and "may not" not in done.err
    assert {row["strangers_from"] for row in done.rows} == {"model"}


def test_with_neither_footage_nor_figures_it_says_that_it_cannot_tell(drive):
    done = abos("search", "q.png", "--json")
    assert {(row["strangers"], row["strangers_from"], row["stands_out"]) for row in done.rows} == {(None, None, None)}
    assert "There is no verdict" in done.err


def test_a_subjects_search_says_to_stop_once_her_rows_are_all_marked_and_not_before(example_store):
    abos("mark", "her", "--picture", EXAMPLES / "query.jpg")
    hers = [row["id"] for row in abos("search", "--subject", "her", "--json").rows if row["stands_out"]]
    assert len(hers) == 6
    for number in hers:
        assert "can stop" not in abos("search", "--subject", "her").err
        abos("mark", "her", "--accept", number)
    for _ in range(3):  # a look-alike or two may be left
        if "you can stop here" in (done := abos("search", "--subject", "her", "--json", "--top", 1)).err:
            break
        abos("mark", "her", "--reject", done.rows[0]["id"])
    assert [Case().search(subject="her", top=top).answers[0].exhausted for top in (1, 500)] == [True, True]
    assert Case().search(EXAMPLES / "query.jpg").answers[0].exhausted is None


def test_a_few_people_who_are_all_unlike_do_not_rule_out_a_look_alike():
    few, many = (unseen_look_alikes(0.5, look_alike=0.56, people=people) for people in (12, 500))
    assert many < 0.01 < STANDS_OUT < few and unseen_look_alikes(0.8, 0.56, 12) < 0.01
