"""The modules that turn parsed numbers and codes into features. An exported model holds them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wcp.modalities.columns import CodedColumn
from wcp.modalities.columns.scale import FLAG, Scale

# The square of this still fits in float32.
_LARGEST = 1e15


class Scaler(nn.Module):
    """Numbers to their scaled values, followed by flags for those that may be missing."""

    def __init__(self, scales: Sequence[Scale]) -> None:
        super().__init__()
        scaling = [(scale.centre, scale.spread, scale.span) for scale in scales]
        has_flag = torch.tensor([scale.flags_missing for scale in scales])
        self.scaling = nn.Buffer(torch.tensor(scaling, dtype=torch.float64).view(-1, 3))
        self.flagged = nn.Buffer(has_flag.nonzero()[:, 0])

    def forward(self, numbers: Tensor) -> Tensor:
        """Map float64 of shape (rows, numbers), with NaN for what is missing, to features."""
        centre, spread, span = self.scaling.T.contiguous()
        # Timestamps and the like differ only in their last digits, so they are centred in float64.
        centred = ((numbers - centre) / spread).float().clamp(-_LARGEST, _LARGEST)
        is_missing = numbers.isnan()
        scaled = torch.where(is_missing, 0, _asinh(centred) / span.float())
        if not len(self.flagged):
            return scaled
        flags = FLAG * is_missing[:, self.flagged].float()
        return torch.cat([scaled, flags], dim=1)


def _asinh(values: Tensor) -> Tensor:
    """Compute asinh from operations that are vectorised, which torch's own is not."""
    size = values.abs()
    return values.sign() * (size + (size * size + 1).sqrt()).log()


class OneHot(nn.Module):
    """The codes of some columns to a flag for each of their categories."""

    def __init__(self, columns: Sequence[CodedColumn]) -> None:
        super().__init__()
        # Each flag has the index of its column, and its code there.
        slots = [
            (index, code)
            for index, column in enumerate(columns)
            for code in range(len(column.categories))
        ]
        self.slots = nn.Buffer(torch.tensor(slots, dtype=torch.long).view(-1, 2).T.contiguous())

    def forward(self, codes: Tensor) -> Tensor:
        """Map codes of shape (rows, columns) to features."""
        flag_columns = self.slots[0]
        flag_codes = self.slots[1]
        return FLAG * (codes[:, flag_columns] == flag_codes).float()
