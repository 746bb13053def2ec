"""`abos review`: the command, the server's guards, its jobs and its wording."""

import http.client
import json
import random
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from review_page import click, confirm, marks, name, press, says, shows, visiting

from abos import Case, Progress
from abos_cli.review.jobs import Job, Jobs
from abos_cli.review.server import make_app
from abos_cli.review.wording import for_the_page
from abos_models.errors import AbosError
from conftest import COMMAND, refused

CHANGE = {"id": 1, "was": None, "now": {"accepted": True, "ids": [1]}}
DECISION = json.dumps({"subject": "x", "create": True, "changes": [CHANGE]}).encode()
ENDLESS = """
import sys, abos, abos_cli.__main__
sys.path.append(sys.argv.pop(1))
from review_page import endless_export
abos.Case.export = endless_export
abos_cli.__main__.main()
"""


@contextmanager
def serving(*arguments, program=COMMAND):
    command = [*program, "review", "--no-browser", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
        assert "Traceback" not in server.stderr.read()


def poster():
    client, own = make_app(Case(), 8, "token", None, set()).test_client(), "http://127.0.0.1:8"
    return lambda route, /, **body: client.post(f"/token/api/{route}", json=body, base_url=own, headers={"Origin": own})


def test_any_run_of_decisions_is_made_once_and_is_undone_exactly(two_cameras):
    post, chance, made, states = poster(), random.Random(0), [], [{}]
    views = [Case().show(row["id"]) for row in two_cameras[:3]]

    def decide(**change):
        return post("decide", subject="x", create=True, changes=[change]).json["subjects"][0]["marks"]

    for number in range(30):
        own = chance.choice(views)
        ids = [view.id for view in chance.sample(own, chance.randint(1, 3))]
        was, note = states[-1].get(str(own[0].row)), chance.choice([None, f"note {number}"])
        other = {"accepted": not was["accepted"] if was else number % 2 == 0, "ids": ids, "note": note}
        now = chance.choice([other, None, was | {"note": note}]) if was else other
        states.append(decide(id=ids[0], was=was, now=now))
        assert states[-1].get(str(own[0].row)) == now and decide(id=ids[0], was=was, now=now) == states[-1]
        made.append((ids[0], was, now))
    assert sum(entry["action"] == "mark" for entry in Case().log()) == sum(was != now for _, was, now in made)
    for (number, was, now), before in zip(made[::-1], states[-2::-1], strict=True):
        assert decide(id=number, was=now, now=was) == before


def test_nothing_is_marked_or_exported_that_has_changed_since_the_reviewer_saw_it(two_cameras):
    post, views = poster(), Case().show(two_cameras[0]["id"])
    change = {"id": views[0].id, "was": None, "now": {"accepted": True, "ids": [views[0].id]}, "views": len(views)}
    Case().split(views[3].id)
    assert "gained or lost views" in post("decide", subject="x", create=True, changes=[change]).json["error"]
    Case().mark("x", accept=[views[0].id, views[3].id])
    assert "changed elsewhere" in post("export", subject="x", accepted=[views[0].id]).json["error"]


def test_the_command_opens_a_subject_and_ends_an_export_without_leaving_anything(two_cameras, browser):
    before, command = set(Path().iterdir()), ExitStack()
    server = serving("her", "--reason", "case 12", program=[sys.executable, "-c", ENDLESS, Path(__file__).parent])
    with command, visiting(browser, command.enter_context(server)) as visit:
        page = visit()
        shows(page, two_cameras[0])
        press(page, "a", "r", "a", "a", "5")
        click(page, "Hand over her…")
        confirm(page, "Write the folder")
        expect(page.locator("#job progress")).to_have_attribute("value", re.compile("."))
        command.close()
        assert set(Path().iterdir()) == before
        press(page, "1", "a")
        says(page, "Not saved")
        expect(page.locator("#problems")).to_contain_text("abos review does not answer")
    assert marks("her") == ({name(two_cameras[n]) for n in (0, 2, 3)}, {name(two_cameras[1])})
    assert {entry["reason"] for entry in Case().log()[1:]} == {"case 12"}


def test_the_server_answers_only_its_own_page(two_cameras):
    with serving() as url:
        address, token = urlsplit(url), urlsplit(url).path.strip("/")
        own, mark = f"http://{address.netloc}", DECISION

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
            status(f"/{token}/api/decide", mark, **given)
            for given in ({}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"})
        } == {403}
        assert {status(f"/{token}/{path}") for path in ("../server.py", "%2e%2e/lists.py", "api/small/q.png")} == {404}
        assert {status(f"/{token}/api/decide", body, Origin=own) for body in (b"{", b'{"subject": 1}', b"\xff")} == {
            400
        }
        assert {status(f"/{token}/api/{x}/{10**30}") for x in ("scene", "frame", "forget", "nearby")} == {400}
        assert status(f"/{token}/api/verify", b'{"folder": "../drive"}', Origin=own) == 400 and not Case().subjects()
        assert status(f"/{token}/api/decide", mark, Origin=own) == 200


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


def test_one_job_runs_at_a_time_and_only_its_own_key_cancels_it():
    jobs, ending = Jobs(), Event()

    def work(report):
        while not ending.wait(0.01):
            report(Progress(0.5, 1, 1, 1))
        raise OSError(28, "No space left on device")

    first = jobs.start(Job("export", "First", True), work)
    with pytest.raises(AbosError, match=r"another task is running \(First\)"):
        jobs.start(Job("export", "Second", True), work)
    jobs.cancel(first.key)
    second = jobs.start(Job("export", "Second", True), work)
    jobs.cancel(first.key)
    assert (first.state, second.state) == ("cancelled", "running")
    ending.set()
    while second.state == "running":
        ending.wait()
    assert (second.state, second.error) == ("failed", "No space left on device")


@pytest.mark.parametrize(
    "asked",
    [
        {"after": "14:02", "before": "14:01"},
        {"after": "2026-03-14", "before": "2026-03-14"},
        {"after": "noon"},
        {"path": "nowhere"},
        {"region": "9,9,1,1"},
        {"region": "x"},
        {"confidence": 2},
        {"camera": "roof"},
        {"like": 10**6},
        {"words": "xylophone"},
        {"tab": "search", "subject": "nobody"},
    ],
)
def test_a_refusal_names_no_option_or_command(example_store, asked):
    reply = poster()("list", **{"tab": "browse"} | asked)
    assert reply.status_code == 400 and not re.search(r"--\w|`abos (?!index`)", reply.json["error"]), reply.json


def test_rewording_leaves_a_files_name_alone():
    assert for_the_page("--path gate--after.mp4 fits no file") == "“File” gate--after.mp4 fits no file"
