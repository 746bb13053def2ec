"""The scoring rules against worked values and a plain reading of them, and `abos eval` from end to end."""

import json
import os
from pathlib import Path
from unittest.mock import ANY, patch

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import native
import toys
from abos_models.corruptions import cover
from abos_models.datasets.catalogue import read_test
from abos_models.datasets.records import Crop, CropTest, Person, Query, Scene
from abos_models.encoder import People
from abos_models.evaluation.intervals import intervals, resample
from abos_models.evaluation.metrics import Detections, Gallery, score_crops, score_search, summarise
from abos_models.evaluation.occlusion import cut_at_waist, occluded
from abos_models.model_file import read_metadata
from abos_models.pictures import cut
from conftest import abos, refused

HERE, NEAR, THERE = [0, 0, 40, 100], [0, 10, 40, 110], [100, 0, 140, 100]
QUERY = np.ones((1, 1), np.float32)


def people(*found):
    """Each is a box, and a number that is both its confidence and its similarity to QUERY."""
    values = np.array([value for _, value in found], np.float32)
    return People(np.array([box for box, _ in found], np.float32).reshape(-1, 4), values, values[:, None])


def ask(scenes, gallery, targets):
    boxes = np.array(list(targets.values()), np.float32).reshape(-1, 4)
    query = Query(Path(), HERE, np.array(gallery, np.int32), np.array(list(targets), np.intp), boxes)
    return summarise(score_search([query], QUERY, Gallery(scenes)))


def test_duplicates_are_wrong_and_a_missed_target_lowers_the_score():
    scenes = [people((HERE, 0.7), (NEAR, 0.8), (THERE, 0.9)), people((HERE, 0.6)), people(), people((HERE, 1))]
    # Wrong, right, wrong, right; a third target is in a scene without detections; the last scene is not asked.
    scores = ask(scenes, [0, 1, 2], {0: HERE, 1: HERE, 2: HERE})
    assert scores == pytest.approx({"map": 100 * (1 / 2 + 2 / 4) / 3, "top1": 0, "top5": 100, "top10": 100})


def test_a_small_person_has_a_lower_iou_threshold():
    # 10 x 20: the bar is 200 / (20 x 30) = 1/3, and is met when equalled.
    assert ask([people(([0, 10, 10, 30], 1))], [0], {0: [0, 0, 10, 20]})["map"] == 100
    assert ask([people(([0, 11, 10, 31], 1))], [0], {0: [0, 0, 10, 20]})["map"] == 0


def test_a_scene_listed_twice_is_scored_against_each_entry():
    scores = ask([people((HERE, 0.9), (THERE, 0.5))], [0, 0], {0: HERE, 1: THERE})
    assert scores["map"] == pytest.approx(100 * (1 / 2 + 2 / 4) / 2)


def test_ties_earn_nothing_and_empty_cases_score_zero():
    assert ask([people((HERE, 1), (THERE, 1))], [0], {0: HERE}) == {"map": 50, "top1": 0, "top5": 100, "top10": 100}
    for scenes, targets in ([people((HERE, 1))], {}), ([people()], {0: HERE}):
        assert set(ask(scenes, [0], targets).values()) == {0}


@pytest.mark.parametrize("seed", range(20))
def test_search_scores_agree_with_a_naive_implementation(seed):
    rng = np.random.default_rng(seed)
    found = [
        [([HERE, NEAR, THERE][rng.integers(3)], rng.integers(12) / 16) for _ in range(rng.integers(4))]
        for _ in range(12)
    ]
    gallery = rng.integers(12, size=15).tolist()
    targets = {int(place): HERE for place in rng.permutation(15)[:6]}
    right, ranked = [], [value for scene in gallery for _, value in found[scene]]
    for place in targets:
        right += sorted(value for box, value in found[gallery[place]] if box != THERE)[-1:]
    expected = sum(sum(r >= value for r in right) / sum(r >= value for r in ranked) for value in right) / 6
    assert ask([people(*scene) for scene in found], gallery, targets)["map"] == pytest.approx(100 * expected)


