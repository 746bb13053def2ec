"""The re-ranker in the product: training it, converting it, searching and evaluating with it."""

import shutil
from pathlib import Path

import pytest

import toys
from conftest import abos, refused


@pytest.fixture
def crowds(toy_reranker):
    """Sixty people, which is twice what the toy re-ranker looks at, and a query for person 0."""
    toys.write_coco(Path("drive"), range(100, 120))
    abos("index", "drive/images", *toy_reranker)
    return toys.save_crop(Path("q.png"), 0)


def shows(row, who):
    place = toys.crowd(int(Path(row["path"]).stem)).get(who)
    return bool(place) and row["box"] == pytest.approx(toys.box_at(*place), abs=8)


def test_reranking_reorders_the_top_alone_and_needs_only_the_store(crowds):
    plain = abos("search", crowds, "--json", "--top", 100).rows
    assert abos("search", crowds, "--json", "--top", 100, "--no-rerank").rows == plain
    assert all(row["similarity"] == row["cosine"] and not row["reranked"] for row in plain)
    shutil.rmtree("drive")
    rows = abos("search", crowds, "--json", "--top", 100, "--rerank").rows
    assert {r["id"]: r["cosine"] for r in rows} == {r["id"]: r["cosine"] for r in plain}
    assert [r["id"] for r in rows[:30]] != [r["id"] for r in plain[:30]]
    assert [r["id"] for r in rows[30:]] == [r["id"] for r in plain[30:]]
    similarities = [row["similarity"] for row in rows]
    assert similarities == sorted(similarities, reverse=True) and -1 <= similarities[-1] <= similarities[0] <= 1
    right = [shows(row, 0) for row in rows]
    assert right == sorted(right, reverse=True) and sum(right) > 5
    assert abos("search", crowds, "--json", "--top", 3, "--rerank").rows == rows[:3]
    floor = (similarities[3] + similarities[4]) / 2
    assert abos("search", crowds, "--json", "--rerank", "--min-similarity", floor).rows == rows[:4]
    assert abos("log", "--json").rows[-1]["rerank"] is True


def test_combined_views_count_alike_in_any_order(crowds):
    first, second = (row["id"] for row in abos("search", crowds, "--json", "--top", 2).rows)
    alone, *both = (
        {row["id"]: row["similarity"] for row in abos("search", *views, "--combine", "--rerank", "--json").rows}
        for views in (["--id", first], ["--id", first, "--id", second], ["--id", second, "--id", first])
    )
    assert both[0] == pytest.approx(both[1], abs=2e-3) and both[0] != alone
    assert next(iter(alone)) == first


def test_reranking_works_with_sightings_filters_and_an_empty_store(toy_reranker):
    Path("empty").mkdir()
    query = toys.save_crop(Path("q.png"), 0)
    abos("index", "empty", *toy_reranker)
    abos("search", query, "--rerank", code=1)
    abos("index", toys.write_video(Path("clip.mp4"), toys.passers_by()), toys.save_scene(Path("one.png"), {2: (9, 9)}))
    rows = abos("search", query, "--rerank", "--json").rows
    assert sorted(row["sighting"]["first_seconds"] for row in rows[:2]) == [0, 10] and len(rows) == 4
    assert abos("search", "--id", rows[0]["id"], "--rerank", "--json").rows[0]["is_query"]
    assert len(abos("search", query, "--rerank", "--json", "--every-detection").rows) == 20
    assert len(abos("search", query, "--rerank", "--json", "--path", "one.png").rows) == 1


def test_a_model_without_a_reranker_says_so(drive, toy, toy_data):
    assert "has no re-ranker; `abos upgrade`" in refused("search", "q.png", "--rerank")
    assert "--recipe reranker" in refused("eval", "--dataset", "coco", "--root", toy_data, *toy, "--rerank")


def test_eval_reranks_scenes_and_crops_only_when_asked(toy, toy_reranker):
    toys.write_coco(Path("data/coco"), range(100, 112))
    for who in range(6):
        toys.save_crop(Path(f"data/market1501/query/000{who + 1}_c1s1_000001_00.jpg"), who)
        toys.save_crop(Path(f"data/market1501/bounding_box_test/000{who + 1}_c2s1_000001_00.jpg"), who)
    for dataset in "coco", "market1501":
        base, plain, again = (
            abos("eval", "--dataset", dataset, "--json", *model).rows[0]
            for model in (toy, toy_reranker, (*toy_reranker, "--rerank"))
        )
        assert (plain["map"], plain["rerank"], again["rerank"]) == (base["map"], False, True)
        assert again["map"] > 90
