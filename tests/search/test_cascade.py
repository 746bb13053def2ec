"""The shipped model's cascade: what the full embedder sees, what is kept of it, and what a search may depend on."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from PIL import Image

import footage
import toys
from abos import Case, Model, evaluate
from abos_models.datasets.records import read_rgb
from abos_models.evaluation import metrics
from abos_models.pictures import cut
from abos_models.reranking import Reranker
from abos_models.runtimes.on_onnx import OnnxRuntime
from conftest import EXAMPLES, abos, count

QUERY = EXAMPLES / "query.jpg"


@pytest.fixture
def gallery():
    shutil.copytree(EXAMPLES / "gallery", "drive")
    abos("index", "drive")


def test_only_the_shortlist_is_embedded_fully_and_only_once(gallery):
    assert count("full_embeddings") == 0
    first = abos("search", QUERY, "--json").rows
    assert count("full_embeddings") == Model.load().encoder.info.inference.shortlist < count("detections")
    with patch.object(OnnxRuntime, "crops", autospec=True, side_effect=OnnxRuntime.crops) as embed:
        assert abos("search", QUERY, "--json").rows == first
    assert [(len(crops), quick) for (_, crops, quick), _ in embed.call_args_list] == [(1, True)]  # the query


def test_rows_depend_neither_on_earlier_searches_nor_on_the_drive(gallery):
    shutil.copytree(".abos", "untouched")
    for number in 3, 20, 41:
        abos("search", "--id", number)
    after_others = abos("search", QUERY, "--json", "--top", 60).rows
    shutil.rmtree("drive")
    unplugged = abos("search", QUERY, "--json", "--top", 60, "--store", "untouched").rows
    assert unplugged == [row | {"missing": True} for row in after_others]


def test_the_first_rows_do_not_depend_on_how_many_are_asked_for(gallery):
    with patch.multiple("abos.search.rank", POOL=16, COMPARED_AGAIN=8):
        few, some, every = (abos("search", QUERY, "--json", "--top", top).rows for top in (3, 12, 1000))
    assert few == every[:3] and some == every[:12] and len(every) == count("detections")
    assert (np.diff([row["similarity"] for row in every]) <= 0).all()


def test_a_damaged_full_embedding_is_computed_again_and_forgetting_erases_them(gallery):
    before = abos("search", QUERY, "--json").rows
    with closing(sqlite3.connect(".abos/abos.sqlite")) as db, db:
        db.execute("UPDATE slots SET vector = zeroblob(512)")
    assert abos("search", QUERY, "--json").rows == before
    with patch("abos.store.erasure.can_blank", return_value=True):
        abos("forget", "drive", "--yes")
    assert count("full_embeddings") == count("slots WHERE vector != zeroblob(512)") == 0 < count("slots")


def test_a_video_keeps_the_single_pass_of_each_view_and_the_full_embedding_of_the_clearest():
    abos("index", toys.write_video(Path("film.mp4"), footage.film(), rate=footage.RATE))
    assert count("single_pass") == count("embeddings") == count("detections")
    assert len(footage.WALKS) <= count("full_embeddings") <= min(3 * count("sightings"), count("detections") / 3)


def test_a_skim_leaves_the_full_embedder_to_the_search():
    pictures = [(number, pixels) for number, (_, pixels) in enumerate(footage.film()) if number < 20]
    abos("index", toys.write_video(Path("film.avi"), pictures, rate=1, codec="mjpeg"), "--skim")
    assert max(row.sighting.detections for row in Case().sightings()) > 10
    assert count("full_embeddings") == 0


def test_an_evaluation_gives_the_similarities_that_a_search_does():
    """With too few people for cameras' means. The thumbnails are made lossless, since an evaluation has none."""
    model, scene = Model.load(), read_rgb(EXAMPLES / "gallery/frame-488.jpg")
    crops = [read_rgb(QUERY), *(cut(scene, box) for box in model.detect(scene).boxes[:4])]
    paths = [Path("set/query/0001_c1s1_0.png")]
    paths += [Path(f"set/bounding_box_test/000{n}_c2s1_0.png") for n in range(1, 5)]
    for path, crop in zip(paths, crops, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(crop).save(path)
    with patch.object(metrics, "_outcome", side_effect=metrics._outcome) as outcome:
        evaluate("market1501", "set")
    whole = {path: [[0, 0, crop.shape[1], len(crop)]] for path, crop in zip(paths, crops, strict=True)}
    with patch("abos.index.processing.thumbnail", lambda crop: cv2.imencode(".png", crop[..., ::-1])[1].tobytes()):
        Case(create=True).index(*paths[1:], boxes={path: whole[path] for path in paths[1:]})
    with patch("abos.media.is_decodable", return_value=True):
        rows = Case().search(paths[0], box=whole[paths[0]][0], min_similarity=-1)
    searched = [row.similarity for row in sorted(rows, key=lambda row: row.path)]
    assert searched == pytest.approx(outcome.call_args.args[1].tolist(), abs=2e-3)


def test_the_re_ranker_is_given_the_full_embeddings_of_its_rows(gallery):
    with patch.object(Reranker, "score", autospec=True, side_effect=Reranker.score) as score:
        rows = Case().search(QUERY, rerank=True, top=1000, min_similarity=-1)
    given = score.call_args.args[2][1:]
    assert count("full_embeddings") == len(given) == min(100, len(rows))
    assert (given @ Case().detections().embeddings.T).max() < 0.99


def test_the_three_embedders_share_one_space(gallery):
    encoder, stored = Model.load().encoder, Case().detections()
    rows = np.flatnonzero((stored.paths == stored.paths[0]) & (stored.confidences > 0.7))
    scene = read_rgb(stored.paths[0])
    full = encoder.embed_crops([cut(scene, box) for box in stored.boxes[rows]])
    assert len(rows) >= 3 and (stored.embeddings[rows] @ full.T).argmax(1).tolist() == list(range(len(rows)))
    boxes, _, single_pass = encoder.detect_for_tracking(scene, 640 / 768)
    cosines = single_pass @ encoder.embed_boxes(scene, boxes).T
    assert np.diag(cosines).mean() > cosines.mean() + 0.1
