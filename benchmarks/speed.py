"""Whole commands beside their baselines, in one run (Linux). Run nothing else meanwhile.

usage: python benchmarks/speed.py GALLERY PEER [--video FILE]... [--only PART...] [--work DIR]

GALLERY is a folder of JPEG or PNG pictures with people in them, and PEER holds the models of peer.py. Each FILE is
from a fixed camera; the first is also made into a night's recording, for which `ffmpeg` has to be on the PATH. The
ten-million part takes 15 GB in DIR, and Chromium. avx2.c makes a newer processor run what an AVX2 one would.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import large_store
import numpy as np
from PIL import Image
from quiet_video import lost_sightings, write_quiet_video

ABOS = [Path(sys.executable).with_name("abos")]
# A child's peak memory begins at its parent's, so a small process stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""
SHOWN = """async (tab) => {
  const first = () => [...document.querySelectorAll(".card img")].slice(0, 12);
  while (!first().length || first().some((each) => !each.naturalWidth)) await new Promise(requestAnimationFrame);
  return [performance.now(), performance.getEntries().find((each) => each.name.endsWith(`api/${tab}`)).duration];
}"""
PARTS = "help", "index", "video", "night", "search", "million", "pictures", "ten-million", "unchanged"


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


def page(store: Path, tab: str) -> list[float]:
    """The median seconds until Chromium shows a tab's first pictures, and those of the request for its rows."""
    from playwright.sync_api import sync_playwright

    command, taken = [*ABOS, "review", "--no-browser", "--store", store], []
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server,
        patch.dict(os.environ, LD_PRELOAD=""),  # the browser does not run under avx2.c
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        url = server.stdout.readline().strip()
        for _ in range(9):
            with browser.new_page() as opened:
                opened.goto(f"{url}#subject=her&tab={tab}")
                taken.append(opened.evaluate(SHOWN, tab))
        server.terminate()
    return (np.median(taken, axis=0) / 1000).tolist()


def row(what: str, ours: float, baseline: str, theirs: float, unit: str = "s", remark: str = "") -> None:
    cells = what, f"{ours:.3g} {unit}{remark}", f"{baseline}: {theirs:.3g} {unit}", f"{ours / theirs:.2f}"
    print("|", " | ".join(cells), "|", flush=True)


class Benchmark:
    def __init__(self, gallery: Path, peer: Path, videos: list[Path], work: Path) -> None:
        self.gallery, self.peer, self.videos, self.work = gallery, peer, videos, work
        self.stills = sorted(p for p in gallery.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
        self.seed, self.query = work / "seed", work / "query.jpg"
        output(*ABOS, "index", gallery, "--store", self.seed)  # it also warms the disk's cache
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

    def _beside_peer(self, what: str, files: list[Path]) -> None:
        """The peer runs before and after, since a machine's speed drifts."""
        peer = sys.executable, Path(__file__).with_name("peer.py"), self.peer, *files
        (frames, _, before), ours, (*_, after) = output(*peer).split(), self._index(*files), output(*peer).split()
        row(
            f"`abos index`, {what}",
            int(frames) / ours,
            "the peer",
            2 * int(frames) / (float(before) + float(after)),
            "frames/s",
        )

    def index(self) -> None:
        self._beside_peer("the gallery", self.stills)
        if large := [path for path in self.stills if Image.open(path).height >= 1080]:
            self._beside_peer("its 1080p stills", large)

    def video(self) -> None:
        for video in self.videos:
            self._beside_peer(video.name, [video])

    def night(self) -> None:
        if not (night := self.work / "night.mp4").exists():
            write_quiet_video(self.videos[0], night)
        ours, theirs = self._index(night), seconds("ffmpeg", "-v", "error", "-i", night, "-f", "null", "-")
        self._index(night, "--examine-unchanged", store="reference")
        lost = ", {} of {} sightings lost".format(*lost_sightings(self.work / "reference", self.work / "new"))
        row("`abos index`, mostly empty 1080p", ours, "FFmpeg's decoding", theirs, remark=lost)

    def search(self) -> None:
        first = [self._index(self.gallery) and seconds(*self._search(self.work / "new")) for _ in range(3)]
        row(
            "`abos search`, the first of a new store",
            np.median(first),
            "again",
            *in_turns(self._search(self.work / "new")),
        )
        for kind in "pictures", "videos":
            command = self._search(self._large(10_000, kind == "videos"))
            ours, theirs = in_turns(command, [sys.executable, "-c", "import onnxruntime"])
            row(
                f"`abos search`, 10,000 detections in {kind}",
                ours,
                "`import onnxruntime`",
                theirs,
                remark=peak(*command),
            )

    def pictures(self) -> None:
        """Two people in each."""
        stores = [self._large(2 * count, video=False) for count in (1_000_000, 10_000)]
        period = "--after", "2026-03-02", "--before", "2026-03-02 12:00"
        for what, arguments in {
            "a search of a fifth by camera": ("search", self.query, "--camera", "camera1"),
            "a search of twelve hours": ("search", self.query, *period),
            "`status`": ("status",),
            "a search with a report": ("search", self.query, "--report", self.work / "report.html"),
        }.items():
            ours, theirs = in_turns(*([*ABOS, *arguments, "--store", store] for store in stores), times=3)
            row(f"1,000,000 pictures, {what}", ours, "10,000", theirs)
        files = self.stills[:20]
        taken = seconds(*ABOS, "index", *files, "--store", stores[0])
        row(f"Adding {len(files)} files to those", taken, "to an empty store", self._index(*files))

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
        store, small = self._large(10_000_000), self._large(10_000)
        for each in store, small:
            output(
                *ABOS, "mark", "her", "--picture", self.query, "--accept", "41,4100", "--reject", 7000, "--store", each
            )
        ours, theirs = in_turns(*([*ABOS, "search", "--subject", "her", "--store", each] for each in (store, small)))
        row("10,000,000, `search --subject`", ours, "10,000", theirs)
        for tab in "browse", "search":
            for what, ours, theirs in zip(("page", "its request"), page(store, tab), page(small, tab), strict=True):
                row(f"10,000,000, `review`, {tab}: {what}", ours, "10,000", theirs)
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


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("gallery", type=Path)
    parser.add_argument("peer", type=Path)
    parser.add_argument("--video", type=Path, action="append", default=[])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--work", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as work:
        benchmark = Benchmark(arguments.gallery, arguments.peer, arguments.video, Path(work))
        print("| what | abos | baseline | ratio |\n|---|---|---|---|")
        for part in arguments.only:
            getattr(benchmark, part.replace("-", "_"))()


if __name__ == "__main__":
    main()
