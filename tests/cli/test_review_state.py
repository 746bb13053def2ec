"""The review page keeps the reviewer's place and decisions, whatever the replies do and whoever else is at work."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from review_page import Held, answer, click, marks, name, press, says, shows, visiting

from abos import Case
from conftest import empty_store, film


@pytest.fixture
def visit(browser, two_cameras):
    with visiting(browser) as visit:
        yield visit


@pytest.fixture
def rows(two_cameras):
    """Person 0 is rows 0, 2, 3 and 5, and person 1 is rows 1 and 4. Each has a subject with one accepted sighting."""
    Case().mark("red", accept=[two_cameras[0]["id"]])
    Case().mark("green", accept=[two_cameras[1]["id"]])
    return two_cameras


def test_the_address_keeps_the_place_through_tabs_back_reload_and_a_second_window(visit, rows):
    page = visit("subject=red")
    page.select_option("[name=camera]", "yard")
    shows(page, rows[3])
    press(page, "ArrowRight")
    shows(page, rows[4])
    page.locator("#scrubber").fill("0")
    page.get_by_label(f"Look at {name(rows[3])}").click()
    shows(page, rows[3])
    click(page, "← Back to row 2")

    press(page, "2")
    expect(page.locator("#position")).to_have_text("Row 1 of 5")  # Browse's camera does not carry over
    expect(page.locator("#limits")).to_be_empty()
    press(page, "ArrowRight", "ArrowRight", "1")
    page.reload()
    for each in page, visit(page.url.partition("#")[2]):
        shows(each, rows[4])
        expect(each.locator("#position")).to_have_text("Row 2 of 3")
        expect(each.locator("#limits")).to_contain_text("camera yard")
        expect(each.locator("[name=camera]")).to_have_value("yard")
    page.go_back()
    expect(page.locator("#position")).to_have_text("Row 3 of 5")


def test_late_replies_land_on_no_other_subject_or_sighting(visit, rows):
    page = visit("subject=red&tab=route")
    shows(page, rows[0])
    lists, poll = Held(page, "list", times=2), Held(page, "state")
    press(page, "2")
    lists.wait()
    page.select_option("#subject", "green")
    lists.wait(2)
    press(page, "a")
    says(page, "nothing was marked")
    scene = Held(page, "scene/*")
    lists.release(1)
    expect(page.locator("#title b")).to_have_text(name(rows[4]))
    lists.release()
    expect(page.locator(".card").first).to_contain_text(name(rows[4]))

    poll.wait()
    scene.wait()
    press(page, "a")
    says(page, f"Saved: accept {name(rows[4])} for green")
    picture = page.locator("#scene img").get_attribute("src")
    poll.release()  # from before the decision
    scene.release()  # of the row before
    assert page.locator("#accepted-count").inner_text() == "2"
    assert page.locator("#scene img").get_attribute("src") == picture
    assert marks("green") == ({name(rows[1]), name(rows[4])}, set()) and marks("red") == ({name(rows[0])}, set())


def test_a_bookmarked_row_waits_for_its_list_so_that_a_decision_moves_on(visit, rows):
    page = visit("subject=red&tab=log")
    listing = Held(page, "list")
    with page.expect_request_finished(lambda request: "/sighting/" in request.url):
        page.goto(f"{page.url.partition('#')[0]}#subject=red&browse.row={rows[2]['id']}")
    listing.wait()
    press(page, "a")
    says(page, "nothing was marked")
    listing.release()
    shows(page, rows[2])
    press(page, "a")
    shows(page, rows[3])


def test_a_key_that_comes_before_a_sightings_views_says_so(visit, rows):
    page = visit("subject=red&tab=log")
    views = Held(page, f"sighting/{rows[0]['id']}")
    press(page, "1")
    views.wait()
    press(page, "v")
    says(page, f"The views of {name(rows[0])} are still loading")
    expect(page.locator("#scrubber")).to_be_disabled()
    views.release()
    shows(page, rows[0])


def test_slow_decisions_go_to_the_subject_for_which_they_were_made(visit, rows):
    page = visit(f"subject=red&browse.row={rows[2]['id']}")
    shows(page, rows[2])
    slow = Held(page, "decide")
    press(page, "a", "a", "r", "u")
    expect(page.locator(".card .saving")).to_have_count(3)
    page.select_option("#subject", "green")
    expect(page.locator(".card .saving")).to_have_count(0)
    expect(page.locator("#undo")).to_be_disabled()
    press(page, "a")
    slow.wait()
    slow.release()
    says(page, f"Saved: accept {name(rows[4])} for green")
    assert marks("red") == ({name(rows[n]) for n in (0, 2, 3)}, set())
    assert marks("green") == ({name(rows[1]), name(rows[4])}, set())
    expect(page.locator(".card .taken")).to_have_text(["red’s"] * 3)  # noqa: RUF001


def test_a_decision_is_made_once_by_a_double_click_a_held_key_or_a_retry(visit, rows):
    page = visit(f"subject=red&browse.row={rows[2]['id']}")
    shows(page, rows[2])
    page.dblclick("#accept")
    for _ in range(3):
        page.keyboard.down("a")
    page.keyboard.up("a")
    says(page, f"Saved: accept {name(rows[3])}")
    shows(page, rows[4])

    page.route("**/api/decide", lambda route: route.fulfill(status=500, body="<h1>"), times=1)
    press(page, "r")
    expect(page.locator("#problems")).to_contain_text(f"Not saved: reject {name(rows[4])} for red")
    expect(page.locator(".card .rejected")).to_have_count(0)
    expect(page.locator("#undo")).to_contain_text(f"accept {name(rows[3])}")
    page.route("**/api/decide", lambda route: (route.fetch(), route.abort()), times=1)  # done, but the reply is lost
    click(page, "Try again")
    expect(page.locator("#problems")).to_contain_text("does not answer")
    click(page, "Try again")
    says(page, "Saved: reject")
    expect(page.locator("#problems")).to_be_empty()
    assert marks("red") == ({name(rows[n]) for n in (0, 2, 3)}, {name(rows[4])})
    assert sum(entry["action"] == "mark" for entry in Case().log()) == 2 + 3

    page.route("**/api/list", lambda route: route.abort(), times=1)
    press(page, "4")
    click(page, "Try again")
    shows(page, rows[4])


def test_undo_restores_the_views_and_the_note_of_a_mark_even_after_a_reload(visit, rows):
    views = [found.id for found in Case().iter_detections() if found.sighting_id == rows[2]["sighting_id"]]
    Case().mark("red", accept=[views[-1], views[1]], note="by the <i>gate</i>")
    before = Case().subject("red")
    page = visit(f"subject=red&browse.row={rows[2]['id']}")
    expect(page.locator("#facts")).to_contain_text("Note: by the <i>gate</i>")
    press(page, "n")
    answer(page, "another")
    press(page, "r")
    says(page, f"Saved: reject {name(rows[2])} for red, and drop its note")
    press(page, "ArrowLeft", "c", "End")
    says(page, "Saved: clear")
    page.reload()
    shows(page, rows[5])
    press(page, "u", "u")
    says(page, "Saved: undo “reject")
    assert list(Case().subject("red").notes.values()) == ["another"]
    press(page, "u")
    says(page, "Saved: undo “note")
    shows(page, rows[2])
    assert Case().subject("red") == before
    assert page.request.get(page.url.partition("#")[0] + "api/state").json()["subjects"][0]["marks"].popitem()[1][
        "ids"
    ] == [views[-1], views[1]]


def test_two_tabs_never_overwrite_each_other_or_bring_back_a_deleted_subject(visit, rows):
    one, other = (visit(f"subject=red&browse.row={rows[2]['id']}") for _ in range(2))
    shows(other, rows[2])
    other.route("**/api/state", lambda route: None)  # so that it does not learn what the first one does
    shows(one, rows[2])
    press(one, "a")
    says(one, "Saved")
    press(other, "r")
    expect(other.locator("#problems")).to_contain_text(f"elsewhere meanwhile, and {name(rows[2])} is accepted now")
    Case().mark("red", reject=[rows[2]["id"]])
    expect(one.locator("#rejected-count")).to_have_text("1")
    press(one, "u")
    expect(one.locator("#problems")).to_contain_text("is rejected now")

    click(one, "Edit the subject")
    answer(one, "crimson")
    expect(one.locator("#subject")).to_have_value("crimson")
    press(other, "a")
    expect(other.locator("#problems")).to_contain_text("there is no subject red now")
    for confirmed in False, True:
        click(one, "Edit the subject")
        click(one, "Delete this subject…")
        expect(one.locator("dialog[open]")).to_contain_text("1 accepted and 1 rejected")
        assert Case().subjects() == ["crimson", "green"]
        click(one, "Delete crimson") if confirmed else press(one, "Enter")
        expect(one.locator("dialog")).to_have_count(0)
    assert Case().subjects() == ["green"]
    one.go_back()
    expect(one.locator("#problems")).to_contain_text("The store has no subject crimson")


def test_two_hundred_rows_are_decided_by_keyboard_without_waiting_for_the_server(toy, browser):
    looks = np.random.default_rng(0).normal(size=(260, 16))
    with empty_store(toy) as store:
        frames = [[(99 * n, 0, x) for n, x in enumerate(looks[t // 30 :: 10])] * (t % 30 == 0) for t in range(300)]
        film(store, "gone.mp4", frames)
    listed = [f"S{row.sighting_id}" for row in Case().sightings()]
    with visiting(browser) as visit:
        page = visit("subject=her&new=1", width=840, height=480)
        expect(page.locator("#scene")).to_contain_text("the source file is missing")
        slow = Held(page, "decide")
        for number in range(200):
            if number % 90 == 0:  # the list grows ahead of the reviewer
                expect(page.locator("#position")).to_contain_text(
                    re.compile(f"of {min(260, number // 90 * 100 + 100)}")
                )
            if number == 90:
                slow.release()
            press(page, "ar"[number % 2])
        expect(page.locator(".card[aria-selected=true]")).to_be_in_viewport()
        says(page, f"Saved: reject {listed[199]}")
        page.reload()
        expect(page.locator("#position")).to_have_text("Row 201 of 260 · 200 decided for her")
    assert marks("her") == (set(listed[:200:2]), set(listed[1:200:2]))
