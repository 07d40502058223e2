"""Plain descriptions of networks, from which a stored run is rebuilt without running its code."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

from torch import nn

from wcp.common import InputError
from wcp.encoders.hub import EncoderName
from wcp.encoders.loading import load_encoder
from wcp.nn.committee import Committee
from wcp.nn.convnet import convnet, whitened_convnet
from wcp.nn.own_model import OwnModel, build_own_network


@dataclass(frozen=True, kw_only=True)
class Design(ABC):
    """All that is needed to build one untrained network.

    Attributes
    ----------
    shape : tuple of int
        The shape of one input.
    classes : int
        The number of outputs.
    floor : float
        What `Target.network_scores` adds to each probability.
    """

    shape: tuple[int, ...]
    classes: int
    floor: float

    @abstractmethod
    def build(self, own: OwnModel | None = None) -> nn.Module:
        """Build the network. Only `OwnDesign` needs the user's `own` model."""

    def to_json(self) -> dict[str, Any]:
        """Give the keys that a run stores."""
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Take this class's fields from `stored`, which may have other keys too."""
        values: dict[str, Any] = {}
        for field in fields(cls):
            value = stored[field.name]
            values[field.name] = tuple(value) if isinstance(value, list | tuple) else value
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class CommitteeDesign(Design):
    """So many `members`, each with `hidden` layers of these widths."""

    members: int
    hidden: tuple[int, ...]

    def build(self, own: OwnModel | None = None) -> Committee:
        return Committee(self.members, self.shape[0], self.hidden, self.classes)


class NetworkNeeds(NamedTuple):
    """What the pool and the user decide about one costly network, before a modality designs it.

    Attributes
    ----------
    shape, classes, floor, mirrors
        See `Design` and `NetworkDesign`.
    on_gpu : bool
        Whether it is sized for a GPU.
    seconds : float or None
        The time budget of the fit.
    encoder_width : int
        The length of the vectors of an encoder that is to be fine-tuned.
    """

    shape: tuple[int, ...]
    classes: int
    floor: float
    mirrors: bool
    on_gpu: bool
    seconds: float | None
    encoder_width: int


@dataclass(frozen=True, kw_only=True)
class NetworkDesign(Design):
    """One costly network, which a run names by its `kind`.

    Attributes
    ----------
    mirrors : bool
        Whether a mirrored image keeps its label.
    """

    kind: ClassVar[str]
    mirrors: bool

    @classmethod
    def meeting(cls, needs: NetworkNeeds, **own_fields: Any) -> Self:
        """Make the design that meets `needs`, and has these fields of its own class."""
        return cls(
            shape=needs.shape,
            classes=needs.classes,
            floor=needs.floor,
            mirrors=needs.mirrors,
            **own_fields,
        )

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind} | super().to_json()


@dataclass(frozen=True, kw_only=True)
class WhitenedConvnetDesign(NetworkDesign):
    """The default for images, whose first layer has `width` filters."""

    kind = "whitened_convnet"
    width: int

    def build(self, own: OwnModel | None = None) -> nn.Module:
        return whitened_convnet(
            channels=self.shape[0],
            side=max(self.shape[1:]),
            classes=self.classes,
            width=self.width,
            mirrors=self.mirrors,
        )


@dataclass(frozen=True, kw_only=True)
class ConvnetDesign(NetworkDesign):
    """The earlier network for images. Only stored runs have it."""

    kind = "convnet"
    width: int

    def build(self, own: OwnModel | None = None) -> nn.Module:
        channels = self.shape[0]
        return convnet(channels, side=max(self.shape[1:]), classes=self.classes, width=self.width)


@dataclass(frozen=True, kw_only=True)
class FineTunedDesign(NetworkDesign):
    """A pretrained `encoder`, and a linear head on its vectors of this `width`."""

    kind = "finetuned"
    encoder: EncoderName
    width: int

    def build(self, own: OwnModel | None = None) -> nn.Sequential:
        encoder = copy.deepcopy(load_encoder(self.encoder))
        return nn.Sequential(encoder, nn.Linear(self.width, self.classes))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return super().from_json({**stored, "encoder": EncoderName(**stored["encoder"])})


@dataclass(frozen=True, kw_only=True)
class OwnDesign(NetworkDesign):
    """The user's own network, of which a run stores only the weights."""

    kind = "own"

    def build(self, own: OwnModel | None = None) -> nn.Module:
        if own is None:
            raise InputError(
                "This run holds the weights of your own model, but never code. "
                "Name the model again: wcp.load(run, model=...), or --model."
            )
        return build_own_network(own, self.shape, self.classes)


_NETWORK_DESIGNS: dict[str, type[NetworkDesign]] = {
    WhitenedConvnetDesign.kind: WhitenedConvnetDesign,
    ConvnetDesign.kind: ConvnetDesign,
    FineTunedDesign.kind: FineTunedDesign,
    OwnDesign.kind: OwnDesign,
}


def network_design_from_json(stored: Mapping[str, Any]) -> NetworkDesign:
    """Make the design of the kind that `stored` names."""
    kind = stored["kind"]
    if kind not in _NETWORK_DESIGNS:
        raise InputError(f"The run uses {kind!r}, which this wcp lacks. Upgrade wcp.")
    return _NETWORK_DESIGNS[kind].from_json(stored)
