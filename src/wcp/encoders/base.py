"""The base of every kind of encoder, and the loading of its parts. None of their code is run."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from wcp.encoders.hub import EncoderName


class Encoder(nn.Module, ABC):
    """A pretrained network that turns a batch of inputs into unit vectors.

    Attributes
    ----------
    kind : str
        What it encodes. An `EncoderName` chooses the class by this.
    body : torch.nn.Module
        The model from `transformers`.
    shape : tuple of int
        The shape of one stored input, or nothing if that varies.
    tokenizer : object or None
        The tokenizer from `transformers`, if it has one.
    """

    kind: ClassVar[str]
    body: nn.Module
    shape: tuple[int, ...] = ()
    tokenizer: Any = None

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, name: EncoderName) -> Self:
        """Build the encoder from the files in `folder`."""

    def prepare(self, stored: Tensor) -> Tensor:
        """Turn a batch of stored inputs into what `forward` takes."""
        return stored


def load_model(folder: Path) -> Any:
    """Load the `transformers` model in `folder`, in float32."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with torch.random.fork_rng(devices=[]):  # Unused heads are initialised at random.
        return transformers.AutoModel.from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            use_kernels=False,  # With kernels on, a GPU would fetch code from the Hub.
            trust_remote_code=False,
            local_files_only=True,
        )


def load_tokenizer(folder: Path) -> Any:
    """Load the `transformers` tokenizer in `folder`."""
    import transformers

    return transformers.AutoTokenizer.from_pretrained(
        folder, trust_remote_code=False, local_files_only=True
    )
