"""Which rows are in each step's batch. That depends on the seed and the step alone."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from wcp.training import ranks
from wcp.training.runtime import seed_of

# The rows of at least this many steps are drawn at once.
_FEWEST_STEPS_AT_ONCE = 32


class EpochSampler:
    """Endless reshuffled passes over the rows of each member of a committee.

    Parameters
    ----------
    rows : sequence of Tensor
        For each member, the rows to draw from.
    batch : int
        The rows of a step, for each member and for all ranks together.
    device : torch.device
        Where the drawn rows are wanted.
    key : tuple
        What the shuffles are seeded by.
    """

    def __init__(
        self, rows: Sequence[Tensor], batch: int, device: torch.device, key: tuple[object, ...]
    ) -> None:
        self._rows = rows
        self._batch = math.ceil(batch / ranks.count()) * ranks.count()
        self._device = device
        self._key = key
        longest = max(len(member) for member in rows)
        self._steps_in_chunk = max(math.ceil(longest / self._batch), _FEWEST_STEPS_AT_ONCE)
        self._chunk = -1
        self._batches = torch.empty(0)

    def at(self, step: int) -> Tensor:
        """Give this rank's rows for `step`, in the shape (members, rows)."""
        chunk, index = divmod(step, self._steps_in_chunk)
        if chunk != self._chunk:
            generator = torch.Generator().manual_seed(seed_of(*self._key, chunk))
            batches = torch.stack([self._draw(member, generator) for member in self._rows], dim=1)
            own_share = batches[..., ranks.rank() :: ranks.count()]
            self._batches = own_share.contiguous().to(self._device)
            self._chunk = chunk
        return self._batches[index]

    def _draw(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        needed = self._steps_in_chunk * self._batch
        epochs = math.ceil(needed / len(rows))
        if epochs <= len(rows) // 32:
            order = torch.cat(
                [torch.randperm(len(rows), generator=generator) for _ in range(epochs)]
            )
        else:  # For many short passes, one sort is quicker.
            order = torch.rand(epochs, len(rows), generator=generator).argsort().flatten()
        return rows[order[:needed]].view(self._steps_in_chunk, self._batch)
