"""A model as ONNX, with as much of its preprocessing as ONNX can hold."""

import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from wcp.common import InputError
from wcp.data.formats.guards import require_replaceable
from wcp.ensemble import Blend
from wcp.learners.scikit_learn import SklearnModel
from wcp.modalities import Port
from wcp.modalities.augment import ImageViews
from wcp.run.model import Run
from wcp.storage.files import transaction, write_file
from wcp.storage.guards import require_free


class _ExportedModel(nn.Module):
    """Each port's preprocessing, the blend, and the way back to the user's unit."""

    def __init__(self, ports: Sequence[Port], blend: Blend) -> None:
        super().__init__()
        self.stages = nn.ModuleList(port.stage for port in ports)
        self.blend = blend
        self.char_ngrams = nn.ModuleDict(
            {str(index): port.char_ngrams for index, port in enumerate(ports) if port.char_ngrams}
        )

    def forward(self, *inputs: Tensor) -> Tensor:
        blocks = []
        for stage, values in zip(self.stages, inputs, strict=True):
            is_image = values.dtype == torch.uint8
            blocks.append(stage(ImageViews()(values, "plain") if is_image else values))
        char_ngrams = [module(inputs[int(index)]) for index, module in self.char_ngrams.items()]
        if char_ngrams:
            blocks.append(torch.stack(char_ngrams).sum(dim=0))
        features = torch.cat(blocks, dim=1) if len(blocks) > 1 else blocks[0]
        return self.blend.target.exported(self.blend(features))


def companion_files(path: Path) -> tuple[Path, Path]:
    """Give the paths of the inputs' description and of the tokenizer."""
    return path.with_name(f"{path.name}.json"), path.with_name(f"{path.name}.tokenizer.json")


def export_onnx(run: Run, path: Path) -> None:
    """Write the model to `path`, and its `companion_files` beside it."""
    _require_exportable(run)
    description_path, tokenizer_path = companion_files(path)
    require_replaceable(path)
    require_free(description_path, overwrite=True)
    require_free(tokenizer_path, overwrite=True)

    ports = list(run.modality.ports())
    model = _as_onnx(run, ports)
    inputs = {port.name: _describe_input(port, tokenizer_path) for port in ports}
    description = {**run.target.export_facts, "inputs": inputs}
    # All the columns of text have the same encoder.
    tokenizer = next((port.tokenizer for port in ports if port.tokenizer), None)
    with transaction():
        if tokenizer is not None:
            write_file(tokenizer_path, tokenizer)
        write_file(description_path, json.dumps(description, indent=1, ensure_ascii=False))
        write_file(path, model)


def _require_exportable(run: Run) -> None:
    for name, expert in run.blend.experts.items():
        if isinstance(expert, SklearnModel):
            raise InputError(
                f"The blend holds the scikit-learn estimator {name!r}, which cannot be exported "
                "to ONNX. Fit again without it in learners=."
            )
    try:
        import onnx  # noqa: F401
        import onnxscript  # noqa: F401  (Torch's exporter needs it.)
    except ImportError as error:
        raise InputError("Export needs two more packages: pip install onnx onnxscript.") from error


def _as_onnx(run: Run, ports: Sequence[Port]) -> bytes:
    import onnx

    # The number of rows is free, and so is the number of tokens.
    free = torch.export.Dim.DYNAMIC
    shapes = tuple({0: free, 1: free} if port.tokenizer else {0: free} for port in ports)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _ExportedModel(ports, run.blend).eval(),
            tuple(port.example for port in ports),
            dynamic_shapes=(shapes,),
            input_names=[port.name for port in ports],
            output_names=[run.target.export_name],
            optimize=False,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They are stack traces, with this machine's paths in them.
    model = program.model_proto
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _describe_input(port: Port, tokenizer_path: Path) -> dict[str, Any]:
    description = {
        "type": str(port.example.dtype).removeprefix("torch."),
        "shape": ["batch", *port.example.shape[1:]],
        **port.facts,
    }
    if port.tokenizer:
        description["tokenizer"] = tokenizer_path.name
    return description