def test_crops_from_the_querys_camera_do_not_count():
    gallery = [("1", "a", 0.9), ("2", "a", 0.8), ("1", "b", 0.7), ("0", "b", 0.6), ("1", "c", 0.5)]
    queries = [Crop(Path(), "1", camera="a"), Crop(Path(), "2", camera="a")]  # the second has no answer
    test = CropTest("", queries, [Crop(Path(), who, camera=camera) for who, camera, _ in gallery])
    outcomes = score_crops(test, np.ones((2, 1), np.float32), np.array([[row[2]] for row in gallery], np.float32))
    assert len(outcomes) == 1
    assert summarise(outcomes) == {"map": 50, "top1": 0, "top5": 100, "top10": 100}


def test_detection_pairs_are_mutual_and_ignored_people_cost_nothing():
    scenes = [
        Scene(Path(), (Person(HERE), Person(THERE, ignored=True))),
        Scene(Path(), (Person(HERE),)),
        Scene(Path(), ()),
    ]
    found = [people((THERE, 1), (NEAR, 0.9), (HERE, 0.8)), people(), people((HERE, 0.1))]
    expected = {"detection_ap": 25, "detection_recall": 50, "detection_precision": 100 / 3, "false_boxes": 2 / 3}
    assert Detections(scenes, found).figures(np.ones(3)) == pytest.approx(expected)
    twice = Detections([scenes[0], *scenes[:2]], [found[0], *found[:2]]).figures(np.ones(3))
    assert Detections(scenes, found).figures(np.array([2.0, 1, 0])) == pytest.approx(twice)


def test_an_interval_has_the_width_that_its_people_allow_however_many_queries_each_has():
    values = np.random.default_rng(0).normal(size=400)

    def drawn(values, groups):
        return resample(groups, lambda weights: {"mean": np.average(values, weights=weights)})

    low, high = intervals(once := drawn(values, range(400)))["mean"]
    assert low < values.mean() < high and high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert intervals(drawn(values.repeat(5), np.arange(400).repeat(5)))["mean"] == pytest.approx((low, high))
    assert intervals(drawn(values, ["one person"] * 400)) == {}
    assert intervals(drawn(values + 1, range(400)), once)["mean"] == pytest.approx((1, 1))


def test_two_models_are_compared_with_a_paired_interval(toy_data, toy, other_toy):
    arguments = "eval", "--dataset", "coco", "--root", toy_data, *other_toy, *toy
    worse, better = abos(*arguments, "--json").rows
    assert better == abos(*arguments[:5], *toy, "--json").rows[0] | {"difference_intervals": ANY}
    low, high = better["difference_intervals"]["map"]
    assert 0 < low <= better["map"] - worse["map"] <= high and "difference_intervals" not in worse
    assert all(row["intervals"]["map"][0] <= row["map"] <= row["intervals"]["map"][1] for row in (worse, better))
    lines = abos(*arguments).out.splitlines()
    assert "toy - other" in lines[1] and f"{worse['map']:.2f}" in lines[2] and f"{better['map']:.2f}" in lines[2]


def test_boxes_without_ids_score_detection_alone(toy):
    path = toys.write_coco(Path("data"), range(100, 106)) / "annotations.json"
    path.write_text(path.read_text().replace("person_id", "ignored"))
    (scores,) = abos("eval", "--dataset", "coco", "--root", "data", *toy, "--json").rows
    assert scores["detection_recall"] > 90 and scores["false_boxes"] < 0.5 and "map" not in scores
    assert "need queries" in refused("eval", "--dataset", "coco", "--root", "data", *toy, "--gt-boxes")


def test_a_query_is_cut_at_the_waist():
    test = read_test("coco", toys.write_coco(Path("data"), range(6)), None, None)
    crops = CropTest("", [query.crop for query in test.queries], [])
    for whole, half, crop in zip(test.queries, *(cut_at_waist(each).queries for each in (test, crops)), strict=True):
        assert np.array_equal(half.crop.read(), whole.crop.read()[:28]) and np.array_equal(
            crop.read(), half.crop.read()
        )


