"""wcp export"""

from pathlib import Path

from typer import Option

from wcp.cli.terminal import Model, Overwrite, Run, print_line
from wcp.storage.guards import code_files, require_free
from wcp.storage.run_files import require_finished


def export(
    run: Run,
    out: Path = Option(help="The .onnx file to write."),
    overwrite: Overwrite = False,
    model: Model = None,
) -> None:
    """Write a run as ONNX. A description of its inputs goes beside it."""
    require_finished(run)
    require_free(out, overwrite)
    from wcp import load
    from wcp.run.export import companion_files

    estimator = load(run, model)
    companions = companion_files(out)
    for path in (out, *companions):
        require_free(path, overwrite, inputs=code_files(estimator.encoder, model))
    estimator.export(out)
    print_line(f"Wrote {out}. Its inputs and classes are in {companions[0]}.")
