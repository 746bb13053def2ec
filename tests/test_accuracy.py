"""Floors for the shipped model, from files to results, on real people. Any good model should clear them."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import footage
import toys
from abos import Case
from abos_models.boxes import iou
from conftest import abos


def average_precision(rows, targets):
    """`targets` has a box for each path. One that is not among the rows counts as precision 0."""
    left, precisions = dict(targets), []
    for rank, row in enumerate(rows, 1):
        if (path := Path(row["path"])) in left and iou(np.array(row["box"]), np.array(left[path])) >= 0.5:
            del left[path]
            precisions.append((len(precisions) + 1) / rank)
    return sum(precisions) / len(targets)


def test_search_map_on_the_example_gallery_is_at_least_90(example_store):
    scores = []
    for boxes in footage.PEOPLE.values():
        boxes = {footage.path_of(frame).resolve(): box for frame, box in boxes.items()}
        for query, box in boxes.items():
            rows = abos("search", query, "--box", ",".join(map(str, box)), "--top", 1000, "--json").rows
            elsewhere = [row for row in rows if Path(row["path"]) != query]
            scores.append(average_precision(elsewhere, {path: box for path, box in boxes.items() if path != query}))
    assert len(scores) == 26 and np.mean(scores) >= 0.9


def test_six_walks_in_a_film_become_six_to_nine_sightings_of_one_person_each():
    abos("index", toys.write_video(Path("film.mp4"), footage.film(), rate=footage.RATE))
    sightings = defaultdict(Counter)  # how many of its detections are of each walk
    for found in Case().iter_detections():
        overlaps = {n: iou(np.array(found.box), np.array(box)) for n, box, *_ in footage.walkers_at(found.seconds)}
        if max(overlaps.values(), default=0) >= 0.5:
            sightings[found.sighting_id][max(overlaps, key=overlaps.get)] += 1
    detected = sum(walks.total() for walks in sightings.values())
    purity = sum(max(walks.values()) for walks in sightings.values()) / detected
    sampled = 2 * sum(leaves - enters for _, _, enters, leaves, *_ in footage.WALKS)  # at two frames a second
    assert detected >= 0.85 * sampled and purity >= 0.95 and 6 <= len(sightings) <= 9
    assert {walks.most_common(1)[0][0] for walks in sightings.values()} == set(range(len(footage.WALKS)))
