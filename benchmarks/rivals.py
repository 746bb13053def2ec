"""The ways to order a search's rows, side by side: mAP / top-1 through the library.

usage: python benchmarks/rivals.py BENCHMARK OUT

Both are as for street.py, whose store it shares.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from street import claims, judge, read_truth, targets_of

import abos
from abos.search.scoring import CameraStatistics, Scorer
from abos.store.embeddings import embeddings_of

NEAREST, EXPANDED, KEPT = 20, 6, 0.3  # k1, k2 and lambda of Zhong et al. 2017


def k_reciprocal(embeddings: np.ndarray) -> np.ndarray:
    """New scores for unit vectors [N, D] against the first, which is the query."""
    distances = 2 - 2 * embeddings @ embeddings.T
    places = distances.argsort(1).argsort(1)
    mutual = np.maximum(places, places.T)
    near, nearer = mutual <= NEAREST, (mutual <= NEAREST // 2).astype(np.float32)
    agreeing = near & (near @ nearer > 2 / 3 * nearer.sum(0))
    weights = np.exp(-distances) * (near | (agreeing @ nearer > 0))
    weights = (places < EXPANDED) @ (weights / weights.sum(1, keepdims=True))
    jaccard = np.minimum(weights[0], weights).sum(1) / np.maximum(weights[0], weights).sum(1)
    return (1 - KEPT) * jaccard + KEPT * (1 - distances[0] / 2)


def in_the_rerankers_place(rescorer, query, rows) -> np.ndarray:
    """On the same rows, without their cameras' means."""
    site = CameraStatistics.of(rescorer.reader.store)
    own = site.centred(embeddings_of(site.store, [row.rowid for row in rows]), [row.file.camera_key for row in rows])
    return k_reciprocal(np.vstack([Scorer(site, plain=False).query_vector(query.views), own]))[1:]


def main(benchmark: Path, out: Path) -> None:
    truth, case = read_truth(benchmark), abos.Case(out / "store", create=True)
    count = case.index(benchmark / "gallery").detections

    def score(name: str, rerank: bool | None) -> None:
        crops = [benchmark / "queries" / crop for crop in truth["queries"]]
        answers, scores = case.search(*crops, rerank=rerank, every_detection=True, top=count).answers, []
        for query, answer in zip(truth["queries"].values(), answers, strict=True):
            people = targets_of(query, truth)
            rows = [{"path": row.path, "frame": row.frame, "box": row.box} for row in answer.candidates]
            scores.append(judge(claims(rows, people, benchmark, truth.get("iou", 0.5)), people, "everyone")[:2])
        print("| {} | {:.1f} / {:.1f} |".format(name, *100 * np.mean(scores, axis=0)), flush=True)

    score("The cosine alone", False)
    score("Walks and cameras", None)
    score("Then the memory-attention re-ranker", True)
    with patch("abos.search.rescoring.Rescorer.rescore", in_the_rerankers_place):
        score("Then k-reciprocal re-ranking", True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
