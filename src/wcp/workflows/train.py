"""Training from files into a run's folder, as `wcp train` does it.

Nothing heavy is imported before the options have been checked, so a mistake is refused at once.
"""

import os
from contextlib import ExitStack
from pathlib import Path

from wcp.common import InputError
from wcp.common.options import seconds_in
from wcp.storage import run_files
from wcp.storage.guards import require_no_input, require_present, require_writable
from wcp.workflows.train_options import TrainOptions, TrainResult

__all__ = ["TrainOptions", "TrainResult", "train"]

# `--classes` may be a list that is longer than a file's name can be.
_LONGEST_FILE_NAME = 200


def train(options: TrainOptions) -> TrainResult:
    """Fit a model to the data that `options` name, and write its run and its report.

    Nothing is printed. An interrupted fit leaves its checkpoints, from which `resume` goes on.

    Raises
    ------
    InputError
        If an option or the data cannot be used, or another training is writing to the folder.
    TrainingError
        If the training diverges.
    """
    out = options.out
    if options.resume and run_files.is_finished(out) and not run_files.checkpoint_files(out):
        return TrainResult(already_finished=True)
    require_present(*options.data, options.test)
    require_writable(out)
    with ExitStack() as stack:
        if os.environ.get("RANK", "0") == "0":
            stack.enter_context(run_files.locked(out))
        _require_free_folder(options)
        if options.time is not None:
            seconds_in(options.time)
        from wcp.workflows.fitting import fit_and_write

        return fit_and_write(options)


def _require_free_folder(options: TrainOptions) -> None:
    """Refuse to replace an input, a file of another program, or a run without being told to."""
    folder = options.out
    inputs = _input_paths(options)
    for name in run_files.FINISHED:
        require_no_input(folder / name, inputs)
    # The file of annotations is checked once it is known that there are any to write.
    always_written = [name for name in run_files.FINISHED if name != run_files.ANSWERS]
    run_files.require_ours(folder, always_written)

    is_unfinished = bool(run_files.checkpoint_files(folder))
    if options.overwrite or (options.resume and is_unfinished):
        return
    if is_unfinished:
        raise InputError(f"{folder} holds an unfinished run. Pass --resume, or --overwrite.")
    for name in run_files.FINISHED:
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds {name}. Name another --out, or pass --overwrite."
            )


def _input_paths(options: TrainOptions) -> list[Path]:
    paths = list(options.data)
    if options.test is not None:
        paths.append(options.test)
    if options.classes:
        paths.append(Path(options.classes[:_LONGEST_FILE_NAME]))
    return paths
