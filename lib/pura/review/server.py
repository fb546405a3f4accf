"""Serving a review: on loopback only, under a secret address, and to no other site's page."""

import logging
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import flask
from pydantic import ValidationError
from werkzeug.serving import BaseWSGIServer, make_server

from pura.errors import PuraError, explain
from pura.review.address import listen
from pura.review.edits import Edit
from pura.review.session import Session

_PAGE = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def open_server(session: Session, port: int) -> tuple[BaseWSGIServer, str]:
    """Returns a server that is listening, and its address."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    listener, token = listen(session.folder, port)
    with listener:
        server = make_server("127.0.0.1", port, _app(session, token), threaded=True, fd=listener.fileno())
        return server, f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"


def _app(session: Session, token: str) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    request = flask.request
    app.config["MAX_CONTENT_LENGTH"] = 2**23
    files = ", ".join(repr(path.name) for path in _PAGE.iterdir())
    routes = flask.Blueprint("review", __name__, url_prefix=f"/{token}")

    @app.before_request
    def refuse_strangers() -> None:
        is_local = urlsplit(f"//{request.host}").hostname in ("127.0.0.1", "localhost")
        if not is_local or request.headers.get("Origin", f"http://{request.host}") != f"http://{request.host}":
            flask.abort(403)

    @routes.before_request
    def follow_the_view() -> None:
        session.tracker.focus = request.args.get("frame", session.tracker.focus, int)

    @app.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(PuraError)
    def explain_refusal(error: PuraError) -> Any:
        return {"error": str(error)}, 400

    @app.errorhandler(404)
    def explain_old_address(error: Exception) -> Any:
        advice = "There is no review at this address. pura review prints the present one in its terminal."
        return flask.Response(advice, 404, mimetype="text/plain")

    @routes.get("/")
    @routes.get(f"/<any({files}):name>")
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
        content = session.page_rows(target).astype("<f4").tobytes()
        return flask.Response(content, mimetype="application/octet-stream")

    @routes.get("/<any(exact, rough):kind>/<int:number>")
    def picture(kind: str, number: int) -> Any:
        if not session.tracks.first_frame <= number <= session.tracks.last_frame:
            flask.abort(404)
        read = session.pictures.exact if kind == "exact" else session.pictures.rough
        return flask.Response(read(number), mimetype="image/jpeg")

    @routes.post("/edits")
    def edit() -> Any:
        try:
            applied = session.edit(Edit.model_validate_json(request.get_data()))
        except ValidationError as error:
            raise PuraError(explain(error.errors()[0])) from None
        return session.state() | {"applied": applied.model_dump()}

    @routes.post("/<any(track, stop, save, export):action>")
    def act(action: str) -> Any:
        getattr(session, action)()
        return session.state()

    app.register_blueprint(routes)
    return app
