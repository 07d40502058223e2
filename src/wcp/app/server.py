"""The page's server. It answers only on this machine, and only whoever has its address."""

import secrets
import socket
from pathlib import Path

import flask
from werkzeug.exceptions import HTTPException

from wcp.app.routes import make_routes
from wcp.app.session import Session
from wcp.common import InputError, TrainingError
from wcp.sources.source import Source

_LOOPBACK = "127.0.0.1"
_MAX_REQUEST_BYTES = 1 << 20
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def listening(port: int) -> socket.socket:
    """Listen on the loopback address. Port 0 is any that is free."""
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise InputError(f"Port {port} is taken, or not allowed. Leave out --port.") from error


def make_app(session: Session, source: Source, folder: Path, port: int) -> tuple[flask.Flask, str]:
    """Build the app that labels `source` into the run at `folder`, and give its secret address."""
    token = secrets.token_urlsafe(18)
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    app.register_blueprint(make_routes(session, source, folder), url_prefix=f"/{token}")

    @app.before_request
    def refuse_strangers() -> None:
        request = flask.request
        is_our_host = request.host in (f"{_LOOPBACK}:{port}", f"localhost:{port}")
        is_our_page = request.headers.get("Origin") in (None, f"http://{request.host}")
        prefix = request.path.split("/")[1]
        has_token = secrets.compare_digest(prefix.encode(), token.encode())
        if not (is_our_host and is_our_page and has_token):
            flask.abort(403, "This is not the address that `wcp label` printed.")

    @app.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def explain_refusal(error: HTTPException) -> tuple[dict[str, str | None], int]:
        return {"error": error.description}, error.code or 400

    @app.errorhandler(InputError)
    @app.errorhandler(TrainingError)
    @app.errorhandler(OSError)
    def explain_failure(error: Exception) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    return app, f"http://{_LOOPBACK}:{port}/{token}/"
