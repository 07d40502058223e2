"""Arrays to batches. A batch depends on the seed and the step alone: there is no state."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wcp.methods import Batch
from wcp.training import ranks
from wcp.training.recipe import Recipe
from wcp.training.runtime import seed_of

# Larger data stays in host memory, or on disk if it is mapped, and travels batch by batch.
_RESIDENT_BYTES = 4 << 30

# Stored rows to model inputs, as a "plain", "weak", "medium" or "strong" view.
View = Callable[[Tensor, str], Tensor]


def as_stored(rows: Tensor, kind: str) -> Tensor:
    return rows


@dataclass(frozen=True)
class PseudoLabels:
    """Soft guesses that stand in for labels early on, and then fade to a light anchor."""

    rows: Tensor
    probabilities: Tensor  # [member, row, class]

    @staticmethod
    def weight(progress: float) -> float:
        return max(0.1, 1 - progress / 0.2)


@dataclass(frozen=True)
class TrainingSet:
    """`inputs` with their class `codes`, of which each member sees its `labeled` rows."""

    inputs: Tensor
    codes: Tensor
    labeled: Sequence[Tensor]
    class_prior: Tensor
    view: View = as_stored
    pseudo_labels: PseudoLabels | None = None
    weights: Tensor | None = None  # of each row's label
    divergence: str = "kl"  # under any other, `codes` are the wanted outputs

    def outputs(
        self, model: Callable[[Tensor], Tensor], rows: Tensor, device: torch.device
    ) -> Tensor:
        return apply(model, self.inputs[rows], self.view, device)


@torch.no_grad()
def apply(
    model: Callable[[Tensor], Tensor], inputs: Tensor, view: View, device: torch.device
) -> Tensor:
    """`model`'s outputs for stored `inputs`, a batch at a time, gathered on the CPU."""
    if len(inputs) == 0:
        return apply(model, inputs.new_ones(1, *inputs.shape[1:]), view, device)[:0]
    size = 32 if _are_tokens(inputs) else min(1024, max(4, 400_000 // inputs[0].numel()))
    outputs = torch.empty(0)
    for start in range(0, len(inputs), size):
        found = model(*_viewed(inputs[start : start + size], view, ["plain"], device))
        if start == 0:  # small results kept between large temporaries would fragment the heap
            outputs = torch.empty(len(inputs), *found.shape[1:])
        outputs[start : start + size] = found
    return outputs


def _are_tokens(inputs: Tensor) -> bool:
    return inputs.ndim == 2 and not inputs.is_floating_point()


def _viewed(
    stored: Tensor, view: View, kinds: Sequence[str], device: torch.device
) -> tuple[Tensor, ...]:
    # Tokens are cut to the batch's longest text. Asking the device for that would wait for it.
    if not _are_tokens(stored):
        stored = stored.to(device, non_blocking=True)
    return tuple(view(stored, kind).to(device, non_blocking=True) for kind in kinds)


class Batches:
    """Each rank takes its share of the same global batch."""

    def __init__(
        self,
        data: TrainingSet,
        recipe: Recipe,
        views: Sequence[str],
        device: torch.device,
        seed: int,
    ) -> None:
        self._view, self._views, self._device = data.view, views, device
        self._labeled_view = recipe.labeled_view
        resident = data.inputs.nbytes <= _RESIDENT_BYTES and not _are_tokens(data.inputs)
        # Rows are chosen where the inputs are, so that nothing has to come back from the device.
        home = device if resident else data.inputs.device
        self._inputs, self._codes = data.inputs.to(home), data.codes.to(home)
        self._labeled = _Shuffle(data.labeled, recipe.labeled_batch, home, (seed, "labeled"))
        pools = [torch.arange(len(data.inputs))] * len(data.labeled)
        self._pool = _Shuffle(pools, recipe.unlabeled_batch, home, (seed, "pool"))

        self._classes = len(data.class_prior) if data.divergence == "kl" else 0
        self._weights = (torch.ones(len(data.codes)) if data.weights is None else data.weights).to(
            home
        )
        self._one_hot = torch.eye(self._classes, device=home)

        self._hints = None
        if data.pseudo_labels is not None and views:
            self._hints = PseudoLabels(
                data.pseudo_labels.rows.to(home), data.pseudo_labels.probabilities.to(home)
            )
            places = [torch.arange(len(data.pseudo_labels.rows))] * len(data.labeled)
            self._hinted = _Shuffle(places, recipe.labeled_batch, home, (seed, "hinted"))

    def at(self, step: int, progress: float, *, labels_only: bool = False) -> Batch:
        labeled = self._labeled.at(step)
        targets, weights = self._codes[labeled], self._weights[labeled][..., None]
        targets = self._one_hot[targets] if self._classes else targets
        if self._hints is not None:
            places = self._hinted.at(step)
            probabilities = self._hints.probabilities.take_along_dim(places[..., None], 1)
            labeled = torch.cat([labeled, self._hints.rows[places]], 1)
            targets = torch.cat([targets, probabilities], 1)
            weights = 2 * torch.cat(
                [weights, torch.full_like(weights, PseudoLabels.weight(progress))], 1
            )
        (inputs,) = self._fetch(labeled, [self._labeled_view])
        kinds = () if labels_only else self._views
        rows = self._pool.at(step) if kinds else labeled[:, :0]
        views = self._fetch(rows, kinds) if kinds else ()
        targets, weights, rows = (
            t.flatten(0, 1).to(self._device, non_blocking=True) for t in (targets, weights, rows)
        )
        done = torch.full((), progress, device=self._device)
        if self._classes:
            return Batch(inputs, targets * weights, views, rows, done)
        return Batch(inputs, targets, views, rows, done, weights[:, 0])

    def _fetch(self, rows: Tensor, kinds: Sequence[str]) -> tuple[Tensor, ...]:
        stored = self._inputs.index_select(0, rows.flatten())
        return _viewed(stored, self._view, kinds, self._device)


class _Shuffle:
    """Endless reshuffled passes over each member's rows, dealt a stretch of steps at a time."""

    def __init__(
        self, rows: Sequence[Tensor], batch: int, device: torch.device, key: tuple[object, ...]
    ) -> None:
        self._rows, self._device, self._key = rows, device, key
        self._batch = math.ceil(batch / ranks.count()) * ranks.count()
        longest = max(len(member) for member in rows)
        self._steps = max(math.ceil(longest / self._batch), 32)
        self._stretch, self._dealt = -1, torch.empty(0)

    def at(self, step: int) -> Tensor:
        """This rank's rows for `step`, as [member, row]."""
        stretch, place = divmod(step, self._steps)
        if stretch != self._stretch:
            generator = torch.Generator().manual_seed(seed_of(*self._key, stretch))
            dealt = torch.stack([self._deal(member, generator) for member in self._rows], 1)
            self._dealt = dealt[..., ranks.rank() :: ranks.count()].contiguous().to(self._device)
            self._stretch = stretch
        return self._dealt[place]

    def _deal(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        needed = self._steps * self._batch
        count = math.ceil(needed / len(rows))
        if count <= len(rows) // 32:
            passes = torch.stack(
                [torch.randperm(len(rows), generator=generator) for _ in range(count)]
            )
        else:  # for many short passes, one sort is quicker
            passes = torch.rand(count, len(rows), generator=generator).argsort()
        return rows[passes.flatten()[:needed]].view(self._steps, self._batch)
