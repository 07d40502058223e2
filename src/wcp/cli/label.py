"""wcp label"""

import logging
import webbrowser
from contextlib import suppress
from pathlib import Path

from typer import Option

from wcp.cli import terminal
from wcp.cli.terminal import print_line
from wcp.common import log
from wcp.storage import run_files
from wcp.storage.guards import require_free, require_no_input, require_present, require_writable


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
    from waitress import create_server

    from wcp.annotations.store import LabelStore
    from wcp.app.annotations import Annotations
    from wcp.app.refits import Trainings
    from wcp.app.server import listening, make_app
    from wcp.app.session import Session
    from wcp.data.formats.class_lists import read_classes
    from wcp.modalities import Request
    from wcp.sources.merging import merge_sources
    from wcp.sources.opening import open_sources
    from wcp.sources.reading import remembered_target
    from wcp.training.runtime import Runtime
    from wcp.workflows.export_labels import write_labels
    from wcp.workflows.tasks import task_of

    (source,) = open_sources(data, "train", encoding, sheet)
    mark = None if unlabeled == "blank" else unlabeled
    gathered = merge_sources(
        [source], target or remembered_target(source, [out]), mark, need_target=False
    )
    if export is not None:
        require_free(export, overwrite, source.files())
        print_line(f"Wrote {write_labels(gathered, out, export):,} labels to {export}.")
        return
    listed, column = read_classes(classes, encoding) if classes else {}, str(gathered.y.name)
    kind = task or LabelStore(out, column).setting("task") or task_of(gathered, listed, mark)
    request = Request(gathered.X, ignore or (), encoder)
    request.kinds  # noqa: B018  (data with nothing to learn from should fail now)
    passed = {"target": column, "unlabeled": mark or "blank", "encoding": encoding, "sheet": sheet}
    passed |= {"encoder": encoder, "device": device}
    arguments = [f"--{name}={value}" for name, value in passed.items() if value is not None]
    arguments += [*(f"--ignore={name}" for name in ignore or ()), "--", str(data)]

    with listening(port) as listener:
        annotations = Annotations(gathered, out, kind, listed)
        session = Session(
            annotations, request, Trainings(out, arguments), Runtime.pick(device).device
        )
        app, address = make_app(session, source, out, listener.getsockname()[1])
        server = create_server(app, sockets=[listener], threads=6)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page of photos must queue
        log.setLevel(logging.ERROR)  # the learners would repeat their notices at every answer
        session.start()
        print_line(f"Label at {address} and stop with Ctrl-C. Every answer is saved in {out}.")
        if browser:
            webbrowser.open(address)
        try:
            with suppress(KeyboardInterrupt):
                server.run()
        finally:
            session.stop()
    print_line(
        f"{len(annotations.labels(audited=True)):,} labels are in {out}. The same command goes on."
    )
