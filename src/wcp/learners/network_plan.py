"""The design and the recipe of a fit's one costly network."""

from typing import NamedTuple

from torch import nn

from wcp.ensemble import Pool
from wcp.learners.config import FitConfig
from wcp.learners.network import probability_floor
from wcp.methods import Task, make_method
from wcp.modalities import Modality
from wcp.nn.designs import NetworkDesign, OwnDesign, network_design_from_json
from wcp.training.recipe import Recipe


class NetworkPlan(NamedTuple):
    """Which network to build, and how to train it."""

    design: NetworkDesign
    recipe: Recipe


def plan_network(
    pool: Pool, modality: Modality, config: FitConfig, encoder_width: int | None = None
) -> NetworkPlan | None:
    """Plan the user's network or the modality's, or give None where a committee is used.

    Fine-tuning must pass the `encoder_width`, which is the length of the encoder's vectors.
    """
    design = _design(pool, modality, config, encoder_width)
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


def _design(
    pool: Pool, modality: Modality, config: FitConfig, encoder_width: int | None
) -> NetworkDesign | None:
    """Complete the modality's part of a design with what the pool and the user decide."""
    architecture = modality.network(config.sized_for_gpu, config.seconds)
    if config.model is not None:
        architecture = {"kind": OwnDesign.kind}
    if architecture is None:
        return None
    return network_design_from_json(
        {
            "shape": pool.view(pool.inputs[:1], "plain").shape[1:],
            "classes": len(pool.target.names),
            "floor": probability_floor(pool.target),
            "mirrors": config.flip,
            "width": encoder_width,
            **architecture,
        }
    )
