"""How often a stranger scores as high."""

from pathlib import Path

import numpy as np
import pytest

import toys
from abos.search.false_matches import false_match_rate
from abos.search.filters import Filters, Scope
from abos.store.files import Files
from abos.store.reading import Reader
from abos.store.store import open_store
from abos.store.writing import Writer
from abos.text import how_often
from abos_models.encoder import People
from abos_models.false_matches import quantiles, share_above
from abos_models.pictures import unit
from conftest import EXAMPLES, abos, add_people


@pytest.mark.parametrize("pairs", [2000, 50_000])
def test_the_curve_follows_a_known_distribution_past_its_last_sample(pairs):
    known = quantiles(np.tanh(np.random.default_rng(0).logistic(0.2, 0.1, pairs)))
    for share in 0.8, 0.3, 0.03, 1e-3, 3e-4:
        assert 0.5 < share_above(known, np.tanh(0.2 + 0.1 * np.log(1 / share - 1))) / share < 2
    shares = [share_above(known, similarity) for similarity in np.linspace(-1, 1, 201)]
    assert shares == sorted(shares, reverse=True) and shares[0] == pytest.approx(1) and shares[-1] < 1e-9
    assert share_above((0.5,) * 4, 0.6) < 1e-9  # all strangers alike


@pytest.mark.parametrize("stay", [1, 6])
def test_stated_and_observed_rates_agree_in_a_simulated_crowd(toy, stay):
    """Each person stays for some frames, as one sighting, and has a duplicate box that must not count as a stranger."""
    Path("nothing").mkdir()
    abos("index", "nothing", *toy)
    rng, rows = np.random.default_rng(stay), []

    def views(people):
        return unit(people + 0.4 * rng.normal(size=people.shape)).astype(np.float32)

    boxes = np.array([toys.box_at(30 * place, 0) for place in range(6)] + [toys.box_at(3, 0)], np.float32)
    with open_store(Path(".abos"), write=True) as store, store.transaction():
        writer = Writer(store)
        content = Files(store).attach(Path("crowd.mp4").absolute(), "", "0" * 64, None)[1]
        for group in range(80):
            people, firsts = (rng.normal(size=(6, 16)) + 0.5)[[*range(6), 0]], None
            rows.append([views(people) for _ in range(stay)])
            for step, embeddings in enumerate(rows[-1]):
                ids = add_people(writer, content, group * stay + step, People(boxes, np.ones(7), embeddings))
                writer.set_sightings(ids, firsts := firsts or ids)
        last_frame = Scope(Filters(), np.isin(np.arange(ids[-1] + 1), ids), {1: None})
        rate, few = false_match_rate(Reader(store), None, True), false_match_rate(Reader(store), last_frame, True)
    assert (rate.basis, rate.rows, few.rows) == ("footage", 560, 7)
    best = (np.array(rows) @ views(rng.normal(size=(300, 16)) + 0.5).T).max(1)  # absent people, against each sighting
    # Under 2.8 in 560 rows the tail is extrapolated, and allows for look-alikes. This crowd has none.
    for observed, most in (10, 2), (3, 2), (1, 4), (0.3, 4):
        assert 0.5 < rate.strangers(np.quantile(best, 1 - observed / 560)) / observed < most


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


def test_she_stands_out_until_her_frames_are_forgotten_and_nothing_is_hidden(example_store):
    query = EXAMPLES / "query.jpg"
    done = abos("search", query, "--json")
    assert done.rows[0]["stands_out"] and not done.rows[-1]["stands_out"] and "No candidate" not in done.err
    by_cosine = [row["strangers"] for row in sorted(done.rows, key=lambda row: -row["cosine"])]
    assert by_cosine == sorted(by_cosine)
    abos("forget", "--yes", *(EXAMPLES / f"gallery/frame-{number}.jpg" for number in (424, 488, 552, 616, 680, 744)))
    done = abos("search", query, "--top", 10, "--report", "page.html")
    assert "strangers as high" in done.out and done.out.count("frame-") == 10
    for text in done.err, Path("page.html").read_text():
        assert "No candidate stands out" in text and "figures stored with the model" in text
    assert {row["strangers_from"] for row in abos("search", query, "--json").rows} == {"model"}


def test_with_neither_footage_nor_figures_it_says_that_it_cannot_tell(drive):
    done = abos("search", "q.png", "--json")
    assert {(row["strangers"], row["strangers_from"], row["stands_out"]) for row in done.rows} == {(None, None, None)}
    assert "to tell whether any candidate stands out" in done.err
