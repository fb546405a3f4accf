"""Serving a review: on loopback only, under a secret address, and to no other site's page."""

import logging
import secrets
import socket
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import flask
from pydantic import ValidationError
from werkzeug.serving import BaseWSGIServer, make_server

from pura.errors import PuraError, explain
from pura.review.session import Session
from pura.review.tracks import Edits

_PAGE = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def open_server(session: Session, port: int) -> tuple[BaseWSGIServer, str]:
    """Returns it, listening, with its address."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    token = secrets.token_urlsafe(18)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise PuraError(f"port {port}: {error.strerror}; choose another --port, or leave it out") from None
    with listener:
        server = make_server("127.0.0.1", port, _app(session, token), threaded=True, fd=listener.fileno())
        return server, f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"


def _app(session: Session, token: str) -> flask.Flask:
    app, request, one_at_a_time = flask.Flask(__name__, static_folder=None), flask.request, threading.Lock()
    app.config["MAX_CONTENT_LENGTH"] = 2**23
    routes = flask.Blueprint("review", __name__, url_prefix=f"/{token}")

    @app.before_request
    def refuse_strangers() -> None:
        is_local = urlsplit(f"//{request.host}").hostname in ("127.0.0.1", "localhost")
        if not is_local or request.headers.get("Origin", f"http://{request.host}") != f"http://{request.host}":
            flask.abort(403)

    @app.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(PuraError)
    def explain_refusal(error: PuraError) -> Any:
        return {"error": str(error)}, 400

    @routes.get("/")
    @routes.get("/<any('review.css', 'review.js', 'views.js', 'timeline.js'):name>")
    def page(name: str = "index.html") -> Any:
        return flask.send_from_directory(_PAGE, name, mimetype="text/javascript" if name.endswith(".js") else None)

    @routes.get("/footage")
    def footage() -> Any:
        return session.description()

    @routes.get("/state")
    def state() -> Any:
        return session.state()

    @routes.get("/rows/<int(signed=True):target>")
    def rows(target: int) -> Any:
        with session.lock:
            content = session.tracks.shown(target).astype("<f4").tobytes() if target in session.tracks.rows else b""
        return flask.Response(content, mimetype="application/octet-stream")

    @routes.get("/<any(exact, rough):kind>/<int:number>")
    def picture(kind: str, number: int) -> Any:
        if not session.first <= number <= session.tracks.last_frame:
            flask.abort(404)
        read = session.pictures.exact if kind == "exact" else session.pictures.rough
        return flask.Response(read(number), mimetype="image/jpeg")

    @routes.put("/edits/<int:version>")
    def edit(version: int) -> Any:
        with one_at_a_time:
            if version != session.version:
                raise PuraError("another page has changed these tracks; make the change again")
            try:
                session.edit(Edits.model_validate_json(request.get_data()))
            except ValidationError as error:
                raise PuraError(explain(error.errors()[0])) from None
        return session.state()

    @routes.post("/<any(track, stop, save):action>")
    @routes.post("/<any(export):action>/<int(signed=True):target>")
    def act(action: str, **target: int) -> Any:
        with one_at_a_time:
            getattr(session, action)(**target)
        return session.state()

    app.register_blueprint(routes)
    return app
