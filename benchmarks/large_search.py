"""Searching and forgetting in a store of ten million detections, beside one of ten thousand (Linux).

usage: python benchmarks/large_search.py SEED QUERY WORK [DETECTIONS]

SEED is a store of some hundreds of people, and QUERY a picture of one. The stores are built in WORK, which takes two
minutes and 7 GB, and are used again by later runs. Each run forgets one more file of the large one.
"""

import json
import os
import shutil
import statistics
import sys
from pathlib import Path
from unittest.mock import patch

from large_store import IN_FILE, SUBJECT, TOP, Site, build
from page import Page, page_of
from timing import ABOS, cost, heading, in_turns, row

import abos
from abos.store import FullEmbeddings, Reader, embeddings_of, open_store

SMALL, LARGE = 10_000, 10_000_000
REQUESTS = 41


def prepare(seed: Path, work: Path, detections: int = LARGE) -> list[Path]:
    """The large store and the small one."""
    for count in detections, SMALL:
        if not (work / f"{count}.json").exists():  # it is written last
            shutil.rmtree(work / str(count), ignore_errors=True)
            build(seed, work / str(count), count)
            os.sync()
    return [work / str(count) for count in (detections, SMALL)]


def recall(store: Path, name: str, filters: dict) -> float:
    """Of the detections that exact search puts first. The full embedder is left out, since that search has none."""
    known, case = json.loads(Path(f"{store}.json").read_text()), abos.Case(store)
    with patch.object(FullEmbeddings, "of", lambda self, rowids: embeddings_of(self.store, rowids)):
        results = case.search(vectors=known["queries"], top=TOP, rerank=False, every_detection=True, **filters)
    with open_store(store) as opened:  # earlier runs have forgotten some
        exact = [{found.rowid for found in Reader(opened).detections_of(best)} for best in known["exact"][name]]
    found = [{each.rowid for each in answer.candidates} for answer in results.answers]
    return sum(len(best & own) for best, own in zip(exact, found, strict=True)) / sum(map(len, exact))


def _candidates(page: Page) -> float:
    assert page.ask("list", tab="search", subject=SUBJECT)["rows"]
    return page.seconds


def _last_file(store: Path, site: Site) -> str:
    """The last that is still there of those with a sighting that runs on into the next file."""
    with open_store(store) as opened:
        paths = {str(file.path) for file in Reader(opened).files()}
    return next(site.path(number) for number in range((site.files - 2) // 3 * 3, 0, -3) if site.path(number) in paths)


def print_table(seed: Path, query: Path, work: Path, detections: int = LARGE) -> None:
    stores, sites = prepare(seed, work, detections), [Site(count // IN_FILE) for count in (detections, SMALL)]
    heading(f"{detections:,} detections", "it takes", f"with {SMALL:,}", "ratio", f"recall at {TOP}")
    for name, filters in sites[0].filters().items():
        # The small store is searched whole, since a part of it would leave hardly anything to rank.
        options = [word for key, value in filters.items() for word in (f"--{key}", value)]
        commands = [[*ABOS, "search", query, "--store", store] for store in stores]
        commands[0] += options
        in_turns(*commands, times=1)  # it embeds the shortlist
        large, small = in_turns(*commands)
        row(f"`search`, {name}", large, small, large.seconds / small.seconds, recall(stores[0], name, filters))
    large, small = in_turns(*([*ABOS, "search", "--subject", SUBJECT, "--store", store] for store in stores))
    row("`search --subject`", large, small, large.seconds / small.seconds, "")
    with page_of(stores[0]) as in_large, page_of(stores[1]) as in_small:
        taken = [(_candidates(in_large), _candidates(in_small)) for _ in range(REQUESTS)]
    large, small = map(statistics.median, zip(*taken, strict=True))
    row("The review page's request for that", f"{large:.3g} s", f"{small:.3g} s", large / small, "")
    forgetting = cost(*ABOS, "forget", _last_file(stores[0], sites[0]), "--yes", "--store", stores[0])
    row("`forget` of one file", forgetting, "", "", "")


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    print_table(*map(Path, sys.argv[1:4]), *map(int, sys.argv[4:]))
