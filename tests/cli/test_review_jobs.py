"""A reviewer's ordinary jobs, done in the page."""

import base64
import csv
import hashlib
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from review_page import (
    answer,
    click,
    confirm,
    endless_export,
    marks,
    name,
    press,
    says,
    shows,
    texts_of,
    unnamed_controls,
    visiting,
)

import toys
from abos import Case, verify
from abos.export.mp4 import read_mp4
from conftest import abos

DROP = """content => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(content), c => c.charCodeAt(0))], "both.png"));
    dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""


@pytest.fixture
def visit(browser, two_cameras):
    with visiting(browser) as visit:
        yield visit


@pytest.fixture
def rows(two_cameras):
    """Person 0 is rows 0, 2, 3 and 5, and person 1 is rows 1 and 4."""
    return two_cameras


def drag(page, frame, start, end):
    bounds = page.locator(frame).bounding_box()
    for (x, y), act in (start, page.mouse.down), (end, page.mouse.up):
        page.mouse.move(bounds["x"] + x * bounds["width"], bounds["y"] + y * bounds["height"])
        act()


def test_a_case_is_worked_from_a_time_to_a_verified_hand_over(visit, rows, monkeypatch):
    label, page = "<b>red</b> & co", visit()
    page.fill("[name=after]", "14:00:09")
    press(page, "Enter")
    shows(page, rows[2])
    press(page, "a")
    answer(page, label)
    press(page, "s")
    expect(page.locator("#position")).to_have_text("Row 1 of 5")
    press(page, "a")
    expect(page.locator(".verdict")).to_contain_text("Judged before your latest marks")
    press(page, "End", "r", "3")
    expect(page.locator(".bar")).to_have_count(2)
    expect(page.locator("#accept")).to_contain_text(f"Accept for {label}")
    click(page, "Save this list")
    page.locator("dialog select").select_option("csv")
    confirm(page, "Write the file")
    says(page, "Wrote")
    (table,) = Path().glob("route-*.csv")
    assert len(list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))) == 2

    press(page, "5")
    click(page, f"Hand over {label}…")
    page.get_by_label("Whole scenes").check()
    answer(page, "case 12")
    folder = Path(page.locator(".folder").inner_text(timeout=120_000))
    expect(page.locator("#exports")).to_contain_text("shows other people too")
    assert verify(folder) and len(list(folder.glob("clips/*.mp4"))) == 2 and folder.parent == Path.cwd()
    assert [(entry["action"], entry["reason"]) for entry in Case().log()][-1] == ("export", "case 12")

    monkeypatch.setattr(Case, "export", endless_export)
    click(page, f"Hand over {label}…")
    expect(page.get_by_label("Whole scenes")).not_to_be_checked()
    expect(page.get_by_label("Reason")).to_be_empty()
    click(page, "Write the folder")
    expect(page.locator("#job progress")).to_be_visible()
    page.reload()
    click(page, "Cancel")
    expect(page.locator(".outcome").first).to_contain_text("It was cancelled, and nothing was written")
    assert list(Path().glob("*hand-over*")) == [Path(folder.name)]

    for verdict in "agree with the manifest", "changed: README.txt":
        click(page, f"Verify {folder.name}")
        expect(page.locator("dialog")).to_contain_text(verdict)
        press(page, "Escape")
        (folder / "README.txt").write_text("altered")
    press(page, "7")
    expect(page.locator("#entries")).to_contain_text("case 12")
    assert not page.locator("header b, #entries b").count()


def test_a_picture_is_checked_before_it_joins_a_subject_and_before_it_is_removed(visit, rows):
    scene, page = toys.save_scene(Path("both.png"), {0: (20, 20), 1: (120, 40)}), visit()
    page.evaluate(DROP, base64.b64encode(scene.read_bytes()).decode())
    page.get_by_label("Person 2").click()
    expect(page.get_by_label("The person who is taken")).to_be_visible()
    page.get_by_label("A label for the person").fill("green")
    confirm(page, "Start a new subject")
    expect(page.locator("#position")).to_have_text("Row 1 of 6")
    expect(page.locator("#facts")).to_contain_text("similarity")
    assert page.locator("#title b").inner_text() in (name(rows[1]), name(rows[4]))
    assert Case().log()[-2]["pictures"][0]["sha256"] == hashlib.sha256(scene.read_bytes()).hexdigest()
    assert page.locator("#file").get_attribute("accept") is None

    toys.save_scene(Path("empty.png"), {})
    doubts = {"q.png": "does not look like green", "empty.png": "No person was found", "s.csv": "not a picture"}
    for file, doubt in doubts.items():
        page.set_input_files("#file", file)
        expect(page.locator(".doubts")).to_contain_text(doubt)
        click(page, "Cancel")
        expect(page.locator("dialog")).to_have_count(0)
    click(page, "Edit the subject")
    click(page, "Remove picture 1")
    assert len(Case().subject("green").pictures) == 1
    click(page, "Remove it")
    says(page, "Removed a picture from green")
    assert not Case().subject("green").pictures


def test_someone_else_in_a_frame_becomes_a_subject_and_playback_has_a_lead_in(visit, rows):
    Case().mark("red", accept=[rows[0]["id"]])
    page = visit(f"subject=red&browse.row={rows[2]['id']}")
    shows(page, rows[2])
    crops, moments = texts_of(page, "#crop"), texts_of(page, "#moment")
    press(page, "p")
    moments("14:00:08", "14:00:09", "14:00:10")  # the clock runs before the person is seen
    crops(f"Not in sight{name(rows[2])}")
    press(page, "Home")
    shows(page, rows[0])
    press(page, "v")
    click(page, "View 7, 14:00:03")
    click(page, f"Look at {name(rows[1])}")
    shows(page, rows[1])
    click(page, "Start a subject")
    page.locator("dialog input").fill("RED")
    press(page, "Enter")
    expect(page.locator("dialog")).to_contain_text("There is a subject red already")
    answer(page, "green")
    says(page, f"Saved: accept {name(rows[1])} for green")
    assert marks("green") == ({name(rows[1])}, set()) and marks("red") == ({name(rows[0])}, set())


def test_what_limits_a_list_is_shown_beside_it(visit, rows, toy):
    Path("drive/gate_20260314_140500.mp4").write_bytes(Path("drive/gate_20260314_140000.mp4").read_bytes()[:900])
    abos("index", "drive", *toy, "--sources", "s.csv", code=None)
    page = visit()
    shows(page, rows[0])
    page.locator("#unexamined summary").click()
    expect(page.locator("#unexamined li")).to_contain_text(
        ["gate: 2026-03-14 14:00:16 to 14:05:00", "140500.mp4, failed"]
    )

    drag(page, "#scene .frame", (0.01, 0.98), (0.33, 0.6))
    click(page, "List only people here")
    expect(page.locator(".card")).to_have_count(1)
    expect(page.locator("#scene .region")).to_be_visible()
    expect(page.locator(".chip")).to_contain_text(["camera gate", "region"])
    page.select_option("[name=camera]", "yard")
    expect(page.locator(".chip")).to_contain_text(["camera yard"])
    expect(page.locator(".card")).to_have_count(3)
    expect(page.locator("#unexamined")).to_be_empty()

    shows(page, rows[3])
    press(page, "b", *["ArrowDown"] * 20, *["Shift+ArrowLeft"] * 10, "Tab", "Enter")
    expect(page.locator(".chip")).to_contain_text(["camera yard", "region"])
    expect(page.locator(".card")).to_have_count(1)
    page.fill("[name=after]", "14:02")
    page.fill("[name=before]", "14:01")
    press(page, "Enter")
    expect(page.locator("#verdict")).to_contain_text("“From” is later than “To”")

    press(page, "6")
    click(page, "Erase drive/yard_20260314_140100.mp4")
    expect(page.locator("dialog")).to_contain_text("cannot be undone")
    assert len(Case().status()) == 3
    confirm(page, "Erase")
    says(page, "Erased 1 file")
    expect(page.locator("#files tbody tr")).to_have_count(2)
    page.goto(page.url.partition("#")[0] + f"#browse.row={rows[3]['id']}")
    expect(page.locator("#no-detail")).to_contain_text("has no detection")  # and its picture is not kept
    press(page, "6")
    click(page, "Repair…")
    confirm(page, "Repair")
    says(page, "Mended 0 detections")
    click(page, "Upgrade…")
    click(page, "Upgrade")
    expect(page.get_by_label("Upgrade the store?")).to_contain_text("a model of your own")


def test_a_clip_is_previewed_as_it_is_handed_over_and_what_is_hidden_there_stays_hidden(visit, rows):
    def red_in(path):
        return [(np.abs(x.astype(int) - toys.COLOURS[0]).max(2) < 50).sum() for _, x in read_mp4(Path(path))]

    Case().mark("her", accept=[rows[0]["id"]])
    page = visit("subject=her&tab=route")
    shows(page, rows[0])
    press(page, "h")
    expect(page.locator("video")).to_be_visible(timeout=120_000)
    assert not unnamed_controls(page)
    drag(page, "dialog .frame", (0.002, 0.002), (0.5, 0.998))
    click(page, "Hide the box")
    expect(page.get_by_text("Take back the latest")).to_be_visible(timeout=120_000)
    shown = page.request.get(page.locator("video").evaluate("video => video.src")).body()
    Case().export(subject="her", out="out")
    (clip,) = Path("out/clips").iterdir()
    assert shown == clip.read_bytes()
    assert not any((red := red_in(clip))[:15]) and min(red[26:40]) > 450
    assert [entry["action"] for entry in Case().log()][-2:] == ["hide", "export"]


@pytest.mark.parametrize(("width", "scheme"), [(480, "dark"), (1366, "light")])
def test_every_tab_and_dialog_fits_a_small_screen_and_names_its_controls(visit, rows, width, scheme):
    label = "a label that is as long as a label may be, which is eighty characters in all ..."
    Case().mark(label, picture="q.png", accept=[rows[0]["id"], rows[3]["id"]], reject=[rows[1]["id"]], note="x" * 300)
    page = visit(f"subject={label}", width=width, height=650, color_scheme=scheme)

    def check():
        expect(page.locator(".waiting:visible")).to_have_count(0)
        assert not unnamed_controls(page)
        wider = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.id || each.tagName)"
        assert not page.locator("html, main, #detail, #list, dialog, dialog .body").evaluate_all(wider)

    for key in "7654321":
        press(page, key)
        check()
        for part in ("#accept", "#reject", "#crop", "#scene", ".card[aria-selected=true]") * (key < "5"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.9)
    press(page, "End", "Home", ".")
    shows(page, rows[0])
    for opener in "Note", "Draw a box", "Split", "Join", "Start a subject", "Edit the subject", "Save this list":
        click(page, opener)
        check()
        expect(page.locator("dialog .cancel")).to_be_in_viewport(ratio=1)
        press(page, "Escape")
        expect(page.locator("dialog")).to_have_count(0)
