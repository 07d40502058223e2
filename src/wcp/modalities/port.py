"""The inputs of an exported model."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from wcp.modalities.columns.embedded import PortDescription


class Port(NamedTuple):
    """One input of an exported model.

    Parameters
    ----------
    name : str
        The input's name in the ONNX file.
    example : torch.Tensor
        Two rows of the right type and shape.
    facts : dict
        What whoever fills it must know.
    stage : torch.nn.Module, default=nn.Identity()
        What turns it into features. Those of all ports, side by side, are the blend's input.
    tokenizer : str, optional
        The content of a file for the `tokenizers` library.
    spelling : torch.nn.Module, optional
        What turns it into character n-grams. Those of all ports are added up, and come last.
    """

    name: str
    example: Tensor
    facts: dict[str, Any]
    stage: nn.Module = nn.Identity()
    tokenizer: str | None = None
    char_ngrams: nn.Module | None = None

    @classmethod
    def from_description(cls, description: PortDescription) -> Self:
        """Make the port that a column describes, as yet with no stage."""
        return cls(
            name=description.name,
            example=torch.from_numpy(description.example),
            facts=description.facts,
            tokenizer=description.tokenizer,
        )
