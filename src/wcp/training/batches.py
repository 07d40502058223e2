"""Stored examples to batches, for training and for predicting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wcp.methods import Batch
from wcp.training.recipe import Recipe
from wcp.training.sampling import EpochSampler

# Larger data stays in host memory, or on disk if it is mapped, and travels batch by batch.
_RESIDENT_BYTES = 4 << 30
# A batch to predict has about this many values, or this many texts.
_VALUES_IN_BATCH = 400_000
_TEXTS_IN_BATCH = 32

# A view turns stored rows into model inputs of a strength: "plain", "weak", "medium" or "strong".
View = Callable[[Tensor, str], Tensor]


def as_stored(rows: Tensor, kind: str) -> Tensor:
    """Give the rows unchanged. This is the view of inputs that have no augmentation."""
    return rows


@dataclass(frozen=True)
class PseudoLabels:
    """Soft labels for unlabeled rows, which count in full at first and then fade.

    Parameters
    ----------
    rows : Tensor of shape (rows,)
        The rows that they are for.
    probabilities : Tensor of shape (members, rows, outputs)
        For each member of a committee, predictions that owe nothing to its held-out labels.
    """

    rows: Tensor
    probabilities: Tensor

    @staticmethod
    def weight(progress: float) -> float:
        """Give their weight beside a label's, at a share `progress` of the steps."""
        return max(0.1, 1 - progress / 0.2)


@dataclass(frozen=True)
class TrainingSet:
    """What one network, or one committee, is trained on.

    Parameters
    ----------
    inputs : Tensor of shape (rows, ...)
        All examples, as they are stored.
    codes : Tensor of shape (rows,) or (rows, outputs)
        The labels, as class indices or as the wanted outputs.
    labeled : sequence of Tensor
        For each member, the rows whose labels it may see.
    class_prior : Tensor of shape (classes,)
        The classes' shares of all rows.
    view : View, default=as_stored
        The augmentation.
    pseudo_labels : PseudoLabels, optional
        Soft labels for some of the other rows.
    weights : Tensor of shape (rows,), optional
        The weight of each row's label.
    divergence : str, default="kl"
        The name of the divergence between two predictions.
    """

    inputs: Tensor
    codes: Tensor
    labeled: Sequence[Tensor]
    class_prior: Tensor
    view: View = as_stored
    pseudo_labels: PseudoLabels | None = None
    weights: Tensor | None = None
    divergence: str = "kl"

    def outputs(
        self, model: Callable[[Tensor], Tensor], rows: Tensor, device: torch.device
    ) -> Tensor:
        """Run `model` on some of the rows, without augmentation."""
        return apply(model, self.inputs[rows], self.view, device)


