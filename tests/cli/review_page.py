"""For the tests of the review page: a real server, a real browser, and replies that can be held back."""

import time
from contextlib import ExitStack, contextmanager
from itertools import count
from threading import Thread

from playwright.sync_api import expect
from werkzeug.serving import make_server

from abos import Case
from abos_cli.review.server import LOOPBACK, _Quiet, make_app

expect.set_options(timeout=30_000)

NAMED_ROLES = {"button", "textbox", "combobox", "checkbox", "slider", "spinbutton", "listbox", "option", "dialog"}


@contextmanager
def served(reason=None):
    """The default store's page, served from this process, which starts sooner than the command."""
    server = make_server(LOOPBACK, 0, None, threaded=True, request_handler=_Quiet)
    server.app = make_app(Case(), server.port, "token", reason, set())
    Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield f"http://{LOOPBACK}:{server.port}/token/"
    finally:
        server.shutdown()
        server.app.extensions["review"].jobs.cancel()


@contextmanager
def visiting(browser, url=None):
    """Yields a function that opens a tab at a place. No tab may fail, or ask anything of another address."""
    errors, strays = [], []
    with ExitStack() as stack:
        url = url or stack.enter_context(served())

        def visit(place="", width=1366, height=650, **options):
            page = stack.enter_context(
                browser.new_context(viewport={"width": width, "height": height}, **options)
            ).new_page()
            own = "data:", url.partition("#")[0]
            page.on("pageerror", errors.append)
            page.on("request", lambda request: request.url.startswith(own) or strays.append(request.url))
            # Chromium takes a moment to begin intercepting, in which a request would slip past a test's route.
            page.route("about:never", lambda route: route.abort())  # so it intercepts from the start
            page.goto(url + (place and f"#{place}"))
            expect(page.locator("#lists:visible, .sheet:visible")).to_have_count(1)
            return page

        yield visit
    assert not errors and not strays


def name(row):
    return f"S{row['sighting_id']}"


def shows(page, row):
    """Waits until that sighting is on show, with its frame and its views."""
    expect(page.locator("#title b")).to_have_text(name(row))
    expect(page.locator("#scene")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#scrubber")).to_be_enabled()


def says(page, text):
    expect(page.locator("#said")).to_contain_text(text)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def click(page, label):
    """A button of the topmost dialog, or else of the page."""
    within = page.locator("dialog[open]").last if page.locator("dialog[open]").count() else page
    within.get_by_role("button", name=label, exact=True).click()


def confirm(page, label):
    """Clicks, and waits for the dialog to close. A poll may show what it did before then."""
    click(page, label)
    expect(page.locator("dialog")).to_have_count(0)


def texts_of(page, selector):
    """Returns a function that waits until the element has had these texts. A test could look too seldom to see them."""
    seen = page.locator(selector).evaluate_handle("""element => {
        const seen = new Set();
        new MutationObserver(() => seen.add(element.textContent)).observe(element, { childList: true });
        return seen;
    }""")
    return lambda *texts: page.wait_for_function(
        "([seen, all]) => all.every(x => seen.has(x))", arg=[seen, list(texts)]
    )


def endless_export(case, *, progress, export=Case.export, **options):
    """In place of `Case.export`: it stalls once it has begun, so that it cannot end before it is cancelled."""

    def stall(done):
        progress(done)
        while done.share:
            time.sleep(0.02)
            progress(done)

    return export(case, progress=stall, **options)


def answer(page, text):
    """Types into the dialog that has opened, and waits for it to close."""
    page.locator("dialog[open] input").first.fill(text)
    press(page, "Enter")
    expect(page.locator("dialog")).to_have_count(0)


def marks(subject):
    """The sightings that the store has accepted and rejected for a subject."""
    kept, sighting_of = Case().subject(subject), {found.id: found.sighting_id for found in Case().iter_detections()}
    return tuple({f"S{sighting_of[number]}" for number in ids} for ids in (kept.accepted, kept.rejected))


def unnamed_controls(page):
    """By the browser's own accessibility tree, which is what a screen reader gets."""
    nodes = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    controls = [node for node in nodes if not node["ignored"] and node.get("role", {}).get("value") in NAMED_ROLES]
    assert controls
    return [node["role"]["value"] for node in controls if not any(c.isalnum() for c in node["name"]["value"])]


class Held:
    """Holds back the first replies to a path. The server answers at once, so they are out of date when released."""

    def __init__(self, page, path, times=1):
        self.page, self.replies, turns = page, [], count()

        def hold(route):
            self.replies.append((route, route.fetch())) if next(turns) < times else route.continue_()

        page.route(f"**/api/{path}", hold)

    def wait(self, replies=1):
        for _ in range(600):
            if len(self.replies) >= replies:
                return
            self.page.wait_for_timeout(50)
        raise AssertionError("the page never asked")

    def release(self, index=0):
        """Returns once the page has had the reply."""
        route, response = self.replies.pop(index)
        with self.page.expect_request_finished(lambda request: request == route.request):
            route.fulfill(response=response)
        self.page.wait_for_timeout(100)
