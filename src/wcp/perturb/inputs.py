"""Where a call's input is perturbed: at a floating-point argument, or at its tokens' embeddings."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from wcp.perturb.arguments import Path
from wcp.perturb.spaces import at_least_float32, rows

_USUAL_INPUTS = (
    *("inputs_embeds", "input_ids", "pixel_values", "input_values", "x"),
    *("input", "inputs", "image", "images", "img", "features", "tokens"),
)
_NO_INPUT = re.compile("mask|label|target|length|index|^(y|id|idx)$")


def _main(paths: list[Path], name: str | None) -> Path:
    if not paths:
        raise TypeError(
            "Pass the model's input, as a tensor or in a batch of them: loss(model, x)."
        )
    if name is None and (0,) in paths:
        return (0,)
    wanted = _USUAL_INPUTS if name is None else (name,)
    named = [path for key in wanted for path in paths if path[-1] == key]
    if name is not None and not named:
        held = ", ".join(repr(path[-1]) for path in paths)
        raise ValueError(f"input names {name!r}, but the batch's tensors are {held}.")
    return (named or [path for path in paths if not _NO_INPUT.search(str(path[-1]))] or paths)[0]


class Input:
    """The main input of a call. `offset` is a zero added to it, which collects its gradient."""

    def __init__(self, tensors: Mapping[Path, Tensor], name: str | None) -> None:
        self.path = _main(list(tensors), name)
        self.given = tensors[self.path]
        if self.given.ndim == 0 or len(self.given) == 0:
            raise ValueError("The input must be a batch of at least one example.")

        mask = tensors.get((*self.path[:-1], "attention_mask"))
        fits = mask is not None and mask.shape == self.given.shape[:2]
        self.real: Tensor | None = mask != 0 if mask is not None and fits else None
        self.clean = self.given.detach()
        self.offset: Tensor | None = None

    def moved(self, tables: list[nn.Embedding], given: Tensor, step: Tensor | None) -> Tensor:
        """The argument to pass so that the model sees its input plus `step`.

        For tokens it hooks the embedding `tables`, whose hooks must be private.
        """
        if given.is_floating_point():
            return self._add(given, step)
        self._hook_embeddings(tables, given, step)
        return given

    def _add(self, value: Tensor, step: Tensor | None) -> Tensor:
        if self.offset is None:
            self.clean = value.detach()
            self.offset = torch.zeros_like(self.clean, requires_grad=True)
        return value + (self.offset if step is None else step.to(value.dtype))

    def _hook_embeddings(
        self, tables: list[nn.Embedding], tokens: Tensor, step: Tensor | None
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

        for table in tables:
            table.register_forward_hook(perturb)

    def without_padding(self, values: Tensor) -> Tensor:
        if self.real is None:
            return values
        return values * self.real.view(*self.real.shape, *[1] * (values.ndim - 2))

    @property
    def is_text(self) -> bool:
        """Whether an example is a sequence of tokens, or of their embeddings."""
        return not self.given.is_floating_point() or (self.real is not None and self.given.ndim > 2)

    def spread(self) -> Tensor:
        """The examples' mean distance from the batch's centre; for a sequence, its tokens'."""
        values = at_least_float32(self.clean)
        if not self.is_text:
            # A lone example has no batch to differ from; its own features stand in.
            centre = values.mean(0) if len(values) > 1 else values.mean()
            return rows(values - centre).norm(dim=1).mean()

        # The worst case gathers on a few words, so a longer text earns no larger radius.
        real = torch.ones_like(self.given, dtype=torch.bool) if self.real is None else self.real
        tokens = values.reshape(real.numel(), -1)
        share = real.flatten().to(tokens.dtype) / real.sum().clamp_min(1)
        return (share * (tokens - (share[:, None] * tokens).sum(0)).norm(dim=1)).sum()
