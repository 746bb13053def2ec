"""Whole commands beside their baselines, in one run (Linux). Run nothing else meanwhile.

usage: python benchmarks/speed.py GALLERY [--video FILE] [--only PART...] [--work DIR]

GALLERY is a folder of JPEG or PNG pictures with people in them, and FILE is from a fixed camera. DETR needs
pip install ".[benchmark]". The ten-million part takes 15 GB in DIR, and 25 GB more while it forgets a file.
"""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import large_store
import numpy as np
from PIL import Image
from quiet_video import lost_sightings, write_quiet_video

ABOS = [Path(sys.executable).with_name("abos")]
# A child's peak memory begins at its parent's, so a small process stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""
PARTS = "help", "index", "video", "search", "million", "ten-million", "unchanged", "adding"


def output(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command[:3]))} failed:\n{done.stderr}")
    return done.stdout


def seconds(*command: object) -> float:
    began = time.perf_counter()
    output(*command)
    return time.perf_counter() - began


def in_turns(*commands: Sequence[object], times: int = 9) -> list[float]:
    """Each one's median. They take turns, since a machine's speed drifts."""
    return np.median([[seconds(*command) for command in commands] for _ in range(times)], axis=0).tolist()


def peak(*command: object) -> str:
    return f", {int(output(sys.executable, '-c', PEAK, *command)) / 1e6:.0f} MB"


def row(what: str, ours: float, baseline: str, theirs: float, unit: str = "s", remark: str = "") -> None:
    cells = what, f"{ours:.3g} {unit}{remark}", f"{baseline}: {theirs:.3g} {unit}", f"{ours / theirs:.2f}"
    print("|", " | ".join(cells), "|", flush=True)


class Benchmark:
    def __init__(self, gallery: Path, video: Path | None, work: Path) -> None:
        self.gallery, self.clip, self.work = gallery, video, work
        self.pictures = sorted(p for p in gallery.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
        self.seed, self.query = work / "seed", work / "query.jpg"
        output(*ABOS, "index", gallery, "--store", self.seed)  # it also converts the model, and warms the disk's cache
        people = map(json.loads, output(*ABOS, "list", "--json", "--store", self.seed).splitlines())
        best = max(people, key=lambda person: person["confidence"])
        Image.open(best["path"]).convert("RGB").crop(best["box"]).save(self.query)

    def _index(self, *arguments: object, store: str = "new") -> float:
        """Into a new store."""
        shutil.rmtree(self.work / store, ignore_errors=True)
        return seconds(*ABOS, "index", *arguments, "--store", self.work / store)

    def _large(self, people: int, video: bool = True) -> Path:
        if not (folder := self.work / f"{people}-{video}").exists():
            large_store.build(self.seed, folder, people, video)
            os.sync()
        return folder

    def _search(self, store: Path, *options: str) -> list[object]:
        return [*ABOS, "search", self.query, "--store", store, *options]

    def help(self) -> None:
        ours, theirs = in_turns([*ABOS, "--help"], [sys.executable, "-c", "import typer"])
        row("`abos --help`", ours, "`import typer`", theirs)

    def index(self) -> None:
        before = self._index(self.gallery)
        detr = float(output(sys.executable, Path(__file__).with_name("detr.py"), *self.pictures))
        rate = 2 * len(self.pictures) / (before + self._index(self.gallery))
        row("`abos index`, the gallery", rate, "DETR", detr, "frames/s")

    def _video_rate(self, video: Path) -> tuple[float, str]:
        taken = self._index(video)
        self._index(video, "--examine-unchanged", store="reference")
        with closing(sqlite3.connect(self.work / "new/abos.sqlite")) as db:
            (frames,) = db.execute("SELECT count(*) FROM frames").fetchone()
        return frames / taken, ", {} of {} sightings lost".format(
            *lost_sightings(self.work / "reference", self.work / "new")
        )

    def video(self) -> None:
        if self.clip:
            write_quiet_video(self.clip, self.work / "quiet.mp4")
            busy, lost = self._video_rate(self.clip)
            print(f"| `abos index`, the video | {busy:.3g} frames/s{lost} | | |", flush=True)
            quiet, lost = self._video_rate(self.work / "quiet.mp4")
            row("The same, mostly empty", quiet, "the video", busy, "frames/s", lost)

    def search(self) -> None:
        for kind in "pictures", "videos":
            command = self._search(self._large(10_000, kind == "videos"))
            ours, theirs = in_turns(command, [sys.executable, "-c", "import torch"])
            row(f"`abos search`, 10,000 detections in {kind}", ours, "`import torch`", theirs, remark=peak(*command))

    def million(self, people: int = 1_000_000) -> None:
        store = self._large(people)
        queries = np.random.default_rng(0).integers(1, people, 10).tolist()
        cosines = large_store.all_cosines(store, queries)
        asked = [f"--id={query}" for query in queries]
        for name, (options, passes) in large_store.filters_for(people).items():
            plain = *ABOS, "search", *asked, *options, "--store", store, "--json", "--no-rerank", "--every-detection"
            found = {(each["query"], each["id"]) for each in map(json.loads, output(*plain).splitlines())}
            exact = [np.argpartition(np.where(passes, -own, 2), 20)[:20] + 1 for own in cosines]
            recall = np.mean([(f"--id {q}", n) in found for q, best in zip(queries, exact, strict=True) for n in best])
            command = self._search(store, *options)
            ours, small = in_turns(command, self._search(self._large(10_000)), times=5)
            row(f"{people:,}, {name}", ours, "10,000", small, remark=f"{peak(*command)}, recall {recall:.3f}")

    def ten_million(self) -> None:
        self.million(10_000_000)
        store = self._large(10_000_000)
        taken = seconds(*ABOS, "forget", "/footage/camera3/0000003.mp4", "--yes", "--store", store)
        print(f"| `abos forget`, one file of those | {taken:.0f} s | | |", flush=True)
        shutil.rmtree(store)

    def unchanged(self) -> None:
        """Small, different pictures, in folders of a thousand. Each is indexed in earnest first."""
        tree, store = self.work / "tree", self.work / "tree-store"
        Image.open(self.query).resize((16, 16)).save(self.work / "small.jpg")
        content = (self.work / "small.jpg").read_bytes()
        for number in range(100_000):
            (folder := tree / f"{number // 1000:03}").mkdir(parents=True, exist_ok=True)
            (folder / f"{number:06}.jpg").write_bytes(content + str(number).encode())
        output(*ABOS, "index", tree, "--store", store)
        ours, theirs = in_turns(
            [*ABOS, "index", tree, "--store", store], ["find", tree, "-type", "f", "-printf", r"%s %T@\n"]
        )
        row("`abos index` again, 100,000 files", ours, "`find`", theirs)

    def adding(self) -> None:
        files, store = self.pictures[:100], self._large(1_000_000, video=False)
        taken = seconds(*ABOS, "index", *files, "--store", store)
        row(f"Adding {len(files)} files to 1,000,000 detections", taken, "to an empty store", self._index(*files))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("gallery", type=Path)
    parser.add_argument("--video", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--work", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as work:
        benchmark = Benchmark(arguments.gallery, arguments.video, Path(work))
        print("| what | abos | baseline | ratio |\n|---|---|---|---|")
        for part in arguments.only:
            getattr(benchmark, part.replace("-", "_"))()


if __name__ == "__main__":
    main()
