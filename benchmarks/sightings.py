"""How pure and how whole a store's sightings and people are on labelled video, and how a reviewer fares with them.

usage: python benchmarks/sightings.py BENCHMARK OUT

Both are as for street.py, whose store it shares. A view counts if it is in a labelled frame and shows a person who is
not labelled as hard. The simulated reviewer starts from one query picture of each person, takes the top row of
`search --subject` each time, and accepts it if most of its labelled views show that person.
"""

import sys
from collections import Counter, defaultdict
from itertools import accumulate
from pathlib import Path

from street import claims, frame_of, read_truth

import abos

SHARE = 0.95  # of the views
MOST_REJECTIONS = 25


def labels_of(case: abos.Case, benchmark: Path, truth: dict) -> dict[int, dict]:
    """The labelled person whom each detection shows, by its id."""
    rows = [{"path": d.path, "frame": d.frame, "box": d.box, "id": d.id} for d in case.iter_detections()]
    rows = [row for row in rows if frame_of(row, benchmark) in truth["gallery"]]
    people = claims(rows, truth["gallery"], benchmark, truth.get("iou", 0.5))
    return {row["id"]: person for row, person in zip(rows, people, strict=True) if person}


def purity(groups: list[Counter]) -> float:
    return 100 * sum(max(group.values(), default=0) for group in groups) / sum(group.total() for group in groups)


def review(case: abos.Case, picture: Path, person: int, clear: dict, every: dict) -> int:
    """How many rows are rejected before most of the person's views are found."""
    case.mark(name := f"person {person}", picture=picture)
    wanted, found, rejections = SHARE * sum(views[person] for views in clear.values()), 0, 0
    while found < wanted and rejections < MOST_REJECTIONS:
        row = case.search(subject=name, top=1)[0]
        views = clear.get(row.sighting_id) or every.get(row.sighting_id)
        if views and views.most_common(1)[0][0] == person:
            case.mark(name, accept=[row.id])
            found += clear.get(row.sighting_id, Counter())[person]
        else:
            case.mark(name, reject=[row.id])
            rejections += 1
    case.forget(subject=name)
    return rejections


def main(benchmark: Path, out: Path) -> None:
    truth, case = read_truth(benchmark), abos.Case(out / "store", create=True)
    case.index(benchmark / "gallery")
    labels, clear, every = labels_of(case, benchmark, truth), defaultdict(Counter), defaultdict(Counter)
    for found in case.iter_detections():
        if person := labels.get(found.id):
            every[found.sighting_id][person["id"]] += 1
            if not person["hard"]:
                clear[found.sighting_id][person["id"]] += 1
    rows = case.sightings()
    visits = [row for row in rows if not row.sighting.fragment]
    views, in_visits = (sum(row.sighting.detections for row in some) for some in (rows, visits))
    print(
        f"{len(visits)} sightings of {in_visits / len(visits):.1f} views each, and {len(rows) - len(visits)} fragments"
    )
    print(f"The fragments hold {100 * (1 - in_visits / views):.1f}% of the {views:,} views")
    labelled = sum(people.total() for people in clear.values())
    print(f"{labelled} labelled views are in {len(clear)} rows, {labelled / len(clear):.1f} to each")
    print(f"{purity(list(clear.values())):.1f}% of them are of their sighting's main person")
    shown = [(labels[row.id]["id"], clear[row.sighting_id]) for row in visits if row.id in labels]
    shown = [people.most_common(1)[0][0] == person for person, people in shown if people]
    print(f"So are {sum(shown)} of the {len(shown)} clearest views that are in labelled frames")

    people = sorted(case.people(), key=lambda row: -sum(each.sighting.detections for each in row.members))
    held = accumulate(sum(each.sighting.detections for each in row.members) for row in people)
    needed = next(count for count, so_far in enumerate(held, 1) if so_far >= SHARE * views)
    groups = [sum((clear[number] for number in row.sighting_ids), Counter()) for row in people[:needed]]
    print(f"{needed} of the {len(people)} rows of `list --people` hold 95% of the views, {purity(groups):.1f}% pure")

    firsts = {query["id"]: name for name, query in reversed(truth["queries"].items())}
    rejections = [review(case, benchmark / "queries" / firsts[n], n, dict(clear), dict(every)) for n in sorted(firsts)]
    print(f"A reviewer finds 95% of each person's views after these numbers of rejections: {rejections}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
