"""Whole sightings, people, corrections, gaps and words, in the review page."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from review_page import answer, click, confirm, marks, name, press, says, shows, texts_of, unnamed_controls, visiting

import toys
from abos import Case
from conftest import abos


def test_sightings_are_split_joined_added_and_retimed_with_disclosure_and_undo(browser, two_cameras):
    rows, counts = two_cameras, lambda: [row.sighting.detections for row in Case().sightings(camera="gate")]
    before = counts()
    with visiting(browser) as visit:
        page, other = visit(), visit()
        shows(page, rows[0])
        expect(page.locator("#facts")).to_contain_text(f"{before[0]} views · It ends as the person leaves")
        page.locator("#scrubber").fill("4")
        click(page, "Split")
        answer(page, "two people")
        for each in page, other:
            expect(each.locator(".card")).to_have_count(7)
            expect(each.locator("#pills")).to_contain_text("corrected")
        assert sorted(counts()) == sorted([4, before[0] - 4, *before[1:]])
        assert Case().log()[-1]["reason"] == "two people"

        press(page, "Home")
        shows(page, rows[0])
        click(page, "Join")
        page.locator("dialog [aria-pressed]").first.click()
        confirm(page, "Join")
        expect(page.locator(".card")).to_have_count(6)
        assert counts() == before
        press(page, "u")
        expect(page.locator(".card")).to_have_count(7)
        press(page, "u")
        expect(page.locator(".card")).to_have_count(6)
        assert counts() == before and not Case().corrections()

        press(page, "6")
        click(page, "Add someone who was missed in drive/gate_20260314_140000.mp4")
        page.get_by_label("Second").fill("15")
        expect(page.locator("dialog")).to_contain_text("14:00:15")
        for side, value in zip(("Left", "Top", "Right", "Bottom"), (20, 20, 44, 76), strict=True):
            page.get_by_label(side, exact=True).fill(str(value))
        confirm(page, "Add them")
        expect(page.locator("#title")).to_contain_text("gate · 2026-03-14 14:00:15")
        expect(page.locator("#facts")).to_contain_text(Case().sightings(after="14:00:15")[0].sighting.corrections[0])

        press(page, "6")
        click(page, "Set the clock…")
        page.locator("dialog select").select_option("yard")
        page.get_by_label("Its own clock shows").fill("2026-03-14 14:01:00")
        page.get_by_label("It really was").fill("noon")
        press(page, "Enter")
        expect(page.locator("dialog [role=alert]")).to_contain_text("noon")
        page.get_by_label("It really was").fill("2026-03-14 14:05:00")
        confirm(page, "Set the clock")
        expect(page.locator("#coverage")).to_contain_text("14:05:00 to 14:05:16")
        expect(page.locator("#corrections li")).to_have_count(2)
        expect(other.locator("#rows")).to_contain_text("14:05:02")
        expect(other.locator("#notes summary").first).to_contain_text(
            "1 corrected clock: yard: clock corrected by +240"
        )
        click(page, "Undo the latest…")
        confirm(page, "Undo it")
        expect(page.locator("#coverage")).to_contain_text("14:01:00 to 14:01:16")


def test_a_gap_offers_candidates_and_a_person_is_accepted_whole_and_undone(browser, two_cameras):
    rows = two_cameras
    Case().mark("red", accept=[rows[0]["id"], rows[5]["id"]])
    with visiting(browser) as visit:
        page = visit("subject=red&tab=route")
        gap = page.get_by_role("group", name="Gap of")
        expect(gap).to_contain_text(re.compile(r"Recording: gate \(.*\), yard"))
        first = gap.locator(".card b").first.inner_text()
        assert first in (name(rows[2]), name(rows[3]))
        press(page, "ArrowRight", "ArrowRight", "a")
        expect(page.locator(".bar")).to_have_count(3)
        accepted = {name(rows[0]), name(rows[5]), first}

        press(page, "1")
        page.get_by_label("A row for each person").check()
        expect(page.locator(".card")).to_contain_text(["4 sightings", "2 sightings"])
        assert not unnamed_controls(page)
        click(page, "Accept all 4…")
        click(page, "Accept them")
        says(page, "Saved: accept 1 sighting for red")
        assert marks("red") == ({name(rows[n]) for n in (0, 2, 3, 5)}, set())
        press(page, "u")
        says(page, "Saved: undo")
        assert marks("red") == (accepted, set())


def test_a_sighting_in_two_files_is_played_and_redacted_whole(browser, toy):
    frames = list(toys.passers_by(5))
    toys.write_video(Path("drive/gate_20260314_140000.mp4"), frames[:20])
    toys.write_video(Path("drive/gate_20260314_140002.mp4"), ((round(now - 2, 1), x) for now, x in frames[20:]))
    Path("s.csv").write_text("path,zone\n{camera}_{start}.mp4,+01:00\n")
    abos("index", "drive", *toy, "--sources", "s.csv")
    with visiting(browser) as visit:
        page = visit()
        expect(page.locator("#facts")).to_contain_text("in 2 files")
        moments = texts_of(page, "#moment")
        page.locator("#scrubber").fill("0")
        press(page, "p")
        moments("14:00:01", "14:00:02", "14:00:03", "14:00:04")

        press(page, "h")
        for act, logged in ("Hide the whole picture", "hide"), ("Take back the latest", "unhide"):
            expect(page.get_by_role("button", name=act)).to_be_visible(timeout=120_000)
            with page.expect_request("**/api/preview/*"):  # the clip is made again
                click(page, act)
            entries = [entry for entry in Case().log() if entry["action"] == logged]
            assert [entry["sha256"] for entry in entries] == [file.sha256 for file in Case().status()]


@pytest.mark.usefixtures("example_store")
def test_a_subject_starts_from_words(browser):
    with visiting(browser) as visit:
        page = visit()
        page.fill("[name=words]", "red jaket")
        press(page, "Enter")
        expect(page.locator("#verdict .wrong")).to_contain_text("jacket")
        click(page, "Which words?")
        expect(page.locator("dialog")).to_contain_text("backpack")
        press(page, "Escape")
        page.fill("[name=words]", "red jacket")
        press(page, "Enter")
        expect(page.locator(".verdict")).to_contain_text("Understood as: red jacket")
        expect(page.locator("#detail")).to_have_attribute(
            "data-id", str(best := Case().search(words="red jacket")[0].id)
        )
        press(page, "a")
        answer(page, "red-jacket")
        says(page, "Saved")
    assert Case().subject("red-jacket").accepted == [best]
