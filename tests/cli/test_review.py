"""`abos review`: a real server, and a real browser."""

import base64
import http.client
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

import toys
from abos import Case, verify
from abos.export.mp4 import read_mp4
from abos_cli.review.job import Job
from abos_cli.review.server import make_app
from abos_models.errors import AbosError
from conftest import COMMAND, empty_store, film, refused

expect.set_options(timeout=20_000)


@contextmanager
def serving(*arguments):
    command = [*COMMAND, "review", "--no-browser", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
        assert "Traceback" not in server.stderr.read()


@pytest.fixture
def visit(browser):
    """Opens an address. No page may fail, or ask anything of another place."""
    errors, strays = [], []

    def visit(url, **options):
        page, own = browser.new_page(**options), ("data:", url.partition("#")[0])
        page.on("pageerror", errors.append)
        page.on("request", lambda request: request.url.startswith(own) or strays.append(request.url))
        page.goto(url)
        expect(page.locator("#detail")).to_have_attribute("aria-busy", "false")
        return page

    yield visit
    assert not errors and not strays


def press(page, key, then, shows):
    page.keyboard.press(key)
    expect(page.locator(then).first).to_contain_text(shows)


def name_subject(page, name):
    page.locator("#naming input").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator("#subject")).to_have_value(name)


def test_a_whole_case_can_be_worked_by_keyboard_across_a_restart(two_cameras, visit):
    name = "<b>red</b> & co"
    with serving() as url:
        page = visit(url)
        expect(page.locator(".card")).to_have_count(6)
        page.select_option("[name=upper]", "green")
        expect(page.locator("#title")).to_contain_text(":02–")  # noqa: RUF001
        page.select_option("[name=upper]", "")
        page.fill("[name=after]", "14:00:09")
        press(page, "Enter", "#title", "gate · 14:00:10")
        page.keyboard.press("a")
        name_subject(page, name)
        expect(page.locator("#verdict")).to_contain_text("Accepted")
        page.fill("[name=after]", "")
        page.locator(".card").first.focus()
        press(page, "s", ".card", "1. ")
        expect(page.locator(".card")).to_have_count(5)
        press(page, "a", "#accepted-count", "2")
        press(page, "r", "#rejected-count", "1")
        press(page, "u", "#toast", "Undone")
        expect(page.locator("#rejected-count")).to_be_empty()
        press(page, "End", "#title", ":02–")  # noqa: RUF001
        press(page, "r", "#rejected-count", "1")
    press(page, "a", "#toast", "has stopped, so that was not done")

    with serving(name, "--reason", "case 12") as url:
        page = visit(url)
        expect(page.locator(".card")).to_have_count(3)
        page.keyboard.press("a")
        press(page, "a", "#accepted-count", "4")
        press(page, "3", "#timeline", "14:01:10")
        assert [lane.locator(".bar").count() for lane in page.locator(".lane").all()] == [2, 2]
        expect(page.locator("#detail")).to_have_attribute("aria-busy", "false")
        page.locator("#scrubber").fill("0")
        expect(page.locator("#moment")).to_have_text("14:00:00")
        press(page, "p", "#moment", "14:00:02")
        assert float(page.locator(".own").evaluate("box => box.style.left")[:-1]) > 30
        page.reload()
        expect(page.locator(".bar")).to_have_count(4)
        page.click("#export")
        page.keyboard.press("Enter")
        folder = Path(page.locator("#folder").inner_text())
        assert page.locator("body > header b, #detail b").count() == 0
    assert verify(folder) and len(list(folder.glob("clips/*.mp4"))) == 4 and folder.parent == Path.cwd()
    assert [row.id for row in Case().route(name)] == [two_cameras[n]["id"] for n in (0, 2, 3, 5)]
    assert [(entry["action"], entry["reason"]) for entry in Case().log()][-1] == ("export", "case 12")


def test_two_pages_keep_their_own_subjects_and_a_person_can_be_dropped_or_picked(two_cameras, visit):
    scene = toys.save_scene(Path("both.png"), {0: (20, 20), 1: (120, 40)})
    with serving() as url:
        one, other = visit(url), visit(url, viewport={"width": 420, "height": 800}, color_scheme="dark")
        drop = """content => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([Uint8Array.from(atob(content), c => c.charCodeAt(0))], "both.png"));
            dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }"""
        one.evaluate(drop, base64.b64encode(scene.read_bytes()).decode())
        name_subject(one, "green")
        one.get_by_label("Person 2").click()
        expect(one.locator("#title")).to_contain_text(":02–")  # noqa: RUF001
        expect(one.locator("#query img")).to_be_visible()

        other.locator("#scrubber").fill("6")
        other.get_by_label("Follow this person instead").click()
        expect(other.locator("#title")).to_contain_text("gate · 14:00:02")
        other.click("#reject")
        name_subject(other, "red")
        expect(other.locator("#rejected-count")).to_have_text("1")
        other.select_option("#subject", "green")
        expect(other.locator(".card").first).to_contain_text("1. ")
        one.keyboard.press("a")
        other.locator(".card").nth(1).click()
        other.click("#accept")
        for page in one, other:
            expect(page.locator("#accepted-count")).to_have_text("2")
        assert other.evaluate("document.documentElement.scrollWidth") <= 420
        expect(other.locator("#accept")).to_be_in_viewport()
        one.set_input_files("#file", "s.csv")
        expect(one.locator("#toast")).to_contain_text("not a picture")
        one.locator("#pictures button").click()
        expect(one.locator("#pictures button")).to_have_count(0)
        press(one, "1", "#title", "gate · 14:00:00")
        expect(one.locator("#detail")).to_have_attribute("aria-busy", "false")
        frame = one.locator("#scene .frame").bounding_box()
        one.mouse.move(frame["x"] + 2, frame["y"] + 0.98 * frame["height"])
        one.mouse.down()
        one.mouse.move(frame["x"] + frame["width"] / 3, frame["y"] + 0.6 * frame["height"])
        one.mouse.up()
        expect(one.locator(".card")).to_have_count(1)
    assert [
        len(ids) for name in ("green", "red") for ids in (Case().subject(name).accepted, Case().subject(name).rejected)
    ] == [2, 0, 0, 1]


