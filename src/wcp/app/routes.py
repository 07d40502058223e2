"""What the page may ask of the server."""

import tempfile
from pathlib import Path
from types import NoneType
from typing import Any

import flask
import jinja2

from wcp.app.finishing import finish, usual_destination
from wcp.app.review import review_page
from wcp.app.rows import RowDisplay
from wcp.app.session import Session
from wcp.app.views import describe_question, describe_state
from wcp.report import pages
from wcp.sources.source import Source
from wcp.workflows.export_labels import write_labels

Reply = dict[str, Any]

_STATIC_FOLDER = Path(__file__).with_name("static")
# The system's own table may call a script plain text, which a browser then refuses to run.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}
_PHOTO_SIDES = {"large": 1200, "small": 320}


def make_routes(session: Session, source: Source, folder: Path) -> flask.Blueprint:
    """Build the routes for labeling `source` into the run at `folder`."""
    routes = flask.Blueprint("labeling", __name__)
    annotations = session.annotations
    display = RowDisplay(annotations.X)

    @routes.get("/")
    def page() -> str:
        templates = pages.environment(jinja2.PackageLoader("wcp.app"))
        return templates.get_template("label.html").render(name=source.path.resolve().name)

    @routes.get("/static/<name>")
    def static_file(name: str) -> flask.Response:
        media_type = _MEDIA_TYPES.get(Path(name).suffix)
        return flask.send_from_directory(_STATIC_FOLDER, name, mimetype=media_type)

    @routes.get("/now")
    def now() -> Reply:
        return {"state": describe_state(session), "item": describe_question(session, display)}

    @routes.post("/answer")
    def answer() -> Reply:
        rows = _posted("rows", list)
        label = _posted("label", str, list, NoneType)
        if not all(type(row) is int and 0 <= row < len(annotations.X) for row in rows):
            flask.abort(400, "There is no such row.")
        if isinstance(label, list):
            label = [str(name) for name in label]
        batch = session.answer(rows, label, asked=_posted("asked", bool))
        return now() | {"batch": batch}

    @routes.post("/undo")
    def undo() -> Reply:
        session.undo(_posted("batch", int, NoneType))
        return now()

    @routes.post("/rename")
    def rename() -> Reply:
        batch = session.rename(_posted("old", str), _posted("new", str))
        return now() | {"batch": batch}

    @routes.post("/precision")
    def set_precision() -> Reply:
        session.set_precision(_posted("precision", float))
        return now()

    @routes.get("/review")
    def review() -> Reply:
        arguments = flask.request.args
        return review_page(
            session,
            display,
            shown=arguments.get("shown", ""),
            name=arguments.get("name", ""),
            query=arguments.get("query", ""),
            start=max(0, arguments.get("start", default=0, type=int)),
        )

    @routes.get("/photo/<any(large, small):size>/<int:row>")
    def photo(size: str, row: int) -> flask.Response:
        try:
            jpeg = display.photo(row, _PHOTO_SIDES[size])
        except (OSError, ValueError, LookupError):
            flask.abort(404, "This photo cannot be read.")
        return flask.Response(jpeg, mimetype="image/jpeg")

    @routes.get("/labels.csv")
    def download_labels() -> flask.Response:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "labels.csv")
            write_labels(annotations.data, folder, path)
            return flask.Response(path.read_bytes(), mimetype="text/csv")

    @routes.get("/finish")
    def propose_destination() -> Reply:
        out = usual_destination(source, folder, annotations.target_type)
        return {"out": str(out), "promised": not session.needs_audit}

    @routes.post("/finish")
    def write_copy() -> Reply:
        out = Path(_posted("out", str)).expanduser()
        message = finish(session, source, folder, out, unchecked=_posted("unchecked", bool))
        return now() | {"done": message}

    return routes


def _posted(name: str, *types: type) -> Any:
    """Read a field of the request's JSON, and refuse the request unless it has one of the types."""
    body = flask.request.json
    value = body.get(name) if isinstance(body, dict) else None
    if not isinstance(value, types):
        flask.abort(400, f"The request lacks a proper {name}.")
    return value
