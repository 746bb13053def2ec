"""Check the verdict and the stated rates of strangers: search for each query with its person there, and removed.

usage: python benchmarks/strangers.py BENCHMARK OUT [--across]

BENCHMARK and OUT are as for street.py, whose store it shares. With --across, a query is answered from the videos or
folders that it is not from. Rows that show no labelled person are removed first, since they may show the query's.
"""

import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from street import frame_of, read_truth

import abos
from abos.search.calibration import calibrate
from abos.store.cameras import Cameras
from abos.store.database import open_store
from abos.store.vectors import discard_index
from abos_models.boxes import iou

RATES = 0.1, 0.2, 0.5, 1, 3, 10
SHOWS_THEM = 0.3  # IoU with their true box


def people_of(case: abos.Case, benchmark: Path, truth: dict) -> dict[int, set]:
    """Whom each sighting or still's detection shows."""
    seen: dict[int, Counter] = defaultdict(Counter)
    for found in case.iter_detections():
        people = truth["gallery"].get(frame_of({"path": found.path, "frame": found.frame}, benchmark), [])
        seen[found.row].update(p["id"] for p in people if iou(np.array(found.box), np.array(p["box"])) >= SHOWS_THEM)
    return {row: {who for who, count in own.items() if 2 * count >= max(own.values())} for row, own in seen.items()}


def without(rows: list[int], whole: Path, copy: Path) -> abos.Case:
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(whole, copy)
    with open_store(copy, write=True) as store:
        with store.transaction():
            store.db.executemany(
                "DELETE FROM detections WHERE id = ?1 AND sighting IS NULL OR sighting = ?1", zip(rows)
            )
            store.db.executemany("DELETE FROM sightings WHERE id = ?", zip(rows))
            discard_index(store)
            Cameras(store).forget_all()
        calibrate(store)
    return abos.Case(copy)


def main(benchmark: Path, out: Path, across: bool) -> None:
    truth, whole = read_truth(benchmark), abos.Case(out / "store", create=True)
    whole.index(benchmark / "gallery")
    shown, absent, present = people_of(whole, benchmark, truth), [], []

    def search(case: abos.Case, crop: str) -> list[abos.Candidate]:
        own = {frame.split("#")[0].split("/")[0] for frame in truth["queries"][crop]["skip"]}
        paths = [path for path in (benchmark / "gallery").iterdir() if across and path.name not in own]
        return list(case.search(benchmark / "queries" / crop, path=paths, top=50))

    for person in sorted({query["id"] for query in truth["queries"].values()}):
        case = without([row for row, who in shown.items() if person in who or not who], out / "store", out / "without")
        for crop, query in truth["queries"].items():
            if query["id"] == person:
                absent.append([row.strangers for row in search(case, crop) if row.strangers is not None])
                right = [row for row in search(whole, crop) if person in shown[row.row] and row.strangers is not None]
                right = [
                    row
                    for row in right
                    if across or frame_of(vars(row) | {"path": row.path}, benchmark) not in query["skip"]
                ]
                present.append(min((row.strangers for row in right), default=np.inf))
    shutil.rmtree(out / "without")
    counts = np.array([[sum(stated <= rate for stated in rows) for rate in RATES] for rows in absent])
    table = {
        "Observed strangers a search": counts.mean(0),
        "Share of searches with any, person removed": (counts > 0).mean(0),
        "Share of searches with a right row, person there": [(np.array(present) <= rate).mean() for rate in RATES],
    }
    print("| stated strangers a search, at most |", " | ".join(map(str, RATES)), "|\n|---" + "|---" * len(RATES) + "|")
    for title, values in table.items():
        print(f"| {title} |", " | ".join(f"{value:.3f}" for value in values), "|")


if __name__ == "__main__":
    if len(given := [word for word in sys.argv[1:] if word != "--across"]) != 2:
        sys.exit(__doc__)
    main(Path(given[0]), Path(given[1]), "--across" in sys.argv)
