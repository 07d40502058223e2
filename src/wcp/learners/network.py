"""The fit for one costly network: a convnet, a fine-tuned encoder, or the user's own.

A fifth of the labels is held out for the first part of training, scored, and then handed back.
"""

import copy
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor, nn

from wcp.fitting.blend import Expert, Outcome, conclude, pool_evenly
from wcp.fitting.folds import assign_folds
from wcp.learners.forest import Linear
from wcp.learners.job import Job
from wcp.methods import Task, make_method
from wcp.modalities import defaults
from wcp.modalities.base import Preparation
from wcp.networks.architectures import OwnModel, build_network
from wcp.networks.encoders import load_encoder
from wcp.networks.expert import Network
from wcp.targets.class_mix import estimate_class_mix, label_mix
from wcp.training.batches import TrainingSet
from wcp.training.recipe import Recipe

_HELD_OUT_UNTIL = 0.5
_MIX_SAMPLE = 1000
# The labels-only rival's part of a time budget, and its steps as a share of the network's.
_RIVAL_TIME, _RIVAL_STEPS = 0.07, 0.3


def fit_single(
    inputs: Tensor,
    codes: Tensor,
    classes: int,
    job: Job,
    preparation: Preparation,
    own: OwnModel | None,
) -> Outcome:
    labeled = (codes >= 0).nonzero()[:, 0]
    folds = assign_folds(codes[labeled], defaults.MEMBERS)
    seen, held_out = labeled[folds != 0], labeled[folds == 0]
    given_mix = label_mix(codes[labeled], classes)
    data = TrainingSet(inputs, codes, [seen], given_mix, preparation.view(job.flip))
    model, design, default = _starting_point(data, job, preparation, own)
    recipe = job.recipe(default)
    # Bad settings should fail now, not after the labels-only model has trained.
    make_method(recipe.method, Task(nn.Identity(), 0, given_mix), recipe.method_settings)

    def train(
        stage: str, data: TrainingSet, recipe: Recipe, share: float
    ) -> tuple[Expert, list[Any]]:
        trainer = job.trainer(stage, copy.deepcopy(model), data, recipe, share)
        if "held_out" not in trainer.notes:
            trainer.run(stage, job.checkpoints, until=_HELD_OUT_UNTIL)
            scores = data.outputs(Network(trainer.result()), held_out, job.runtime.device)
            trainer.notes["held_out"] = scores
        trainer.feed(replace(data, labeled=[labeled]))
        trainer.run(stage, job.checkpoints)
        job.keep(stage, trainer)
        return Expert(Network(trainer.result()), trainer.notes["held_out"]), trainer.history

    rivals = {}
    if job.safeguard and recipe.method != "supervised":
        short = recipe.using("supervised").lasting(
            max(1, round(_RIVAL_STEPS * recipe.schedule.steps))
        )
        rival = rivals["labels_only"] = train("labels-only", data, short, _RIVAL_TIME)[0]
        unlabeled = (codes < 0).nonzero()[:, 0]
        if len(unlabeled):
            sample = unlabeled[torch.randperm(len(unlabeled))[:_MIX_SAMPLE]]
            sharpness = pool_evenly(rival.held_out[..., None], codes[held_out])
            scores = data.outputs(rival.model, sample, job.runtime.device)
            pool_mix = estimate_class_mix((sharpness * scores).softmax(1), codes[labeled])
            data = replace(data, class_prior=pool_mix.lerp(given_mix, len(labeled) / len(codes)))
    network, history = train("training", data, recipe, 1.0)
    return conclude(
        network, rivals, held_out, codes[held_out], given_mix, data.class_prior, design, history
    )


def _starting_point(
    data: TrainingSet, job: Job, preparation: Preparation, own: OwnModel | None
) -> tuple[nn.Module, dict[str, Any], Recipe]:
    shape = list(data.view(data.inputs[:1], "plain").shape[1:])
    design: dict[str, Any] = {"shape": shape, "classes": len(data.class_prior)}
    device = job.runtime.device
    name = preparation.columns[0].encoder if preparation.kind in ("pixels", "tokens") else None
    if name is not None:
        # A random head would send large, aimless gradients through the pretrained weights.
        rows = data.labeled[0]
        probe = Linear.fit(
            data.outputs(load_encoder(name).to(device), rows, device), data.codes[rows]
        )
        design |= {"kind": "finetuned", "encoder": asdict(name), "width": len(probe.centre)}
        model = build_network(design)
        head = {"weight": probe.weight, "bias": probe.bias - probe.weight @ probe.centre}
        model.get_submodule("1").load_state_dict(head)
        return model, design, defaults.FINETUNE

    default = defaults.PIXELS if preparation.kind == "pixels" else defaults.OWN_MODEL
    if device.type == "cuda" and preparation.kind == "pixels":
        default = defaults.PIXELS_ON_GPU
    if own is not None:
        design["kind"] = "own"
    else:
        design |= {
            "kind": "convnet",
            "width": defaults.convnet_width(shape[0], device.type == "cuda"),
        }
    return (
        build_network(design, own),
        design,
        default.lasting(defaults.steps_for(default, len(data.codes))),
    )