def test_five_hundred_rows_are_one_stop_for_tab_and_a_missing_source_is_said(toy, visit):
    looks = np.random.default_rng(0).normal(size=(500, 16))
    with empty_store(toy) as store:
        film(
            store,
            "gone.mp4",
            [[(99 * n, 0, x) for n, x in enumerate(looks[row // 30 :: 10])] * (row % 30 == 0) for row in range(300)],
        )
    with serving() as url:
        page = visit(url)
        for rows in 400, 500:
            page.click("#more")
            expect(page.locator(".card")).to_have_count(rows)
        expect(page.locator("#scene")).to_contain_text("the source file is missing")
        page.keyboard.press("End")
        expect(page.locator(".card").last).to_be_in_viewport()
        assert page.locator(".card[tabindex='0']").count() == 1


def test_the_server_answers_only_its_own_page(two_cameras):
    with serving() as url:
        address, token = urlsplit(url), urlsplit(url).path.strip("/")
        own, mark = f"http://{address.netloc}", b'{"subject": "x", "accept": [1]}'

        def status(path, body=None, **headers):
            with closing(http.client.HTTPConnection(address.hostname, address.port)) as connection:
                connection.request(
                    "POST" if body else "GET", path, body, {k.replace("_", "-"): x for k, x in headers.items()}
                )
                return connection.getresponse().status

        assert address.hostname == "127.0.0.1" and status(f"/{token}/api/small/1") == 200
        assert {status(path) for path in ("/", "/api/small/1", f"/{token[:-1]}/api/small/1", "/%C3%A9/")} == {403}
        assert status(f"/{token}/", Host=f"example.test:{address.port}") == 403
        assert status(f"/{token}/api/small/1", Sec_Fetch_Site="same-site") == 403
        assert {
            status(f"/{token}/api/mark", mark, **given)
            for given in ({}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"})
        } == {403}
        assert {status(f"/{token}/{path}") for path in ("../server.py", "%2e%2e/api.py", "api/small/q.png")} == {404}
        assert {status(f"/{token}/api/mark", body, Origin=own) for body in (b"{", b'{"subject": 1}', b"\xff")} == {400}
        assert status(f"/{token}/api/scene/{10**30}") == 400 and not Case().subjects()
        assert status(f"/{token}/api/mark", mark, Origin=own) == 200


def test_a_browsers_ticket_works_once_and_a_taken_port_is_refused(two_cameras):
    client = make_app(Case(), 8, "token", None, {"ticket"}).test_client()
    answers = [client.get("/ticket/", base_url="http://127.0.0.1:8") for _ in range(2)]
    assert (answers[0].location, answers[1].status_code, answers[1].headers["Cache-Control"]) == (
        "/token/",
        403,
        "no-store",
    )
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on port" in refused("review", "--no-browser", "--port", taken.getsockname()[1])


def test_a_clip_is_previewed_as_it_is_handed_over_and_what_is_hidden_there_stays_hidden(two_cameras, visit):
    def red_in(path):
        return [(np.abs(x.astype(int) - toys.COLOURS[0]).max(2) < 50).sum() for _, x in read_mp4(Path(path))]

    Case().mark("her", accept=[number := two_cameras[0]["id"]])
    with serving("her") as url:
        page = visit(url + "&tab=route")
        page.keyboard.press("h")
        expect(page.locator("#previewing")).to_be_visible(timeout=120_000)
        page.wait_for_selector("#previewing .frame[style]")
        frame = page.locator("#previewing .frame").bounding_box()
        page.mouse.move(frame["x"] + 1, frame["y"] + 1)
        page.mouse.down()
        page.mouse.move(frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] - 1)
        page.mouse.up()
        expect(page.locator("#unhide")).to_be_enabled(timeout=120_000)
        shown = page.request.get(page.locator("video").evaluate("video => video.src")).body()
    Case().export(subject="her", out="out")
    assert shown == Path(f"out/clips/{number}.mp4").read_bytes()
    red = red_in(f"out/clips/{number}.mp4")
    assert not any(red[:15]) and min(red[26:40]) > 450
    assert [entry["action"] for entry in Case().log()][-3:] == ["review", "hide", "export"]


def test_a_job_that_is_cancelled_has_stopped_and_cleared_up_by_the_time_that_is_answered(two_cameras):
    job, begun, before = Job(), Event(), set(Path().iterdir())

    def export():
        with job.running() as progress:
            Case().export([1], "out", progress=lambda now: (progress(now), now.share and begun.set()))

    with ThreadPoolExecutor() as pool:
        running = pool.submit(export)
        assert begun.wait(120) and job.share > 0
        with pytest.raises(AbosError, match="another export"), job.running():
            pass
        job.cancel()
        assert set(Path().iterdir()) == before and "cancelled" in str(running.exception())
