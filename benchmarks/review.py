"""How soon the review page shows the next row after a decision by keyboard.

usage: python benchmarks/review.py STORE [SECONDS_A_ROW]

It works on a copy of the store, in headless Chromium at 1366x650, and decides up to 200 rows under Browse. A time runs
from the key's event to the first painted frame that has the next sighting's picture; or its whole frame too.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

ROWS = 200
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
WATCH = """() => addEventListener("keydown", (event) => {
    const detail = document.querySelector("#detail"), before = detail.dataset.id;
    const painted = async (selector) => {
        let picture;
        do {
            await new Promise(requestAnimationFrame);
            picture = detail.dataset.id !== before && detail.querySelector(selector);
        } while (!picture || picture.complete === false);
        await new Promise((resolve) => setTimeout(resolve));  // which runs once that frame is painted
        return performance.now() - event.timeStamp;
    };
    window.times = Promise.all(["#crop :is(img, canvas)", "#scene img"].map(painted));
}, true)"""


def decide(url: str, pause: float) -> list[list[float]]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET) as browser,
    ):
        page, times = browser.new_page(viewport={"width": 1366, "height": 650}), []
        page.goto(url)
        page.wait_for_selector("#scene img")
        page.evaluate(WATCH)
        while len(times) < ROWS and page.locator(".card").last.get_attribute("aria-selected") != "true":
            page.wait_for_timeout(1000 * pause)
            page.keyboard.press("ar"[len(times) % 2])
            times.append(page.evaluate("window.times"))
        return times


def main(store: Path, pause: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(store, Path(scratch, "store"))
        command = [sys.executable, "-m", "abos_cli", "review", "benchmark", "--no-browser", "--store", str(copy)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                times = np.array(decide(server.stdout.readline().strip(), pause))
            finally:
                server.terminate()
    for what, own in zip(("the sighting", "its whole frame"), times.T, strict=True):
        median, most, worst = np.percentile(own, (50, 95, 100))
        print(f"{what}: median {median:.0f} ms, 95% {most:.0f} ms, worst {worst:.0f} ms, over {len(own)} decisions")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), float([*sys.argv[2:], 0.3][0]))
