"""What a training is given and what it gives back. Nothing heavy is imported."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wcp.common.options import CHECKPOINT_EVERY

if TYPE_CHECKING:
    from wcp.uncertainty.evidence import Evidence


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """The options of `wcp train`, with the same names, spellings and defaults.

    `settings` holds the texts of `--set`, such as "epsilon=10%".
    """

    data: Sequence[Path]
    out: Path
    target: str | None = None
    task: str | None = None
    classes: str | None = None
    unlabeled: str | None = None
    ignore: Sequence[str] | None = None
    encoding: str | None = None
    sheet: str | None = None
    test: Path | None = None
    labels: int | None = None
    encoder: str | None = None
    finetune: bool = False
    flip: bool = False
    model: str | None = None
    method: str | None = None
    search: str | None = None
    mask: str | None = None
    settings: Sequence[str] = ()
    safeguard: bool = True
    seed: int = 0
    steps: int | None = None
    time: str | None = None
    resume: bool = False
    checkpoint_every: float = CHECKPOINT_EVERY
    overwrite: bool = False
    tensorboard: bool = False
    device: str | None = None
    compile: bool | None = None


@dataclass(frozen=True, kw_only=True)
class TrainResult:
    """A summary of a training, small enough to send to another process.

    Attributes
    ----------
    evidence : Evidence or None
        What the held-out labels showed. It is None if this process wrote no run: the run was
        finished already, or the process is not the first rank.
    steps : int
        The steps that were trained.
    test_metrics : dict or None
        The results on the test data, if there was any.
    already_finished : bool
        Whether `resume` found nothing left to do.
    """

    evidence: "Evidence | None" = None
    steps: int = 0
    test_metrics: dict[str, Any] | None = None
    already_finished: bool = False
