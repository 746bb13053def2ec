"""Runs the speed benchmarks, and prints the tables of docs/speed.md in Markdown (Linux). Run nothing else meanwhile.

usage: python benchmarks/speed.py WORK GALLERY PEER VIDEO... [--only SECTION...] [--prepare]

WORK keeps the inputs from one run to the next, and --prepare only makes them. GALLERY is a folder of JPEG or PNG
pictures with people in them. PEER holds the models of peer.py. Each VIDEO is a fixed camera's busy clip: the first is
made into 1080p recordings, and the others into the cases on which commands are timed. `ffmpeg` has to be on the PATH.
avx2.c makes a newer processor run what an AVX2 one would. With BENCHMARK_CPU=1, commands are timed by CPU time.

The sections: {}.
"""

import argparse
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import commands
import indexing
import large_search
import misses
import page
from inputs import Inputs

from abos.store.schema import SCHEMA


class Section(NamedTuple):
    run: Callable[[Inputs], object]
    prepare: Callable[[Inputs], object] = lambda _: None


def _cases(inputs: Inputs) -> object:
    return [inputs.case(scale) for scale in commands.SCALES]


def _misses(trial: misses.Trial, seed: int) -> Section:
    return Section(lambda inputs: misses.print_table(inputs.work / "misses", inputs.videos[:2], trial, seed))


SECTIONS = {
    "start-up": Section(indexing.start_up),
    "stills": Section(indexing.stills, lambda inputs: inputs.seed),
    "video": Section(indexing.video),
    "skim": Section(indexing.skim, lambda inputs: inputs.recordings),
    "plain": Section(indexing.plain, lambda inputs: inputs.recordings),
    "first-search": Section(indexing.first_search, lambda inputs: (inputs.seed, inputs.query)),
    "reading": Section(commands.reading, _cases),
    "maintenance": Section(commands.maintenance, _cases),
    "hand-over": Section(commands.hand_over, _cases),
    "eval": Section(commands.evaluation, lambda inputs: (_cases(inputs), [*map(inputs.labelled, commands.SCALES)])),
    "reading-large": Section(commands.reading_large, commands.large_stores),
    "page": Section(page.requests, lambda inputs: (_cases(inputs), commands.large_stores(inputs))),
    "large": Section(
        lambda inputs: large_search.print_table(inputs.seed, inputs.query, inputs.folder_for(SCHEMA)),
        lambda inputs: large_search.prepare(inputs.seed, inputs.folder_for(SCHEMA)),
    ),
    "unchanged": Section(indexing.unchanged, indexing.many_files),
    "misses": _misses(misses.DEFAULTS, seed=2),
    "skim-misses": _misses(misses.SKIM, seed=1),
}


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__.format(", ".join(SECTIONS)))
    for name in "work", "gallery", "peer":
        parser.add_argument(name, type=Path)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, metavar="SECTION")
    parser.add_argument("--prepare", action="store_true")
    given, failed = parser.parse_args(), False
    inputs = Inputs(given.work.absolute(), given.gallery, given.peer, given.videos)
    for name in given.only:
        began = time.monotonic()
        try:
            SECTIONS[name].prepare(inputs)
            if not given.prepare:
                SECTIONS[name].run(inputs)
        except Exception:  # the other sections are still worth having
            traceback.print_exc()
            failed = True
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    return failed


if __name__ == "__main__":
    sys.exit(main())
