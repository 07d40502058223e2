"""Where a call's input is perturbed: at a floating-point argument, or at its tokens' embeddings."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from wcp.common import InputError
from wcp.perturb.arguments import Path
from wcp.perturb.spaces import at_least_float32, flatten_examples

# Of several names, the earliest in this list is taken for the input.
_USUAL_NAMES = (
    "inputs_embeds",
    "input_ids",
    "pixel_values",
    "input_values",
    "x",
    "input",
    "inputs",
    "image",
    "images",
    "img",
    "features",
    "tokens",
)
_NOT_INPUT = re.compile("mask|label|target|length|index|^(y|id|idx)$")
_FIRST_ARGUMENT: Path = (0,)


class Input:
    """The main input of a call.

    Parameters
    ----------
    tensors : mapping of Path to Tensor
        All tensors in the model's arguments.
    name : str or None
        The name of the input, if the user gave it.

    Attributes
    ----------
    path : Path
        Where the input lies in the arguments.
    given : Tensor of shape (batch, ...)
        The input as the model gets it: floats, or the indices of tokens.
    clean : Tensor of shape (batch, ...)
        The values that are perturbed. For tokens, the first pass sets it to their embeddings.
    token_mask : Tensor of shape (batch, length) or None
        False at the padding, if that is known.
    offset : Tensor or None
        A zero that the first pass adds to `clean`, to collect the gradient there.
    """

    def __init__(self, tensors: Mapping[Path, Tensor], name: str | None) -> None:
        self.path = _find_input(list(tensors), name)
        self.given = tensors[self.path]
        if self.given.ndim == 0 or len(self.given) == 0:
            raise InputError("The input must be a batch of at least one example.")

        self.token_mask: Tensor | None = None
        attention_mask = tensors.get((*self.path[:-1], "attention_mask"))
        if attention_mask is not None and attention_mask.shape == self.given.shape[:2]:
            self.token_mask = attention_mask != 0
        self.clean = self.given.detach()
        self.offset: Tensor | None = None

    def perturbed(
        self, embeddings: list[nn.Embedding], given: Tensor, step: Tensor | None
    ) -> Tensor:
        """Give the argument to pass so that the model sees its input plus `step`.

        For tokens it hooks the `embeddings`, whose hooks must be thread-local.
        """
        if given.is_floating_point():
            return self._add(given, step)
        self._hook_embeddings(embeddings, given, step)
        return given

    def _add(self, value: Tensor, step: Tensor | None) -> Tensor:
        if self.offset is None:
            self.clean = value.detach()
            self.offset = torch.zeros_like(self.clean, requires_grad=True)
        if step is None:
            return value + self.offset
        return value + step.to(value.dtype)

    def _hook_embeddings(
        self, embeddings: list[nn.Embedding], tokens: Tensor, step: Tensor | None
    ) -> None:
        # The embedding of words is told from those of positions and segments by what it looks up.
        word_embedding: nn.Embedding | None = None

        def perturb(layer: nn.Embedding, args: tuple[Tensor, ...], embedded: Tensor) -> Tensor:
            nonlocal word_embedding
            if not args or (word_embedding is not None and layer is not word_embedding):
                return embedded
            indices = args[0]
            batch_first = indices is tokens or torch.equal(indices, tokens)
            time_first = not batch_first and tokens.ndim == 2 and torch.equal(indices, tokens.T)
            if not batch_first and not time_first:
                return embedded
            word_embedding = layer
            if self.token_mask is None and layer.padding_idx is not None and tokens.ndim == 2:
                self.token_mask = tokens != layer.padding_idx
            if batch_first:
                return self._add(embedded, step)
            return self._add(embedded.transpose(0, 1), step).transpose(0, 1)

        for layer in embeddings:
            layer.register_forward_hook(perturb)

    def without_padding(self, values: Tensor) -> Tensor:
        """Zero `values`, of shape (batch, length, ...), at the padding."""
        if self.token_mask is None:
            return values
        trailing_axes = (1,) * (values.ndim - 2)
        return values * self.token_mask.view(self.token_mask.shape + trailing_axes)

    @property
    def is_text(self) -> bool:
        """Whether an example is a sequence of tokens, or of their embeddings."""
        if not self.given.is_floating_point():
            return True
        return self.token_mask is not None and self.given.ndim > 2

    def spread(self) -> Tensor:
        """Measure the mean distance of the examples from their centre, or that of the tokens."""
        values = at_least_float32(self.clean)
        if self.is_text:
            # The worst case gathers on a few words, so a longer text earns no larger radius.
            return self._token_spread(values)
        # A lone example has no batch to differ from, so its own features stand in.
        centre = values.mean(dim=0) if len(values) > 1 else values.mean()
        return flatten_examples(values - centre).norm(dim=1).mean()

    def _token_spread(self, embedded: Tensor) -> Tensor:
        mask = self.token_mask
        if mask is None:
            mask = torch.ones_like(self.given, dtype=torch.bool)
        tokens = embedded.reshape(mask.numel(), -1)
        weights = mask.flatten().to(tokens.dtype) / mask.sum().clamp_min(1)
        centre = (weights[:, None] * tokens).sum(dim=0)
        return (weights * (tokens - centre).norm(dim=1)).sum()


def _find_input(paths: list[Path], name: str | None) -> Path:
    """Choose the tensor that is called `name`, or else the one that is likeliest the input."""
    if not paths:
        raise TypeError(
            "Pass the model's input, as a tensor or in a batch of them: loss(model, x)."
        )
    if name is not None:
        for path in paths:
            if path[-1] == name:
                return path
        names = ", ".join(repr(path[-1]) for path in paths)
        raise InputError(f"input names {name!r}, but the batch's tensors are {names}.")
    if _FIRST_ARGUMENT in paths:
        return _FIRST_ARGUMENT
    usual = [path for key in _USUAL_NAMES for path in paths if path[-1] == key]
    plausible = [path for path in paths if not _NOT_INPUT.search(str(path[-1]))]
    return (usual or plausible or paths)[0]