@torch.no_grad()
def apply(
    model: Callable[[Tensor], Tensor], inputs: Tensor, view: View, device: torch.device
) -> Tensor:
    """Run `model` on stored `inputs` a batch at a time, and gather its outputs on the CPU."""
    if len(inputs) == 0:
        # Only a real pass tells the shape of the outputs.
        return apply(model, inputs.new_ones(1, *inputs.shape[1:]), view, device)[:0]
    size = min(1024, max(4, _VALUES_IN_BATCH // inputs[0].numel()))
    if _are_tokens(inputs):
        size = _TEXTS_IN_BATCH
    outputs = torch.empty(0)
    for start in range(0, len(inputs), size):
        (batch,) = _viewed(inputs[start : start + size], view, ["plain"], device)
        batch_outputs = model(batch)
        if start == 0:  # Small results, kept between large temporaries, would fragment the heap.
            outputs = torch.empty(len(inputs), *batch_outputs.shape[1:])
        outputs[start : start + size] = batch_outputs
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
    """The batch of any step. Each rank takes its share of the same global batch.

    Parameters
    ----------
    data : TrainingSet
        What the batches are drawn from.
    recipe : Recipe
        Their sizes, and the view of the labeled rows.
    views : sequence of str
        The views of the unlabeled rows that the method takes.
    device : torch.device
        Where the batches are wanted.
    seed : int
        What the draws depend on, beside the step.
    """

    def __init__(
        self,
        data: TrainingSet,
        recipe: Recipe,
        views: Sequence[str],
        device: torch.device,
        seed: int,
    ) -> None:
        self._view = data.view
        self._labeled_view = recipe.labeled_view
        self._unlabeled_views = views
        self._device = device

        # Rows are chosen where the inputs are, so that nothing has to come back from the device.
        resident = data.inputs.nbytes <= _RESIDENT_BYTES and not _are_tokens(data.inputs)
        home = device if resident else data.inputs.device
        weights = torch.ones(len(data.codes)) if data.weights is None else data.weights
        self._inputs = data.inputs.to(home)
        self._codes = data.codes.to(home)
        self._weights = weights.to(home)
        self._one_hot = None
        if not data.codes.is_floating_point():
            self._one_hot = torch.eye(len(data.class_prior), device=home)

        def sampler(count: int, batch: int, name: str) -> EpochSampler:
            rows = [torch.arange(count)] * len(data.labeled)
            return EpochSampler(rows, batch, home, key=(seed, name))

        self._labeled = EpochSampler(
            data.labeled, recipe.labeled_batch, home, key=(seed, "labeled")
        )
        self._unlabeled = sampler(len(data.inputs), recipe.unlabeled_batch, "pool")
        self._pseudo_labels = None
        if data.pseudo_labels is not None and views:
            rows = data.pseudo_labels.rows.to(home)
            self._pseudo_labels = PseudoLabels(rows, data.pseudo_labels.probabilities.to(home))
            self._pseudo_labeled = sampler(len(rows), recipe.labeled_batch, "hinted")

    def at(self, step: int, progress: float, *, labels_only: bool = False) -> Batch:
        """Give the batch of `step`, which comes at a share `progress` of the method's schedule."""
        labeled, targets, weights = self._labels_at(step, progress)
        (inputs,) = self._fetch(labeled, [self._labeled_view])
        unlabeled = labeled[:, :0]
        views: tuple[Tensor, ...] = ()
        if self._unlabeled_views and not labels_only:
            unlabeled = self._unlabeled.at(step)
            views = self._fetch(unlabeled, self._unlabeled_views)
        batch = Batch(
            inputs=inputs,
            targets=self._flat_on_device(targets),
            views=views,
            rows=self._flat_on_device(unlabeled),
            progress=torch.full((), progress, device=self._device),
        )
        weights = self._flat_on_device(weights)
        if self._one_hot is not None:
            # Cross-entropy is linear in its targets, so these can carry the weights.
            return batch._replace(targets=batch.targets * weights)
        return batch._replace(weights=weights[:, 0])

    def _labels_at(self, step: int, progress: float) -> tuple[Tensor, Tensor, Tensor]:
        """Draw labeled and pseudo-labeled rows, with their targets and weights, for each member."""
        rows = self._labeled.at(step)
        codes = self._codes[rows]
        targets = codes if self._one_hot is None else self._one_hot[codes]
        weights = self._weights[rows][..., None]
        if self._pseudo_labels is None:
            return rows, targets, weights

        indices = self._pseudo_labeled.at(step)
        soft_targets = self._pseudo_labels.probabilities.take_along_dim(indices[..., None], dim=1)
        soft_weights = torch.full_like(weights, PseudoLabels.weight(progress))
        rows = torch.cat([rows, self._pseudo_labels.rows[indices]], dim=1)
        targets = torch.cat([targets, soft_targets], dim=1)
        # The loss is a mean over twice as many rows, which must not halve the labels' weight.
        weights = 2 * torch.cat([weights, soft_weights], dim=1)
        return rows, targets, weights

    def _flat_on_device(self, by_member: Tensor) -> Tensor:
        return by_member.flatten(0, 1).to(self._device, non_blocking=True)

    def _fetch(self, rows: Tensor, kinds: Sequence[str]) -> tuple[Tensor, ...]:
        stored = self._inputs.index_select(0, rows.flatten())
        return _viewed(stored, self._view, kinds, self._device)
