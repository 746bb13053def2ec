"""Check the verdict and the stated rates of strangers: search for each query with its person there, and removed.

usage: python benchmarks/strangers.py BENCHMARK OUT [--across] [--only verdict|stop]

BENCHMARK and OUT are as for street.py, whose store it shares. With --across, a query is answered from the videos or
folders that it is not from. Rows that show no labelled person are removed first, since they may show the query's.
Then a simulated reviewer marks a page of `search --subject` at a time, from the truth, until it says to stop.
"""

import argparse
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from sightings import labels_of
from street import frame_of, read_truth

import abos
from abos.search.calibration import ORDINARY, calibrate
from abos.store.cameras import Cameras
from abos.store.database import open_store
from abos.store.vectors import discard_index
from abos_models.boxes import iou

RATES = 0.1, 0.2, 0.5, 1, 3, 10
PAGE = 10  # the most rows that the reviewer marks between two searches: the first, and those that stand out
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


def check_stop(benchmark: Path, case: abos.Case, truth: dict) -> None:
    """Rows that show no labelled person are passed over, as by a reviewer who cannot tell. Hard views do not count."""
    labels, seen, clear, found, rejections = labels_of(case, benchmark, truth), defaultdict(Counter), Counter(), [], []
    for view in case.iter_detections():
        if label := labels.get(view.id):
            seen[view.row][label["id"]] += 1
            clear[label["id"], view.row] += not label["hard"]
    shown = {row: people.most_common(1)[0][0] for row, people in seen.items()}
    for person, crop in {query["id"]: crop for crop, query in reversed(truth["queries"].items())}.items():
        case.mark(name := f"person {person}", picture=benchmark / "queries" / crop)
        passed, accepted, rejected = set(), [], 0
        while not (answer := case.search(subject=name, top=len(passed) + PAGE).answers[0]).exhausted:
            rows = [row for row in answer.candidates if row.row not in passed]
            if not (rows := rows[:1] + [row for row in rows[1:PAGE] if row.stands_out]) or _is_ordinary(rows[0]):
                break
            passed |= {row.row for row in rows if row.row not in shown}
            right = [row for row in rows if shown.get(row.row) == person]
            wrong = [row.id for row in rows if shown.get(row.row, person) != person]
            if right or wrong:
                case.mark(name, accept=[row.id for row in right], reject=wrong)
            accepted, rejected = accepted + [row.row for row in right], rejected + len(wrong)
        case.forget(subject=name)
        theirs = sum(count for (who, _), count in clear.items() if who == person)
        found.append(sum(clear[person, row] for row in accepted) / theirs)
        rejections.append(rejected)
    print(
        f"On being told to stop, the reviewer has {np.mean(found):.1%} of a person's views, and 95% or more for "
        f"{np.mean(np.array(found) >= 0.95):.0%} of the people, after {np.mean(rejections):.1f} rejections "
        f"(at most {max(rejections)})."
    )


def _is_ordinary(row: abos.Candidate) -> bool:
    """For the first row below those that were passed over, of which the verdict cannot know."""
    return row.rank > 1 and (row.strangers or 0) >= ORDINARY


def check_verdict(benchmark: Path, out: Path, truth: dict, shown: dict[int, set], across: bool) -> None:
    whole, absent, present = abos.Case(out / "store"), [], []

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


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--across", action="store_true")
    parser.add_argument("--only", choices=("verdict", "stop"))
    given = parser.parse_args()
    truth, case = read_truth(given.benchmark), abos.Case(given.out / "store", create=True)
    case.index(given.benchmark / "gallery")
    shown = people_of(case, given.benchmark, truth)
    if given.only != "stop":
        check_verdict(given.benchmark, given.out, truth, shown, given.across)
    if given.only != "verdict":
        check_stop(given.benchmark, case, truth)


if __name__ == "__main__":
    main()
