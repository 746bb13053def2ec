"""The review page's requests, on a small store and on one ten times as large, with ten times the marks (Linux)."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from commands import LARGE, SCALES, WORDS, Setting, large_stores
from inputs import SUBJECT, Inputs
from timing import ABOS, BY_CPU, heading, row

import abos

ACCEPTED, REJECTED = 5, 20  # marks that are added to the smaller store
TIMES = 5


@dataclass
class Page:
    url: str
    pid: int
    seconds: float = 0  # that the latest request took

    def _clock(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2) if BY_CPU else time.perf_counter()  # Linux's id for its CPU time

    def ask(self, path: str, **body: object) -> Any:
        headers = {"Origin": f"http://{urlsplit(self.url).netloc}", "Content-Type": "application/json"}
        request = Request(f"{self.url}api/{path}", json.dumps(body).encode() if body else None, headers)
        opener, began = build_opener(ProxyHandler({})), self._clock()
        with opener.open(request) as response:
            content = response.read()
        self.seconds = self._clock() - began
        return json.loads(content)


@contextmanager
def page_of(store: Path) -> Iterator[Page]:
    command = [*ABOS, "review", "--no-browser", "--store", store]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield Page(server.stdout.readline().strip(), server.pid)
        finally:
            server.terminate()


Action = Callable[[Page, Setting], object]  # its last request is timed


def _get(path: str) -> Action:
    return lambda page, setting: page.ask(path.format(setting.id))


def _list(tab: str, **more: object) -> Action:
    return lambda page, _: page.ask("list", tab=tab, subject=SUBJECT, **more)


def _decide(page: Page, _: Setting) -> None:
    number = page.ask("list", tab="search", subject=SUBJECT, top=1)["rows"][0]["id"]
    page.ask(
        "decide", subject=SUBJECT, changes=[{"id": number, "was": None, "now": {"accepted": False, "ids": [number]}}]
    )


def _split(page: Page, setting: Setting) -> None:
    for latest in page.ask("corrections")["corrections"]:
        page.ask("correct", correction={"type": "undo", "number": latest["number"]})
    page.ask("correct", correction={"type": "split", "id": setting.id})


WITHOUT_FOOTAGE: dict[str, Action] = {
    "The state, which is polled": _get("state"),
    "Sightings": _list("browse"),
    "People": _list("browse", people=True),
    "Words": _list("browse", words=WORDS),
    "Candidates": _list("search"),
    "The route": _list("route"),
    "Its gaps": lambda page, _: page.ask("gaps", tab="route", subject=SUBJECT),
    "What was not examined": lambda page, _: page.ask("unexamined", tab="browse"),
    "A sighting": _get("sighting/{}"),
    "A decision": _decide,
    "Sightings to join": _get("nearby/{}"),
    "The coverage": _get("footage"),
    "The files": _get("files"),
    "The log": _get("log"),
}
WITH_FOOTAGE: dict[str, Action] = {"A whole frame": _get("scene/{}"), "A split": _split}


def _print_table(title: str, actions: dict[str, Action], settings: list[Setting]) -> None:
    heading(title, "the first", "again", "the first, at ten times", "again", "ratio")
    with ExitStack() as stack:
        pages = [stack.enter_context(page_of(setting.store)) for setting in settings]
        for name, action in actions.items():
            taken: list[list[float]] = [[] for _ in pages]
            for page, setting, own in [*zip(pages, settings, taken, strict=True)] * (1 + TIMES):
                action(page, setting)
                own.append(page.seconds)
            figures = [each for first, *later in taken for each in (first, statistics.median(later))]
            row(name, *(f"{1000 * each:.0f} ms" for each in figures), figures[3] / figures[1])


def _copy(setting: Setting) -> Setting:
    store = shutil.copytree(setting.store, setting.inputs.scratch(f"page-{setting.scale}"))
    return Setting(setting.inputs, store, setting.scale)


def _marked(setting: Setting) -> Setting:
    case, accepted = abos.Case(setting.store), ACCEPTED * setting.scale
    ids = [found.id for found in case.search(subject=SUBJECT, top=(ACCEPTED + REJECTED) * setting.scale)]
    case.mark(SUBJECT, accept=ids[:accepted], reject=ids[accepted:])
    return setting


def requests(inputs: Inputs) -> None:
    _print_table(f"{LARGE:,} detections, made up", WITHOUT_FOOTAGE, [_marked(_copy(x)) for x in large_stores(inputs)])
    cases = [_copy(Setting(inputs, inputs.case(scale), scale)) for scale in SCALES]
    _print_table(f"{abos.Case(cases[0].store).overview()[1]:,} detections", WITH_FOOTAGE, cases)
