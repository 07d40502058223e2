"""A model as ONNX, with as much of its preprocessing as ONNX can hold."""

import json
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wcp.common.errors import InputError
from wcp.io.cells import spell
from wcp.io.files import write_file
from wcp.modalities.augment import ImageViews
from wcp.modalities.base import Preparation
from wcp.modalities.features import Featurizer
from wcp.networks.encoders import MOST_TOKENS, ImageEncoder, TextEncoder, load_encoder
from wcp.networks.expert import Blend

_DATE_PARTS = ("days since 1970", "weekday, Monday 0", "month, January 1")


class _Input(NamedTuple):
    name: str
    example: Tensor
    stage: nn.Module  # from this input to what the featurizer or the model reads
    described: dict[str, Any]


class _Pixels(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return ImageViews()(pixels, "plain")


class _Whole(nn.Module):
    def __init__(self, inputs: list[_Input], featurizer: Featurizer | None, blend: Blend) -> None:
        super().__init__()
        self.names = [item.name for item in inputs]
        self.stages = nn.ModuleList(item.stage for item in inputs)
        self.featurizer, self.blend = featurizer, blend

    def forward(self, *inputs: Tensor) -> Tensor:
        staged = {n: stage(x) for n, stage, x in zip(self.names, self.stages, inputs, strict=True)}
        if self.featurizer is None:
            return self.blend(*staged.values())
        numbers, codes = staged.pop("numbers", None), staged.pop("categories", None)
        return self.blend(self.featurizer(numbers, codes, *staged.values()))


def companion_files(path: Path) -> tuple[Path, Path]:
    """Where the inputs' description and the tokenizer go."""
    return path.with_name(f"{path.name}.json"), path.with_name(f"{path.name}.tokenizer.json")


def export_onnx(blend: Blend, preparation: Preparation, classes: np.ndarray, path: Path) -> None:
    try:
        import onnx
        import onnxscript  # noqa: F401  (torch's exporter needs it)
    except ImportError as error:
        raise InputError("Export needs two more packages: pip install onnx onnxscript.") from error
    description_path, tokenizer_path = companion_files(path)
    inputs = _inputs(preparation, tokenizer_path)
    featurizer = Featurizer(preparation.columns) if preparation.kind == "features" else None
    free = torch.export.Dim.DYNAMIC
    shapes = tuple({0: free, 1: free} if "tokenizer" in i.described else {0: free} for i in inputs)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Whole(inputs, featurizer, blend).cpu().eval(),
            tuple(item.example for item in inputs),
            input_names=[item.name for item in inputs],
            output_names=["probabilities"],
            dynamic_shapes=(shapes,),
            optimize=False,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths in them
    model = program.model_proto
    onnx.checker.check_model(model)
    description = {
        "classes": [spell(name) for name in classes],
        "inputs": {i.name: i.described for i in inputs},
    }
    write_file(description_path, json.dumps(description, indent=1, ensure_ascii=False))
    write_file(path, model.SerializeToString())


def _inputs(preparation: Preparation, tokenizer_path: Path) -> list[_Input]:
    if preparation.kind == "raw":
        example = torch.zeros(2, *preparation.shape)
        return [_Input("inputs", example, nn.Identity(), _typed(example))]
    inputs = []
    numbers = [
        column.name if column.kind == "number" else f"{column.name}: {part}"
        for column in preparation.columns
        for part in _DATE_PARTS[: len(column.scales)]
    ]
    if numbers:
        example = torch.zeros(2, len(numbers), dtype=torch.float64)
        described = _typed(example, columns=numbers, missing="NaN")
        inputs.append(_Input("numbers", example, nn.Identity(), described))
    categories = {c.name: c.categories for c in preparation.columns if c.kind == "category"}
    if categories:
        example = torch.zeros(2, len(categories), dtype=torch.long)
        rule = (
            "The cell's place in its column's list, or -1. First normalise it (NFKC), trim "
            "it, drop a final full stop, lower its case and "
            'collapse its spaces; yes and no are "true" and "false", and a missing cell is "".'
        )
        inputs.append(
            _Input(
                "categories", example, nn.Identity(), _typed(example, columns=categories, rule=rule)
            )
        )

    frozen = preparation.kind == "features"  # otherwise the model holds its own encoder
    for place, column in enumerate(c for c in preparation.columns if c.kind in ("text", "image")):
        encoder = load_encoder(column.encoder) if column.encoder else None
        stage = encoder if frozen and encoder is not None else nn.Identity()
        suffix = f"_{place}" if place else ""
        if isinstance(encoder, TextEncoder):
            example = encoder.tokenize(["An example sentence.", "Another."]).long()
            write_file(tokenizer_path, encoder.portable_tokenizer())
            described = _typed(example, column=column.name, tokenizer=tokenizer_path.name)
            described["shape"][1] = f"up to {MOST_TOKENS}"
            inputs.append(_Input(f"tokens{suffix}", example, stage, described))
        else:
            shape = encoder.shape if isinstance(encoder, ImageEncoder) else preparation.shape
            example = torch.zeros(2, *shape, dtype=torch.uint8)
            rule = "Rows, columns, channels. Upright, then cut and scaled by ImageOps.fit."
            described = _typed(example, column=column.name, rule=rule)
            inputs.append(
                _Input(f"pixels{suffix}", example, nn.Sequential(_Pixels(), stage), described)
            )
    return inputs


def _typed(example: Tensor, **facts: str | list[str] | Mapping[str, list[str]]) -> dict[str, Any]:
    return {
        "type": str(example.dtype).removeprefix("torch."),
        "shape": ["batch", *example.shape[1:]],
        **facts,
    }
