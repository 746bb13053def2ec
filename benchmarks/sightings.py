"""How pure and how whole a store's sightings are, on labelled video.

usage: python benchmarks/sightings.py BENCHMARK OUT

Both are as for street.py, whose store it shares.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

from street import claims, frame_of, read_truth

import abos


def main(benchmark: Path, out: Path) -> None:
    truth, case = read_truth(benchmark), abos.Case(out / "store", create=True)
    case.index(benchmark / "gallery")
    rows = [{"path": d.path, "frame": d.frame, "box": d.box, "sighting": d.sighting_id} for d in case.iter_detections()]
    rows = [row for row in rows if frame_of(row, benchmark) in truth["gallery"]]
    sightings: dict[int, Counter] = defaultdict(Counter)
    for row, person in zip(rows, claims(rows, truth["gallery"], benchmark, truth.get("iou", 0.5)), strict=True):
        if person and not person["hard"]:
            sightings[row["sighting"]][person["id"]] += 1
    views, own = (sum(count(people.values()) for people in sightings.values()) for count in (sum, max))
    print(f"{views} clear views in {len(sightings)} sightings, {views / len(sightings):.1f} to each")
    print(f"{100 * own / views:.1f}% are of their sighting's main person")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
