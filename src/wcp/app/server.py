"""The page's server. It answers only on this machine, and only whoever has its address."""

import io
import secrets
import socket
import tempfile
from pathlib import Path
from typing import Any

import flask
import numpy as np
from werkzeug.exceptions import HTTPException

from wcp.app.finishing import finish, usual_destination
from wcp.app.session import Session
from wcp.app.views import Views
from wcp.common import InputError
from wcp.data.images.decoding import Decoding, open_image
from wcp.report import pages
from wcp.sources.source import Source
from wcp.workflows.export_labels import write_labels

_PHOTO_SIDES = {"large": 1200, "small": 320}
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "same-origin"}
_HEADERS |= {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}


def listening(port: int) -> socket.socket:
    """On the loopback address. Port 0 is any that is free."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"Port {port} is taken, or not allowed. Leave out --port.") from error


def make_app(session: Session, source: Source, folder: Path, port: int) -> tuple[flask.Flask, str]:
    """The app, and its address."""
    app, token = flask.Flask(__name__, static_folder=None), secrets.token_urlsafe(18)
    app.config["MAX_CONTENT_LENGTH"] = 1 << 20
    hosts, annotations, views = (
        (f"127.0.0.1:{port}", f"localhost:{port}"),
        session.annotations,
        Views(session),
    )
    decoding = (
        Decoding.fit(annotations.X[views.pictures[0]].dropna()) if views.pictures else Decoding()
    )
    routes, request = flask.Blueprint("labeling", __name__, url_prefix=f"/{token}"), flask.request

    @app.before_request
    def guard() -> None:
        given, origin = request.path.split("/")[1].encode(), request.headers.get("Origin")
        strange = origin not in (None, f"http://{request.host}") or request.host not in hosts
        if strange or not secrets.compare_digest(given, token.encode()):
            flask.abort(403, "This is not the address that `wcp label` printed.")

    @app.after_request
    def seal(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> Any:
        return {"error": getattr(error, "description", str(error))}, getattr(error, "code", 400)

    def sent(name: str, *kinds: type) -> Any:
        value = request.json.get(name) if isinstance(request.json, dict) else None
        if not isinstance(value, kinds):
            flask.abort(400, f"The request lacks a proper {name}.")
        return value

    def now(**more: Any) -> dict[str, Any]:
        return {"state": views.state(), "item": views.item(), **more}

    @routes.get("/")
    def page() -> str:
        return pages.rendered("label.html", name=source.path.resolve().name)

    @routes.get("/now")
    def look() -> Any:
        return now()

    @routes.post("/answer")
    def answer() -> Any:
        rows, label = sent("rows", list), sent("label", str, list, type(None))
        if not all(type(row) is int and 0 <= row < len(annotations.X) for row in rows):
            flask.abort(400, "There is no such row.")
        label = list(map(str, label)) if isinstance(label, list) else label
        return now(batch=session.answer(rows, label, sent("asked", bool)))

    @routes.post("/undo")
    def undo() -> Any:
        session.undo(sent("batch", int, type(None)))
        return now()

    @routes.post("/rename")
    def rename() -> Any:
        with session.lock:
            batch = annotations.rename(sent("old", str), sent("new", str))
        session.changed()
        return now(batch=batch)

    @routes.post("/precision")
    def precision() -> Any:
        session.aim_at(sent("precision", float))
        return now()

    @routes.get("/review")
    def review() -> Any:
        shown, name, query = (request.args.get(name, "") for name in ("shown", "name", "query"))
        return views.review(shown, name, query, max(0, request.args.get("start", 0, int)))

    @routes.get("/photo/<any(large, small):size>/<int:row>")
    def photo(size: str, row: int) -> Any:
        try:
            image = open_image(
                annotations.X[views.pictures[0]].iat[row], _PHOTO_SIDES[size], decoding
            )
        except (OSError, ValueError, LookupError):
            flask.abort(404, "This photo cannot be read.")
        image, encoded = image.convert("RGB"), io.BytesIO()
        image.thumbnail((_PHOTO_SIDES[size],) * 2)
        image.save(encoded, "JPEG", quality=88)
        return flask.Response(encoded.getvalue(), mimetype="image/jpeg")

    @routes.get("/labels.csv")
    def labels() -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            write_labels(annotations.data, folder, path := Path(scratch, "labels.csv"))
            return flask.Response(path.read_bytes(), mimetype="text/csv")

    @routes.get("/finish")
    def destination() -> Any:
        promised = session.certificate.threshold < np.inf or annotations.task == "number"
        return {
            "out": str(usual_destination(source, folder, annotations.task)),
            "promised": bool(promised),
        }

    @routes.post("/finish")
    def write() -> Any:
        out = Path(sent("out", str)).expanduser()
        return now(done=finish(session, source, folder, out, sent("unchecked", bool)))

    app.register_blueprint(routes)
    return app, f"http://{hosts[0]}/{token}/"
