"""A store that abos 0.3.0 wrote, with its toy footage. `marked.json` has the views that each of its marks held for.

It was indexed at five frames a second, and most of its views borrow a nearby one's embedding. One walk is cut by the
end of a file, and only its first part is marked.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest

from abos import Case
from conftest import abos


@pytest.fixture
def case():
    ZipFile(Path(__file__).with_name("written-by-0.3.0.zip")).extractall()
    with closing(sqlite3.connect("store/abos.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (5,)
    return Case("store")


def marked(case):
    def views(ids):
        return [sorted(view.id for view in case.show(number)) for number in ids]

    subjects = map(case.subject, case.subjects())
    return {x.name: {"accepted": views(x.accepted), "rejected": views(x.rejected)} for x in subjects}


def test_every_mark_stays_on_the_same_views_through_migration_indexing_and_an_upgrade(case, other_toy):
    expected = json.loads(Path("marked.json").read_text())
    assert marked(case) == expected and all(entry["intact"] for entry in case.log())
    assert [row.sighting_id for row in case.route("her")] == [1, 53, None]
    assert [row.sighting_id for row in case.search("q.png", camera="yard", top=2)] in ([76, 128], [128, 76])
    assert "never compared by appearance" in abos("show", "S1", "--store", "store").err
    assert "still borrow" in abos("upgrade", *other_toy, "--store", "store").err and marked(case) == expected
    case.index("drive", fps=5)  # the footage has moved here
    assert marked(case) == expected and not any(row.missing for row in case.sightings())
    assert "borrow" not in abos("upgrade", *other_toy, "--store", "store").err and marked(case) == expected
    assert "never compared" not in abos("show", "S1", "--store", "store").err
    embeddings = case.detections().embeddings
    assert len({row.tobytes() for row in embeddings}) == len(embeddings) == 148
    assert case.route("her")[0].sighting.ended == "left"
