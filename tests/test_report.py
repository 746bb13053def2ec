"""The report, in a real browser."""

import os
import shlex
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import toys
from conftest import abos

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
HOSTILE = '"><img src=x onerror=document.title=1><script>document.title=1<.png'
STORE = 'it\'s a "case" $(touch sprung)'

pytestmark = pytest.mark.skipif(not BROWSER and not os.environ.get("CI"), reason="needs Chromium on PATH")


def test_the_report_works_offline_by_keyboard_and_its_commands_run(toy):
    toys.write_video(Path("d/gate.mp4"), toys.passers_by())
    toys.write_video(Path("d/raw.h264"), toys.passers_by(3))
    toys.save_scene(Path("d", HOSTILE), {0: (20, 20)})
    gone = toys.save_scene(Path("d/gone.png"), {0: (50, 20)})
    Path("d/<b>broken.jpg").touch()
    Path("s.csv").write_text("path,camera,start\ngate.mp4,<i>gate</i>,2026-03-14 15:00:00")
    abos("index", "d", *toy, "--sources", "s.csv", "--store", STORE, code=3)
    gone.unlink()
    rows = abos("search", toys.save_crop(Path("q.png"), 0), "--report", "r.html", "--json", "--store", STORE).rows
    assert Path("r.html").stat().st_mode & 0o077 == 0

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=BROWSER, args=QUIET) as browser:
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(url := Path("r.html").resolve().as_uri())
        text = page.inner_text("body")
        assert page.title() == "Candidates from abos" and page.locator("i, b").count() == 0
        assert all(
            part in text for part in (HOSTILE, "<b>broken.jpg", "3 indexed", "1 failed", "source file is missing")
        )
        assert page.get_by_role("group", name="<i>gate</i>").get_by_role("link").count() == 3
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 3 * len(rows) - 1

        chosen = [row["id"] for row in rows if row["frame"] is not None][:2]
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.value") in map(str, chosen):
                page.keyboard.press("Space")
            if page.evaluate("document.activeElement.id") == "export":
                break
        search, export = (shlex.split(page.input_value(field)) for field in ("#search", "#export"))
    assert [request for request in requests if not request.startswith("data:")] == [url] and not errors
    assert abos(*search[1:], "--json").rows[0]["query"] == " + ".join(f"--id {number}" for number in chosen)
    abos(*export[1:])
    assert {int(path.stem) for path in Path("hand-over/stills").iterdir()} == set(chosen)
