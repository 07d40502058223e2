"""The files in a run's folder. Nothing heavy is imported, so the command can check them at once."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from wcp.common import InputError
from wcp.storage.files import DRAFTS, previous, real, remove_file, restore

DESCRIPTION, WEIGHTS = "run.json", "model.safetensors"
REPORT, METRICS, ANSWERS = "report.html", "metrics.jsonl", "answers.json"
LABELS = "labels.sqlite"  # it outlives the models that are trained in the folder
FINISHED = (REPORT, METRICS, ANSWERS, WEIGHTS, DESCRIPTION)  # in the order of their writing
WEIGHTS_METADATA = {"writer": "wcp"}

_claim: ContextVar[Path | None] = ContextVar("claim", default=None)
_CHECKPOINT, _LOCK = "checkpoint-*.safetensors", ".wcp-lock"
# Other programs use these names too. How a file starts shows that wcp wrote it.
_SIGNATURES = {
    DESCRIPTION: rb'"weights_sha256"',
    WEIGHTS: rb'"__metadata__":\{"writer":"wcp"',
    REPORT: rb"nonce-wcp",
    METRICS: rb'\A\{"step": \d+, "loss": [^,]+, "rate": ',
    ANSWERS: rb'\A\{\s*"r[0-9a-f]{16}',
    LABELS: rb"(?s)\ASQLite format 3.{53}wcp1",
    _CHECKPOINT: rb'"__metadata__":\{"outline":"\{\\"format',
}


def is_ours(path: Path) -> bool:
    """Whether wcp wrote this file as a part of a run."""
    signature = next((s for name, s in _SIGNATURES.items() if path.match(name)), None)
    if signature is None or not path.is_file():
        return False
    with path.open("rb") as file:
        signed = re.search(signature, file.read(4096)) is not None
    return signed or (path.name == WEIGHTS and is_ours(path.with_name(DESCRIPTION)))


def is_part_of_run(path: Path) -> bool:
    """Whether the file is one, or would be taken for one."""
    return is_ours(path) or (path.name in FINISHED and is_ours(path.with_name(DESCRIPTION)))


def current(folder: Path, name: str) -> Path:
    """The file to read: the old run's, if a kill cut its replacement short."""
    return previous(folder / name) if previous(folder / DESCRIPTION).exists() else folder / name


def is_finished(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


def require_finished(folder: Path) -> None:
    if not is_finished(folder):
        raise InputError(f"{folder} is not a finished run: it has no {DESCRIPTION}.")


def require_ours(folder: Path, names: Iterable[str]) -> None:
    for path in (folder / name for name in names):
        if path.exists() and not is_ours(path):
            remedy = "Move it away, or name another folder."
            raise InputError(f"{folder} already holds {path.name}, which is not wcp's. {remedy}")


def checkpoint_file(folder: Path, stage: str) -> Path:
    return folder / _CHECKPOINT.replace("*", stage)


def checkpoint_files(folder: Path) -> list[Path]:
    return sorted(filter(is_ours, folder.glob(_CHECKPOINT)))


def discard_checkpoints(folder: Path) -> None:
    for path in checkpoint_files(folder):
        remove_file(path)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Be the only one to write a run here. The system frees the claim of a killed process."""
    import filelock

    home = real(folder)
    if _claim.get() == home:  # by our own caller
        yield
        return
    lock = filelock.FileLock(home / _LOCK)
    made = [path for path in (home, *home.parents) if not path.exists()]
    home.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another training is writing to {folder}. Name another.") from error
    outer = _claim.get()
    try:
        _claim.set(home)
        _clear_up(home)
        yield
    finally:
        _claim.set(outer)
        with suppress(OSError):  # Windows removes it on release, and not before
            (home / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()


def _clear_up(folder: Path) -> None:
    """Undo what a killed process left."""
    if previous(folder / DESCRIPTION).exists():
        restore(folder / name for name in FINISHED)
    drafts = (folder.glob(DRAFTS.removesuffix("*") + name) for name in _SIGNATURES)
    for path in (*(previous(folder / n) for n in FINISHED), *(d for ds in drafts for d in ds)):
        path.unlink(missing_ok=True)
