"""The report, in a real browser."""

from pathlib import Path

import toys
from conftest import abos

HOSTILE = '"><img src=x onerror=document.title=1><script>document.title=1<.png'


def opened(browser, name):
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(url := Path(name).resolve().as_uri())
    assert [request for request in requests if not request.startswith("data:")] == [url] and not errors
    assert page.title() == "Candidates from abos" and page.locator("i, u, script, input").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    return page


def test_the_report_shows_the_sightings_the_marks_and_all_that_was_not_searched(toy, browser):
    toys.write_video(Path("d/gate.mp4"), toys.passers_by())
    for folder in "d", "d/sub":
        toys.write_video(Path(folder, "raw.h264"), toys.passers_by(len(folder) + 2))
    toys.save_scene(Path("d", HOSTILE), {0: (20, 20)})
    gone = toys.save_scene(Path("d/gone.png"), {0: (50, 20)})
    Path("d/<u>broken.jpg").touch()
    Path("d/link.mp4").symlink_to("gate.mp4")
    Path("s.csv").write_text("path,camera,start\ngate.mp4,<i>gate</i>,2026-03-14 15:00:00")
    abos("index", "d", *toy, "--sources", "s.csv", code=3)
    gone.unlink()
    first, other, _ = (row["id"] for row in abos("list", "--sightings", "--json", "--path", "gate.mp4").rows)
    abos("mark", "<u>red", "--accept", first, "--reject", other)

    abos("search", toys.save_crop(Path("q.png"), 0), "nowhere.png", "--report", "r.html", code=3)
    assert Path("r.html").stat().st_mode & 0o077 == 0
    page = opened(browser, "r.html")
    said = HOSTILE, "<u>broken.jpg", "link.mp4", "1 failed", "source file is missing", "nowhere.png could not be used"
    assert [part for part in (*said, "Not on the timeline") if part not in page.inner_text("body")] == []
    assert "<u>red" not in page.inner_text("body")  # this search is for no subject
    assert page.get_by_role("group", name="<i>gate</i>").locator("a").count() == 3
    assert page.get_by_role("group", name="raw.h264").count() == 2
    scene = page.locator(".scene img").first
    small = scene.bounding_box()["width"]
    scene.focus()
    assert scene.bounding_box()["width"] > 3 * small

    abos("search", "--subject", "<u>red", "--after", "2026-03-14 15:00", "--report", "r.html")
    page = opened(browser, "r.html")
    assert [page.locator(f"#s{n} li").get_attribute("id") for n in (1, 3)] == [f"r1-{first}", f"r3-{other}"]
    assert page.locator("#s2 li").count() == 1 and "0:10.0 to 0:14.0" in page.inner_text("#s2")
    assert "The time filter left out 4 files" in page.inner_text("#unsearched")
    assert "rejected for <u>red" in page.inner_text("#s3") and page.locator("#s1 .views img").count() >= 4
    page.emulate_media(media="print")
    bar = page.locator("#s1 a.accepted")
    assert bar.inner_text().endswith("15:00:00")
    assert bar.evaluate("bar => getComputedStyle(bar).borderTop").startswith("6px solid")
    abos("route", "<u>red", "--report", "r.html")
    assert "accepted for <u>red" in opened(browser, "r.html").inner_text("#s1 li:has(.accepted)")
