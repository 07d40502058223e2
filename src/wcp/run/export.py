"""A model as ONNX, with as much of its preprocessing as ONNX can hold."""

import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from wcp.common import InputError
from wcp.data.formats.guards import require_replaceable
from wcp.ensemble import Blend
from wcp.modalities import Port
from wcp.modalities.augment import ImageViews
from wcp.run.model import Run
from wcp.storage.files import together, write_file
from wcp.storage.guards import require_free


class _Whole(nn.Module):
    def __init__(self, ports: list[Port], blend: Blend) -> None:
        super().__init__()
        self.stages, self.blend = nn.ModuleList(port.stage for port in ports), blend
        self.spellings = nn.ModuleDict(
            {str(n): p.spelling for n, p in enumerate(ports) if p.spelling}
        )

    def forward(self, *inputs: Tensor) -> Tensor:
        viewed = (ImageViews()(x, "plain") if x.dtype == torch.uint8 else x for x in inputs)
        parts = [stage(x) for stage, x in zip(self.stages, viewed, strict=True)]
        if spelled := [spelling(inputs[int(n)]) for n, spelling in self.spellings.items()]:
            parts.append(torch.stack(spelled).sum(0))
        predictions = self.blend(torch.cat(parts, 1) if parts[1:] else parts[0])
        return self.blend.target.exported(predictions)


def companion_files(path: Path) -> tuple[Path, Path]:
    """Where the inputs' description and the tokenizer go."""
    return path.with_name(f"{path.name}.json"), path.with_name(f"{path.name}.tokenizer.json")


def export_onnx(run: Run, path: Path) -> None:
    try:
        import onnx
        import onnxscript  # noqa: F401  (torch's exporter needs it)
    except ImportError as error:
        raise InputError("Export needs two more packages: pip install onnx onnxscript.") from error
    description_path, tokenizer_path = companion_files(path)
    require_replaceable(path)
    for companion in companion_files(path):
        require_free(companion, overwrite=True)
    ports, free = list(run.modality.ports()), torch.export.Dim.DYNAMIC
    shapes = tuple({0: free, 1: free} if port.tokenizer else {0: free} for port in ports)
    whole, examples = _Whole(ports, run.blend).eval(), tuple(port.example for port in ports)
    options: dict = {"optimize": False, "verbose": False, "output_names": [run.target.export_name]}
    options["input_names"] = [port.name for port in ports]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(whole, examples, dynamic_shapes=(shapes,), **options)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths in them
    model = program.model_proto
    onnx.checker.check_model(model)
    inputs, files = {}, {}
    for port in ports:
        kind, shape = str(port.example.dtype).removeprefix("torch."), port.example.shape[1:]
        inputs[port.name] = {"type": kind, "shape": ["batch", *shape], **port.facts}
        if port.tokenizer:
            files[tokenizer_path] = port.tokenizer
            inputs[port.name]["tokenizer"] = tokenizer_path.name
    description = {**run.target.export_facts, "inputs": inputs}
    files[description_path] = json.dumps(description, indent=1, ensure_ascii=False)
    with together():
        for companion, text in files.items():
            write_file(companion, text)
        write_file(path, model.SerializeToString())