@pytest.fixture
def prw():
    frames = {f"c{seed % 2 + 1}s1_{seed:06}": toys.crowd(seed) for seed in range(100, 112)}
    rows = {name: [[who, x, y, 22, 56] for who, (x, y) in crowd.items()] for name, crowd in frames.items()}
    queries = "".join(" ".join(map(str, [*row, "c1s1_000100\r\n"])) for row in rows["c1s1_000100"])
    return native.write_prw(Path("data/prw/PRW-v16.04.20"), {}, rows, queries)


def test_eval_scores_prw_and_reuses_its_cache_until_a_picture_changes(prw, toy):
    done = abos("eval", "--dataset", "prw", *toy, "--json", "--worst", "worst.png")
    (scores,) = done.rows
    assert (scores["dataset"], scores["protocol"], scores["queries"]) == ("prw", "standard", 3)
    assert min(scores[name] for name in ("map", "top1", "top5", "top10", "detection_ap", "detection_recall")) > 90
    assert not scores["trained_on_footage"] and "not the whole published test set" in scores["notes"][0]
    assert "3 queries; 12 scenes, 36 boxes" in done.err and Image.open("worst.png").height > 600
    table = abos("eval", "--dataset", "prw", *toy, "--protocol", "cross-camera", "--gt-boxes").out
    assert (
        "protocol: cross-camera, true boxes" in table and "Counted as 0: 1 query" in table and "detection" not in table
    )

    cached = {path: path.stat().st_mtime_ns for path in Path(os.environ["ABOS_CACHE"]).rglob("*.npz")}
    assert abos("eval", "--dataset", "prw", *toy, "--json").rows == [scores]
    assert cached == {path: path.stat().st_mtime_ns for path in Path(os.environ["ABOS_CACHE"]).rglob("*.npz")}
    max(cached, key=cached.get).write_bytes(b"PK damaged")
    abos("eval", "--dataset", "prw", *toy, "--gt-boxes")
    native.draw(prw / "frames/c2s1_000101.jpg", [])
    assert abos("eval", "--dataset", "prw", *toy, "--json").rows[0]["detection_recall"] < scores["detection_recall"]


def test_a_prw_score_is_marked_as_not_clean_for_a_model_that_was_trained_on_market(prw, toy):
    assert not abos("eval", "--dataset", "prw", "--json").rows[0]["trained_on_footage"]
    metadata = read_metadata(toy[1])
    metadata["info"] = json.dumps(json.loads(metadata["info"]) | {"footage": ["market1501"]})
    save_file(load_file(toy[1]), "market.safetensors", metadata)
    arguments = "eval", "--dataset", "prw", "--model", "market.safetensors"
    assert "Not a clean score: the model was trained on Market-1501" in abos(*arguments).out
    assert abos(*arguments, "--json").rows[0]["trained_on_footage"]


def test_eval_on_cuhk_sysu_plots_gallery_sizes(toy):
    box = [20, 20, 22, 56]
    lists = [(("s1.jpg", box), [("s2.jpg", box), ("s3.jpg", None)])]
    images = {f"s{n}.jpg": [box] for n in (1, 2, 3)}
    root = native.write_cuhk_sysu(Path("data/cuhk-sysu"), images, list(images), [], lists)
    for name, who in zip(images, (0, 0, 1), strict=True):
        native.draw(root / "Image/SSM" / name, [[who, *box]])
    (scores,) = abos("eval", "--dataset", "cuhk-sysu", *toy, "--json", "--plot", "sizes.png").rows
    assert (scores["protocol"], scores["map"]) == ("gallery of 100", 100)
    assert list(scores["map_by_gallery_size"]) == ["50", "100", "500", "1000", "2000", "4000"]
    assert Image.open("sizes.png").width >= 600


