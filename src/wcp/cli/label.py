"""The command `wcp label`."""

import logging
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Option

from wcp.cli import terminal
from wcp.cli.terminal import print_line
from wcp.common import log
from wcp.storage import run_files
from wcp.storage.guards import require_free, require_no_input, require_present, require_writable

if TYPE_CHECKING:
    from socket import socket

    from wcp.app.session import Session
    from wcp.sources.source import Source

# A browser opens up to so many connections to one server.
_SERVER_THREADS = 6


def label(
    data: terminal.Data,
    out: Path = Option(
        metavar="RUN", help="Holds the labels and the model. Name it again to go on."
    ),
    target: terminal.Target = None,
    task: terminal.Task = None,
    classes: terminal.Classes = None,
    unlabeled: terminal.Unlabeled = None,
    ignore: terminal.Ignore = None,
    encoding: terminal.Encoding = None,
    sheet: terminal.Sheet = None,
    encoder: terminal.Encoder = None,
    device: terminal.Device = None,
    port: int = Option(0, min=0, max=65535, help="By default, any that is free."),
    browser: bool = Option(True, help="Open the page, or only print its address."),
    export: Path | None = Option(None, metavar="FILE", help="Only write the labels so far."),
    overwrite: terminal.Overwrite = False,
) -> None:
    """Label in the browser, while the model learns and picks what to ask next."""
    require_present(data)
    require_writable(out)
    for name in run_files.FINISHED:
        require_no_input(out / name, [data])
    run_files.require_ours(out, [*run_files.FINISHED, run_files.LABELS])
    from wcp.annotations.store import LabelStore
    from wcp.app.annotations import Annotations
    from wcp.app.server import listening
    from wcp.app.session import Session
    from wcp.app.training_process import TrainingProcess
    from wcp.data.formats.class_lists import read_classes
    from wcp.modalities import Request
    from wcp.sources.merging import merge_sources
    from wcp.sources.opening import open_sources
    from wcp.sources.reading import remembered_target
    from wcp.training.runtime import Runtime
    from wcp.workflows.export_labels import write_labels
    from wcp.workflows.tasks import task_of, unlabeled_mark
    from wcp.workflows.train import TrainOptions

    (source,) = open_sources(data, "train", encoding, sheet)
    mark = unlabeled_mark(unlabeled)
    target = target or remembered_target(source, [out])
    merged = merge_sources([source], target, mark, need_target=False)
    if export is not None:
        require_free(export, overwrite, source.files())
        count = write_labels(merged, out, export)
        print_line(f"Wrote {count:,} labels to {export}.")
        return

    listed = read_classes(classes, encoding) if classes else {}
    column = str(merged.y.name)
    kind = task or LabelStore(out, column).setting("task") or task_of(merged, listed, mark)
    request = Request(merged.X, ignore=ignore or (), encoder=encoder)
    request.kinds  # noqa: B018  Data with nothing to learn from should fail now.
    # Training finds the task and the classes in the run's store.
    options = TrainOptions(
        data=[data],
        out=out,
        target=column,
        unlabeled=mark or "blank",
        ignore=ignore,
        encoding=encoding,
        sheet=sheet,
        encoder=encoder,
        device=device,
        overwrite=True,
    )
    with listening(port) as listener:
        annotations = Annotations(merged, out, kind, listed)
        session = Session(
            annotations, request, TrainingProcess(options), Runtime.pick(device).device
        )
        _serve(session, source, out, listener, open_browser=browser)
    count = len(annotations.all_labels())
    print_line(f"{count:,} labels are in {out}. The same command goes on.")


def _serve(
    session: "Session", source: "Source", out: Path, listener: "socket", open_browser: bool
) -> None:
    """Serve the page until the user interrupts."""
    from waitress import create_server

    from wcp.app.server import make_app
    from wcp.app.workers import Workers

    app, address = make_app(session, source, out, port=listener.getsockname()[1])
    server = create_server(app, sockets=[listener], threads=_SERVER_THREADS)
    # A page of photos has to queue, which is not worth a warning.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # The learners would repeat their notices at every answer.
    log.setLevel(logging.ERROR)
    workers = Workers(session)
    try:
        workers.start()
        print_line(f"Label at {address} and stop with Ctrl-C. Every answer is saved in {out}.")
        if open_browser:
            webbrowser.open(address)
        with suppress(KeyboardInterrupt):
            server.run()
    finally:
        workers.stop()
