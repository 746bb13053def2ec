"""Serving the page on loopback, to itself alone.

The token is the first part of every address. A cookie would be sent to other programs' ports too.
"""

import mimetypes
import os
import secrets
import socket
import webbrowser
from threading import Thread
from urllib.parse import urlencode

from flask import Flask, Response, abort, redirect, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Response as BaseResponse

import abos
from abos.export import Previews
from abos.store import Marks, checked_name
from abos_cli.output.terminal import say
from abos_cli.review import corrections, handover, lists, pictures, records, subjects
from abos_cli.review.context import Review
from abos_cli.review.wording import for_the_page
from abos_models.errors import AbosError

LOOPBACK = "127.0.0.1"
LARGEST_PICTURE = 100_000_000  # bytes
# On Windows, Python takes these from the registry, where other programs may have made them text/plain.
PAGE_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # or pictures would outlive `forget` in the browser's cache
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Quiet(WSGIRequestHandler):
    def log(self, *_: object) -> None:
        """Log nothing, since URLs hold the token."""


def make_app(case: abos.Case, port: int, token: str, reason: str | None, tickets: set[str]) -> Flask:
    """A ticket leads to the page once. Other users can read a browser's command line, so that gets one."""
    for suffix, kind in PAGE_TYPES.items():
        mimetypes.add_type(kind, suffix)
    app = Flask(__name__, static_folder="page", static_url_path=f"/{token}")
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_PICTURE
    app.extensions["review"] = Review(case, reason, Previews(case.folder))
    for part in subjects, lists, pictures, corrections, handover, records:
        app.register_blueprint(part.routes, url_prefix=f"/{token}/api")

    @app.before_request
    def guard() -> BaseResponse | None:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        if host not in (f"{LOOPBACK}:{port}", f"localhost:{port}"):
            abort(403, "this is not the page's own host")
        reads = request.method in ("GET", "HEAD")
        foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if (origin != f"http://{host}" and (origin or not reads)) or (foreign and "/api/" in request.path):
            abort(403, "this does not come from the page itself")
        if (given := request.path.split("/")[1]) in tickets:
            tickets.discard(given)
            return redirect(f"/{token}/")
        if not secrets.compare_digest(given.encode(), token.encode()):
            abort(403, "open the address that `abos review` printed")
        return None

    @app.get(f"/{token}/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    too_large = {"error": f"a picture may be up to {LARGEST_PICTURE // 1_000_000} MB"}
    app.register_error_handler(413, lambda _: (too_large, 413))
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(AbosError, lambda error: ({"error": for_the_page(error)}, 400))
    app.register_error_handler(OSError, lambda error: ({"error": for_the_page(error)}, 500))
    return app


def _start(case: abos.Case, subject: str) -> str:
    """The part of the address that opens a subject: at its candidates, or under Browse if it is new."""
    name = checked_name(subject)
    with Previews(case.folder).reading() as reader:
        found = Marks(reader.store).find(name)
    return "#" + urlencode({"subject": found[0], "tab": "search"} if found else {"subject": name, "new": 1})


def serve(case: abos.Case, subject: str | None, port: int, browser: bool, reason: str | None) -> None:
    if not case.model:
        raise AbosError(f"nothing has been indexed into {case.folder} yet")
    start = _start(case, subject) if subject else ""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise AbosError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error
    with listener:
        Previews(case.folder).log_opening(reason)
        port, token, ticket = listener.getsockname()[1], secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        app = make_app(case, port, token, reason, {ticket} if browser else set())
        server = make_server(LOOPBACK, port, app, threaded=True, request_handler=_Quiet, fd=listener.fileno())
        print(f"http://{LOOPBACK}:{port}/{token}/{start}", flush=True)
        say("The page is at that address, for this machine alone. Ctrl-C ends it; every mark is kept as it is made.")
        if browser:
            Thread(target=webbrowser.open, args=[f"http://{LOOPBACK}:{port}/{ticket}/{start}"], daemon=True).start()
        try:
            server.serve_forever()
        finally:
            app.extensions["review"].jobs.cancel()
