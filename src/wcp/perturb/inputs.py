"""Where a call's input is perturbed: at a floating-point argument, or at its tokens' embeddings."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from wcp.perturb.spaces import at_least_float32, rows

# A call's arguments by position or keyword.
Arguments = dict[int | str, Any]

_USUAL_INPUTS = (0, "inputs_embeds", "input_ids", "pixel_values", "input_values", "x")


def gather_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    """One table of arguments. A lone mapping, such as a tokenizer returns, is keywords."""
    if len(args) == 1 and isinstance(args[0], Mapping):
        return {**args[0], **kwargs}
    arguments: Arguments = dict(enumerate(args))
    arguments.update(kwargs.items())
    return arguments


class Input:
    """The main input of a call. `offset` is a zero added to it, which collects its gradient."""

    def __init__(self, arguments: Arguments) -> None:
        tensors = [key for key, value in arguments.items() if isinstance(value, Tensor)]
        if not tensors:
            raise TypeError("Pass the model's input as a tensor: loss(model, x).")
        usual = [key for key in _USUAL_INPUTS if key in tensors]
        self.key = (usual or [key for key in tensors if "mask" not in str(key)] or tensors)[0]
        self.given: Tensor = arguments[self.key]
        if self.given.ndim == 0 or len(self.given) == 0:
            raise ValueError("The input must be a batch of at least one example.")

        mask = arguments.get("attention_mask")
        fits = isinstance(mask, Tensor) and mask.shape == self.given.shape[:2]
        self.real: Tensor | None = mask != 0 if mask is not None and fits else None
        self.clean = self.given.detach()
        self.offset: Tensor | None = None

    def moved(
        self, model: nn.Module, given: Tensor, step: Tensor | None, cleanup: ExitStack
    ) -> Tensor:
        """The argument to pass so that the model sees its input plus `step`."""
        if given.is_floating_point():
            return self._add(given, step)
        self._hook_embeddings(model, given, step, cleanup)
        return given

    def _add(self, value: Tensor, step: Tensor | None) -> Tensor:
        if self.offset is None:
            self.clean = value.detach()
            self.offset = torch.zeros_like(self.clean, requires_grad=True)
        return value + (self.offset if step is None else step.to(value.dtype))

    def _hook_embeddings(
        self, model: nn.Module, tokens: Tensor, step: Tensor | None, cleanup: ExitStack
    ) -> None:
        # The word table is told from those of positions and segments by what it looks up.
        words: list[nn.Embedding] = []

        def perturb(table: nn.Embedding, args: tuple[Tensor, ...], embedded: Tensor) -> Tensor:
            if not args or (words and table is not words[0]):
                return embedded
            as_given = args[0] is tokens or torch.equal(args[0], tokens)
            if not as_given and not (tokens.ndim == 2 and torch.equal(args[0], tokens.T)):
                return embedded
            words.append(table)
            if self.real is None and table.padding_idx is not None and tokens.ndim == 2:
                self.real = tokens != table.padding_idx
            if as_given:
                return self._add(embedded, step)
            return self._add(embedded.transpose(0, 1), step).transpose(0, 1)

        for module in model.modules():
            if isinstance(module, nn.Embedding):
                cleanup.enter_context(module.register_forward_hook(perturb))

    def without_padding(self, values: Tensor) -> Tensor:
        if self.real is None:
            return values
        return values * self.real.view(*self.real.shape, *[1] * (values.ndim - 2))

    def spread(self) -> Tensor:
        """The examples' mean distance from the batch's centre; for a sequence, its tokens'."""
        values = at_least_float32(self.clean)
        if self.given.is_floating_point() and (self.real is None or values.ndim < 3):
            # A lone example has no batch to differ from; its own features stand in.
            centre = values.mean(0) if len(values) > 1 else values.mean()
            return rows(values - centre).norm(dim=1).mean()

        # The worst case gathers on a few words, so a longer text earns no larger radius.
        real = torch.ones_like(self.given, dtype=torch.bool) if self.real is None else self.real
        tokens = values.reshape(real.numel(), -1)
        share = real.flatten().to(tokens.dtype) / real.sum().clamp_min(1)
        return (share * (tokens - (share[:, None] * tokens).sum(0)).norm(dim=1)).sum()
