"""The files in a run's folder. Nothing heavy is imported, so the command can check them at once."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from wcp.common import InputError
from wcp.storage.files import DRAFT_PREFIX, backup_path, real_path, remove_file, restore

DESCRIPTION = "run.json"
WEIGHTS = "model.safetensors"
REPORT = "report.html"
METRICS = "metrics.jsonl"
ANSWERS = "answers.json"
# The store of labels outlives the models that are trained in its folder.
LABELS = "labels.sqlite"
# These are the files of a finished run, in the order in which they are written.
FINISHED = (REPORT, METRICS, ANSWERS, WEIGHTS, DESCRIPTION)
WEIGHTS_METADATA = {"writer": "wcp"}

_CHECKPOINT = "checkpoint-*.safetensors"
_LOCK = ".wcp-lock"
# Other programs use these names too. A pattern in a file's first bytes shows that wcp wrote it.
_SIGNATURES = {
    DESCRIPTION: rb'"weights_sha256"',
    WEIGHTS: rb'"__metadata__":\{"writer":"wcp"',
    REPORT: rb"nonce-wcp",
    METRICS: rb'\A\{"step": \d+, "loss": [^,]+, "rate": ',
    ANSWERS: rb'\A\{\s*"r[0-9a-f]{16}',
    LABELS: rb"(?s)\ASQLite format 3.{53}wcp1",
    _CHECKPOINT: rb'"__metadata__":\{"outline":"\{\\"format',
}
_SIGNATURE_BYTES = 4096

_claimed_folder: ContextVar[Path | None] = ContextVar("claimed_folder", default=None)


def is_ours(path: Path) -> bool:
    """Tell whether wcp wrote this file as a part of a run."""
    name = next(filter(path.match, _SIGNATURES), None)
    if name is None or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    if re.search(_SIGNATURES[name], start):
        return True
    # Weights without a signature are known by the description beside them.
    return path.name == WEIGHTS and is_ours(path.with_name(DESCRIPTION))


def is_part_of_run(path: Path) -> bool:
    """Tell whether the file belongs to a run, or would be taken for a part of one."""
    return is_ours(path) or (path.name in FINISHED and is_ours(path.with_name(DESCRIPTION)))


def path_to_read(folder: Path, name: str) -> Path:
    """Give the path from which to read a run's file: its backup, if a save was cut short."""
    return backup_path(folder / name) if _was_interrupted(folder) else folder / name


def is_finished(folder: Path) -> bool:
    """Tell whether `folder` holds a run whose last file has been written."""
    return (folder / DESCRIPTION).is_file()


def require_finished(folder: Path) -> None:
    """Raise `InputError` unless `folder` holds a finished run."""
    if not is_finished(folder):
        raise InputError(f"{folder} is not a finished run: it has no {DESCRIPTION}.")


def require_ours(folder: Path, names: Iterable[str]) -> None:
    """Raise `InputError` if `folder` holds another program's file under one of these `names`."""
    for name in names:
        path = folder / name
        if path.exists() and not is_ours(path):
            raise InputError(
                f"{folder} already holds {path.name}, which is not wcp's. "
                "Move it away, or name another folder."
            )


def checkpoint_file(folder: Path, stage: str) -> Path:
    """Give the path of the checkpoint of one `stage` of training."""
    return folder / _CHECKPOINT.replace("*", stage)


def checkpoint_files(folder: Path) -> list[Path]:
    """List the checkpoints that wcp wrote in `folder`."""
    return sorted(filter(is_ours, folder.glob(_CHECKPOINT)))


def discard_checkpoints(folder: Path) -> None:
    """Remove the checkpoints that wcp wrote in `folder`."""
    for path in checkpoint_files(folder):
        remove_file(path)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock `folder`, so that no other process writes a run in it.

    The lock is re-entrant, and the system frees that of a killed process. Folders that were made
    for it are removed again if they stay empty.
    """
    import filelock

    target = real_path(folder)
    if _claimed_folder.get() == target:
        yield
        return
    lock = filelock.FileLock(target / _LOCK)
    created = [path for path in (target, *target.parents) if not path.exists()]
    target.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another training is writing to {folder}. Name another.") from error
    outer_folder = _claimed_folder.get()
    try:
        _claimed_folder.set(target)
        _recover(target)
        yield
    finally:
        _claimed_folder.set(outer_folder)
        with suppress(OSError):  # Windows removes the file on release, and not before.
            (target / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in created:
                path.rmdir()


def _was_interrupted(folder: Path) -> bool:
    return backup_path(folder / DESCRIPTION).exists()


def _recover(folder: Path) -> None:
    """Roll back the save of a killed process, and remove its backups and drafts."""
    if _was_interrupted(folder):
        restore(folder / name for name in FINISHED)
    leftovers = [backup_path(folder / name) for name in FINISHED]
    for name in _SIGNATURES:
        leftovers.extend(folder.glob(DRAFT_PREFIX + name))
    for path in leftovers:
        path.unlink(missing_ok=True)
