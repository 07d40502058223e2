"""The files in a run's folder. Nothing heavy is imported, so the command can check them at once."""

from pathlib import Path

from wcp.common import InputError

DESCRIPTION, WEIGHTS = "run.json", "model.safetensors"
REPORT, METRICS, ANSWERS = "report.html", "metrics.jsonl", "answers.json"
FINISHED = (DESCRIPTION, WEIGHTS, REPORT, METRICS, ANSWERS)


def is_finished(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


def require_finished(folder: Path) -> None:
    if not is_finished(folder):
        raise InputError(f"{folder} is not a finished run: it has no {DESCRIPTION}.")


def checkpoint_file(folder: Path, stage: str) -> Path:
    return folder / f"checkpoint-{stage}.safetensors"


def checkpoint_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(checkpoint_file(folder, "*").name))


def discard_checkpoints(folder: Path) -> None:
    """Remove them, with any draft that a killed process left."""
    for path in [*checkpoint_files(folder), *folder.glob(".draft-*-checkpoint-*")]:
        path.unlink()
