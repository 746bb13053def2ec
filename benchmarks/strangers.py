"""Check the stated rates of strangers: search for each query of a benchmark with its person removed from the store.

usage: python benchmarks/strangers.py BENCHMARK OUT

Both are as for street.py, whose store it shares.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from street import abos, frame_of, read_truth

from abos.store.erasing import discard_index
from abos.store.reading import Reader
from abos.store.store import open_store
from abos_models.boxes import iou
from abos_models.false_matches import share_above

RATES = 0.1, 0.2, 0.5, 1, 3, 10
SHOWS_THEM = 0.3  # IoU with their true box


def search(crops: list[Path], store: Path) -> list[list[dict]]:
    rows = abos("search", *crops, "--json", "--no-rerank", "--top", 200, "--store", store)
    return [[row for row in rows if row["query"] == str(crop)] for crop in crops]


def main(benchmark: Path, out: Path) -> None:
    truth, whole, without = read_truth(benchmark), out / "store", out / "without"
    abos("index", benchmark / "gallery", "--store", whole)
    listed, queries = abos("list", "--json", "--store", whole), truth["queries"]
    absent, by_model = [], []
    for person in sorted({query["id"] for query in queries.values()}):
        shutil.copytree(whole, without)
        with open_store(without, write=True) as store, store.transaction():
            for row in listed:
                boxes = [p["box"] for p in truth["gallery"][frame_of(row, benchmark)] if p["id"] == person]
                if boxes and iou(np.array(row["box"]), np.array(boxes)).max() >= SHOWS_THEM:
                    store.db.execute("DELETE FROM detections WHERE id = ?", (Reader(store).detection(row["id"]).key,))
            discard_index(store)
            left, stored = store.value("SELECT count(*) FROM detections"), store.info().strangers
        answers = search([benchmark / "queries" / crop for crop in queries if queries[crop]["id"] == person], without)
        absent += [[row["strangers"] for row in rows] for rows in answers]
        by_model += [[left * share_above(stored, row["cosine"]) for row in rows] for rows in answers]
        shutil.rmtree(without)
    present = [
        min(row["strangers"] for row in rows if frame_of(row, benchmark) not in query["skip"])
        for query, rows in zip(
            queries.values(), search([benchmark / "queries" / c for c in queries], whole), strict=True
        )
    ]
    table = {
        "Observed strangers a search": [(np.array(absent) <= rate).sum(1).mean() for rate in RATES],
        "The same, stated from the model's figures": [(np.array(by_model) <= rate).sum(1).mean() for rate in RATES],
        "Share of searches with any, person removed": [(np.min(absent, 1) <= rate).mean() for rate in RATES],
        "Share of searches with any, person there": [(np.array(present) <= rate).mean() for rate in RATES],
    }
    print("| stated strangers a search, at most |", " | ".join(map(str, RATES)), "|\n|---" + "|---" * len(RATES) + "|")
    for title, values in table.items():
        print(f"| {title} |", " | ".join(f"{value:.3f}" for value in values), "|")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
