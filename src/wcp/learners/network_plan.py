"""The design and the recipe of a fit's one costly network."""

from typing import NamedTuple

from torch import nn

from wcp.ensemble import Pool
from wcp.learners.config import FitConfig
from wcp.learners.network import probability_floor
from wcp.methods import Task, make_method
from wcp.modalities import Modality
from wcp.nn.designs import NetworkDesign, NetworkNeeds, OwnDesign
from wcp.training.recipe import Recipe


class NetworkPlan(NamedTuple):
    """Which network to build, and how to train it."""

    design: NetworkDesign
    recipe: Recipe


def plan_network(
    pool: Pool, modality: Modality, config: FitConfig, encoder_width: int = 0
) -> NetworkPlan | None:
    """Plan the user's network or the modality's, or give None where a committee is used.

    Fine-tuning must pass the `encoder_width`, which is the length of the encoder's vectors.
    """
    needs = NetworkNeeds(
        shape=tuple(pool.view(pool.inputs[:1], "plain").shape[1:]),
        classes=len(pool.target.names),
        floor=probability_floor(pool.target),
        mirrors=config.flip,
        on_gpu=config.sized_for_gpu,
        seconds=config.seconds,
        encoder_width=encoder_width,
    )
    design = modality.network(needs) if config.model is None else OwnDesign.meeting(needs)
    if design is None:
        return None
    default = modality.recipe(
        len(pool.inputs), config.sized_for_gpu, own_model=config.model is not None
    )
    recipe = config.recipe(default, pool.target)
    # Bad settings should fail now, not after the supervised baseline has trained.
    empty_task = Task(nn.Identity(), 0, pool.label_shares, pool.target.divergence)
    make_method(recipe.method, empty_task, recipe.method_settings)
    return NetworkPlan(design, recipe)
