"""Timing whole commands, and printing the results as the rows of a Markdown table (Linux)."""

import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ABOS = [Path(sys.executable).with_name("abos")]
# On a machine that is busy with other work, CPU time says more than the clock does.
BY_CPU = bool(os.environ.get("BENCHMARK_CPU"))
# A child's peak memory begins at its parent's, so a small process stands between.
MEASURE = """import resource, subprocess, sys, time
began = time.perf_counter()
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
wall, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
print(wall, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(code)"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # at the peak

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:.0f} MB"


def output(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"a command ended with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def cost(*command: object) -> Cost:
    wall, cpu, megabytes = map(float, output(sys.executable, "-S", "-c", MEASURE, *command).split())
    return Cost(cpu if BY_CPU else wall, megabytes)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def in_turns(*commands: Sequence[object], times: int = 5) -> list[Cost]:
    """Each one's median. They take turns, since a machine's speed drifts."""
    rounds = [[cost(*command) for command in commands] for _ in range(times)]
    return [median(own) for own in zip(*rounds, strict=True)]


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
