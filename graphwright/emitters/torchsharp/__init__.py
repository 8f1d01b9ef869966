"""The TorchSharp target: a second printer of the PyTorch target's tree, into C#."""

from __future__ import annotations

from pathlib import Path

from graphwright.emitters import pytorch
from graphwright.emitters.pytorch.classes import build_classes
from graphwright.emitters.structure import recover
from graphwright.emitters.templates import render
from graphwright.emitters.torchsharp.source import model_source
from graphwright.emitters.torchsharp.syntax import refusal
from graphwright.emitters.torchsharp.weights import DTYPES, write_tensors
from graphwright.ir import Graph, TensorType
from graphwright.ir.types import Array

__all__ = ["emit", "translate"]


def translate(graph: Graph, *, flat: bool = False) -> tuple[str, dict[str, Array]]:
    """The text of ``Model.cs``, and the weights by their ``state_dict`` keys."""
    graph = pytorch.prepare(graph, quantized_layers=False)
    classes, weights = build_classes(recover(graph, flat=flat))
    for value in (*graph.inputs, *graph.outputs, *weights.values()):
        if not isinstance(value.type, TensorType) or value.dtype.name not in DTYPES:
            raise refusal(f"{value.name!r}, a {value.type}")
    state = {key: value.data for key, value in weights.items() if value.data is not None}
    return model_source(classes), state


def emit(graph: Graph, folder: Path, *, flat: bool = False) -> None:
    """Write ``Model.cs``, ``model.dat`` and ``Model.csproj`` into ``folder``."""
    source, state = translate(graph, flat=flat)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "Model.cs").write_bytes(source.encode())
    (folder / "Model.csproj").write_bytes(render("torchsharp/Model.csproj").encode())
    write_tensors(state, folder / "model.dat")
