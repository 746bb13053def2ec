"""Each camera's mean embedding, and taking it off."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from abos import Case
from abos.search.calibration import calibrate
from conftest import abos, count, empty_store, film, refused

OF_SIGHTINGS = "SELECT slots.vector FROM sightings JOIN slots ON slots.id = sightings.vector"


def site(toy, people):
    """Everyone passes three cameras, each of which adds its own cast. A person's boxes have their number as y."""
    rng = np.random.default_rng(0)
    looks, casts = rng.normal(size=(people, 16)), 0.8 * rng.normal(size=(3, 16))
    with empty_store(toy) as store:
        for camera, cast in enumerate(casts):
            views = looks + cast + 0.3 * rng.normal(size=looks.shape)
            frames = [[(0, n // 30, views[n // 30])] * (n % 30 == 0) for n in range(30 * people)]
            film(store, f"{camera}.mp4", frames)
        calibrate(store)


def share_found(people, rerank):
    """How often a person's three rows are the first three."""
    answers = Case().search(ids=range(1, people + 1), top=3, rerank=rerank).answers
    return np.mean([[row.box[1] == who for row in answer.candidates] for who, answer in enumerate(answers)])


def test_subtracting_camera_means_improves_ranking_and_leaves_the_embeddings_alone(toy):
    site(toy, 150)
    assert share_found(150, None) > share_found(150, False) + 0.05
    stored, rows = Case().detections(), Case().search(ids=[1], top=5)
    assert [row.cosine for row in rows] == pytest.approx(
        [stored.embeddings[row.id - 1] @ stored.embeddings[0] for row in rows], abs=1e-5
    )
    abos("export", "--id", rows[1].id, "--out", "out", code=3)
    described = json.loads(Path("out/export.json").read_text())
    assert described["ranking"]["statistics"] == described["searches"][-1]["statistics"] is not None
    means = {name: np.array(mean) for name, mean in described["ranking"]["means"].items()}
    assert means.keys() == {"site", str(rows[1].id)} and means["site"].shape == (16,)


def test_with_three_people_no_mean_is_subtracted(toy):
    site(toy, 3)
    assert all(row.similarity == pytest.approx(row.cosine, abs=2e-3) for row in Case().search(ids=[1, 2, 3]))


def test_forgetting_a_camera_takes_its_mean_and_the_sites(toy):
    site(toy, 40)
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db:
        means = [
            row[0] for row in db.execute("SELECT mean FROM cameras UNION SELECT value FROM meta WHERE key = 'site'")
        ]
        vectors = [row[0] for row in db.execute(f"{OF_SIGHTINGS} WHERE content = 1")]
    abos("forget", "0.mp4", "--yes")
    left = Path(".abos/abos.sqlite").read_bytes()
    assert (len(means), sum(mean in left for mean in means), count("cameras")) == (4, 2, 2)
    assert not any(vector in left for vector in vectors)


@pytest.mark.parametrize(
    "damage", ["cameras SET mean = x'00'", "meta SET value = 'x' WHERE key = 'site'", "slots SET vector = x'00'"]
)
def test_damaged_statistics_are_named_and_mended(toy, damage):
    site(toy, 40)
    before = abos("search", "--id", 1, "--json").rows
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute(f"UPDATE {damage}")
    assert "`abos repair` mends it" in refused("search", "--id", 1)
    abos("repair", *toy)
    assert abos("search", "--id", 1, "--json").rows == before