def test_eval_scores_market_from_the_data_folder(toy, monkeypatch):
    for who in range(4):
        toys.save_crop(Path(f"sets/market1501/query/000{who + 1}_c1s1_0_0.jpg"), who)
        toys.save_crop(
            Path(f"sets/market1501/bounding_box_test/000{who + 1}_c2s1_0_0.jpg"), min(who, 2) + 2 * (who == 3)
        )
    monkeypatch.setenv("ABOS_DATA", "sets")
    (scores,) = abos("eval", "--dataset", "market1501", *toy, "--json", "--worst", "w.png").rows
    assert scores["queries"] == 4 and scores["top1"] >= 75 and scores["top5"] == 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("prw", "is not a folder. PRW is at https://"),
        ("duke", "is not one of"),
        ("prw --protocol multi", "choose from standard, cross-camera"),
        ("prw --gallery-size 100", "only the standard protocol of cuhk-sysu"),
        ("cuhk-sysu --gallery-size 70", "50, 100, 500"),
        ("prw --plot p.png", "only cuhk-sysu"),
    ],
)
def test_bad_eval_options_are_refused_with_their_cause(arguments, cause):
    assert cause in refused("eval", "--dataset", *arguments.split())


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("place", ["anywhere", "edge"])
def test_a_cover_hides_a_third_of_a_crop_in_one_piece(seed, place):
    rng = np.random.default_rng(seed)
    crop, scene = (
        np.zeros((*rng.integers(40, 200, 2), 3), np.uint8),
        np.full((*rng.integers(1, 400, 2), 3), 9, np.uint8),
    )
    cover(crop, scene, 1 / 3, rng, place)
    rows, columns = np.nonzero(crop[..., 0])
    assert (crop > 0).mean() == pytest.approx(1 / 3, abs=0.015)
    assert len(rows) == (np.ptp(rows) + 1) * (np.ptp(columns) + 1)
    assert place == "anywhere" or crop[0, 0, 0] or crop[-1, -1, 0]


def test_in_a_scene_the_cover_stays_inside_the_querys_box():
    test = read_test("coco", toys.write_coco(Path("data"), range(6)), None, None)
    Path("scenes").mkdir()
    Image.new("RGB", (90, 90), (1, 2, 3)).save("scenes/wall.png")
    for query in occluded(test, Path("scenes"), "anywhere", 0).queries:
        hidden = (query.read_scene() == (1, 2, 3)).all(2)
        assert hidden.sum() == cut(hidden, query.box).sum() == pytest.approx(22 * 56 / 3, rel=0.06)
        assert (query.crop.read() == cut(query.read_scene(), query.box)).all()


def test_occluded_queries_are_seeded_and_score_lower(toy):
    for who in range(6):
        toys.save_crop(Path(f"data/market1501/bounding_box_test/000{who + 1}_c2s1_000001_00.jpg"), who)
        for view in range(8):
            toys.save_crop(Path(f"data/market1501/query/000{who + 1}_c1s1_00000{view}_00.jpg"), who)
    Path("scenes").mkdir()
    arguments = "eval", "--dataset", "market1501", *toy, "--json"
    assert "give a folder with JPEG or PNG" in refused(*arguments, "--occlude", "scenes")
    for colour in toys.COLOURS:
        Image.new("RGB", (90, 90), colour).save(f"scenes/{colour}.png")
    clear = abos(*arguments).rows[0]
    first, *others = (abos(*arguments, "--occlude", "scenes", "--seed", seed).rows[0] for seed in range(4))
    assert "a third of each query covered (anywhere, seed 0)" in first["protocol"]
    assert len({row["map"] for row in (first, *others)}) > 1 and min(row["map"] for row in others) < clear["map"]
    with patch.dict(os.environ, ABOS_CACHE="fresh"):
        assert abos(*arguments, "--occlude", "scenes").rows == [first]
    assert abos(*arguments).rows == [clear]
